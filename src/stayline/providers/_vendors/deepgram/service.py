"""Where each connection goes, and what `extra` may add to its query."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from stayline.protocol.errors import ProviderError
from stayline.providers._interfaces.failures import Outage
from stayline.providers._shared.adapter import Endpoint
from stayline.providers._shared.extra import refuse_reserved
from stayline.providers._shared.http import Route
from stayline.providers._shared.socket import VendorSocket

_RESERVED = {"callback", "channels", "container", "encoding", "model", "sample_rate"}


class Service:
    """Listening or speaking, in the version of the API that serves the model."""

    def __init__(self, endpoint: Endpoint, role: str, model: str) -> None:
        refuse_reserved(endpoint.extra, _RESERVED)
        self.is_flux = model.startswith("flux")
        base = re.sub(r"(/v[12](/listen|/speak)?)?/*$", "", endpoint.base_url)
        url = f"{re.sub('^ws', 'http', base)}/v{2 if self.is_flux else 1}/{role}"
        key = endpoint.key
        self._headers = {"authorization": f"Token {key}"} if key else {}
        self._endpoint, self._model = endpoint, model
        self.route = Route(endpoint, url, self._headers)

    async def dial(self, query: Mapping[str, object]) -> VendorSocket:
        url = f"{self.route.url}?{self._encoded(query)}"
        return await VendorSocket.dial(self._endpoint, url, self._headers)

    def http(self, query: Mapping[str, object]) -> Route:
        return Route(self._endpoint, self.route.url, self._headers, self._encoded(query))

    def failure(self, message: Mapping[str, Any]) -> ProviderError:
        """What an `Error` message stands for."""
        code = str(message.get("code") or message.get("variant") or "")
        error = self.route.error("reported an error", f"{code} {message.get('description', '')}")
        our_fault = code.startswith(("DATA", "MESSAGE", "Schema", "UNPARSABLE"))
        return error if our_fault else Outage(str(error))

    def _encoded(self, query: Mapping[str, object]) -> str:
        """A list repeats its name. A null, here or in `extra`, leaves its name out."""
        fields = {"model": self._model, "encoding": "linear16", **query, **self._endpoint.extra}
        pairs = [
            (name, item if isinstance(item, str) else json.dumps(item))
            for name, value in fields.items()
            for item in (value if isinstance(value, list | tuple) else [value])
            if item is not None
        ]
        return urlencode(pairs, errors="replace")
