"""Connections on behalf of untrusted code, to the hosts on a list and nowhere else."""

import asyncio
import re
import socket
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from stayline.net.addresses import LOCALHOST, as_address, is_public, is_this_machine
from stayline.net.dialling import dial, first_to_answer
from stayline.protocol.errors import Forbidden, InvalidRequest

WEB_PORTS = (80, 443)
_IN_ALL_S = 30
_LOOKUPS_AT_ONCE = 4
_AUTHORITY = re.compile(r"(?:((?:\*\.)?[\w.-]{1,254})|\[([\da-f:.]+)\])(?::(\d{1,5}))?", re.ASCII)
# Slow names must not take the threads that calls look their vendors up with.
_lookups = ThreadPoolExecutor(32, "stayline-lookup")


def split(authority: str) -> tuple[str, int | None]:
    """The host, in the one spelling that lists are compared in, and the port if there is one."""
    found = _AUTHORITY.fullmatch(authority.lower())
    if not found or not 0 < int(found[3] or 1) < 2**16:
        raise InvalidRequest(f"{authority[:300]!a} is not a host, or a host and a port.")
    host = (found[1] or found[2]).removesuffix(".")
    return str(as_address(host) or host), int(found[3]) if found[3] else None


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Hosts:
    """Entries such as `example.org`, for the web's ports, `*.example.com` and `host:8080`."""

    def __init__(self, entries: Iterable[str]) -> None:
        self.places = [
            (host, each)
            for host, port in map(split, entries)
            for each in ([port] if port else WEB_PORTS)
        ]

    def covers(self, host: str, port: int) -> bool:
        """`host` may itself be a wildcard."""
        return any(_matches(listed, host) for listed, at in self.places if at == port)


class Gate:
    """`own` gives the places that are Stayline itself. In them, no host means this machine."""

    def __init__(self, hosts: Hosts, own: Callable[[], list[tuple[str | None, int]]]) -> None:
        self._hosts, self._own = hosts, own
        self._looking_up = asyncio.Semaphore(_LOOKUPS_AT_ONCE)

    async def connect(self, host: str, port: int) -> socket.socket:
        async with asyncio.timeout(_IN_ALL_S):
            return await first_to_answer(await self.addresses(host, port), partial(dial, port=port))

    async def addresses(self, host: str, port: int) -> list[str]:
        """A name that is not listed is not even looked up, since a query can carry data out."""
        place = join(host, port)
        if "*" in host or not self._hosts.covers(host, port):
            entry = place.rpartition(":")[0] if port in WEB_PORTS else place
            raise Forbidden(
                f'This workspace may not connect to {place}. Add "{entry}" to its allow_hosts.'
            )
        found = await self._resolve(host)
        own = [name for name, at in self._own() if at == port]
        if any(_matches(name, host) if name else any(map(is_this_machine, found)) for name in own):
            raise Forbidden(f"{place} is Stayline itself, which no workspace may connect to.")
        if allowed := [each for each in found if is_public(each) or self._lists(each, port)]:
            return allowed
        raise Forbidden(
            f"{host} resolves to {found[0]}, which is not a public address. To reach it, add "
            f'"{join(found[0], port)}" to allow_hosts too.'
        )

    def _lists(self, address: str, port: int) -> bool:
        by_name = address in LOCALHOST and self._hosts.covers("localhost", port)
        return by_name or self._hosts.covers(address, port)

    async def _resolve(self, host: str) -> list[str]:
        if host == "localhost" or as_address(host):
            return list(LOCALHOST) if host == "localhost" else [host]
        async with self._looking_up:
            found = await asyncio.get_running_loop().run_in_executor(_lookups, _look_up, host)
        return list(dict.fromkeys(str(as_address(each)) for each in found))


def _matches(listed: str, host: str) -> bool:
    below = listed.startswith("*.") and host.endswith(listed[1:])
    return listed == host or (below and not as_address(host))


def _look_up(host: str) -> list[str]:
    records = socket.getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM)
    return [str(record[4][0]) for record in records]
