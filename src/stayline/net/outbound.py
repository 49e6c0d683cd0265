"""Where Stayline may connect, and the client that it connects with."""

import ipaddress
import ssl
from collections.abc import Sequence
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2

from stayline.protocol.errors import Forbidden, InvalidRequest

_DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}


def address(url: str) -> tuple[str, int]:
    """The host and port of a URL, as the client that will connect to it reads them."""
    try:
        parsed = httpx2.URL(url)
    except httpx2.InvalidURL:
        parsed = httpx2.URL()
    if parsed.scheme not in _DEFAULT_PORTS or not parsed.host:
        raise InvalidRequest("base_url must be a whole URL, such as http://127.0.0.1:11434/v1")
    if parsed.userinfo or parsed.query:
        raise InvalidRequest("base_url cannot hold a password or a query. Put the key in api_key.")
    return parsed.host, parsed.port or _DEFAULT_PORTS[parsed.scheme]


def is_under(url: str, base: str) -> bool:
    """Whether the URL is on the base's host and port, as secure, and at or below its path."""
    if not base or address(url) != address(base):
        return False
    inner, outer = httpx2.URL(url), httpx2.URL(base)
    below = f"{inner.path}/".startswith(outer.path.rstrip("/") + "/") and ".." not in inner.path
    return below and _DEFAULT_PORTS[inner.scheme] == _DEFAULT_PORTS[outer.scheme]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@cache
def tls_context() -> ssl.SSLContext:
    """Loading the root certificates blocks for a while, so call this once before any call."""
    return httpx2.create_ssl_context()


class Outbound:
    def __init__(self, allow: Sequence[str] = (), own_port: int | None = None) -> None:
        self._allow = {entry.lower().replace("[", "").replace("]", "") for entry in allow}
        self._own_port = own_port
        self._http: httpx2.AsyncClient | None = None

    def check(self, url: str) -> None:
        """Refuses an address that a client named, unless the operator allows it."""
        host, port = address(url)
        if port == self._own_port and is_loopback(host):
            raise Forbidden(f"{host}:{port} is this server. Name the provider's own address.")
        if host not in self._allow and f"{host}:{port}" not in self._allow:
            raise Forbidden(
                f"This server may not connect to {host}:{port}. "
                f'The operator can allow it: [outbound] allow = ["{host}:{port}"]'
            )

    @property
    def http(self) -> httpx2.AsyncClient:
        """One pool for every session. It follows no redirect and keeps no cookie."""
        if self._http is None:
            self._http = httpx2.AsyncClient(
                follow_redirects=False,
                trust_env=False,
                verify=tls_context(),
                cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
                timeout=httpx2.Timeout(120, connect=5),
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=256),
            )
        return self._http

    async def close(self) -> None:
        if self._http:
            await self._http.aclose()
            self._http = None
