"""Takes our own credentials out of what a tool's server sends back."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import quote, urlsplit

from stayline.protocol import credentials
from stayline.protocol.specs import AgentSpec
from stayline.tools.templates import SLOT, Unfillable, Values

_SHORTEST = 6  # Anything shorter would also match ordinary words and numbers.
_PUBLIC = {"accept", "accept-language", "content-type", "user-agent"}
_SCHEME = re.compile(r"^(basic|bearer|token)\s+", re.IGNORECASE)
_KEY_LIKE = re.compile(r"[\w.~:-]{16,}")


class Redactor:
    def __init__(self, agent: AgentSpec, values: Values) -> None:
        secrets = list(_secrets(agent, values))
        self._forms = _spellings(secrets)
        # A key may be anywhere in a URL, but so may an id that a result rightly repeats.
        places = (urlsplit(SLOT.sub("/", url)) for url in credentials.urls(agent))
        maybe = [key for url in places for key in _KEY_LIKE.findall(f"{url.path} {url.query}")]
        self._in_failures = _spellings(secrets + [k for k in maybe if any(map(str.isdigit, k))])

    def __call__(self, text: str, *, failure: bool = False) -> str:
        for form in self._in_failures if failure else self._forms:
            text = text.replace(form, "[hidden]")
        return text.encode(errors="replace").decode()


def _secrets(agent: AgentSpec, values: Values) -> Iterator[str]:
    given = [tool.http.headers for tool in agent.tools if tool.http]
    given += [fields for server in agent.mcp_servers for fields in (server.headers, server.env)]
    templates = [
        v.get_secret_value() for each in given for k, v in each.items() if k not in _PUBLIC
    ]
    for template in credentials.templates(agent):
        templates.append(template)
        with suppress(Unfillable):  # A variable that goes into a credential is a secret too.
            templates.append(values.text(template))
    for template in templates:
        yield from (_SCHEME.sub("", part.lstrip()).strip() for part in SLOT.split(template)[::2])


def _spellings(secrets: Iterable[str]) -> list[str]:
    """The longest first."""
    forms = set()
    for secret in secrets:
        if len(secret) >= _SHORTEST:
            escaped, encoded = json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace")
            forms |= {secret, escaped, escaped.replace("/", "\\/"), encoded}
    return sorted(forms, key=len, reverse=True)
