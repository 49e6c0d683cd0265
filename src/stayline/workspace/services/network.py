"""Who is on a private network."""

from stayline.protocol.operations.network import DescribeNetwork, NetworkInfo, NetworkMember
from stayline.workspace import networks
from stayline.workspace.node import Node
from stayline.workspace.services import serves


@serves(DescribeNetwork)
async def describe(node: Node, project: str, op: DescribeNetwork) -> NetworkInfo:
    network = networks.id_of(project, op.name)
    members = [
        NetworkMember(session_id=member.session_id, address=address)
        for address, member in networks.members(node, network).items()
    ]
    return NetworkInfo(id=network, name=op.name, members=members)
