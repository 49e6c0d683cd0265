"""Fills a store with past sessions, at 10,000 a day, through the store's own writes."""

import asyncio
import random
import time

from stayline.core.journal import records
from stayline.protocol.specs import SessionSpec, Status
from stayline.protocol.views import SessionSummary
from stayline.store.sessions import Change, Row, Store

APP_ID, SECOND_PROJECT = "a" * 32, "second"
EVERY_MS = 8_640
_AT_ONCE = 500
_BOX = SessionSpec.model_validate({"agent": None, "workspace": True}).model_dump(mode="json")


def session_id(number: int) -> str:
    return f"ses_{random.Random(number).getrandbits(80):020x}"


async def fill(store: Store, node: str, count: int) -> None:
    began_ms = time.time_ns() // 10**6 - count * EVERY_MS
    for first in range(0, count, _AT_ONCE):
        numbers = range(first, min(first + _AT_ONCE, count))
        changes = (_session(n, began_ms + n * EVERY_MS, node) for n in numbers)
        await asyncio.gather(*map(store.create, changes))


def _session(n: int, at_ms: int, node: str) -> Change:
    """Whatever is rare is among the oldest, where a scan would come to it last."""
    status: Status = "paused" if n < 10 else "error" if n % 50 == 1 else "stopped"
    labels, channel = {"shop": f"shop-{n % 7}", "user": f"user-{n}"}, f"room-{n}"
    said: list[records.Record] = [
        records.SessionCreated(SessionSpec().model_dump(mode="json")),
        records.UserSaid(1, f"Where is my {'zeppelin' if n == 20 else 'parcel'}, order {n}?"),
        records.ReplyEnded(1, "complete", "It is late, sorry."),
    ]
    if n % 10 == 0 and n != 20:
        channel, said = "agentbay", [records.SessionCreated(_BOX, node)]
    elif n % 10 <= 2:
        labels["agora.app_id"] = APP_ID
    summary = SessionSummary(
        id=session_id(n),
        project=SECOND_PROJECT if 100 <= n < 300 else "default",
        name=f"call-{n}",
        channel=channel,
        labels=labels,
        status=status,
        created_at_ms=at_ms,
        started_at_ms=at_ms,
        stopped_at_ms=None if status == "paused" else at_ms + EVERY_MS,
    )
    said.append(records.StatusChanged(status))
    rows = [Row(seq, at_ms, *records.encode(record)) for seq, record in enumerate(said, 1)]
    return Change(rows, summary=summary)
