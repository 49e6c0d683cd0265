"""What an agent's HTTP tools and MCP servers may be, and which of them a client may name."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import httpx2
from pydantic import SecretStr

from stayline.net.outbound import Outbound
from stayline.protocol.base import KeyPath
from stayline.protocol.errors import Forbidden
from stayline.protocol.specs import AgentSpec
from stayline.tools.templates import CONTROL, SLOT, slots

Mistakes = Iterator[tuple[KeyPath, str]]

_ORIGIN = re.compile(r"[^/?#]*(//[^/?#]*)?")
_NAME = re.compile(r"(?<=\.)[\w.-]+$")
_IN_TOOLS = ("args.NAME", "variables.NAME", "call_id")
_IN_SERVERS = ("variables.NAME",)
_TRANSPORTS_OWN = {
    "accept-encoding",
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
}


def mistakes(agent: AgentSpec) -> Mistakes:
    """What is wrong, whoever wrote it. No message quotes a value, which may be a key."""
    for index, tool in enumerate(agent.tools):
        if call := tool.http:
            path: KeyPath = ("tools", index, "http")
            yield from _in_request(path, call.url, call.headers, _IN_TOOLS)
            yield from _in_slots((*path, "body"), call.body, _IN_TOOLS)
            if call.method == "GET" and call.body is not None:
                yield (*path, "body"), "a GET has no body. Put the values in the url, or use POST"
    names = [server.name for server in agent.mcp_servers]
    for index, server in enumerate(agent.mcp_servers):
        if server.name in names[:index]:
            yield ("mcp_servers", index, "name"), "another server has this name. Rename one"
        if server.url:
            yield from _in_request(("mcp_servers", index), server.url, server.headers, _IN_SERVERS)


def check_offered(agent: AgentSpec, offered: Iterable[AgentSpec], outbound: Outbound) -> None:
    """Refuses a client's tool or server, unless the operator has that very one or allows it."""
    agents = list(offered)
    tools = [tool.model_dump() for each in agents for tool in each.tools if tool.http]
    servers = [server.model_dump() for each in agents for server in each.mcp_servers]
    for tool in agent.tools:
        if tool.http and tool.model_dump() not in tools:
            outbound.check(_origin(tool.http.url))
    for server in agent.mcp_servers:
        if server.model_dump() in servers:
            continue
        if not server.url:
            raise Forbidden(
                f"The MCP server '{server.name}' has a command, which only the operator may give. "
                "Add it to an agent in the server's config file, and name that agent."
            )
        outbound.check(_origin(server.url))


def _origin(url: str) -> str:
    found = _ORIGIN.match(url)
    return found[0] if found else ""


def _in_request(
    path: KeyPath, url: str, headers: Mapping[str, SecretStr], known: tuple[str, ...]
) -> Mistakes:
    if problem := _url_problem(url):
        yield (*path, "url"), problem
    yield from _in_slots((*path, "url"), url, known)
    for name, secret in headers.items():
        where, value = (*path, "headers", name), secret.get_secret_value()
        if name in _TRANSPORTS_OWN:
            yield where, "is set by the server. Leave it out"
        elif CONTROL.search(value):
            yield where, "cannot hold a line break or a control character"
        yield from _in_slots(where, value, known)


def _url_problem(url: str) -> str | None:
    if "{" in _origin(url):
        return "a placeholder can be in the path or the query, but not the scheme, host or port"
    try:
        parsed = httpx2.URL(SLOT.sub("x", url))
    except (httpx2.InvalidURL, UnicodeError):
        parsed = httpx2.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        return "must be a whole http or https URL, such as https://api.example.com/orders"
    if not 0 <= (parsed.port or 0) <= 65_535:
        return "has a port that is out of range"
    return "cannot hold a password. Put it in headers" if parsed.userinfo else None


def _in_slots(path: KeyPath, template: Any, known: tuple[str, ...]) -> Mistakes:
    if any(_NAME.sub("NAME", slot) not in known for slot in slots(template)):
        choices = ", ".join(f"{{{{{kind}}}}}" for kind in known)
        yield path, f"has an unknown placeholder. Choose from: {choices}"
