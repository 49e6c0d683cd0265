"""Carries HTTP between two streams, for the proxy and for links. Neither side is trusted."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any

import h11

from stayline.config.log import log

Headers = list[tuple[bytes, bytes]]

_HEAD_BYTES = 32 * 2**10
_READ_BYTES = 64 * 2**10
_HEAD_S = 30
_QUIET_S = 900
_HALF_CLOSED_S = 30
_LINGER_S = 2
_HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"upgrade"}
_FOR_A_PROXY = {b"proxy-connection", b"proxy-authorization"}
_FRAMING = {b"content-length", b"transfer-encoding"}


class Refused(Exception):
    """Is answered as plain text, and ends the connection."""

    def __init__(self, status: int, message: str, headers: Headers | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers or []


class Pace:
    """A share of the event loop, which also carries calls. A step is about one read and write."""

    _STEP_S = 1 / 5_000
    _BURST_S = 0.25
    SETUP = 8
    """The steps that a connection, or the head of a message, counts as."""

    def __init__(self) -> None:
        self._due = 0.0

    async def step(self, count: int = 1) -> None:
        now = asyncio.get_running_loop().time()
        self._due = max(self._due, now) + count * self._STEP_S
        await asyncio.sleep(max(self._due - now - self._BURST_S, 0))


class End:
    """One connection. `role` is ours on it."""

    def __init__(
        self,
        role: type[h11.CLIENT] | type[h11.SERVER],
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        pace: Pace,
    ) -> None:
        self.http, self.pace = h11.Connection(role, _HEAD_BYTES), pace
        self._reader, self._writer = reader, writer
        self._quiet_s: float = _QUIET_S
        self._quiet: asyncio.Timeout | None = None
        if not writer.is_closing():  # With nothing held back here, closing loses nothing.
            writer.transport.set_write_buffer_limits(0)

    def __enter__(self) -> "End":
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.transport.abort()

    @asynccontextmanager
    async def until_quiet(self) -> AsyncIterator[None]:
        """A deadline that any byte, in or out, puts off."""
        async with asyncio.timeout(self._quiet_s) as self._quiet:
            yield

    async def receive(self) -> h11.Event:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            in_body = self.http.their_state is h11.SEND_BODY
            self.http.receive_data(await self._read(_READ_BYTES if in_body else _HEAD_BYTES // 8))
        assert isinstance(event, h11.Event)
        if isinstance(event, h11.Data):  # One read can hold thousands of tiny chunks.
            await self.pace.step()
        elif isinstance(event, h11.Request | h11.Response | h11.InformationalResponse):
            await self.pace.step(Pace.SETUP + len(event.headers) // 4)
        return event

    async def send(self, event: h11.Event) -> None:
        await self._write(self.http.send(event) or b"")

    async def left(self) -> None:
        """Returns if the other side hangs up while it waits for an answer."""
        if data := await self._read(_HEAD_BYTES // 8):
            self.http.receive_data(data)
            await asyncio.Future()

    async def pour(self, into: "End") -> None:
        """All that comes after the last HTTP message."""
        await into._write(self.http.trailing_data[0])
        while data := await self._read(_READ_BYTES):
            await into._write(data)
        into._write_eof()
        for end in (self, into):
            end._quiet_s = _HALF_CLOSED_S
            end._moved()

    async def linger(self) -> None:
        """To close with a request unread would reset the connection, and lose the answer."""
        self._write_eof()
        async with asyncio.timeout(_LINGER_S):
            while await self._read(_READ_BYTES):
                pass

    async def _read(self, most: int) -> bytes:
        await self.pace.step()
        data = await self._reader.read(most)
        self._moved()
        return data

    async def _write(self, data: bytes) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError
        self._writer.write(data)
        await self._writer.drain()
        self._moved()

    def _write_eof(self) -> None:
        if not self._writer.is_closing():
            self._writer.write_eof()

    def _moved(self) -> None:
        if self._quiet and not self._quiet.expired():
            self._quiet.reschedule(asyncio.get_running_loop().time() + self._quiet_s)


async def converse(
    client: End,
    answer: Callable[[End, h11.Request], Awaitable[None]],
    within: Callable[[float], AbstractAsyncContextManager[Any]] = asyncio.timeout,
) -> None:
    """Has each request on a connection answered, then closes it. It raises nothing."""
    try:
        with client, suppress(OSError, h11.ProtocolError):
            async with client.until_quiet():
                request = None
                try:
                    while request := await _next_request(client, within):
                        await answer(client, request)
                        if set(client.http.states.values()) != {h11.DONE}:
                            break
                        client.http.start_next_cycle()
                        request = None
                except Refused as refusal:
                    await _refuse(client, request.method if request else b"", refusal)
                await client.linger()
    except Exception:
        log.exception("A workspace's connection failed")


async def forward(
    client: End,
    server: End,
    request: h11.Request,
    target: bytes,
    headers: Headers,
    amend: Callable[[Headers], Headers] = lambda headers: headers,
) -> None:
    """One request and its answer, streamed. `server` is good for no other afterwards."""
    upgrades = dict(request.headers).get(b"upgrade", b"").lower() == b"websocket"
    upgrade = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
    headers = [*headers, *(upgrade if upgrades else [(b"Connection", b"close")])]

    async def upload() -> None:
        event: h11.Event = h11.Request(method=request.method, target=target, headers=headers)
        while not isinstance(event, h11.EndOfMessage):
            with suppress(OSError):  # It may have answered without reading all.
                await server.send(event)
            event = await client.receive()
        with suppress(OSError):
            await server.send(h11.EndOfMessage())
        await client.left()
        raise ConnectionResetError

    async def download() -> None:
        while client.http.our_state is h11.SEND_RESPONSE:
            head = await _next_head(server)
            if head.status_code < 200 and request.http_version < b"1.1":
                continue
            kept = amend(end_to_end(head)) + (upgrade if head.status_code == 101 else [])
            await client.send(
                type(head)(status_code=head.status_code, reason=head.reason, headers=kept)
            )
        while client.http.our_state is h11.SEND_BODY:
            event = await server.receive()
            await client.send(event if isinstance(event, h11.Data) else h11.EndOfMessage())

    await _together(asyncio.FIRST_COMPLETED, upload(), download())
    if client.http.our_state is h11.SWITCHED_PROTOCOL:
        await splice(client, server)


async def splice(one: End, other: End) -> None:
    await _together(asyncio.FIRST_EXCEPTION, one.pour(other), other.pour(one))


def end_to_end(head: h11.Request | h11.Response | h11.InformationalResponse) -> Headers:
    """The headers that are for the far side, with only one way to find the body's end."""
    named = b",".join(value for name, value in head.headers if name == b"connection").lower()
    dropped = _HOP_BY_HOP | _FOR_A_PROXY | {name.strip() for name in named.split(b",")} - _FRAMING
    if b"transfer-encoding" in dict(head.headers):
        dropped.add(b"content-length")
    return without(head.headers.raw_items(), *dropped)


