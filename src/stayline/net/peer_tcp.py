"""Channels between workers, on TLS connections that only holders of the master secret can make.

A handshake takes some milliseconds of CPU, so a connection carries one channel after another. Each
begins with the listener's name, both ways, and lasts until both ends have sent an empty frame.
"""

import asyncio
import errno
import json
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress

from stayline.config.log import log
from stayline.net import peer_tls
from stayline.net.peer_channel import AT, Channel, Frame, Gone, new_name, reachable
from stayline.protocol.errors import InvalidRequest

_HANDSHAKE_S, _ENDING_S = 5, 2
_IDLE_S, _MAX_IDLE = 20, 64  # Well within the time for which a firewall remembers a connection.
_MAX_FRAME_BYTES = _MAX_UNSENT_BYTES = 64 * 2**20
_EXHAUSTED = {errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.EADDRNOTAVAIL}


class _Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._size: int | None = None  # Kept, since a read may be cancelled in mid-frame.

    def write(self, data: bytes) -> None:
        if self._writer.is_closing():
            return
        if self._writer.transport.get_write_buffer_size() > _MAX_UNSENT_BYTES:
            self.abort()
        else:
            self._writer.write(len(data).to_bytes(4) + data)

    async def drain(self) -> None:
        try:
            await self._writer.drain()
        except (OSError, RuntimeError):
            raise Gone from None

    async def read(self) -> bytes:
        try:
            if self._size is None:
                self._size = int.from_bytes(await self._reader.readexactly(4))
            if self._size > _MAX_FRAME_BYTES:
                raise Gone
            data, self._size = await self._reader.readexactly(self._size), None
        except (asyncio.IncompleteReadError, OSError):
            raise Gone from None
        return data

    def close(self) -> None:
        if not self._writer.is_closing():  # A second close breaks asyncio's TLS transport.
            self._writer.close()

    def abort(self) -> None:
        if not self._writer.is_closing():
            self._writer.transport.abort()


class _Channel:
    """Once closed, it leaves the connection alone: that may be another channel's by then."""

    def __init__(self, connection: _Connection, on_close: Callable[["_Channel"], None]) -> None:
        self.connection, self._on_close = connection, on_close
        self._closed = self._peer_closed = self._receiving = False

    def send(self, frame: Frame) -> None:
        if not (self._closed or self._peer_closed):
            data = b"B" + frame if isinstance(frame, bytes) else b"J" + json.dumps(frame).encode()
            self.connection.write(data)

    async def drain(self) -> None:
        self._check_open()
        await self.connection.drain()

    async def receive(self) -> Frame:
        self._check_open()
        data = await self._read()
        self._check_open()
        return data[1:] if data[:1] == b"B" else dict(json.loads(data[1:]))

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.connection.write(b"")
            self._on_close(self)

    async def ends_cleanly(self) -> bool:
        """Whether the other end closes it too, and soon, which leaves the connection free."""
        if self._receiving:  # Only the connection's end is sure to wake that reader.
            return False
        with suppress(Gone, TimeoutError):
            async with asyncio.timeout(_ENDING_S):
                while not self._peer_closed:
                    await self._read()
        return self._peer_closed

    async def _read(self) -> bytes:
        self._receiving = True
        try:
            data = await self.connection.read()
        finally:
            self._receiving = False
        self._peer_closed = not data
        return data

    def _check_open(self) -> None:
        if self._closed or self._peer_closed:
            raise Gone


class TcpNetwork:
    """`host` is the address at which other workers can reach this one."""

    def __init__(self, host: str, key: bytes) -> None:
        self._host, self._name, self._closed = host, b"", False
        self._as_server = peer_tls.context(key, server=True)
        self._as_client = peer_tls.context(key, server=False)
        self._server: asyncio.Server | None = None
        self._awaiting: set[_Connection] = set()  # Accepted, and between channels.
        self._idle: dict[_Connection, tuple[str, asyncio.TimerHandle]] = {}  # Dialled.
        self._ending: set[asyncio.Task[bool]] = set()

    async def listen(self, answer: Callable[[Channel], Awaitable[None]]) -> str:
        try:
            self._server = await asyncio.start_server(
                lambda *streams: self._serve(_Connection(*streams), answer),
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
        self._name = f"{new_name()}{AT}{host}:{port}".encode()
        return self._name.decode()

    async def dial(self, worker: str) -> Channel:
        for connection, (to, _) in reversed(self._idle.items()):
            if to == worker:
                self._idle.pop(connection)[1].cancel()
                with suppress(Gone):  # Only a new connection shows that the worker has ended.
                    return await self._open(connection, worker)
                break
        return await self._open(await self._connect(worker), worker)

    def close(self) -> None:
        self._closed = True
        if self._server:
            self._server.close()
        for connection in self._awaiting:
            connection.abort()
        for connection in list(self._idle):
            self._drop(connection)
        for task in self._ending:
            task.cancel()

    async def _serve(
        self, connection: _Connection, answer: Callable[[Channel], Awaitable[None]]
    ) -> None:
        try:
            while await self._is_called_on(connection):
                connection.write(self._name)
                await answer(channel := _Channel(connection, lambda _: None))
                channel.close()
                if not await channel.ends_cleanly():
                    return
        finally:
            connection.close()

    async def _is_called_on(self, connection: _Connection) -> bool:
        """Not if the asker wants an earlier worker that had this port."""
        self._awaiting.add(connection)
        try:
            async with asyncio.timeout(2 * _IDLE_S):
                return not self._closed and await connection.read() == self._name
        except (Gone, TimeoutError):
            return False
        finally:
            self._awaiting.discard(connection)

    async def _connect(self, worker: str) -> _Connection:
        if not reachable(worker):
            raise Gone
        host, _, port = worker.partition(AT)[2].rpartition(":")
        try:
            return _Connection(*await asyncio.open_connection(host, int(port), ssl=self._as_client))
        except ssl.SSLCertVerificationError:
            log.warning(
                "A worker has another master secret. Give every node the same STAYLINE_SECRET",
                worker=worker,
            )
            raise Gone from None
        except OSError as error:
            if error.errno in _EXHAUSTED:  # This end is out of something. The other may be well.
                raise TimeoutError from error
            raise Gone from None

    async def _open(self, connection: _Connection, worker: str) -> Channel:
        try:
            connection.write(worker.encode())
            await connection.read()
        except BaseException:
            connection.abort()
            raise
        return _Channel(connection, lambda channel: self._keep_once_ended(channel, worker))

    def _keep_once_ended(self, channel: _Channel, worker: str) -> None:
        def keep(ending: asyncio.Task[bool]) -> None:
            self._ending.discard(ending)
            if self._closed or ending.cancelled() or not ending.result():
                connection.close()
                return
            timer = asyncio.get_running_loop().call_later(_IDLE_S, self._drop, connection)
            self._idle[connection] = worker, timer
            if len(self._idle) > _MAX_IDLE:
                self._drop(next(iter(self._idle)))

        connection = channel.connection
        if self._closed:
            connection.close()
        else:
            self._ending.add(task := asyncio.create_task(channel.ends_cleanly()))
            task.add_done_callback(keep)

    def _drop(self, connection: _Connection) -> None:
        self._idle.pop(connection)[1].cancel()
        connection.abort()
