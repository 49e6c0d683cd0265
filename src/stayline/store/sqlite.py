"""The `Store` on SQLite."""

import asyncio
import sqlite3
import time
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from stayline.protocol.specs import SessionFilter, Status
from stayline.protocol.views import ACTIVE, SessionPage
from stayline.store import sqlite_writes as writes
from stayline.store.database import Database, forget_deleted
from stayline.store.listing import Dialect, Listing
from stayline.store.sessions import (
    ENDED_BEFORE,
    EVER,
    LEASE_MS,
    Change,
    Claim,
    Held,
    KeyValue,
    Renewal,
    Row,
    Snapshot,
    Stored,
    Window,
)
from stayline.store.shared import SharedDatabase
from stayline.store.words import SAID

_SAID = f"""EXISTS (
    SELECT 1 FROM journal j WHERE j.session = s.number AND kind IN {SAID}
        AND NOT coalesce(json_extract(data, '$.sensitive'), 0)
        AND instr(casefold(json_extract(data, '$.text')), casefold({{}}))
)"""
_DIALECT = Dialect(parameter="?{}", among="IN ({})", said=_SAID)
_KEYS = "SELECT ref, sealed FROM sealed_keys WHERE session = ?"
_ROWS = (
    "SELECT seq, at_ms, kind, version, data FROM journal WHERE session = ? AND seq > ? ORDER BY seq"
)


class SqliteStore:
    spans_nodes = False

    def __init__(self, database: Database | SharedDatabase) -> None:
        self._database = database

    async def create(self, change: Change) -> None:
        await self._database.write(partial(writes.create, change))

    async def claim(
        self, project: str, session_id: str, owner: str, now_ms: int, over: str | None = None
    ) -> Claim | Held:
        return await self._database.write(
            partial(writes.take, project, session_id, owner, now_ms, over)
        )

    def append(self, claim: Claim, change: Change) -> asyncio.Future[None]:
        return self._database.write(partial(writes.append, claim, change))

    async def release(self, claim: Claim) -> None:
        query = "UPDATE sessions SET lease_until_ms = 0 WHERE number = ? AND epoch = ?"
        await self._database.write(partial(writes.execute, query, (claim.number, claim.epoch)))

    async def renew(self, worker: str, node: str, held: Sequence[Claim], now_ms: int) -> Renewal:
        return await self._database.write(partial(writes.renew, worker, node, held, now_ms))

    async def workers(self, node: str, now_ms: int) -> list[str]:
        query = (
            "SELECT name FROM workers WHERE node = ? AND seen_at_ms > ? ORDER BY seen_at_ms DESC"
        )
        return [name for (name,) in await self._select(query, node, now_ms - LEASE_MS)]

    async def nodes(self, now_ms: int) -> list[str]:
        query = "SELECT DISTINCT node FROM workers WHERE node <> '' AND seen_at_ms > ?"
        return [node for (node,) in await self._select(query, now_ms - LEASE_MS)]

    async def owner(self, project: str, session_id: str) -> str | None:
        query = "SELECT owner FROM sessions WHERE id = ? AND project = ? AND lease_until_ms > 0"
        return next((owner for (owner,) in await self._select(query, session_id, project)), None)

    async def load(self, project: str, session_id: str) -> Stored:
        def work(db: sqlite3.Connection) -> Stored:
            number = writes.number_of(db, project, session_id)
            query = "SELECT seq, data FROM snapshots WHERE session = ?"
            snapshot = next(map(Snapshot._make, db.execute(query, (number,)).fetchall()), None)
            rows = db.execute(_ROWS, (number, snapshot.seq if snapshot else 0)).fetchall()
            return Stored(snapshot, list(map(Row._make, rows)), dict(db.execute(_KEYS, (number,))))

        return await self._database.read(work)

    async def sealed_keys(self, project: str, session_id: str) -> dict[str, bytes]:
        return await self._database.read(
            lambda db: dict(db.execute(_KEYS, (writes.number_of(db, project, session_id),)))
        )

    async def rows(
        self, project: str, session_id: str, after: int = 0, limit: int = -1
    ) -> list[Row]:
        def work(db: sqlite3.Connection) -> list[Row]:
            found = db.execute(
                f"{_ROWS} LIMIT ?", (writes.number_of(db, project, session_id), after, limit)
            )
            return list(map(Row._make, found.fetchall()))

        return await self._database.read(work)

    async def status(self, session_id: str) -> Status | None:
        found = await self._select("SELECT status FROM sessions WHERE id = ?", session_id)
        return found[0][0] if found else None

    async def project(self, session_id: str) -> str | None:
        found = await self._select("SELECT project FROM sessions WHERE id = ?", session_id)
        return found[0][0] if found else None

    async def find(self, project: str, wanted: SessionFilter, window: Window = EVER) -> SessionPage:
        return await Listing(self._select, _DIALECT, project, wanted, window).page()

    async def count(self, project: str, wanted: SessionFilter, window: Window = EVER) -> int:
        return await Listing(self._select, _DIALECT, project, wanted, window).count()

    async def delete(self, project: str, session_id: str, notes: Sequence[KeyValue] = ()) -> None:
        await self._database.write(partial(writes.delete, project, session_id, notes))
        await self._database.write(forget_deleted)

    async def rewrite(
        self, project: str, session_id: str, rows: Sequence[Row], unindexed: Collection[int]
    ) -> None:
        await self._database.write(partial(writes.rewrite, project, session_id, rows, unindexed))
        if rows:
            await self._database.write(forget_deleted)

    async def count_active(self, project: str) -> int:
        query = "SELECT count(*) FROM sessions WHERE project = ? AND status IN (?, ?, ?, ?)"
        return int((await self._select(query, project, *ACTIVE))[0][0])

    async def ended_before(self, at_ms: int, limit: int) -> list[tuple[str, str]]:
        query = f"SELECT project, id FROM sessions WHERE {ENDED_BEFORE} ? LIMIT ?"
        return await self._select(query, at_ms, limit)

    async def put_note(self, note: KeyValue) -> None:
        await self._database.write(partial(writes.execute, writes.PUT_NOTE, note))

    async def notes(self, kind: str) -> list[KeyValue]:
        return list(
            map(KeyValue._make, await self._select("SELECT * FROM notes WHERE kind = ?", kind))
        )

    async def take_notes(self, kind: str, now_ms: int, until_ms: int, limit: int) -> list[KeyValue]:
        if not await self._select(writes.DUE, kind, now_ms, limit):  # Mostly, no write is needed.
            return []
        return await self._database.write(partial(writes.take_notes, kind, now_ms, until_ms, limit))

    async def drop_note(self, kind: str, key: str) -> None:
        query = "DELETE FROM notes WHERE kind = ? AND key = ?"
        await self._database.write(partial(writes.execute, query, (kind, key)))

    async def check(self) -> None:
        await self._database.write(
            partial(writes.execute, writes.HEARTBEAT, ("", "", time.time_ns() // 10**6))
        )

    async def close(self) -> None:
        self._database.close()

    async def _select(self, query: str, *values: Any) -> list[Any]:
        return await self._database.read(lambda db: db.execute(query, values).fetchall())
