"""The `mcp` package's transports, under the outbound policy and with bounded answers."""

import shutil
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from stayline.net.dialling import CONNECT_S
from stayline.net.outbound import Outbound
from stayline.process.guard import guarded
from stayline.protocol.errors import Unavailable
from stayline.protocol.specs import McpServer
from stayline.tools.mcp_refusals import Refusals
from stayline.tools.templates import Values

Transport = AbstractAsyncContextManager[Any]

_MAX_BYTES = 4 << 20


async def transport(
    stack: AsyncExitStack,
    outbound: Outbound,
    spec: McpServer,
    values: Values,
    on_drop: Callable[[], None],
) -> Transport:
    """Not yet entered. `stack` must outlive it."""
    refusals = Refusals()
    if not spec.url:
        env = {name: value.get_secret_value() for name, value in spec.env.items()}
        if not shutil.which(spec.command[0], path=env.get("PATH")):
            raise Unavailable("its program was not found. Install it, or mend `command`")
        command, *arguments = guarded(spec.command)
        program = StdioServerParameters(command=command, args=arguments, env=env)
        return _watched(stdio_client(program, sys.__stderr__ or sys.stderr), refusals, on_drop)
    url, headers = values.url(spec.url), values.headers(spec.headers)
    http = outbound.new_http(
        headers=httpx2.Headers(headers | {"accept-encoding": "identity"}, encoding="utf-8"),
        timeout=httpx2.Timeout(None, connect=CONNECT_S),  # Each use has a deadline of its own.
        max_redirects=0,  # The package would follow some by itself.
        event_hooks={"response": [_bound, refusals.note]},
    )
    await stack.enter_async_context(http)
    streams = streamable_http_client(url, http_client=http, keep_open_on_network_error=True)
    return _watched(streams, refusals, on_drop)


@asynccontextmanager
async def _watched(
    inner: Transport, refusals: Refusals, on_drop: Callable[[], None]
) -> AsyncIterator[Any]:
    """Tells when the server goes, so that a later call is not sent into a dead connection."""
    forward, received = anyio.create_memory_object_stream[Any]()

    async def relay(source: Any) -> None:
        with forward, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in source:
                refusals.explain(message)
                await forward.send(message)
        on_drop()

    with forward, received:
        async with inner as (source, sink), anyio.create_task_group() as tasks:
            tasks.start_soon(relay, source)
            yield received, sink
            tasks.cancel_scope.cancel()


async def _bound(response: httpx2.Response) -> None:
    if response.headers.get("content-encoding", "identity") != "identity":
        raise httpx2.DecodingError("The answer is compressed, so its size is not known.")
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _Bounded(response.stream)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > _MAX_BYTES:
                raise httpx2.ReadError("The answer is too large.")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
