"""Shell commands."""

import asyncio
import builtins
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from stayline.protocol.errors import NotFound, TimedOut, WrongState
from stayline.protocol.operations import command as ops
from stayline.sdk._channel.blocking import Blocking, blocking, wrapping
from stayline.sdk._workspace.port import POLL_S, Port, Remote, Service, as_bytes, when_there_is_room

OnText = Callable[[str], object]
_PIECE_BYTES = 2**20


class AsyncCommandHandle(Service):
    """A command in the background. Iterating gives its output, until it ends."""

    def __init__(self, port: Port, process: ops.Process, *, past_pauses: bool = False) -> None:
        super().__init__(port)
        self._ask = port.ask_past_pauses if past_pauses else port.ask
        self.id, self.pid, self._cursor = process.id, process.pid, 0

    async def __aiter__(self) -> AsyncIterator[ops.OutputChunk]:
        while True:
            output = await self.read(POLL_S)
            for chunk in output.chunks:
                yield chunk
            if output.exit_code is not None:
                return

    async def read(self, wait: float = 0) -> ops.CommandOutput:
        """What it has printed since this was last asked, out of its latest MiB."""
        output = await self._ask(ops.Read, id=self.id, after=self._cursor, wait=wait)
        self._cursor = output.cursor
        return output

    async def wait(self, timeout: float | None = None) -> ops.CommandResult:
        """Raises `TimedOut` if it has not ended by then. It runs on."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + (float("inf") if timeout is None else timeout)
        while True:
            wait = min(max(deadline - clock(), 0), POLL_S)
            ended = await self._ask(ops.WaitFor, id=self.id, wait=wait)
            if ended.result:
                return ended.result.model_copy(update={"request_id": ended.request_id})
            if clock() >= deadline:
                raise TimedOut(f"The command is still running after {timeout} s.")

    async def send_stdin(self, data: str | bytes = b"", *, close: bool = False) -> None:
        """Like a pipe, it waits while the command is far behind with its input."""
        raw = as_bytes(data, "data")
        for at in range(0, len(raw) or 1, _PIECE_BYTES):
            piece, last = raw[at : at + _PIECE_BYTES], at + _PIECE_BYTES >= len(raw)
            await when_there_is_room(
                partial(self._ask, ops.SendStdin, id=self.id, data=piece, close=close and last)
            )

    async def kill(self, signal: int = 9) -> None:
        """Signals it, and all that it started."""
        await self._port.ask(ops.Kill, id=self.id, signal=signal)


@asynccontextmanager
async def in_foreground(port: Port, **given: Any) -> AsyncIterator[AsyncCommandHandle]:
    """A command that is killed if the block is cancelled or fails."""
    start = partial(port.ask, ops.Start, **given)
    async with port.following(start, lambda it: port.ask(ops.Kill, id=it.id)) as started:
        yield AsyncCommandHandle(port, started, past_pauses=True)


class AsyncCommands(Service):
    async def run(
        self,
        command: str,
        *,
        cwd: Remote | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | bytes | None = None,
        timeout: float | None = 60,
        max_output: int | None = None,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
    ) -> ops.CommandResult:
        """Waits for it to exit. A failure or a time-out is in the result. Cancelling kills it."""
        given = dict(command=command, cwd=cwd, env=env, timeout=timeout, max_output=max_output)  # noqa: C408
        streams, stdin = bool(on_stdout or on_stderr), "" if stdin is None else stdin
        small = isinstance(stdin, str) and len(stdin) < _PIECE_BYTES // 4
        if small and not streams and timeout is not None:
            return await self._port.ask(ops.Run, stdin=stdin, **given)
        data = as_bytes(stdin, "stdin")

        async def feed() -> None:
            with suppress(WrongState):  # It did not want all of its input.
                await handle.send_stdin(data, close=True)

        async def follow() -> ops.CommandResult:
            if streams:
                async for chunk in handle:
                    callback = on_stdout if chunk.stream == "stdout" else on_stderr
                    await self._port.notify(callback, chunk.text)
            return await handle.wait()

        async with in_foreground(self._port, lossless=streams, **given) as handle:
            # Both at once, since a command may take no more input until its output is read.
            feeding, following = asyncio.create_task(feed()), asyncio.create_task(follow())
            try:
                return (await asyncio.gather(feeding, following))[1]
            finally:
                feeding.cancel()
                following.cancel()

    async def start(
        self,
        command: str,
        *,
        cwd: Remote | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | None = None,
        timeout: float | None = None,
    ) -> AsyncCommandHandle:
        """Starts it in the background. With no `stdin`, its input stays open."""
        started = await self._port.ask(
            ops.Start, command=command, cwd=cwd, env=env, stdin=stdin, timeout=timeout
        )
        return AsyncCommandHandle(self._port, started)

    async def list(self) -> builtins.list[ops.Process]:
        return (await self._port.ask(ops.List)).processes

    async def connect(self, command_id: str) -> AsyncCommandHandle:
        """A handle for a background command, whoever started it."""
        return AsyncCommandHandle(self._port, process_with(command_id, await self.list()))


def process_with(process_id: str, processes: list[ops.Process]) -> ops.Process:
    for process in processes:
        if process.id == process_id:
            return process
    raise NotFound(f"There is no process '{process_id}'. List them to see the ids.")


class CommandHandle(Blocking[AsyncCommandHandle]):
    """A command in the background. Iterating gives its output, until it ends."""

    read = blocking(AsyncCommandHandle.read)
    wait = blocking(AsyncCommandHandle.wait)
    send_stdin = blocking(AsyncCommandHandle.send_stdin)
    kill = blocking(AsyncCommandHandle.kill)

    def __iter__(self) -> Iterator[ops.OutputChunk]:
        return self._iterate(aiter(self._twin))

    @property
    def id(self) -> str:
        return self._twin.id

    @property
    def pid(self) -> int:
        return self._twin.pid


class Commands(Blocking[AsyncCommands]):
    run = blocking(AsyncCommands.run)
    start = wrapping(AsyncCommands.start, CommandHandle)
    list = blocking(AsyncCommands.list)
    connect = wrapping(AsyncCommands.connect, CommandHandle)
