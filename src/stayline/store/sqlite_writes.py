"""SQLite's writes. Each is a function of this module, so that it can be pickled."""

import json
import sqlite3
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from stayline.protocol.views import ACTIVE
from stayline.store.sessions import (
    LEASE_MS,
    Change,
    Claim,
    Fenced,
    Held,
    KeyValue,
    Renewal,
    Row,
    no_such,
)
from stayline.store.words import keys_in

HEARTBEAT = "INSERT OR REPLACE INTO workers VALUES (?, ?, ?)"
PUT_NOTE = "INSERT OR REPLACE INTO notes VALUES (?, ?, ?, ?, ?)"
DUE = "SELECT key FROM notes WHERE kind = ? AND due_at_ms <= ? ORDER BY due_at_ms LIMIT ?"


def execute(query: str, values: Sequence[Any], db: sqlite3.Connection) -> None:
    db.execute(query, values)


def create(change: Change, db: sqlite3.Connection) -> None:
    summary = change.summary
    assert summary
    (number,) = db.execute(
        "INSERT INTO sessions (id, project, name, channel, labels, status, created_at_ms,"
        " epoch, lease_until_ms) VALUES (?, ?, ?, ?, '{}', 'idle', ?, 0, 0) RETURNING number",
        (summary.id, summary.project, summary.name, summary.channel, summary.created_at_ms),
    ).fetchone()
    append(Claim(summary.project, summary.id, number, epoch=0, owner=""), change, db)


def take(
    project: str, session_id: str, owner: str, now_ms: int, over: str | None, db: sqlite3.Connection
) -> Claim | Held:
    number = number_of(db, project, session_id)
    query = "SELECT owner, lease_until_ms, epoch FROM sessions WHERE number = ?"
    holder, until_ms, epoch = db.execute(query, (number,)).fetchone()
    if holder not in (None, owner, over) and until_ms > now_ms:
        return Held(holder)
    db.execute(
        "UPDATE sessions SET epoch = ?, owner = ?, lease_until_ms = ? WHERE number = ?",
        (epoch + 1, owner, now_ms + LEASE_MS, number),
    )
    return Claim(project, session_id, number, epoch + 1, owner)


def renew(
    worker: str, node: str, held: Sequence[Claim], now_ms: int, db: sqlite3.Connection
) -> Renewal:
    db.execute(HEARTBEAT, (worker, node, now_ms))
    db.execute("DELETE FROM workers WHERE seen_at_ms < ?", (now_ms - 4 * LEASE_MS,))
    kept = db.execute(
        "UPDATE sessions SET lease_until_ms = iif(lease_until_ms, ?, 0) WHERE (number, epoch) IN"
        " (SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?))"
        " RETURNING number",
        (now_ms + LEASE_MS, json.dumps([(claim.number, claim.epoch) for claim in held])),
    ).fetchall()
    lapsed = db.execute(
        "SELECT project, id, status FROM sessions WHERE owner NOT NULL AND lease_until_ms < ?",
        (now_ms,),
    ).fetchall()
    idle = [(session_id,) for _, session_id, status in lapsed if status not in ACTIVE]
    db.executemany("UPDATE sessions SET owner = NULL WHERE id = ?", idle)
    numbers = {number for (number,) in kept}
    lost = [claim for claim in held if claim.number not in numbers]
    return Renewal(lost, [(project, id_) for project, id_, status in lapsed if status in ACTIVE])


def delete(
    project: str, session_id: str, notes: Sequence[KeyValue], db: sqlite3.Connection
) -> None:
    db.execute("DELETE FROM sessions WHERE number = ?", (number_of(db, project, session_id),))
    db.executemany(PUT_NOTE, notes)


def rewrite(
    project: str,
    session_id: str,
    rows: Sequence[Row],
    unindexed: Collection[int],
    db: sqlite3.Connection,
) -> None:
    number = number_of(db, project, session_id)
    query = "UPDATE journal SET version = ?, data = ? WHERE session = ? AND seq = ?"
    db.executemany(query, [(row.version, row.data, number, row.seq) for row in rows])
    query = "DELETE FROM words WHERE word = ? AND session = ?"
    db.executemany(query, [(word, number) for word in unindexed])
    db.execute("DELETE FROM snapshots WHERE session = ?", (number,))


def take_notes(
    kind: str, now_ms: int, until_ms: int, limit: int, db: sqlite3.Connection
) -> list[KeyValue]:
    query = f"UPDATE notes SET due_at_ms = ? WHERE kind = ? AND key IN ({DUE}) RETURNING *"
    return list(map(KeyValue._make, db.execute(query, (until_ms, kind, kind, now_ms, limit))))


def number_of(db: sqlite3.Connection, project: str, session_id: str) -> int:
    query = "SELECT number FROM sessions WHERE id = ? AND project = ?"
    if found := db.execute(query, (session_id, project)).fetchone():
        return int(found[0])
    raise no_such(session_id)


def append(claim: Claim, change: Change, db: sqlite3.Connection) -> None:
    number, project, epoch = claim.number, claim.project, claim.epoch
    written = db.executemany(
        "INSERT INTO journal SELECT number, ?, project, epoch, ?, ?, ?, ? FROM sessions"
        f" WHERE number = {number} AND epoch = {epoch}",
        change.rows,
    ).rowcount
    if written != len(change.rows):
        raise Fenced
    for ref, sealed in change.sealed_keys.items():
        db.execute("INSERT INTO sealed_keys VALUES (?, ?, ?, ?)", (number, ref, project, sealed))
    if words := keys_in(project, change.rows):
        query = "INSERT OR IGNORE INTO words SELECT value, ? FROM json_each(?)"
        db.execute(query, (number, json.dumps(list(words))))
    if change.notes:
        db.executemany(PUT_NOTE, change.notes)
    if change.snapshot:
        query = "INSERT OR REPLACE INTO snapshots VALUES (?, ?, ?, ?)"
        db.execute(query, (number, project, *change.snapshot))
    if summary := change.summary:
        db.execute(
            "UPDATE sessions SET status = ?, labels = ?, started_at_ms = ?, stopped_at_ms = ?,"
            " owner = ?, lease_until_ms = max(lease_until_ms, ?) WHERE number = ?",
            (
                summary.status,
                json.dumps(summary.labels),
                summary.started_at_ms,
                summary.stopped_at_ms,
                claim.owner or None,
                change.rows[-1].at_ms + LEASE_MS,
                number,
            ),
        )
        _set_labels(db, claim, summary.labels)


def _set_labels(db: sqlite3.Connection, claim: Claim, labels: Mapping[str, str]) -> None:
    db.execute("DELETE FROM labels WHERE session = ?", (claim.number,))
    rows = [(claim.project, key, value, claim.number) for key, value in labels.items()]
    db.executemany("INSERT INTO labels VALUES (?, ?, ?, ?)", rows)
