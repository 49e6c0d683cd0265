"""The `Store` on PostgreSQL. Each method is one statement."""

import asyncio
import time
from collections.abc import Collection, Sequence
from typing import Any

from stayline.config.settings import StoreSettings
from stayline.protocol.specs import SessionFilter, Status
from stayline.protocol.views import ACTIVE, SessionPage
from stayline.store.listing import Dialect, Listing
from stayline.store.postgres import writes
from stayline.store.postgres.appends import Appends
from stayline.store.postgres.connections import Connections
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
    no_such,
)
from stayline.store.words import SAID

_ROWS = "SELECT (seq, at_ms, kind, version, data) FROM journal WHERE session = number"
_KEYS = "ARRAY(SELECT (ref, sealed) FROM sealed_keys WHERE session = number)"
# A stored NUL is good JSON, which PostgreSQL cannot turn into text.
_SAID = rf"""EXISTS (
    SELECT FROM journal j WHERE j.session = s.number AND kind IN {SAID}
        AND strpos(data, '"sensitive":true') = 0
        AND strpos(lower(replace(data, '\u0000', '\u0020')::json ->> 'text'), lower({{}})) > 0
)"""
_DIALECT = Dialect(parameter="${}", among="= ANY(ARRAY({}))", said=_SAID)
_THE_SESSION = "project = $1 AND id = $2"


