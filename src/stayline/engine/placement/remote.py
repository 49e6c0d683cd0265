"""A workspace of another node. One of that node's workers does the work: see `serving`."""

import asyncio
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import ExitStack, aclosing, asynccontextmanager, contextmanager, suppress
from typing import Generic, Self

from stayline.core import inputs
from stayline.engine.base import peer_messages as messages
from stayline.engine.base.clock import Clock
from stayline.engine.base.peer_messages import A
from stayline.engine.base.peers import Asking, NoAnswer, Peers
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.base.workspace_address import Address, Step
from stayline.engine.placement import streams
from stayline.engine.placement.ref import ATTENDED, Launched, NodeLost, Warnings
from stayline.protocol.errors import StaylineError, Unavailable
from stayline.protocol.operations.base import Operation, R
from stayline.protocol.operations.fs import FileInfo
from stayline.protocol.places import Chunks, Download, OnNode, WorkspaceFile
from stayline.store.sessions import Moved, Store
from stayline.workspace.links.visits import Streams

_SILENCE_S = 10  # Work that has begun cannot go to another worker, so a stall is waited out.
_ATTEMPTS = 3


class Cut(Unavailable):
    """The work may have been done."""

    def __init__(self) -> None:
        super().__init__("The workspace's machine fell silent before it answered.")


@contextmanager
def _as_cut() -> Iterator[None]:
    try:
        yield
    except NoAnswer:  # As a kind of `Moved`, it would have the work done again.
        raise Cut from None


class _Job(Generic[A]):
    def __init__(self, asking: Asking[A], worker: str) -> None:
        self.asking, self.worker = asking, worker

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.asking.close()

    async def receive(self) -> messages.Message | bytes:
        with _as_cut():
            return await self.asking.receive()

    async def answer(self) -> A:
        with _as_cut():
            return await self.asking.answer()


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

    async def begin(self, worker: str, job: messages.Job[A]) -> Asking[A]:
        return await self._peers.begin(worker, job)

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
        request = messages.ChangeWorkspace(address=self._address, step=step, owner=owner)
        with suppress(NodeLost):
            for _ in range(_ATTEMPTS):
                with suppress(Cut), ExitStack() as held:
                    job = held.enter_context(await self._begin(request))
                    changed = await job.answer()
                    if step in ATTENDED and not self._gone:
                        self._attend_by(job)
                        held.pop_all()
                    return changed.warnings
        self.unattended.set()  # Even if a channel is still open, the step remains to be taken.
        raise NodeLost

    def let_go(self) -> None:
        self._gone = True
        if self._attending:
            self._attending.cancel()

    async def erase(self, *, now: bool) -> None:
        await self._ask(messages.EraseWorkspace(address=self._address, now=now))

    async def launched(self) -> Launched | None:
        found = await self._ask(messages.ReadLaunch(address=self._address))
        return (found.instance_id, found.enforced) if found.instance_id and found.enforced else None

    async def call(self, operation: Operation[R], *, show: bool) -> tuple[R, list[inputs.FileKept]]:
        sent = messages.SentOperation.of(operation)
        request = messages.CallWorkspace(address=self._address, operation=sent, show=show)
        with await self._begin(request) as job:
            try:
                returned = await job.answer()
            except asyncio.CancelledError:
                if not self._nodes.leaving:
                    job.asking.send(messages.Cancel())
                raise
        return returned.result_of(operation), returned.kept

    async def upload(self, to: WorkspaceFile, chunks: Chunks) -> FileInfo:
        with await self._begin(messages.Upload(address=self._address, to=to)) as job:
            answer = await streams.beside(job.answer(), streams.send(job.asking, chunks))
        return FileInfo.model_validate_json(answer.result)

    @asynccontextmanager
    async def download(self, source: OnNode) -> AsyncIterator[Download]:
        with await self._begin(messages.Download(address=self._address, source=source)) as job:
            size = (await job.answer()).size
            async with aclosing(streams.received(job.receive)) as chunks:
                yield Download(size, chunks)

    @asynccontextmanager
    async def connect(self, port: int, instance_id: str) -> AsyncIterator[Streams]:
        async def carry() -> None:
            try:
                with suppress(StaylineError):
                    await streams.bridge(far, job.asking, job.receive)
            finally:
                far[1].close()

        request = messages.OpenPort(address=self._address, port=port, instance_id=instance_id)
        with await self._begin(request) as job, ExitStack() as held:
            await job.answer()
            near, far = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
            held.callback(near[1].transport.abort)
            held.callback(far[1].transport.abort)
            held.callback(self._nodes.tasks.spawn(carry()).cancel)
            yield near

    async def _ask(self, request: messages.Job[A]) -> A:
        """For a job of which it does not matter whether it began."""
        with suppress(Cut), await self._begin(request) as job:
            return await job.answer()
        raise NodeLost

    async def _begin(self, request: messages.Job[A]) -> _Job[A]:
        """A worker does nothing until it is told to go, so up to then another can be tried."""
        async with aclosing(self._candidates()) as workers:
            async for worker in workers:
                with suppress(Moved), ExitStack() as held:
                    asking = await self._nodes.begin(worker, request)
                    await held.enter_context(asking).receive()
                    asking.send(messages.Go())
                    asking.silence_s = _SILENCE_S
                    held.pop_all()
                    return _Job(asking, worker)
        raise NodeLost

    async def _candidates(self) -> AsyncGenerator[str, None]:
        """The one that attends it comes first, since a change would cut the proxy's connections."""
        if first := self._attendant:
            yield first
        for worker in await self._nodes.workers_of(self._address.node):
            if worker != first:
                yield worker

    def _attend_by(self, job: _Job[messages.Changed]) -> None:
        """Its worker attends the workspace for as long as the job's channel is open."""

        async def watch() -> None:
            with suppress(StaylineError):
                await job.receive()
            self._attendant = None
            self.unattended.set()

        if self._attending:
            self._attending.cancel()
        self._attendant, self._attending = job.worker, self._nodes.tasks.spawn(watch())
        self._attending.add_done_callback(lambda _: job.asking.close())
        self.unattended.clear()
