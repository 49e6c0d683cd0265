"""Workers behind a load balancer that picks any of them, and what can befall one."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from random import Random
from typing import Any, cast

from pydantic import TypeAdapter
from pydantic_core import to_json

from stayline.config.settings import Config
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.build import WiredEngine
from stayline.engine.engine import Engine
from stayline.protocol import commands, events
from stayline.protocol.base import as_sent
from stayline.protocol.errors import Unavailable
from stayline.protocol.principal import Principal
from stayline.sdk._channel import Outgoing
from stayline.sdk._channel.resuming import Incoming
from stayline.server.transports.websocket.native import NativeSocket
from stayline.server.transports.websocket.sockets import Socket
from stayline.store.sessions import Store
from stayline.testing._sim.cluster.loop import Loop, Process
from stayline.testing._sim.cluster.network import End, MemoryNetwork, Wires
from stayline.testing._sim.cluster.store import CheckedStore, StoreLink

SECRET = bytes(32)
_HANDSHAKE_S = 2
_DRAIN_S = 20
_config = cache(Config)
_events: TypeAdapter[events.Event] = TypeAdapter(events.ServerMessage)


class ClientWire:
    def __init__(self, end: End) -> None:
        self.end = end

    def send(self, message: Outgoing | commands.Hello) -> None:
        if isinstance(message, bytes):
            self.end.put(("binary", message))
        else:
            self.end.put(("text", to_json(as_sent(message))))

    def __aiter__(self) -> "ClientWire":
        return self

    async def __anext__(self) -> Incoming:
        if (frame := await self.end.get()) is None:
            raise StopAsyncIteration
        kind, data = frame
        return _events.validate_json(data) if kind == "text" else events.AudioChunk.unpack(data)

    async def close(self, *, hang_up: bool) -> None:
        if hang_up:
            self.end.put(("farewell", b""))
        self.end.close()


class _ServerSocket:
    def __init__(self, end: End, handler: Callable[[Socket], NativeSocket]) -> None:
        self.dropped = True
        self._end, self._handler = end, handler(cast(Socket, self))
        end.on_message = self._receive

    def send_text(self, data: bytes) -> None:
        self._end.put(("text", data))

    def send_binary(self, data: bytes) -> None:
        self._end.put(("binary", data))

    async def drain(self) -> None:
        pass

    def close(self, code: int = 0) -> None:
        asyncio.get_running_loop().call_soon(self._end.close)

    def _receive(self, frame: Any) -> None:
        match frame:
            case None:
                self._handler.on_close()
            case "text", data:
                self._handler.on_text(data)
            case "binary", data:
                self._handler.on_binary(data)
            case _:
                self.dropped = False


class Worker(Process):
    engine: Engine

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.accepting = False
        self.tasks = BackgroundTasks()

    async def accept(self, end: End, who: Principal, session_id: str) -> None:
        if self.accepting and not end.closed:
            _ServerSocket(end, lambda s: NativeSocket(self.engine, who, session_id, s, self.tasks))
            end.put("accepted")
        else:
            end.close()


class Fleet:
    def __init__(self, loop: Loop, random: Random, shared: CheckedStore) -> None:
        self.workers: list[Worker] = []
        self.gone_at_ms: dict[str, int] = {}
        self._loop, self._random, self._shared = loop, random, shared
        self._wires = Wires(random)
        self._slowest_s = random.choice((0.005, 0.04, 0.08))

    @property
    def serving(self) -> list[Worker]:
        return [worker for worker in self.workers if worker.accepting]

    def add(self) -> "asyncio.Task[object]":
        self.workers.append(worker := Worker(f"wrk_{len(self.workers) + 1}@tls:sim"))
        return worker.spawn(self._start(worker))

    async def dial(self, who: Principal, session_id: str) -> ClientWire:
        if not self.serving:
            raise Unavailable("No worker is up.")
        worker = self._random.choice(self.serving)
        near, far = self._wires.connect(worker, self._slowest_s)
        worker.spawn(worker.accept(far, who, session_id))
        with suppress(TimeoutError):
            async with asyncio.timeout(_HANDSHAKE_S):
                if await near.get():
                    return ClientWire(near)
        near.close()
        raise Unavailable("The worker did not answer.")

    def kill(self, worker: Worker) -> None:
        worker.dead, worker.accepting = True, False
        self.gone_at_ms[worker.name] = worker.engine.clock.now_ms()
        self._loop.freeze(worker)
        self._wires.cut_off(worker)

    async def freeze(self, worker: Worker, duration_s: float) -> None:
        self._loop.freeze(worker)
        await asyncio.sleep(duration_s)
        if not worker.dead:
            self._loop.wake(worker)

    async def drain(self, worker: Worker) -> None:
        """In the order that the server keeps on SIGTERM."""
        worker.accepting = False
        await worker.engine.drain(_DRAIN_S)
        await worker.engine.let_go(stop_sessions=False)
        await worker.tasks.close()
        await worker.engine.close(stop_sessions=False)
        self.kill(worker)

    async def _start(self, worker: Worker) -> None:
        store, network = cast(Store, StoreLink(self._shared)), MemoryNetwork(self._wires, worker)
        worker.engine = WiredEngine(_config(), store, SECRET, network=network)
        await worker.engine.join_peers()
        worker.engine.keep_leases(resume=True)
        worker.accepting = True