class PostgresStore:
    spans_nodes = True

    def __init__(self, url: str, settings: StoreSettings) -> None:
        commits = {"synchronous_commit": "on" if settings.survives == "power_loss" else "off"}
        # Calls have a connection to themselves, so that no listing can hold them up.
        self._appends = Appends(Connections(url, 1, commits))
        # The best index for a listing depends on how common its values are.
        self._database = Connections(url, 4, commits | {"plan_cache_mode": "force_custom_plan"})

    async def create(self, change: Change) -> None:
        await self._database.run(writes.CREATE, *writes.to_create(change))

    async def claim(
        self, project: str, session_id: str, owner: str, now_ms: int, over: str | None = None
    ) -> Claim | Held:
        number, holder, epoch = await self._one(
            writes.CLAIM, project, session_id, owner, now_ms, over
        )
        return Claim(project, session_id, number, epoch, owner) if epoch else Held(holder)

    def append(self, claim: Claim, change: Change) -> asyncio.Future[None]:
        return self._appends.add(claim, change)

    async def release(self, claim: Claim) -> None:
        statement = "UPDATE sessions SET lease_until_ms = 0 WHERE number = $1 AND epoch = $2"
        await self._database.run(statement, claim.number, claim.epoch)

    async def renew(self, worker: str, node: str, held: Sequence[Claim], now_ms: int) -> Renewal:
        numbers, epochs = [claim.number for claim in held], [claim.epoch for claim in held]
        [(lost, lapsed)] = await self._database.run(
            writes.RENEW, worker, node, now_ms, numbers, epochs, ACTIVE
        )
        return Renewal([held[place - 1] for place in lost], list(map(tuple, lapsed)))

    async def workers(self, node: str, now_ms: int) -> list[str]:
        query = (
            "SELECT name FROM workers WHERE node = $1 AND seen_at_ms > $2 ORDER BY seen_at_ms DESC"
        )
        return [name for (name,) in await self._database.run(query, node, now_ms - LEASE_MS)]

    async def nodes(self, now_ms: int) -> list[str]:
        query = "SELECT DISTINCT node FROM workers WHERE node <> '' AND seen_at_ms > $1"
        return [node for (node,) in await self._database.run(query, now_ms - LEASE_MS)]

    async def owner(self, project: str, session_id: str) -> str | None:
        query = f"SELECT owner FROM sessions WHERE {_THE_SESSION} AND lease_until_ms > 0"
        found = await self._database.run(query, project, session_id)
        return found[0][0] if found else None

    async def load(self, project: str, session_id: str) -> Stored:
        query = f"""
            SELECT latest.seq, latest.data,
                ARRAY({_ROWS} AND seq > coalesce(latest.seq, 0) ORDER BY seq),
                {_KEYS}
            FROM (SELECT number FROM sessions WHERE {_THE_SESSION}) s
            LEFT JOIN snapshots latest ON session = number
        """
        seq, data, rows, keys = await self._one(query, project, session_id)
        snapshot = None if seq is None else Snapshot(seq, data)
        return Stored(snapshot, list(map(Row._make, rows)), dict(keys))

    async def sealed_keys(self, project: str, session_id: str) -> dict[str, bytes]:
        query = f"SELECT {_KEYS} FROM sessions WHERE {_THE_SESSION}"
        return dict((await self._one(query, project, session_id))[0])

    async def rows(
        self, project: str, session_id: str, after: int = 0, limit: int = -1
    ) -> list[Row]:
        query = (
            f"SELECT ARRAY({_ROWS} AND seq > $3 ORDER BY seq LIMIT $4)"
            f" FROM sessions WHERE {_THE_SESSION}"
        )
        (rows,) = await self._one(query, project, session_id, after, None if limit < 0 else limit)
        return list(map(Row._make, rows))

    async def status(self, session_id: str) -> Status | None:
        found = await self._database.run("SELECT status FROM sessions WHERE id = $1", session_id)
        return found[0][0] if found else None

    async def project(self, session_id: str) -> str | None:
        found = await self._database.run("SELECT project FROM sessions WHERE id = $1", session_id)
        return found[0][0] if found else None

    async def find(self, project: str, wanted: SessionFilter, window: Window = EVER) -> SessionPage:
        return await Listing(self._database.run, _DIALECT, project, wanted, window).page()

    async def count(self, project: str, wanted: SessionFilter, window: Window = EVER) -> int:
        return await Listing(self._database.run, _DIALECT, project, wanted, window).count()

    async def delete(self, project: str, session_id: str, notes: Sequence[KeyValue] = ()) -> None:
        await self._one(writes.DELETE, project, session_id, *writes.to_delete(notes))

    async def rewrite(
        self, project: str, session_id: str, rows: Sequence[Row], unindexed: Collection[int]
    ) -> None:
        await self._one(writes.REWRITE, project, session_id, *writes.to_rewrite(rows, unindexed))

    async def count_active(self, project: str) -> int:
        query = "SELECT count(*) FROM sessions WHERE project = $1 AND status = ANY($2)"
        return int((await self._database.run(query, project, ACTIVE))[0][0])

    async def ended_before(self, at_ms: int, limit: int) -> list[tuple[str, str]]:
        query = f"SELECT project, id FROM sessions WHERE {ENDED_BEFORE} $1 LIMIT $2"
        return [(project, id_) for project, id_ in await self._database.run(query, at_ms, limit)]

    async def put_note(self, note: KeyValue) -> None:
        await self._database.run(writes.PUT_NOTE, *note)

    async def notes(self, kind: str) -> list[KeyValue]:
        found = await self._database.run("SELECT * FROM notes WHERE kind = $1", kind)
        return list(map(KeyValue._make, found))

    async def take_notes(self, kind: str, now_ms: int, until_ms: int, limit: int) -> list[KeyValue]:
        found = await self._database.run(writes.TAKE_NOTES, kind, now_ms, until_ms, limit)
        return list(map(KeyValue._make, found))

    async def drop_note(self, kind: str, key: str) -> None:
        await self._database.run("DELETE FROM notes WHERE kind = $1 AND key = $2", kind, key)

    async def check(self) -> None:
        await self._database.run(writes.HEARTBEAT, "", "", time.time_ns() // 10**6)

    async def close(self) -> None:
        self._database.close()
        await self._appends.close()

    async def _one(self, statement: str, project: str, session_id: str, *more: Any) -> Any:
        if found := await self._database.run(statement, project, session_id, *more):
            return found[0]
        raise no_such(session_id)
