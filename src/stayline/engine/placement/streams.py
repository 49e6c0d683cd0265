"""Bytes between workers. An empty message ends them, and a slow reader holds them up."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from stayline.engine.base.peer_messages import Message
from stayline.engine.base.peers import Exchange
from stayline.net.peer_channel import Gone
from stayline.protocol.places import CHUNK_BYTES, Chunks
from stayline.workspace.links.visits import Streams

T = TypeVar("T")
Receive = Callable[[], Awaitable[Message | bytes]]


async def send(exchange: Exchange, chunks: Chunks) -> None:
    """If the channel breaks, this just ends. Whoever reads the channel finds that out."""
    with suppress(Gone):
        async for chunk in chunks:
            for at in range(0, len(chunk), CHUNK_BYTES):
                exchange.send(bytes(chunk[at : at + CHUNK_BYTES]))
                await exchange.drain()
        exchange.send(b"")


async def received(receive: Receive) -> AsyncGenerator[bytes, None]:
    while chunk := await receive():
        assert isinstance(chunk, bytes)
        yield chunk


async def bridge(streams: Streams, exchange: Exchange, receive: Receive) -> None:
    """Both ways, until both have ended."""
    reader, writer = streams

    async def read() -> AsyncGenerator[bytes, None]:
        with suppress(OSError):
            while chunk := await reader.read(CHUNK_BYTES):
                yield chunk

    async def write() -> None:
        async for chunk in received(receive):
            with suppress(OSError, RuntimeError):  # What it has sent us is still to be passed on.
                if not writer.is_closing():
                    writer.write(chunk)
                    await writer.drain()
        with suppress(OSError, RuntimeError):
            writer.write_eof()
        await sending

    sending = asyncio.ensure_future(send(exchange, read()))
    await beside(write(), sending)


async def beside(work: Awaitable[T], helper: Awaitable[Any]) -> T:
    """The work's result. If the helper fails first, that ends the work and is raised."""
    tasks = main, aside = asyncio.ensure_future(work), asyncio.ensure_future(helper)
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if not main.done():
            aside.result()
        return await main
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
