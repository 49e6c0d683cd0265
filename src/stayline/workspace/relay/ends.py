"""One connection of a relay, and the pace at which it is served."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import h11

HEAD_BYTES = 32 * 2**10
_READ_BYTES = 64 * 2**10
_QUIET_S = 900
_HALF_CLOSED_S = 30
_LINGER_S = 2


class Pace:
    """A share of the event loop, which also carries calls. A step is about one read and write."""

    _STEP_S = 1 / 2_500
    _BURST_S = 0.5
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
        self.http, self.pace = h11.Connection(role, HEAD_BYTES), pace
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
            self.http.receive_data(await self._read(_READ_BYTES if in_body else HEAD_BYTES // 8))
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
        if not self.http.trailing_data[0]:
            if not (data := await self._read(HEAD_BYTES // 8)):
                return
            self.http.receive_data(data)
        await asyncio.Future()  # Its next request has come already. To read on would pile them up.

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
