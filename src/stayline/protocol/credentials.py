"""Where a credential stands in a tool's request, as far as names can tell."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl

from stayline.protocol.specs import AgentSpec

_HEADER = re.compile("auth|cookie|credential|jwt|key|password|secret|session|signature|token")
# Stricter, since `author`, `keywords` and `max_tokens` are ordinary fields.
_FIELD = re.compile(
    r"(?:auth|authorization|bearer|cookie|credentials?|jwt|(?:api|\b|_)key|passw(?:or)?d|secret"
    r"|\bsig|signature|token)\Z"
)
_NEXT_WORD = re.compile(r"(?<=[a-z])(?=[A-Z])")


def is_credential(name: str) -> bool:
    """Of a variable, a query's parameter or a JSON field."""
    return bool(_FIELD.search(_NEXT_WORD.sub("_", name[-64:]).lower()))


def templates(agent: AgentSpec) -> Iterator[str]:
    """Of each header, parameter and field that carries one. A stored agent's headers are sealed."""
    calls = [tool.http for tool in agent.tools if tool.http]
    for headers in [call.headers for call in calls] + [s.headers for s in agent.mcp_servers]:
        yield from (v.get_secret_value() for name, v in headers.items() if _HEADER.search(name))
    for url in urls(agent):
        yield from (v for name, v in parse_qsl(url.partition("?")[2]) if is_credential(name))
    for tool in agent.tools:
        yield from _in_json(tool.http and tool.http.body)


def urls(agent: AgentSpec) -> list[str]:
    of_tools = [tool.http.url for tool in agent.tools if tool.http]
    return of_tools + [server.url for server in agent.mcp_servers if server.url]


def _in_json(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, str) and is_credential(name):
        yield value
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _in_json(each, key)
    elif isinstance(value, list):
        for each in value:
            yield from _in_json(each, name)
