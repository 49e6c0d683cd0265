"""Holds the port, keeps the workers alive, and replaces them one by one on SIGHUP."""

import asyncio
import json
import signal
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from stayline.config.log import log
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.ops.metrics import NUMBER_VARIABLE
from stayline.process import lifeline, watchdog
from stayline.protocol.errors import Unavailable
from stayline.store.database import Database
from stayline.store.shared import write_for

BEAT_S = 1
_FROZEN_S = 30  # Its calls have long since moved. This only frees its memory and its place.
_TAKE_OVER_S = 1  # Starting Python would take the CPU from the workers that are taking its calls.
_START_S = 300
_LONGEST_PAUSE_S = 30


class Companion(NamedTuple):
    """A process to keep running. It is to end when its input does, and has nothing to save."""

    command: Sequence[str]
    check: Callable[[float], Awaitable[None]]
    """Raises `Unavailable` unless the process shows that it is well within so many seconds."""


class _Worker:
    def __init__(self, process: asyncio.subprocess.Process, number: int) -> None:
        self.process, self.number = process, number
        self.ready: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        """What it has to say once it serves, or None if it ended first."""

    @property
    def serves(self) -> bool:
        return self.ready.done() and self.ready.result() is not None

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            self.process.send_signal(number)


class Supervisor:
    """`command` starts a worker, and is given the port's descriptor, and two sockets to us.

    It is also given `--hurry` if no other serves, since then no call needs the CPU.
    With a `database`, this process writes it for them.
    """

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        listener: socket.socket,
        database: Database | None,
        companions: Sequence[Companion] = (),
    ) -> None:
        self._command, self._companions = command, companions
        self._environment = {**environment, **lifeline.for_child()}
        self._listener, self._database = listener, database
        self._places: list[_Worker] = []
        self._alive: set[_Worker] = set()
        self._numbers: set[int] = set()
        self._tasks, self._keeping = BackgroundTasks(), BackgroundTasks()
        self._stopping, self._replacing = asyncio.Event(), asyncio.Lock()

    async def run(self, count: int, on_ready: Callable[[str], None]) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGHUP, lambda: self._keeping.spawn(self._replace_all()))
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._stop, number)
        try:
            for companion in self._companions:
                self._tasks.spawn(self._keep_companion(companion))
            async with self._replacing:
                self._places = [await self._start() for _ in range(count)]
                said = [await worker.ready for worker in self._places]
            if not self._stopping.is_set():
                if None in said:
                    raise Unavailable("A worker could not start. Its error is above.")
                for place in range(count):
                    self._keeping.spawn(self._keep(place))
                on_ready(said[0] or "")
                await self._stopping.wait()
        finally:
            if not self._stopping.is_set():
                self._stop(signal.SIGINT)
            await self._keeping.close()
            await asyncio.gather(*(worker.process.wait() for worker in self._alive))
            await self._tasks.close()

    def _stop(self, number: int) -> None:
        number = signal.SIGINT if self._stopping.is_set() else number
        self._stopping.set()
        self._listener.close()
        for worker in self._alive:
            worker.signal(number)

    async def _keep(self, place: int) -> None:
        """Until the place is given to another by `_replace_all`."""
        worker, pause_s = self._places[place], 0.0
        while True:
            code = await worker.process.wait()
            pause_s = 0 if await worker.ready else min(2 * pause_s + 1, _LONGEST_PAUSE_S)
            others = any(other is not worker for other in self._alive)
            await asyncio.sleep(max(pause_s, _TAKE_OVER_S * others))
            if worker is not self._places[place] or self._stopping.is_set():
                return
            log.warning("A worker ended, and is being replaced", pid=worker.process.pid, code=code)
            self._places[place] = worker = await self._start()

    async def _replace_all(self) -> None:
        """Each new worker serves before the old one is asked to hand its calls over."""
        async with self._replacing:
            for place in range(len(self._places)):
                if await (new := await self._start()).ready is None:
                    log.error(
                        "A new worker could not start, so the others stay as they are. "
                        "If another release of Stayline was installed, restart the server"
                    )
                    return
                old, self._places[place] = self._places[place], new
                old.signal(signal.SIGTERM)
                self._keeping.spawn(self._keep(place))

    async def _start(self) -> _Worker:
        """It gets the lowest number that is free, so that its metrics go on an earlier series."""
        number = min(set(range(len(self._numbers) + 1)) - self._numbers)
        self._numbers.add(number)
        environment = {**self._environment, NUMBER_VARIABLE: str(number)}
        (beats, its_beats), (writes, its_writes) = socket.socketpair(), socket.socketpair()
        with its_beats, its_writes:
            fds = [self._listener.fileno(), its_beats.fileno(), its_writes.fileno()]
            command = [*self._command, json.dumps(fds)]
            if not any(other.serves for other in self._alive):
                command.append("--hurry")
            process = await asyncio.create_subprocess_exec(*command, pass_fds=fds, env=environment)
        self._alive.add(worker := _Worker(process, number))
        self._tasks.spawn(self._watch(worker, beats, writes))
        if self._stopping.is_set():  # The others were told while this one was being started.
            worker.signal(signal.SIGTERM)
        return worker

    async def _watch(self, worker: _Worker, beats: socket.socket, writes: socket.socket) -> None:
        if self._database:
            self._tasks.spawn(write_for(writes, self._database))
        else:
            writes.close()
        reader, writer = await asyncio.open_unix_connection(sock=beats)
        try:
            while line := await asyncio.wait_for(
                reader.readline(), _FROZEN_S if worker.ready.done() else _START_S
            ):
                if not worker.ready.done():
                    worker.ready.set_result(line.decode().strip())
        except TimeoutError:
            log.error("A worker has frozen, and is being killed", pid=worker.process.pid)
            worker.signal(signal.SIGKILL)
        except OSError:
            pass
        finally:
            if not worker.ready.done():
                worker.ready.set_result(None)
            writer.close()
        await worker.process.wait()
        self._alive.discard(worker)
        self._numbers.discard(worker.number)

    async def _keep_companion(self, companion: Companion) -> None:
        while True:
            process = await asyncio.create_subprocess_exec(
                *companion.command,
                stdin=asyncio.subprocess.PIPE,
                env=self._environment,
                start_new_session=True,
            )
            watching = self._tasks.spawn(_kill_if_frozen(process, companion))
            try:
                log.warning("A process ended, and is being replaced", code=await process.wait())
            finally:
                watching.cancel()
                with suppress(ProcessLookupError):
                    process.kill()
                assert process.stdin
                process.stdin.close()
                await process.wait()
            await asyncio.sleep(1)


async def _kill_if_frozen(process: asyncio.subprocess.Process, companion: Companion) -> None:
    watch = watchdog.Watchdog(process.pid)
    while not watch.frozen:
        checked, _ = await asyncio.gather(
            companion.check(watchdog.LOOK_S), asyncio.sleep(watchdog.LOOK_S), return_exceptions=True
        )
        watch.look(owes_answer=isinstance(checked, Unavailable))
    log.error("A process has frozen, and is being killed", pid=process.pid)
    with suppress(ProcessLookupError):
        process.kill()


async def report_to_supervisor(beats: socket.socket, first_words: str) -> None:
    """The worker's end."""
    _, writer = await asyncio.open_unix_connection(sock=beats)
    with closing(writer):
        writer.write(f"{first_words}\n".encode())
        while not writer.is_closing():
            writer.write(b"\n")
            await asyncio.sleep(BEAT_S)
