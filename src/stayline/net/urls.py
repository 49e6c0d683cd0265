"""What a URL points at."""

import re

import httpx2

from stayline.protocol.errors import InvalidRequest

_DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_API_VERSION = re.compile(r"api-version=[\w.-]+", re.ASCII)  # Azure's addresses need this query.


def address(url: str) -> tuple[str, int]:
    """The host and port of a URL, as the client that will connect to it reads them."""
    try:
        parsed = httpx2.URL(url)
    except httpx2.InvalidURL:
        parsed = httpx2.URL()
    if parsed.scheme not in _DEFAULT_PORTS or not parsed.host:
        raise InvalidRequest("base_url must be a whole URL, such as http://127.0.0.1:11434/v1")
    if "#" in url:  # It would swallow the route that an adapter puts after it.
        raise InvalidRequest("A URL cannot hold a #. Write it as %23, or leave that part out.")
    _, has_query, query = url.partition("?")
    if parsed.userinfo or (has_query and not _API_VERSION.fullmatch(query)):
        raise InvalidRequest(
            "base_url cannot hold a password or a query, other than Azure's api-version for the "
            "stages of the openai provider. Put the key in api_key."
        )
    return parsed.host, parsed.port or _DEFAULT_PORTS[parsed.scheme]


def is_under(url: str, base: str) -> bool:
    """Whether the URL is on the base's host and port, as secure, and at or below its path."""
    if not base or address(url) != address(base):
        return False
    inner, outer = httpx2.URL(url), httpx2.URL(base)
    below = f"{inner.path}/".startswith(outer.path.rstrip("/") + "/") and ".." not in inner.path
    return below and _DEFAULT_PORTS[inner.scheme] == _DEFAULT_PORTS[outer.scheme]


def url_at(host: str, port: int) -> str:
    """Of a listener of ours, for a client on this machine."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
