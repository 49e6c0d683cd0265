"""Channels between workers. Each is a TLS connection, between holders of the master secret."""

import asyncio
import json
import os
import secrets
import ssl
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from stayline.config.log import log
from stayline.net import peer_tls
from stayline.protocol.errors import InvalidRequest

Frame = dict[str, Any] | bytes
_AT = "@tls:"  # The database refuses a name with another kind of address.
_HANDSHAKE_S = 5
_MAX_FRAME_BYTES = _MAX_UNSENT_BYTES = 64 * 2**20


class Gone(Exception):
    """The other worker has ended, or has closed the channel."""


class Channel(Protocol):
    def send(self, frame: Frame) -> None:
        """Neither waits nor raises. A channel that falls far behind is closed."""

    async def drain(self) -> None: ...

    async def receive(self) -> Frame:
        """Raises `Gone`. It has no deadline."""

    def close(self) -> None: ...


class Network(Protocol):
    """A worker's name says where it listens. One with no address cannot be reached."""

    async def listen(self, answer: Callable[[Channel], Awaitable[None]]) -> str:
        """Returns this worker's name."""

    async def dial(self, worker: str) -> Channel:
        """Returns once a worker has answered, which a frozen one never does."""

    def close(self) -> None: ...


def new_name() -> str:
    return f"wrk_{os.getpid()}_{secrets.token_hex(4)}"


def reachable(worker: str) -> bool:
    return _AT in worker


class TcpNetwork:
    """`host` is the address at which other workers can reach this one."""

    def __init__(self, host: str, key: bytes) -> None:
        self._host = host
        self._as_server = peer_tls.context(key, server=True)
        self._as_client = peer_tls.context(key, server=False)
        self._server: asyncio.Server | None = None

    async def listen(self, answer: Callable[[Channel], Awaitable[None]]) -> str:
        name = ""

        async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            channel = _TlsChannel(reader, writer)
            try:
                async with asyncio.timeout(_HANDSHAKE_S):
                    meant_for = await channel.receive()
                if meant_for == name.encode():  # And not for an earlier worker on this port.
                    await answer(channel)
            except (Gone, TimeoutError):
                pass
            finally:
                channel.close()

        try:
            self._server = await asyncio.start_server(
                accept,
                self._host,
                0,
                backlog=1024,
                ssl=self._as_server,
                ssl_handshake_timeout=_HANDSHAKE_S,
            )
        except OSError as error:
            raise InvalidRequest(
                f"Cannot listen for other workers on {self._host}: {error.strerror}. "
                "Name an address of this machine with --advertise."
            ) from None
        host, port = self._server.sockets[0].getsockname()[:2]
        name = f"{new_name()}{_AT}{host}:{port}"
        return name

    async def dial(self, worker: str) -> Channel:
        if not reachable(worker):
            raise Gone
        host, _, port = worker.partition(_AT)[2].rpartition(":")
        try:
            streams = await asyncio.open_connection(host, int(port), ssl=self._as_client)
        except ssl.SSLCertVerificationError:
            log.warning(
                "A worker has another master secret. Give every node the same STAYLINE_SECRET",
                worker=worker,
            )
            raise Gone from None
        except OSError:
            raise Gone from None
        channel = _TlsChannel(*streams)
        channel.send(worker.encode())
        return channel

    def close(self) -> None:
        if self._server:
            self._server.close()


class _TlsChannel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    def send(self, frame: Frame) -> None:
        if self._writer.is_closing():
            return
        if self._writer.transport.get_write_buffer_size() > _MAX_UNSENT_BYTES:
            self._writer.transport.abort()
            return
        data = b"B" + frame if isinstance(frame, bytes) else b"J" + json.dumps(frame).encode()
        self._writer.write(len(data).to_bytes(4) + data)

    async def drain(self) -> None:
        try:
            await self._writer.drain()
        except (OSError, RuntimeError):
            raise Gone from None

    async def receive(self) -> Frame:
        if (size := int.from_bytes(await self._read(4))) > _MAX_FRAME_BYTES:
            raise Gone
        data = await self._read(size)
        return data[1:] if data[:1] == b"B" else dict(json.loads(data[1:]))

    def close(self) -> None:
        if not self._writer.is_closing():  # A second close breaks asyncio's TLS transport.
            self._writer.close()

    async def _read(self, size: int) -> bytes:
        try:
            return await self._reader.readexactly(size)
        except (asyncio.IncompleteReadError, OSError):
            raise Gone from None
