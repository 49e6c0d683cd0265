"""Where each request goes, and what `extra` may add to it."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote, urlencode

from stayline.net.urls import address
from stayline.providers._shared.adapter import Endpoint
from stayline.providers._shared.extra import refuse_reserved
from stayline.providers._shared.http import Route

CHAT = "/chat/completions"
RESPONSES = "/responses"
SPEECH = "/audio/speech"
TRANSCRIPTIONS = "/audio/transcriptions"
REALTIME = "/realtime"
CHECK_SERVER = "Check that base_url names an OpenAI-compatible server."

_RESERVED = {"file", "input", "messages", "response_format", "stream", "stream_format", "tools"}
_ROUTES = (CHAT, RESPONSES, SPEECH, TRANSCRIPTIONS, REALTIME)
_AZURE = re.compile(
    r"(?P<resource>\w+://[^/]+|.+(?=/openai))(/openai(/deployments/(?P<name>[^/]+))?)?"
)


@dataclass(frozen=True, slots=True)
class Server:
    """OpenAI, Azure or a server that imitates them, as a `base_url` names it."""

    endpoint: Endpoint
    base: str
    named_route: str
    """The route that the address ends in, if any."""
    azure_query: str
    """Its `api-version`, if it has one."""

    @classmethod
    def at(cls, endpoint: Endpoint) -> "Server":
        refuse_reserved(endpoint.extra, _RESERVED)
        address(endpoint.base_url)
        url, _, query = endpoint.base_url.partition("?")
        url = url.rstrip("/")
        route = next((each for each in _ROUTES if url.endswith(each)), "")
        return cls(endpoint, url.removesuffix(route), route, query)

    @property
    def is_openai(self) -> bool:
        return f".{address(self.base)[0]}".endswith(".api.openai.com")

    @property
    def deployment(self) -> str | None:
        """Azure's name for the model, if the address holds it."""
        azure = self._azure()
        return unquote(azure["name"]) if azure and azure["name"] else None

    @property
    def headers(self) -> dict[str, str]:
        if not (key := self.endpoint.key):
            return {}
        return {"api-key": key} if self.azure_query else {"authorization": f"Bearer {key}"}

    def route(self, path: str, model: str, kind: type[Route] = Route) -> Route:
        base = self.base
        if azure := self._azure():
            base = f"{azure['resource']}/openai"
            if path != RESPONSES:  # That one finds the deployment's name in the body.
                base += f"/deployments/{quote(self.deployment or model, safe='', errors='replace')}"
        return kind(self.endpoint, base + path, self.headers, self.azure_query)

    def realtime_url(self, model: str) -> str:
        azure = self._azure()
        base = f"{azure['resource']}/openai/v1" if azure else self.base
        return f"{base}{REALTIME}?{urlencode({'model': self.deployment or model})}"

    def _azure(self) -> re.Match[str] | None:
        return _AZURE.fullmatch(self.base) if self.azure_query else None


def body_of(endpoint: Endpoint, **fields: Any) -> dict[str, Any]:
    """The fields with `extra` laid over them. A null, in either, leaves its field out."""
    return {name: value for name, value in (fields | endpoint.extra).items() if value is not None}
