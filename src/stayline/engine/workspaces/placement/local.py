"""A workspace of this node."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, aclosing, asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING, assert_never, cast

from stayline.config.log import log
from stayline.core.inputs import FileKept
from stayline.engine.workspaces.placement import shown
from stayline.engine.workspaces.placement.ref import ATTENDED, Address, Launched, Step, Warnings
from stayline.protocol.errors import StaylineError, Unavailable, WorkspaceError, WrongState
from stayline.protocol.operations.base import Operation, R
from stayline.protocol.operations.fs import FileInfo
from stayline.protocol.places import Chunks, Download, OnNode, Replay, ShownFile, WorkspaceFile
from stayline.store.sessions import Fenced
from stayline.workspace import replay
from stayline.workspace.box import Box
from stayline.workspace.lifecycle import Lifecycle
from stayline.workspace.links.tokens import asking_key, way_in
from stayline.workspace.links.visits import Streams

if TYPE_CHECKING:
    from stayline.engine.workspaces.placement import Placement

_CONNECT_S = 15


class LocalWorkspace:
    def __init__(self, placement: "Placement", address: Address) -> None:
        self._placement, self._address, self._runtime = placement, address, placement.runtime
        self._attending: ExitStack | None = ExitStack()  # Until `let_go`.
        self.unattended = asyncio.Event()
        self.unattended.set()

    async def change(self, step: Step, owner: str) -> Warnings:
        with self._placement.using(self._address) as lifecycle, self._working(), _explained():
            if not (step == "run" and lifecycle.running):
                async with self._runtime.keeper().turn(self._address.session_id):
                    await self._check_owner(owner)
                    await _take(step, lifecycle)
            if step in ATTENDED and self._attending and self.unattended.is_set():
                self._attending.enter_context(self._placement.using(self._address))
                self.unattended.clear()
            warnings, lifecycle.box.warnings = lifecycle.box.warnings, []
            return warnings

    def let_go(self) -> None:
        if self._attending:
            self._attending.close()
        self._attending = None

    async def erase(self, *, now: bool) -> None:
        keeper, session_id = self._runtime.keeper(), self._address.session_id
        with self._working(), _explained():
            keeper.intend_to_erase(session_id)
            if now:
                async with keeper.turn(session_id):
                    await keeper.erase(session_id)

    async def launched(self) -> Launched | None:
        instance = self._runtime.keeper().find(self._address.session_id)
        return (instance.id, instance.enforced) if instance else None

    async def call(self, operation: Operation[R], *, show: bool) -> tuple[R, list[FileKept]]:
        # A long poll only waits, and its client polls again.
        with self._box() as box, self._working(not hasattr(operation, "wait")):
            asker = self._address.key_id, self._address.session_id
            earlier = asking_key.set(lambda: self._runtime.key_behind(*asker))
            try:
                result = await box.call(operation)
            finally:
                asking_key.reset(earlier)
            if not show:
                return result, []
            told, kept = await shown.keep(box, result)
            return cast(R, told), kept

    async def upload(self, to: WorkspaceFile, chunks: Chunks) -> FileInfo:
        with self._box() as box, self._working():
            return await box.upload(to.path, chunks, append=to.append, mode=to.mode)

    @asynccontextmanager
    async def download(self, source: OnNode) -> AsyncIterator[Download]:
        with self._working():
            if isinstance(source, ShownFile):
                folder = self._runtime.keeper().folder_of(self._address.session_id)
                found = shown.fetch(folder, source.file_id)
            elif isinstance(source, Replay):
                found = await replay.fetch(self._runtime.keeper(), source)
            else:
                with self._box() as box:
                    found = await box.download(source.path)
            async with aclosing(found.chunks):
                yield found

    @asynccontextmanager
    async def connect(self, port: int, instance_id: str) -> AsyncIterator[Streams]:
        with self._box() as box:
            if not (box.instance and box.instance.id == instance_id):
                raise WrongState("That run of the workspace has ended.")
            async with box.within(_CONNECT_S):
                tunnel, _ = await box.tunnel(*way_in(port))
        with tunnel:
            yield tunnel.reader, tunnel.writer

    @contextmanager
    def _box(self) -> Iterator[Box]:
        with self._placement.using(self._address) as lifecycle:
            if not lifecycle.attended:
                lifecycle.box.find()
            yield lifecycle.box

    @contextmanager
    def _working(self, matters: bool = True) -> Iterator[None]:
        self._placement.busy += matters
        try:
            yield
        finally:
            self._placement.busy -= matters

    async def _check_owner(self, owner: str) -> None:
        """Or a worker that wakes from a freeze could undo what the next owner has done."""
        project, session_id = self._address.project, self._address.session_id
        now: str | None = owner
        with suppress(Unavailable):  # A workspace must be able to stop with the database down.
            now = await self._runtime.store.owner(project, session_id)
        if now != owner:
            raise Fenced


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
