"""Terminals."""

import builtins
from collections.abc import AsyncIterator, Iterator, Mapping

from stayline.protocol.errors import WrongState
from stayline.protocol.operations import pty as ops
from stayline.protocol.operations.command import Process
from stayline.sdk._channel.blocking import Blocking, blocking, wrapping
from stayline.sdk._workspace.command import process_with
from stayline.sdk._workspace.port import POLL_S, Port, Remote, Service, as_bytes, when_there_is_room


class AsyncTerminal(Service):
    """Iterating gives its output, until it ends or this is detached."""

    def __init__(self, port: Port, process: Process) -> None:
        super().__init__(port)
        self.id, self.pid = process.id, process.pid
        self.exit_code: int | None = None
        self._cursor, self._attached = 0, True

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self._attached and self.exit_code is None:
            if (data := await self.read(POLL_S)) and self._attached:
                yield data

    async def read(self, wait: float = 0) -> bytes:
        """What it has shown since this was last asked, waiting up to `wait` s for something."""
        output = await self._port.ask(ops.Read, id=self._id(), after=self._cursor, wait=wait)
        self._cursor, self.exit_code = output.cursor, output.exit_code
        return output.data

    async def send(self, data: str | bytes) -> None:
        keys = as_bytes(data, "data")
        await when_there_is_room(lambda: self._port.ask(ops.Send, id=self._id(), data=keys))

    async def resize(self, cols: int, rows: int) -> None:
        await self._port.ask(ops.Resize, id=self._id(), cols=cols, rows=rows)

    async def wait(self) -> int:
        """Discards its output until it ends, and returns the exit code."""
        while self.exit_code is None:
            await self.read(POLL_S)
        return self.exit_code

    async def kill(self) -> None:
        await self._port.ask(ops.Kill, id=self._id())

    async def detach(self) -> None:
        """It runs on. `pty.connect` takes it up again, with its latest MiB of output."""
        self._attached = False

    def _id(self) -> str:
        if not self._attached:
            raise WrongState(f"This terminal is detached. Use pty.connect({self.id!r}).")
        return self.id


class AsyncTerminals(Service):
    async def create(
        self,
        command: str | None = None,
        *,
        cols: int = 80,
        rows: int = 24,
        cwd: Remote | None = None,
        env: Mapping[str, str] | None = None,
    ) -> AsyncTerminal:
        """With no command, a shell."""
        started = await self._port.ask(
            ops.Create, command=command, cols=cols, rows=rows, cwd=cwd, env=env
        )
        return AsyncTerminal(self._port, started)

    async def list(self) -> builtins.list[Process]:
        return (await self._port.ask(ops.List)).processes

    async def connect(self, terminal_id: str) -> AsyncTerminal:
        return AsyncTerminal(self._port, process_with(terminal_id, await self.list()))


class Terminal(Blocking[AsyncTerminal]):
    """Iterating gives its output, until it ends or this is detached."""

    read = blocking(AsyncTerminal.read)
    send = blocking(AsyncTerminal.send)
    resize = blocking(AsyncTerminal.resize)
    wait = blocking(AsyncTerminal.wait)
    kill = blocking(AsyncTerminal.kill)
    detach = blocking(AsyncTerminal.detach)

    def __iter__(self) -> Iterator[bytes]:
        return self._iterate(aiter(self._twin))

    @property
    def id(self) -> str:
        return self._twin.id

    @property
    def pid(self) -> int:
        return self._twin.pid

    @property
    def exit_code(self) -> int | None:
        """None until its end has been read."""
        return self._twin.exit_code


class Terminals(Blocking[AsyncTerminals]):
    create = wrapping(AsyncTerminals.create, Terminal)
    list = blocking(AsyncTerminals.list)
    connect = wrapping(AsyncTerminals.connect, Terminal)
