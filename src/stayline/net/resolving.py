"""Makes an HTTP client connect only to addresses that have been checked after name resolution."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import httpcore2
import httpx2

Resolve = Callable[[str, int], Awaitable[list[str]]]


class _CheckedBackend(httpcore2.AnyIOBackend):
    """Connects to the very address that was checked, so a name cannot change in between."""

    def __init__(self, resolve: Resolve) -> None:
        self._resolve = resolve

    async def connect_tcp(
        self, host: str, port: int, *args: Any, **kwargs: Any
    ) -> httpcore2.AsyncNetworkStream:
        try:
            *others, last = await self._resolve(host, port)
        except OSError as error:
            raise httpcore2.ConnectError(str(error)) from None
        for address in others:
            with suppress(httpcore2.ConnectError, httpcore2.ConnectTimeout):
                return await super().connect_tcp(address, port, *args, **kwargs)
        return await super().connect_tcp(last, port, *args, **kwargs)


def checked_transport(resolve: Resolve, **options: Any) -> httpx2.AsyncHTTPTransport:
    transport = httpx2.AsyncHTTPTransport(**options)
    # httpx offers no public way to give its pool a backend. A test fails if this stops working.
    transport._pool._network_backend = _CheckedBackend(resolve)
    return transport
