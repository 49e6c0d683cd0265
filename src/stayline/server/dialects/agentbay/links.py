"""The actions on links to a session's ports, and on private networks."""

import secrets

from stayline.protocol.errors import InvalidRequest
from stayline.protocol.operations import network, system
from stayline.server.dialects.agentbay.calls import Action, Json, action, unsupported
from stayline.server.dialects.agentbay.tools import browser

_PLAIN = {"https": "http", "wss": "ws"}


class BadPort(InvalidRequest):
    """The client's users know this by a code of its own."""


@action("GetLink")
async def get_link(asked: Action) -> Json:
    if asked.fields.get("Option") or asked.fields.get("ProtocolType") == "adb":
        raise unsupported("a link's options, or links to adb", "Use session.mobile.")
    if "Port" not in asked.fields:
        return await browser.cdp_link(asked)
    # The client asks for https and wss whatever the port speaks. TLS is the links' own setting.
    protocol = asked.fields.get("ProtocolType", "http")
    wanted = {"port": _port(asked), "protocol": _PLAIN.get(protocol, protocol)}
    return {"Url": (await asked.do(system.GetLink.model_validate(wanted))).url}


def _port(asked: Action) -> int:
    try:
        port = asked.number("Port", 0)
    except InvalidRequest as error:
        raise BadPort(str(error)) from None
    if not (links := asked.engine.config.workspace.links).allows(port):
        raise BadPort(
            f"Port {port} is not among the server's [workspace.links] ports, {links.ports}."
        )
    return port


@action("GetAdbLink")
async def get_adb_link(asked: Action) -> None:
    raise unsupported("get_adb_url", "A device is lent to one session: use session.mobile.")


@action("CreateNetwork")
async def create_network(asked: Action) -> Json:
    """A network exists once it is named. There is no token, since only workspaces can join."""
    name = asked.fields.get("NetworkId") or f"net-{secrets.token_hex(8)}"
    found = await asked.do(network.DescribeNetwork(name=name))
    return {"NetworkId": found.name, "NetworkToken": ""}


@action("DescribeNetwork")
async def describe_network(asked: Action) -> Json:
    found = await asked.do(network.DescribeNetwork(name=asked.text("NetworkId")))
    return {"Online": bool(found.members)}
