"""Where Stayline may connect, and the client that it connects with."""

import asyncio
import ipaddress
import re
import socket
import ssl
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2
from websockets.asyncio.client import ClientConnection, connect

from stayline.net.resolving import checked_transport
from stayline.protocol.errors import Forbidden, InvalidRequest

_CONNECT_S = 5
_DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}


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
    if parsed.userinfo or parsed.query or "?" in url:
        raise InvalidRequest("base_url cannot hold a password or a query. Put the key in api_key.")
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
        host, port = address(url.partition("?")[0])
        if port == self._own_port and is_loopback(host):
            raise Forbidden(f"{host}:{port} is this server. Name the provider's own address.")
        if not self._allows(host, port):
            raise Forbidden(
                f"This server may not connect to {host}:{port}. "
                f'The operator can allow it: [outbound] allow = ["{host}:{port}"]'
            )

    async def resolve(self, host: str, port: int) -> list[str]:
        """The addresses that may be connected to, now that the name has been looked up."""
        if is_loopback(host) or _is_address(host):
            found = ["127.0.0.1", "::1"] if host == "localhost" else [host]
        else:
            async with asyncio.timeout(_CONNECT_S):
                records = await asyncio.get_running_loop().getaddrinfo(
                    host, port, type=socket.SOCK_STREAM
                )
            found = list(dict.fromkeys(str(record[4][0]) for record in records))
            # Whoever runs an allowed name's DNS could point it at this machine, or its cloud's
            # metadata service. The address then has to be allowed in its own right.
            if self._allows(host, port):
                for each in found:
                    if _is_special(each) and not self._allows(each, port):
                        raise Forbidden(
                            f"{host} resolves to {each}, which this server may not connect to. "
                            "The operator can add that address to [outbound] allow."
                        )
        if port == self._own_port and any(map(is_this_machine, found)):
            raise Forbidden(f"{host}:{port} is this server. Name the provider's own address.")
        return found

    @property
    def http(self) -> httpx2.AsyncClient:
        """One pool for every session."""
        self._http = self._http or self.new_http()
        return self._http

    def new_http(self, **options: Any) -> httpx2.AsyncClient:
        """A client under the policy, for its maker to close. No redirect or cookie is kept."""
        limits = httpx2.Limits(
            max_connections=None, max_keepalive_connections=256, keepalive_expiry=60
        )
        return httpx2.AsyncClient(
            transport=checked_transport(self.resolve, verify=tls_context(), limits=limits),
            follow_redirects=False,
            trust_env=False,
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            **{"timeout": httpx2.Timeout(120, connect=_CONNECT_S), **options},
        )

    async def socket(self, url: str, headers: Mapping[str, str]) -> ClientConnection:
        """Opens a WebSocket, at an http or a ws URL. It follows no redirect."""
        host, port = address(url.partition("?")[0])
        *others, last = await self.resolve(host, port)
        for each in others:
            with suppress(OSError):
                return await _dial(url, each, port, headers)
        return await _dial(url, last, port, headers)

    def _allows(self, host: str, port: int) -> bool:
        return host in self._allow or f"{host}:{port}" in self._allow

    async def close(self) -> None:
        if self._http:
            await self._http.aclose()
            self._http = None


async def _dial(url: str, to: str, port: int, headers: Mapping[str, str]) -> ClientConnection:
    url = re.sub("^http", "ws", url)
    connection = socket.socket(socket.AF_INET6 if ":" in to else socket.AF_INET)
    connection.setblocking(False)
    try:
        async with asyncio.timeout(_CONNECT_S):
            await asyncio.get_running_loop().sock_connect(connection, (to, port))
            return await connect(
                url,
                sock=connection,  # Given a socket, the library cannot follow a redirect.
                ssl=tls_context() if url.startswith("wss") else None,
                additional_headers=headers,
                compression=None,
                proxy=None,
                max_size=8 << 20,
                ping_timeout=None,  # Some vendors are slow to answer. Requests have deadlines.
                close_timeout=1,
            )
    except BaseException:
        connection.close()
        raise


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _is_special(found: str) -> bool:
    ip = ipaddress.ip_address(found)
    ip = getattr(ip, "ipv4_mapped", None) or ip
    return ip.is_loopback or ip.is_link_local or ip.is_unspecified


def is_this_machine(found: str) -> bool:
    """Only our own addresses can be bound. Nothing is sent."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in found else socket.AF_INET) as probe:
            probe.bind((found, 0))
    except OSError:
        return False
    return True
