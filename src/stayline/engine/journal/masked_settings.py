"""A session's settings and variables, without the credentials that they may hold."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from stayline.core import MASK
from stayline.engine.journal.vault import Vault
from stayline.protocol.credentials import is_credential
from stayline.protocol.errors import ProviderError
from stayline.protocol.specs import ROLES
from stayline.tools.templates import slots

Json = dict[str, Any]


def masked_agent(agent: Json) -> Json:
    """Its `api_key`, `headers` and `env` values are references or stars already."""
    tools = [_changed(tool, http=_request) for tool in agent.get("tools", ())]
    servers = [
        _changed(server, url=_origin, command=lambda words: words[:1] + [MASK] * len(words[1:2]))
        for server in agent.get("mcp_servers", ())
    ]
    stages: Json = {role: list(map(_provider, agent[role])) for role in ROLES if role in agent}
    return {**agent, **stages, "tools": tools, "mcp_servers": servers}


def secret_variables(
    names: Iterable[str], sensitive: Iterable[str], templates: Iterable[str], vault: Vault
) -> set[str]:
    """Those that are named as secrets, or that fill one of these credentials' templates."""
    try:
        filling = {slot for template in templates for slot in slots(vault.resolve(template))}
    except ProviderError:  # Any of them may be one.
        return set(names)
    marked = set(sensitive)
    return {n for n in names if n in marked or f"variables.{n}" in filling or is_credential(n)}


def _request(call: Json) -> Json:
    return _changed(call, url=_origin, body=lambda _: MASK)


def _origin(url: str) -> str:
    """A key may be anywhere after it."""
    scheme, host, *rest = urlsplit(url)
    return f"{scheme}://{host}/{MASK}" if "".join(rest).strip("/") else url


def _provider(spec: Json) -> Json:
    def without_query(url: str) -> str:
        return f"{url.partition('?')[0]}?{MASK}" if "?" in url else url

    own = {name: spec[name] for name in ("api_key", "headers") if name in spec}
    return _changed(_without_credentials(spec), base_url=without_query) | own


def _without_credentials(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _without_credentials(each, key) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_credentials(each, name) for each in value]
    return MASK if isinstance(value, str) and is_credential(name) else value


def _changed(fields: Json, **changes: Any) -> Json:
    return fields | {
        name: change(fields[name]) for name, change in changes.items() if fields.get(name)
    }
