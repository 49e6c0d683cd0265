"""What is kept of a session once it has happened: its exports, its recording, and for how long."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from pydantic import BaseModel

from stayline.config.log import log
from stayline.core.records import Record
from stayline.core.state import State
from stayline.engine import views
from stayline.engine.deletion import Deletion
from stayline.engine.ops.captions import Cues
from stayline.engine.runtime import Runtime
from stayline.engine.slices import map_in_slices
from stayline.protocol.errors import NotFound, StaylineError
from stayline.protocol.places import Download
from stayline.protocol.principal import Principal
from stayline.protocol.views import ExportFormat, Message, RecordedSpan
from stayline.protocol.workspace import WorkspaceInfo
from stayline.store.sessions import Row

SWEEP_S = 600
_DAY_MS = 86_400_000
_BATCH = 1_000


class Archive:
    def __init__(
        self,
        runtime: Runtime,
        deletion: Deletion,
        workspace: Callable[[Principal, State], Awaitable[WorkspaceInfo | None]],
    ) -> None:
        self._runtime, self._deletion, self._workspace = runtime, deletion, workspace

    async def export(self, who: Principal, session_id: str, form: ExportFormat) -> str:
        who.require_control()
        stored: list[str] = []
        cues = Cues()

        def keep(record: Record, row: Row) -> None:
            event = views.event_for(record, row.seq, row.at_ms)
            if form == "vtt":
                cues.add(event)
            else:
                stored.append(_indented(event))

        loaded = await self._runtime.reader.replay(who.project, session_id, each=keep)
        state = loaded.state
        spans = await self._runtime.recordings.spans(session_id) if state.recorded else []
        if form == "vtt":
            return await cues.as_web_vtt(spans)
        workspace = {"workspace": await self._workspace(who, state)}
        info = views.info(state, who.project, loaded.masker).model_copy(update=workspace)
        lists = {
            "history": await map_in_slices(_indented, await views.history(state), _size),
            "turns": await map_in_slices(_indented, state.turns),
            "events": stored,
            "recording": await map_in_slices(_indented, spans),
        }
        members = ['"version": 1', f'"session": {_indented(info, 1)}']
        members += [f'"{name}": {_as_list(items)}' for name, items in lists.items()]
        return "{\n  " + ",\n  ".join(members) + "\n}"

    async def recording(self, who: Principal, session_id: str) -> Download:
        await self._require(who, session_id)
        return await self._runtime.recordings.wav(session_id)

    async def spans(self, who: Principal, session_id: str) -> list[RecordedSpan]:
        await self._require(who, session_id)
        return await self._runtime.recordings.spans(session_id)

    async def keep(self) -> None:
        """Deletes what is past its retention."""
        while days := self._runtime.config.store.retention_days:
            try:
                await self._sweep(self._runtime.clock.now_ms() - round(days * _DAY_MS))
            except StaylineError as error:
                log.warning(f"Old sessions could not be looked up: {error}")
            await asyncio.sleep(SWEEP_S)

    async def _sweep(self, before_ms: int) -> None:
        store, deleted = self._runtime.store, _BATCH
        while deleted:
            deleted = 0
            for project, session_id in await store.ended_before(before_ms, _BATCH):
                try:
                    with suppress(NotFound):  # Another worker was quicker.
                        await self._deletion.delete(project, session_id, None, before_ms)
                        deleted += 1
                except StaylineError as error:
                    log.warning(f"An old session could not be deleted: {error}", session=session_id)

    async def _require(self, who: Principal, session_id: str) -> None:
        who.require_control()
        await self._runtime.store.rows(who.project, session_id, limit=0)


def _size(message: Message) -> int:
    return len(message.content)


def _indented(item: BaseModel, depth: int = 2) -> str:
    """An export is written item by item, as all at once would hold up the worker's calls."""
    return item.model_dump_json(indent=2, ensure_ascii=True).replace("\n", "\n" + "  " * depth)


def _as_list(items: list[str]) -> str:
    return "[\n    " + ",\n    ".join(items) + "\n  ]" if items else "[]"
