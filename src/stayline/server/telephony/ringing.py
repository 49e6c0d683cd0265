"""Cancels a call of ours whose session has ended while it rings.

The session may end on any worker, or be deleted, so each ringing call has a note that all look at.
"""

import asyncio
import json
from contextlib import suppress

from stayline.config.log import log
from stayline.engine.engine import Engine, KeyValue
from stayline.protocol.errors import NotFound, ProviderError, StaylineError
from stayline.protocol.phone import UNANSWERED
from stayline.protocol.principal import Principal
from stayline.server.telephony.carrier import Carrier

_KIND = "ringing"
_LOOK_EVERY_MS = 1_000
_AT_ONCE = 100


async def watch(engine: Engine, project: str, session_id: str, call_id: str) -> None:
    data = json.dumps({"version": 1, "call": call_id})
    await engine.put_note(KeyValue(_KIND, session_id, project, 0, data))


async def cancel_abandoned(engine: Engine, carrier: Carrier | None) -> None:
    while carrier:
        with suppress(StaylineError):
            due = await engine.take_notes(_KIND, _LOOK_EVERY_MS, _AT_ONCE)
            await asyncio.gather(*(_look_at(engine, carrier, note) for note in due))
        await asyncio.sleep(_LOOK_EVERY_MS / 1000)


async def _look_at(engine: Engine, carrier: Carrier, note: KeyValue) -> None:
    abandoned = True
    with suppress(NotFound):
        info = await engine.info(Principal("operator", note.project), note.key)
        assert info.phone
        if (status := info.phone.status) in UNANSWERED:
            return
        # Where the carrier ended it, its status is the session's reason.
        abandoned = status in ("canceled", "failed") and status != info.reason
    await engine.drop_note(_KIND, note.key)
    if abandoned:
        try:
            await carrier.cancel(json.loads(note.data)["call"])
        except ProviderError as error:
            log.warning(f"A ringing call could not be cancelled. {error}", session=note.key)
