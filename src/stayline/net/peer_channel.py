"""Channels between workers. Only a holder of the master secret can read or write one."""

import asyncio
import hmac
import json
import os
import secrets
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any, Protocol

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from stayline.protocol.errors import InvalidRequest

Message = dict[str, Any] | bytes
_SALT_BYTES = 16
_FIRST_FRAME_BYTES, _FRAME_BYTES = 64, 64 * 2**20
_GREETING_S = 5
_MAX_UNSENT_BYTES = 64 * 2**20


class Gone(Exception):
    """The other worker has ended, or has closed the channel."""


class Channel(Protocol):
    def send(self, message: Message) -> None:
        """Neither waits nor raises. A channel that falls far behind is closed."""

    async def drain(self) -> None: ...

    async def receive(self) -> Message:
        """Raises `Gone`. It has no deadline."""

    def close(self) -> None: ...


class Network(Protocol):
    """A worker's name says where it listens. One with no address cannot be reached."""

    async def listen(self, answer: Callable[[Channel], Awaitable[None]]) -> str:
        """Returns this worker's name."""

    async def dial(self, worker: str) -> Channel:
        """Returns once the worker itself has answered, which a frozen one never does."""

    def close(self) -> None: ...


def new_name() -> str:
    return f"wrk_{os.getpid()}_{secrets.token_hex(4)}"


def reachable(worker: str) -> bool:
    return "@" in worker


class TcpNetwork:
    """`host` is the address at which other workers can reach this one."""

    def __init__(self, host: str, key: bytes) -> None:
        self._host, self._key = host, key
        self._server: asyncio.Server | None = None

    async def listen(self, answer: Callable[[Channel], Awaitable[None]]) -> str:
        name = ""

        async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            channel = _TcpChannel(reader, writer)
            try:
                async with asyncio.timeout(_GREETING_S):
                    await channel.greet(self._key, name, dialled=False)
                await answer(channel)
            except (Gone, TimeoutError):
                pass
            finally:
                channel.close()

        try:
            self._server = await asyncio.start_server(accept, self._host, 0, backlog=1024)
        except OSError as error:
            raise InvalidRequest(
                f"Cannot listen for other workers on {self._host}: {error.strerror}. "
                "Name an address of this machine with --advertise."
            ) from None
        host, port = self._server.sockets[0].getsockname()[:2]
        name = f"{new_name()}@{host}:{port}"
        return name

    async def dial(self, worker: str) -> Channel:
        if not reachable(worker):
            raise Gone
        host, _, port = worker.partition("@")[2].rpartition(":")
        try:
            channel = _TcpChannel(*await asyncio.open_connection(host, int(port)))
        except OSError:
            raise Gone from None
        try:
            await channel.greet(self._key, worker, dialled=True)
        except BaseException:
            channel.close()
            raise
        return channel

    def close(self) -> None:
        if self._server:
            self._server.close()


class _TcpChannel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._limit = _FIRST_FRAME_BYTES

    async def greet(self, key: bytes, listener: str, *, dialled: bool) -> None:
        """Both ends add to the key, so nothing can be replayed, or reach a port's next owner."""
        self._writer.write(ours := secrets.token_bytes(_SALT_BYTES))
        theirs = await self._read(_SALT_BYTES)
        salts = ours + theirs if dialled else theirs + ours
        self._cipher = AESGCM(hmac.digest(key, salts + listener.encode(), "sha256"))
        self._sent, self._received = count(dialled, 2), count(not dialled, 2)
        self.send(b"")
        await self.receive()
        self._limit = _FRAME_BYTES

    def send(self, message: Message) -> None:
        if self._writer.is_closing():
            return
        if self._writer.transport.get_write_buffer_size() > _MAX_UNSENT_BYTES:
            self._writer.transport.abort()
            return
        plain = (
            b"B" + message if isinstance(message, bytes) else b"J" + json.dumps(message).encode()
        )
        sealed = self._cipher.encrypt(int(next(self._sent)).to_bytes(12), plain, None)
        self._writer.write(len(sealed).to_bytes(4) + sealed)

    async def drain(self) -> None:
        try:
            await self._writer.drain()
        except (OSError, RuntimeError):
            raise Gone from None

    async def receive(self) -> Message:
        if (size := int.from_bytes(await self._read(4))) > self._limit:
            raise Gone
        sealed = await self._read(size)
        try:
            plain = self._cipher.decrypt(int(next(self._received)).to_bytes(12), sealed, None)
        except InvalidTag:
            raise Gone from None
        return plain[1:] if plain[:1] == b"B" else dict(json.loads(plain[1:]))

    def close(self) -> None:
        self._writer.close()

    async def _read(self, size: int) -> bytes:
        try:
            return await self._reader.readexactly(size)
        except (asyncio.IncompleteReadError, OSError):
            raise Gone from None