def without(headers: Headers, *names: bytes) -> Headers:
    dropped = set(names)
    return [(name, value) for name, value in headers if name.lower() not in dropped]


async def _next_request(
    client: End, within: Callable[[float], AbstractAsyncContextManager[Any]]
) -> h11.Request | None:
    try:
        async with within(_HEAD_S):
            event = await client.receive()
    except h11.RemoteProtocolError as error:
        large = error.error_status_hint == 431
        why = f"has over {_HEAD_BYTES >> 10} KiB of headers" if large else "is not plain HTTP/1.1"
        raise Refused(error.error_status_hint, f"The request {why}.") from None
    return event if isinstance(event, h11.Request) else None


async def _next_head(server: End) -> h11.Response | h11.InformationalResponse:
    with suppress(OSError, h11.RemoteProtocolError):
        if isinstance(head := await server.receive(), h11.Response | h11.InformationalResponse):
            return head
    raise Refused(502, "The server hung up, or did not answer in plain HTTP.")


async def _refuse(client: End, method: bytes, refusal: Refused) -> None:
    text = f"{refusal}\n".encode()
    headers = [
        *refusal.headers,
        (b"Content-Type", b"text/plain; charset=utf-8"),
        (b"Content-Length", b"%d" % len(text)),
        (b"X-Content-Type-Options", b"nosniff"),
        (b"Cache-Control", b"no-store"),
        (b"Connection", b"close"),
    ]
    # Of a refused CONNECT, clients show the status line at most.
    reason = str(refusal) if method == b"CONNECT" else HTTPStatus(refusal.status).phrase
    line = " ".join(reason.split()).encode("ascii", "replace")
    await client.send(h11.Response(status_code=refusal.status, reason=line, headers=headers))
    if method != b"HEAD":
        await client.send(h11.Data(text))


async def _together(until: str, *works: Coroutine[Any, Any, None]) -> None:
    """Unlike a TaskGroup, it can end with the first, and raises a failure as it is."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        await asyncio.wait(tasks, return_when=until)
    finally:
        for task in tasks:
            task.cancel()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
