"""Seals the secrets of sessions that were stored before secrets were sealed.

A migration notes each such session. It cannot do the work, as it has no master secret.
"""

import asyncio
from contextlib import suppress

from stayline.config.log import log
from stayline.engine.base.clock import Clock
from stayline.engine.journal.reader import Reader
from stayline.protocol.errors import NotFound, StaylineError, Unreadable
from stayline.protocol.views import ACTIVE
from stayline.store.sessions import KeyValue, Store

_KIND = "to seal"
_BATCH, _GAP_S, _AGAIN_S = 20, 0.02, 600


async def seal_old_sessions(store: Store, reader: Reader, clock: Clock) -> None:
    """Returns once there are none. An active one waits for its end, as its owner may write."""
    while True:
        try:
            now_ms = clock.now_ms()
            due = await store.take_notes(_KIND, now_ms, now_ms + _AGAIN_S * 1000, _BATCH)
            for note in due:
                if await store.status(note.key) not in ACTIVE:
                    await _seal(store, reader, note)
                await asyncio.sleep(_GAP_S)
            if due:
                continue
            if not await store.notes(_KIND):
                return
        except StaylineError as error:
            log.warning(f"Old sessions will be sealed later: {error}")
        await asyncio.sleep(_AGAIN_S)


async def _seal(store: Store, reader: Reader, note: KeyValue) -> None:
    with suppress(NotFound, Unreadable):
        await store.rewrite(note.project, note.key, *await reader.resealed(note.project, note.key))
    await store.drop_note(_KIND, note.key)
