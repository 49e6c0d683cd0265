"""Carries HTTP between two streams, for the proxy and for links. Neither side is trusted."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, suppress
from http import HTTPStatus
from typing import Any

import h11

from stayline.config.log import log
from stayline.workspace.relay.ends import HEAD_BYTES, End

Headers = list[tuple[bytes, bytes]]

_HEAD_S = 30
_HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"upgrade"}
_FOR_A_PROXY = {b"proxy-connection", b"proxy-authorization"}
_FRAMING = {b"content-length", b"transfer-encoding"}


class Refused(Exception):
    """Is answered as plain text, and ends the connection."""

    def __init__(self, status: int, message: str, headers: Headers | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers or []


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
        why = f"has over {HEAD_BYTES >> 10} KiB of headers" if large else "is not plain HTTP/1.1"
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
        (b"Referrer-Policy", b"no-referrer"),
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
