"""Sessions in the database. Every write is fenced by the writer's epoch."""

import asyncio
import json
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stayline.protocol.errors import NotFound, Unavailable
from stayline.protocol.specs import SessionFilter, Status
from stayline.protocol.views import ACTIVE, SessionPage, SessionSummary
from stayline.store.database import Database

LEASE_MS = 15_000
_SUMMARY = tuple(SessionSummary.model_fields)


class Fenced(Unavailable):
    """A later epoch owns the session, or it was deleted."""


class Row(NamedTuple):
    """One entry of a journal."""

    seq: int
    at_ms: int
    kind: str
    version: int
    data: str


@dataclass(frozen=True, slots=True)
class Claim:
    """The right to write one session, until someone claims it again."""

    project: str
    session_id: str
    number: int
    epoch: int
    owner: str


@dataclass(slots=True)
class Change:
    """What is stored in one piece. `summary` is there if the index has to change too."""

    rows: list[Row] = field(default_factory=list)
    sealed_keys: dict[str, bytes] = field(default_factory=dict)
    summary: SessionSummary | None = None


class SessionStore:
    def __init__(self, database: Database) -> None:
        self.database = database

    async def create(self, change: Change) -> None:
        summary = change.summary
        assert summary

        def work(db: sqlite3.Connection) -> None:
            (number,) = db.execute(
                "INSERT INTO sessions (id, project, name, channel, labels, status, created_at_ms,"
                " epoch, lease_until_ms) VALUES (?, ?, ?, ?, '{}', 'idle', ?, 0, 0)"
                " RETURNING number",
                (summary.id, summary.project, summary.name, summary.channel, summary.created_at_ms),
            ).fetchone()
            _append(db, Claim(summary.project, summary.id, number, epoch=0, owner=""), change)

        await self.database.write(work)

    async def claim(self, project: str, session_id: str, owner: str) -> Claim:
        """Takes the session at once. Whoever had it can no longer write."""

        def work(db: sqlite3.Connection) -> Claim:
            number = _number(db, project, session_id)
            (epoch,) = db.execute(
                "UPDATE sessions SET epoch = epoch + 1 WHERE number = ? RETURNING epoch", (number,)
            ).fetchone()
            return Claim(project, session_id, number, epoch, owner)

        return await self.database.write(work)

    def append(self, claim: Claim, change: Change) -> asyncio.Future[None]:
        return self.database.write(lambda db: _append(db, claim, change))

    async def rows(
        self, project: str, session_id: str, after: int = 0, limit: int = -1
    ) -> list[Row]:
        def work(db: sqlite3.Connection) -> list[Row]:
            found = db.execute(
                "SELECT seq, at_ms, kind, version, data FROM journal"
                " WHERE session = ? AND seq > ? ORDER BY seq LIMIT ?",
                (_number(db, project, session_id), after, limit),
            )
            return list(map(Row._make, found.fetchall()))

        return await self.database.read(work)

    async def status(self, session_id: str) -> Status | None:
        """Of a session in any project."""
        query = "SELECT status FROM sessions WHERE id = ?"
        found = await self.database.read(lambda db: db.execute(query, (session_id,)).fetchone())
        return found[0] if found else None

    async def sealed_keys(self, claim: Claim) -> dict[str, bytes]:
        query = "SELECT ref, sealed FROM sealed_keys WHERE session = ?"
        return await self.database.read(lambda db: dict(db.execute(query, (claim.number,))))

    async def find(self, project: str, wanted: SessionFilter) -> SessionPage:
        """Newest first."""
        source, order, conditions, values = _conditions(project, wanted)
        query = (
            f"SELECT s.number, {', '.join('s.' + name for name in _SUMMARY)} FROM {source}"
            f" WHERE {' AND '.join(conditions)} ORDER BY {order} DESC LIMIT {wanted.limit + 1}"
        )
        found = await self.database.read(lambda db: db.execute(query, values).fetchall())
        page = [dict(zip(_SUMMARY, row[1:], strict=True)) for row in found[: wanted.limit]]
        return SessionPage(
            sessions=[SessionSummary(**{**s, "labels": json.loads(s["labels"])}) for s in page],
            next_cursor=str(found[-1][0]) if len(found) > wanted.limit else None,
        )

    async def delete(self, project: str, session_id: str) -> None:
        query = "DELETE FROM sessions WHERE number = ?"
        await self.database.write(
            lambda db: db.execute(query, (_number(db, project, session_id),)).rowcount
        )

    async def renew(self, held: Sequence[Claim], now_ms: int) -> list[tuple[str, str]]:
        """Extends these leases. Returns the project and id of active sessions that nobody holds."""

        def work(db: sqlite3.Connection) -> list[tuple[str, str]]:
            db.execute(
                "UPDATE sessions SET lease_until_ms = ? WHERE (number, epoch) IN"
                " (SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]')"
                " FROM json_each(?))",
                (now_ms + LEASE_MS, json.dumps([(c.number, c.epoch) for c in held])),
            )
            return db.execute(
                "SELECT project, id FROM sessions WHERE owner NOT NULL AND lease_until_ms < ?",
                (now_ms,),
            ).fetchall()

        return await self.database.write(work)


