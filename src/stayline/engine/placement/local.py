"""A workspace of this node."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, aclosing, asynccontextmanager, contextmanager
from typing import assert_never, cast

from stayline.config.log import log
from stayline.core import inputs
from stayline.engine.base.workspace_address import Address, Step
from stayline.engine.placement import shown
from stayline.engine.placement.node import LocalNode
from stayline.engine.placement.ref import ATTENDED, Launched, Warnings
from stayline.protocol.errors import StaylineError, WorkspaceError, WrongState
from stayline.protocol.operations.base import Operation, R
from stayline.protocol.operations.fs import FileInfo
from stayline.protocol.places import Chunks, Download, OnNode, Replay, ShownFile, WorkspaceFile
from stayline.workspace import replay
from stayline.workspace.handle import WorkspaceHandle
from stayline.workspace.lifecycle import Lifecycle
from stayline.workspace.links.tokens import asking_key, way_in
from stayline.workspace.links.visits import Streams

_CONNECT_S = 15


class LocalWorkspace:
    def __init__(self, node: LocalNode, address: Address) -> None:
        self._node, self._address = node, address
        self._attending: ExitStack | None = ExitStack()  # Until `let_go`.
        self.unattended = asyncio.Event()
        self.unattended.set()

    async def change(self, step: Step, owner: str) -> Warnings:
        with self._node.using(self._address) as lifecycle, self._node.working(), _explained():
            if not (step == "run" and lifecycle.running):
                async with self._node.manager().lock(self._address.session_id):
                    await self._node.check_owner(self._address, owner)
                    await _take(step, lifecycle)
            if step in ATTENDED and self._attending and self.unattended.is_set():
                self._attending.enter_context(self._node.using(self._address))
                self.unattended.clear()
            warnings, lifecycle.handle.warnings = lifecycle.handle.warnings, []
            return warnings

    def let_go(self) -> None:
        if self._attending:
            self._attending.close()
        self._attending = None

    async def erase(self, *, now: bool) -> None:
        manager, session_id = self._node.manager(), self._address.session_id
        with self._node.working(), _explained():
            manager.intend_to_erase(session_id)
            if now:
                async with manager.lock(session_id):
                    await manager.erase(session_id)

    async def launched(self) -> Launched | None:
        instance = self._node.manager().find(self._address.session_id)
        return (instance.id, instance.enforced) if instance else None

    async def call(self, operation: Operation[R], *, show: bool) -> tuple[R, list[inputs.FileKept]]:
        # A long poll only waits, and its client polls again.
        with self._handle() as handle, self._node.working(not hasattr(operation, "wait")):
            asker = self._address.key_id, self._address.session_id
            earlier = asking_key.set(lambda: self._node.key_behind(*asker))
            try:
                result = await handle.call(operation)
            finally:
                asking_key.reset(earlier)
            if not show:
                return result, []
            told, kept = await shown.keep(handle, result)
            return cast(R, told), kept

    async def upload(self, to: WorkspaceFile, chunks: Chunks) -> FileInfo:
        with self._handle() as handle, self._node.working():
            return await handle.upload(to.path, chunks, append=to.append, mode=to.mode)

    @asynccontextmanager
    async def download(self, source: OnNode) -> AsyncIterator[Download]:
        with self._node.working():
            if isinstance(source, ShownFile):
                folder = self._node.manager().folder_of(self._address.session_id)
                found = shown.fetch(folder, source.file_id)
            elif isinstance(source, Replay):
                found = await replay.fetch(self._node.manager(), source)
            else:
                with self._handle() as handle:
                    found = await handle.download(source.path)
            async with aclosing(found.chunks):
                yield found

    @asynccontextmanager
    async def connect(self, port: int, instance_id: str) -> AsyncIterator[Streams]:
        with self._handle() as handle:
            if not (handle.instance and handle.instance.id == instance_id):
                raise WrongState("That run of the workspace has ended.")
            async with handle.within(_CONNECT_S):
                tunnel, _ = await handle.tunnel(*way_in(port))
        with tunnel:
            yield tunnel.reader, tunnel.writer

    @contextmanager
    def _handle(self) -> Iterator[WorkspaceHandle]:
        with self._node.using(self._address) as lifecycle:
            if not lifecycle.attended:
                lifecycle.handle.find()
            yield lifecycle.handle


async def _take(step: Step, lifecycle: Lifecycle) -> None:
    match step:
        case "run":
            await lifecycle.run()
        case "pause":
            await lifecycle.pause()
        case "stop":
            await lifecycle.stop()
        case "sync":
            await lifecycle.sync_for_delete()
        case _:
            assert_never(step)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except StaylineError:
        raise
    except Exception as error:
        log.exception("A workspace failed")
        raise WorkspaceError(f"The workspace failed: {error}") from None
