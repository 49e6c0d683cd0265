"""An `endpoint` names one request of a vendor's API. Our providers take its root, and a key."""

import re
from typing import Any
from urllib.parse import parse_qsl, urlencode

from stayline.server.dialects.fields import Fields, given

# The end of the URL that the adapter adds by itself. A named group is one of its options.
_REQUESTS = {
    "anthropic": r"/v1(/messages)?",
    "cartesia": r"/tts/\w+",
    "deepgram": r"/v\d/speak",
    "elevenlabs": r"/text-to-speech/(?P<voice_id>[^/]+)(/[\w/-]+)?",
    "gemini": r"/v1(beta|alpha)?(/models/(?P<model>[^/:]+)(:\w+)?)?",
}
_KEY_HEADERS = {
    "anthropic": "x-api-key",
    "cartesia": "x-api-key",
    "elevenlabs": "xi-api-key",
    "gemini": "x-goog-api-key",
}
_ADAPTERS_OWN = {"content-type", "anthropic-version", "cartesia-version"}


def access(vendor: str, endpoint: Fields, ignored: list[str]) -> dict[str, Any]:
    """The keys of a `ProviderSpec` that the endpoint stands for."""
    url, _, query = (endpoint.take("url", str) or "").partition("?")
    url, options = re.sub("^ws", "http", url).rstrip("/"), {}
    if vendor in _REQUESTS and (request := re.search(f"{_REQUESTS[vendor]}$", url)):
        url, options = url[: request.start()], request.groupdict()

    sent = endpoint.take("headers", dict[str, str]) or {}
    headers = {name.lower(): v for name, v in sent.items() if name.lower() not in _ADAPTERS_OWN}
    key = headers.pop(_KEY_HEADERS.get(vendor, ""), None)
    scheme, _, credential = headers.get("authorization", "").partition(" ")
    if not key and scheme.lower() == ("token" if vendor == "deepgram" else "bearer"):
        key = credential.strip()
        del headers["authorization"]

    parameters = dict(parse_qsl(query))
    if vendor == "gemini":
        parameters.pop("alt", None)
        key = parameters.pop("key", key)
    if vendor == "openai" and (version := parameters.pop("api-version", None)):  # Azure's.
        url += f"?{urlencode({'api-version': version})}"
        key = headers.pop("api-key", key)
    ignored += (f"{endpoint.name('url')}?{name}" for name in parameters)
    return given(base_url=url or None, api_key=key or None, headers=headers or None, **options)