def _number(db: sqlite3.Connection, project: str, session_id: str) -> int:
    query = "SELECT number FROM sessions WHERE id = ? AND project = ?"
    if found := db.execute(query, (session_id, project)).fetchone():
        return int(found[0])
    raise NotFound(f"There is no session '{session_id}'. List them with: stayline sessions list")


def _append(db: sqlite3.Connection, claim: Claim, change: Change) -> None:
    number, project, epoch = claim.number, claim.project, claim.epoch
    written = db.executemany(
        "INSERT INTO journal SELECT number, ?, project, epoch, ?, ?, ?, ? FROM sessions"
        f" WHERE number = {number} AND epoch = {epoch}",
        change.rows,
    ).rowcount
    if written != len(change.rows):
        raise Fenced("Another worker has taken this session over, or it was deleted.")
    for ref, sealed in change.sealed_keys.items():
        db.execute("INSERT INTO sealed_keys VALUES (?, ?, ?, ?)", (number, ref, project, sealed))
    if summary := change.summary:
        db.execute(
            "UPDATE sessions SET status = ?, labels = ?, started_at_ms = ?, stopped_at_ms = ?,"
            " owner = ?, lease_until_ms = ? WHERE number = ?",
            (
                summary.status,
                json.dumps(summary.labels),
                summary.started_at_ms,
                summary.stopped_at_ms,
                claim.owner if summary.status in ACTIVE else None,
                change.rows[-1].at_ms + LEASE_MS,
                number,
            ),
        )
        _set_labels(db, claim, summary.labels)


def _set_labels(db: sqlite3.Connection, claim: Claim, labels: Mapping[str, str]) -> None:
    db.execute("DELETE FROM labels WHERE session = ?", (claim.number,))
    rows = [(claim.project, key, value, claim.number) for key, value in labels.items()]
    db.executemany("INSERT INTO labels VALUES (?, ?, ?, ?)", rows)


def _conditions(project: str, wanted: SessionFilter) -> tuple[str, str, list[str], list[Any]]:
    """The tables, ordering column, conditions and values of a listing."""
    source, order = "sessions s", "s.number"
    conditions: list[str] = ["s.project = ?"]
    values: list[Any] = [project]
    for index, label in enumerate(wanted.labels.items()):
        # Walk the first label's index, which is in order, rather than every session.
        alias = f"l{index}"
        source = (
            f"{source} CROSS JOIN labels {alias}" if index else "labels l0 CROSS JOIN sessions s"
        )
        order = "l0.session"
        conditions.append(
            f"{alias}.session = s.number"
            f" AND ({alias}.project, {alias}.key, {alias}.value) = (?, ?, ?)"
        )
        values += [project, *label]
    if wanted.status:
        conditions.append(f"s.status IN ({', '.join('?' * len(wanted.status))})")
        values += wanted.status
    for condition, value in (
        ("s.name = ?", wanted.name),
        ("s.channel = ?", wanted.channel),
        (f"{order} <= ?", wanted.cursor and int(wanted.cursor)),
    ):
        if value is not None:
            conditions.append(condition)
            values.append(value)
    return source, order, conditions, values
