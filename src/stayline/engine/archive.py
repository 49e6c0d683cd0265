"""What is kept of a session once it has happened: its exports, its recording, and for how long."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from pydantic import BaseModel

from stayline.config.log import log
from stayline.core import State, records
from stayline.engine.base.clock import Clock
from stayline.engine.base.slices import map_in_slices
from stayline.engine.deletion import Deletion
from stayline.engine.journal import views
from stayline.engine.journal.reader import Loaded, Reader
from stayline.engine.journal.transcript import Transcript
from stayline.engine.ops.captions import Cues
from stayline.engine.ops.recordings import Recordings
from stayline.engine.workspaces.api import Workspaces
from stayline.protocol.errors import NotFound, StaylineError
from stayline.protocol.events import Event
from stayline.protocol.places import Download
from stayline.protocol.principal import Principal
from stayline.protocol.views import ExportFormat, RecordedSpan
from stayline.store.sessions import Row, Store

SWEEP_S = 600
_DAY_MS = 86_400_000
_BATCH = 1_000


class Archive:
    def __init__(
        self,
        *,
        retention_days: float | None,
        deletion: Deletion,
        workspaces: Workspaces,
        recordings: Recordings,
        reader: Reader,
        store: Store,
        clock: Clock,
    ) -> None:
        self._retention_days, self._deletion = retention_days, deletion
        self._workspaces, self._recordings = workspaces, recordings
        self._reader, self._store, self._clock = reader, store, clock

    async def export(self, who: Principal, session_id: str, form: ExportFormat) -> list[str]:
        """In small pieces, as to join a long session's would hold up the worker's calls."""
        return await (self._as_vtt if form == "vtt" else self._as_json)(who, session_id)

    async def recording(self, who: Principal, session_id: str) -> Download:
        await self._check_exists(who, session_id)
        return await self._recordings.wav(session_id)

    async def spans(self, who: Principal, session_id: str) -> list[RecordedSpan]:
        await self._check_exists(who, session_id)
        return await self._recordings.spans(session_id)

    async def keep(self) -> None:
        """Deletes what is past its retention."""
        while days := self._retention_days:
            try:
                await self._sweep(self._clock.now_ms() - round(days * _DAY_MS))
            except StaylineError as error:
                log.warning(f"Old sessions could not be looked up: {error}")
            await asyncio.sleep(SWEEP_S)

    async def _sweep(self, before_ms: int) -> None:
        store, deleted = self._store, _BATCH
        while deleted:
            deleted = 0
            for project, session_id in await store.ended_before(before_ms, _BATCH):
                try:
                    with suppress(NotFound):  # Another worker was quicker.
                        await self._deletion.delete(project, session_id, None, before_ms)
                        deleted += 1
                except StaylineError as error:
                    log.warning(f"An old session could not be deleted: {error}", session=session_id)

    async def _as_vtt(self, who: Principal, session_id: str) -> list[str]:
        cues = Cues()
        loaded = await self._replay(who, session_id, Transcript(), cues.add)
        return await cues.as_web_vtt(await self._spans_of(loaded.state))

    async def _as_json(self, who: Principal, session_id: str) -> list[str]:
        said, events = Transcript(_as_item, _as_item), list[str]()
        loaded = await self._replay(who, session_id, said, lambda e: events.append(_as_item(e)))
        workspace = {"workspace": await self._workspaces.info(who, loaded.state)}
        info = views.info(loaded.state, who.project, loaded.masker).model_copy(update=workspace)
        spans = await map_in_slices(_as_item, await self._spans_of(loaded.state))
        lists = {
            "history": said.messages,
            "turns": said.turns,
            "events": events,
            "recording": spans,
        }
        pieces = [f'{{\n  "version": 1,\n  "session": {_indented(info, "  ")}']
        for name, items in lists.items():
            items[:1] = [item.removeprefix(",") for item in items[:1]]
            pieces += [f',\n  "{name}": [', *items, "\n  ]" if items else "]"]
        return [*pieces, "\n}"]

    async def _replay(
        self, who: Principal, session_id: str, into: Transcript[str], each: Callable[[Event], None]
    ) -> Loaded:
        def show(record: records.Record, row: Row) -> None:
            each(views.event_for(record, row.seq, row.at_ms))

        return await self._reader.replay(who.project, session_id, into, each=show)

    async def _spans_of(self, state: State) -> list[RecordedSpan]:
        return await self._recordings.spans(state.id) if state.recorded else []

    async def _check_exists(self, who: Principal, session_id: str) -> None:
        await self._store.rows(who.project, session_id, limit=0)


def _as_item(item: BaseModel) -> str:
    return f",\n    {_indented(item, '    ')}"


def _indented(item: BaseModel, indent: str) -> str:
    return item.model_dump_json(indent=2, ensure_ascii=True).replace("\n", f"\n{indent}")
