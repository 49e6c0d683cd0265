"""Connections in memory: ordered, delayed, and able to break."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from random import Random
from typing import Any

from pydantic_core import from_json, to_json

from stayline.net.peer_channel import Channel, Frame, Gone
from stayline.testing._sim.cluster.loop import PROCESS, Process


class End:
    """One end of a connection. With no `on_message`, what arrives waits for `receive`."""

    other: "End"

    def __init__(self, process: Process, delay_s: Callable[[], float]) -> None:
        self.process, self.closed, self.silent = process, False, False
        self.on_message: Callable[[Any], None] = self._keep
        self._delay_s, self._free_at = delay_s, 0.0
        self._loop = asyncio.get_running_loop()
        self._inbox: deque[Any] = deque()
        self._arrival = asyncio.Event()

    def put(self, message: object) -> None:
        """None says that this end has closed."""
        if not (self.closed or self.silent):
            self._free_at = max(self._free_at, self._loop.time() + self._delay_s())
            other = self.other
            self._loop.call_at(self._free_at, other.arrive, message, context=other.process.context)

    def arrive(self, message: object) -> None:
        if not self.closed and (message is None or not self.silent):
            self.closed = message is None
            self.on_message(message)

    async def get(self) -> Any:
        while not self._inbox:
            if self.closed:
                return None
            self._arrival.clear()
            await self._arrival.wait()
        return self._inbox.popleft()

    def close(self) -> None:
        self.put(None)
        self.arrive(None)

    def break_off(self, noticed_after_s: float) -> None:
        """What is on its way is lost, and so is all that is sent until this end notices."""
        self.silent = True
        self._loop.call_later(noticed_after_s, self.arrive, None, context=self.process.context)

    def _keep(self, message: object) -> None:
        self._inbox.append(message)
        self._arrival.set()


class Wires:
    """Every connection that has been made, and who listens for other workers."""

    def __init__(self, random: Random) -> None:
        self.listeners: dict[str, tuple[Process, Callable[[Channel], Awaitable[None]]]] = {}
        self._random = random
        self._ends: list[End] = []

    def connect(self, to: Process, slowest_s: float) -> tuple[End, End]:
        near, far = (
            End(process, lambda: self._random.random() * slowest_s)
            for process in (PROCESS.get(), to)
        )
        near.other, far.other = far, near
        self._ends += near, far
        if to.dead:
            far.put(None)
        return near, far

    def cut_off(self, process: Process) -> None:
        """As the kernel does when a process ends."""
        self.listeners.pop(process.name, None)
        for end in self._ends:
            if end.process is process:
                end.put(None)
                end.closed = True


class MemoryChannel:
    def __init__(self, end: End) -> None:
        self._end = end

    def send(self, frame: Frame) -> None:
        self._end.put(frame if isinstance(frame, bytes) else from_json(to_json(frame)))

    async def drain(self) -> None:
        if self._end.closed:
            raise Gone

    async def receive(self) -> Frame:
        frame: Frame | None = await self._end.get()
        if frame is None:
            raise Gone
        return frame

    def close(self) -> None:
        self._end.close()


class MemoryNetwork:
    """One worker's `Network`."""

    def __init__(self, wires: Wires, process: Process) -> None:
        self._wires, self._process = wires, process

    async def listen(self, answer: Callable[[Channel], Awaitable[None]]) -> str:
        self._wires.listeners[self._process.name] = self._process, answer
        return self._process.name

    async def dial(self, worker: str) -> Channel:
        if worker not in self._wires.listeners:
            raise Gone
        process, answer = self._wires.listeners[worker]
        near, far = map(MemoryChannel, self._wires.connect(process, 0.004))

        async def accept() -> None:
            far.send(b"")
            try:
                await answer(far)
            finally:
                far.close()

        process.spawn(accept())
        try:
            await near.receive()
        except BaseException:
            near.close()
            raise
        return near

    def close(self) -> None:
        self._wires.listeners.pop(self._process.name, None)
