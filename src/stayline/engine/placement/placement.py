"""Finds the way to a workspace. It stays on its node, where any worker can do its work."""

from stayline.engine.base.peers import Peers
from stayline.engine.base.workspace_address import Address
from stayline.engine.placement.local import LocalWorkspace
from stayline.engine.placement.node import LocalNode
from stayline.engine.placement.ref import WorkspaceRef
from stayline.engine.placement.remote import RemoteNodes, RemoteWorkspace
from stayline.engine.placement.serving import serve_jobs
from stayline.net.peer_channel import reachable


class Placement:
    def __init__(self, *, local: LocalNode, remote: RemoteNodes, peers: Peers) -> None:
        self._local, self._remote, self._peers = local, remote, peers
        serve_jobs(local, peers)

    def at(self, address: Address) -> WorkspaceRef:
        """A worker with no peers has all the workspaces that it can ever reach."""
        if address.node in ("", self._local.name) or not reachable(self._peers.name):
            return LocalWorkspace(self._local, address)
        return RemoteWorkspace(self._remote, address)

    def let_go(self) -> None:
        """The calls that are still running are cancelled next, which their users did not ask."""
        self._local.let_go()
        self._remote.let_go()
