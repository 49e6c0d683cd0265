"""A workspace of another node. One of that node's workers does the work: see `serving`."""

import asyncio
import socket
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import ExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import astuple
from typing import Any, cast

from stayline.core.inputs import FileKept
from stayline.engine.base.clock import Clock
from stayline.engine.base.peers import Json, NoAnswer, Peers, Request
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.placement import streams
from stayline.engine.placement.ref import (
    ATTENDED,
    CALL_OFF,
    Address,
    Launched,
    NodeLost,
    Step,
    Warnings,
)
from stayline.net.peer_channel import Message
from stayline.protocol.errors import StaylineError, Unavailable
from stayline.protocol.operations.base import Operation, R
from stayline.protocol.operations.fs import FileInfo
from stayline.protocol.places import Chunks, Download, OnNode, Replay, ShownFile, WorkspaceFile
from stayline.protocol.workspace import Enforced
from stayline.store.sessions import Moved, Store
from stayline.workspace.links.visits import Streams

_SILENCE_S = 10  # Work that has begun cannot go to another worker, so a stall is waited out.
_ATTEMPTS = 3


class Cut(Unavailable):
    """The work may have been done."""

    def __init__(self) -> None:
        super().__init__("The workspace's machine fell silent before it answered.")


class _Job:
    def __init__(self, request: Request, worker: str) -> None:
        self.request, self.channel, self.worker = request, request.channel, worker

    def __enter__(self) -> "_Job":
        return self

    def __exit__(self, *_: object) -> None:
        self.channel.close()

    async def receive(self) -> Message:
        try:
            return await self.request.receive()
        except NoAnswer:  # As a kind of `Moved`, it would have the work done again.
            raise Cut from None

    async def answer(self) -> Any:
        message = await self.receive()
        assert isinstance(message, dict)
        return message["answer"]


class RemoteNodes:
    """The other nodes' workers."""

    def __init__(self, *, peers: Peers, store: Store, clock: Clock, tasks: BackgroundTasks) -> None:
        self.tasks, self.leaving = tasks, False
        self._peers, self._store, self._clock = peers, store, clock
        self._last_known: dict[str, list[str]] = {}

    async def workers_of(self, node: str) -> list[str]:
        try:
            found = await self._store.workers(node, self._clock.now_ms())
        except Unavailable:
            if node not in self._last_known:
                raise
        else:
            self._last_known[node] = found
        return self._last_known[node]

    async def begin(self, worker: str, job: Json) -> Request:
        return await self._peers.begin(worker, "site", job)

    def let_go(self) -> None:
        self.leaving = True


class RemoteWorkspace:
    def __init__(self, nodes: RemoteNodes, address: Address) -> None:
        self._nodes, self._address = nodes, address
        self._attendant: str | None = None
        self._attending: asyncio.Task[None] | None = None
        self._gone = False
        self.unattended = asyncio.Event()
        self.unattended.set()

    async def change(self, step: Step, owner: str) -> Warnings:
        with suppress(NodeLost):
            for _ in range(_ATTEMPTS):
                with suppress(Cut), ExitStack() as held:
                    job = held.enter_context(await self._begin("change", step, owner))
                    warnings = await job.answer()
                    if step in ATTENDED and not self._gone:
                        self._attend_by(job)
                        held.pop_all()
                    return warnings if isinstance(warnings, list) else []
        self.unattended.set()  # Even if a channel is still open, the step remains to be taken.
        raise NodeLost

    def let_go(self) -> None:
        self._gone = True
        if self._attending:
            self._attending.cancel()

    async def erase(self, *, now: bool) -> None:
        await self._ask("erase", now)

    async def launched(self) -> Launched | None:
        found = await self._ask("launched")
        return (found[0], Enforced.model_validate(found[1])) if found else None

    async def call(self, operation: Operation[R], *, show: bool) -> tuple[R, list[FileKept]]:
        sent = operation.model_dump_json(exclude_unset=True, context="reveal")
        with await self._begin("call", operation.op, sent, show) as job:
            try:
                result, kept = await job.answer()
            except asyncio.CancelledError:
                if not self._nodes.leaving:
                    job.channel.send(CALL_OFF)
                raise
        return cast(R, operation.returns.model_validate_json(result)), [FileKept(*k) for k in kept]

    async def upload(self, to: WorkspaceFile, chunks: Chunks) -> FileInfo:
        with await self._begin("upload", *astuple(to)) as job:
            answer = await streams.beside(job.answer(), streams.send(job.channel, chunks))
        return FileInfo.model_validate_json(answer)

    @asynccontextmanager
    async def download(self, source: OnNode) -> AsyncIterator[Download]:
        if isinstance(source, Replay):
            beginning = self._begin("replay", *astuple(source))
        else:
            beginning = self._begin("download", isinstance(source, ShownFile), *astuple(source))
        with await beginning as job:
            size = await job.answer()
            async with aclosing(streams.received(job.receive)) as chunks:
                yield Download(size, chunks)

    @asynccontextmanager
    async def connect(self, port: int, instance_id: str) -> AsyncIterator[Streams]:
        async def carry() -> None:
            try:
                with suppress(StaylineError):
                    await streams.bridge(far, job.channel, job.receive)
            finally:
                far[1].close()

        with await self._begin("connect", port, instance_id) as job, ExitStack() as held:
            await job.answer()
            near, far = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
            held.callback(near[1].transport.abort)
            held.callback(far[1].transport.abort)
            held.callback(self._nodes.tasks.spawn(carry()).cancel)
            yield near

    async def _ask(self, name: str, *arguments: Any) -> Any:
        """For a job of which it does not matter whether it began."""
        with suppress(Cut), await self._begin(name, *arguments) as job:
            return await job.answer()
        raise NodeLost

    async def _begin(self, job: str, *arguments: Any) -> _Job:
        """A worker does nothing until it is told to go, so up to then another can be tried."""
        body = {"job": job, "address": self._address.as_json(), "arguments": arguments}
        async with aclosing(self._candidates()) as workers:
            async for worker in workers:
                with suppress(Moved), ExitStack() as held:
                    request = await self._nodes.begin(worker, body)
                    await held.enter_context(request).receive()
                    request.channel.send({"go": True})
                    request.silence_s = _SILENCE_S
                    held.pop_all()
                    return _Job(request, worker)
        raise NodeLost

    async def _candidates(self) -> AsyncGenerator[str, None]:
        """The one that attends it comes first, since a change would cut the proxy's connections."""
        if first := self._attendant:
            yield first
        for worker in await self._nodes.workers_of(self._address.node):
            if worker != first:
                yield worker

    def _attend_by(self, job: _Job) -> None:
        """Its worker attends the workspace for as long as the job's channel is open."""

        async def watch() -> None:
            with suppress(StaylineError):
                await job.receive()
            self._attendant = None
            self.unattended.set()

        if self._attending:
            self._attending.cancel()
        self._attendant, self._attending = job.worker, self._nodes.tasks.spawn(watch())
        self._attending.add_done_callback(lambda _: job.channel.close())
        self.unattended.clear()
