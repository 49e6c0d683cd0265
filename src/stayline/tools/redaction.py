"""Takes our own credentials out of what a tool's server sends back."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import quote

from pydantic import SecretStr

from stayline.protocol.specs import AgentSpec
from stayline.tools.templates import SLOT, Unfillable, Values

_SHORTEST = 6  # Anything shorter would also match ordinary words and numbers.
_PUBLIC = {"accept", "accept-language", "content-type", "user-agent"}
_CREDENTIAL = re.compile("auth|cookie|key|password|secret|token")
_SCHEME = re.compile(r"^(basic|bearer|token)\s+", re.IGNORECASE)


class Redactor:
    def __init__(self, agent: AgentSpec, values: Values) -> None:
        secrets = [v.get_secret_value() for each in agent.mcp_servers for v in each.env.values()]
        for tool in agent.tools:
            secrets += _in_headers(tool.http.headers if tool.http else {}, values)
        for server in agent.mcp_servers:
            secrets += _in_headers(server.headers, values)
        forms = {form for each in secrets if len(each) >= _SHORTEST for form in _spellings(each)}
        self._forms = sorted(forms, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, "[hidden]")
        return text.encode(errors="replace").decode()


def _in_headers(headers: Mapping[str, SecretStr], values: Values) -> Iterator[str]:
    for name, secret in headers.items():
        if name in _PUBLIC:
            continue
        parts = SLOT.split(secret.get_secret_value())[::2]
        if _CREDENTIAL.search(name):  # Then a variable that goes into it is a secret too.
            with suppress(Unfillable):
                parts += values.headers({name: secret}).values()
        yield from (_SCHEME.sub("", part.lstrip()).strip() for part in parts)


def _spellings(secret: str) -> set[str]:
    escaped = json.dumps(secret)[1:-1]
    return {secret, escaped, escaped.replace("/", "\\/"), quote(secret, safe="", errors="replace")}
