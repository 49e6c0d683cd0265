"""Cancels a call of ours whose session has ended while it rings.

The session may end on any worker, or be deleted, so each ringing call has a note that all look at.
"""

import asyncio
import json
from contextlib import suppress

from stayline.config.log import log
from stayline.engine.engine import Engine
from stayline.protocol.errors import NotFound, ProviderError, StaylineError
from stayline.protocol.phone import UNANSWERED
from stayline.protocol.principal import Principal
from stayline.server.telephony.twilio import rest
from stayline.store.sessions import KeyValue, Store

_KIND = "ringing"
_LOOK_EVERY_MS = 1_000
_AT_ONCE = 100


class Ringing:
    def __init__(self, engine: Engine, store: Store) -> None:
        self._engine, self._store = engine, store

    async def watch(self, project: str, session_id: str, call_id: str) -> None:
        data = json.dumps({"version": 1, "call": call_id})
        await self._store.put_note(KeyValue(_KIND, session_id, project, 0, data))

    async def keep(self) -> None:
        while self._engine.config.twilio:
            now_ms = self._engine.clock.now_ms()
            with suppress(StaylineError):
                due = await self._store.take_notes(_KIND, now_ms, now_ms + _LOOK_EVERY_MS, _AT_ONCE)
                await asyncio.gather(*map(self._look_at, due))
            await asyncio.sleep(_LOOK_EVERY_MS / 1000)

    async def _look_at(self, note: KeyValue) -> None:
        abandoned = True
        with suppress(NotFound):
            info = await self._engine.info(Principal("operator", note.project), note.key)
            assert info.phone
            if info.phone.status in UNANSWERED:
                return
            # Where the carrier ended it, its status is the session's reason.
            status = info.phone.status
            abandoned = status in ("canceled", "failed") and status != info.reason
        await self._store.drop_note(_KIND, note.key)
        if abandoned and (settings := self._engine.config.twilio):
            resource = f"Calls/{json.loads(note.data)['call']}"
            try:
                await rest.post(self._engine.outbound, settings, resource, {"Status": "canceled"})
            except ProviderError as error:
                log.warning(f"A ringing call could not be cancelled. {error}", session=note.key)
