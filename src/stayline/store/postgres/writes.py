"""The writes that touch several tables, each as one statement, so that no lock outlasts it.

Whatever locks several sessions does so in the order of their numbers, which rules out deadlock.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from stayline.store.sessions import LEASE_MS, SUMMARY, Change, Claim, KeyValue, Row
from stayline.store.words import keys_in

# Stores the parts of each change in `fresh`. A part names its change by `place`, counted from 1.
_PARTS = """
    new_rows AS (
        INSERT INTO journal (session, project, epoch, seq, at_ms, kind, version, data)
        SELECT number, project, epoch, seq, at_ms, kind, version, data FROM fresh JOIN unnest(
            $1::int[], $2::bigint[], $3::bigint[], $4::text[], $5::int[], $6::text[]
        ) AS t (place, seq, at_ms, kind, version, data) USING (place)
    ), new_keys AS (
        INSERT INTO sealed_keys (session, project, ref, sealed)
        SELECT number, project, ref, sealed FROM fresh
        JOIN unnest($7::int[], $8::text[], $9::bytea[]) AS t (place, ref, sealed) USING (place)
    ), new_snapshots AS (
        INSERT INTO snapshots (session, project, seq, data)
        SELECT number, project, seq, data FROM fresh
        JOIN unnest($10::int[], $11::bigint[], $12::bytea[]) AS t (place, seq, data) USING (place)
        ON CONFLICT (session) DO UPDATE SET seq = excluded.seq, data = excluded.data
    ), wanted_labels AS (
        SELECT project, key, value, number FROM fresh
        JOIN unnest($13::int[], $14::text[], $15::text[]) AS t (place, key, value) USING (place)
    ), new_labels AS (
        INSERT INTO labels SELECT * FROM wanted_labels ON CONFLICT DO NOTHING
    ), new_words AS (
        INSERT INTO words SELECT word, number FROM fresh
        JOIN unnest($16::int[], $17::bigint[]) AS t (place, word) USING (place)
        ON CONFLICT DO NOTHING
    )
"""

CREATE = f"""
    WITH fresh AS (
        INSERT INTO sessions (last_seq, {", ".join(SUMMARY)})
        VALUES ({", ".join(f"${n}" for n in range(18, 19 + len(SUMMARY)))})
        RETURNING 1 AS place, number, project, epoch
    ), {_PARTS}
    SELECT
"""

# Returns the places of the changes that are now stored. The lock makes a claim wait for us, or us
# see its epoch. `last_seq` makes a repeat change nothing, however late it arrives. It also fences
# a writer whose earlier rows the database lost, in a failover say, so that a journal has no gap.
APPEND = f"""
    WITH locked AS MATERIALIZED (
        SELECT number, project, epoch, last_seq AS stored_seq FROM sessions
        WHERE number = ANY($18::bigint[]) ORDER BY number FOR NO KEY UPDATE
    ), standing AS (
        SELECT * FROM locked JOIN unnest(
            $18::bigint[], $19::bigint[], $20::bigint[], $21::bigint[],
            $22::text[], $23::text[], $24::bigint[], $25::bigint[], $26::text[], $27::bigint[]
        ) WITH ORDINALITY AS t (
            number, epoch, first_seq, last_seq,
            status, labels, started_at_ms, stopped_at_ms, owner, lease_until_ms, place
        ) USING (number, epoch)
        WHERE first_seq <= stored_seq + 1
    ), fresh AS (
        SELECT * FROM standing WHERE last_seq > stored_seq
    ), advanced AS (
        UPDATE sessions s SET last_seq = f.last_seq
        FROM fresh f WHERE s.number = ANY($18) AND s.number = f.number AND f.status IS NULL
    ), summarised AS (
        UPDATE sessions s
        SET (last_seq, status, labels, started_at_ms, stopped_at_ms, owner, lease_until_ms) = (
            f.last_seq, f.status, f.labels, f.started_at_ms, f.stopped_at_ms, f.owner,
            greatest(f.lease_until_ms, s.lease_until_ms)
        )
        FROM fresh f WHERE s.number = ANY($18) AND s.number = f.number AND f.status IS NOT NULL
    ), {_PARTS}, old_labels AS (
        DELETE FROM labels
        WHERE session = ANY(ARRAY(SELECT number FROM fresh WHERE status IS NOT NULL))
            AND (project, key, value, session) NOT IN (SELECT * FROM wanted_labels)
    ), new_notes AS (
        INSERT INTO notes SELECT kind, key, t.project, due_at_ms, data FROM fresh JOIN unnest(
            $28::int[], $29::text[], $30::text[], $31::text[], $32::bigint[], $33::text[]
        ) AS t (place, kind, key, project, due_at_ms, data) USING (place)
        ON CONFLICT DO NOTHING
    )
    SELECT place FROM standing
"""

# Returns the session's number and last owner, and the new epoch if it was taken.
CLAIM = f"""
    WITH found AS MATERIALIZED (
        SELECT number, owner, lease_until_ms FROM sessions
        WHERE project = $1 AND id = $2 FOR NO KEY UPDATE
    ), taken AS (
        UPDATE sessions s
        SET epoch = s.epoch + 1, owner = $3, lease_until_ms = $4::bigint + {LEASE_MS}
        FROM found f WHERE s.number = f.number
            AND (f.owner IS NULL OR f.owner IN ($3, $5) OR f.lease_until_ms <= $4)
        RETURNING s.epoch
    )
    SELECT number, owner, (SELECT epoch FROM taken) FROM found
"""

REWRITE = """
    WITH found AS (
        SELECT number FROM sessions WHERE project = $1 AND id = $2
    ), rewritten AS (
        UPDATE journal j SET version = t.version, data = t.data
        FROM found, unnest($3::bigint[], $4::integer[], $5::text[]) t (seq, version, data)
        WHERE j.session = number AND j.seq = t.seq
    ), unindexed AS (
        DELETE FROM words USING found WHERE session = number AND word = ANY($6::bigint[])
    ), dropped AS (
        DELETE FROM snapshots USING found WHERE session = number
    )
    SELECT number FROM found
"""

DELETE = """
    WITH gone AS (
        DELETE FROM sessions WHERE project = $1 AND id = $2 RETURNING number
    ), new_notes AS (
        INSERT INTO notes
        SELECT t.* FROM gone, unnest($3::text[], $4::text[], $5::text[], $6::bigint[], $7::text[]) t
        ON CONFLICT DO NOTHING
    )
    SELECT number FROM gone
"""

PUT_NOTE = """
    INSERT INTO notes VALUES ($1, $2, $3, $4, $5) ON CONFLICT (kind, key)
    DO UPDATE SET (project, due_at_ms, data) = (excluded.project, excluded.due_at_ms, excluded.data)
"""

TAKE_NOTES = """
    UPDATE notes SET due_at_ms = $3 WHERE kind = $1 AND key = ANY(ARRAY(
        SELECT key FROM notes WHERE kind = $1 AND due_at_ms <= $2
        ORDER BY due_at_ms LIMIT $4 FOR UPDATE SKIP LOCKED
    )) RETURNING *
"""

HEARTBEAT = """
    INSERT INTO workers VALUES ($1, $2, $3)
    ON CONFLICT (name) DO UPDATE SET node = excluded.node, seen_at_ms = excluded.seen_at_ms
"""

# Returns the places of the claims that are lost, and the active sessions that have lapsed. The
# answer is kept small enough for a socket's buffer: the locks are held until it has been sent.
RENEW = f"""
    WITH beat AS ({HEARTBEAT}), forgotten AS (
        DELETE FROM workers WHERE name = ANY(ARRAY(
            SELECT name FROM workers WHERE name <> $1 AND seen_at_ms < $3 - {4 * LEASE_MS}
            FOR UPDATE SKIP LOCKED
        ))
    ), held AS (
        SELECT * FROM unnest($4::bigint[], $5::bigint[]) WITH ORDINALITY AS t (number, epoch, place)
    ), locked AS MATERIALIZED (
        SELECT number, epoch, project, id, status, owner, lease_until_ms FROM sessions
        WHERE number = ANY($4 || ARRAY(
            SELECT number FROM sessions
            WHERE owner IS NOT NULL AND lease_until_ms < $3 ORDER BY random() LIMIT 256
        ))
        ORDER BY number FOR NO KEY UPDATE
    ), kept AS (
        SELECT number FROM locked JOIN held USING (number, epoch) WHERE lease_until_ms > 0
    ), lapsed AS (
        SELECT number, project, id, status = ANY($6::text[]) AS active FROM locked
        WHERE owner IS NOT NULL AND lease_until_ms < $3 AND number NOT IN (SELECT * FROM kept)
    ), extended AS (
        UPDATE sessions SET lease_until_ms = $3 + {LEASE_MS}
        WHERE number = ANY(ARRAY(SELECT * FROM kept))
    ), disowned AS (
        UPDATE sessions SET owner = NULL
        WHERE number = ANY(ARRAY(SELECT number FROM lapsed WHERE NOT active))
    )
    SELECT
        ARRAY(
            SELECT place FROM held
            WHERE (number, epoch) NOT IN (SELECT number, epoch FROM locked) ORDER BY place
        ),
        ARRAY(SELECT (project, id) FROM lapsed WHERE active ORDER BY number)
"""


def to_create(change: Change) -> list[Any]:
    assert change.summary
    summary = change.summary.model_dump() | {"labels": json.dumps(change.summary.labels)}
    parts = _parts([(change.summary.project, change)])
    return [*parts, change.rows[-1].seq, *(summary[name] for name in SUMMARY)]


def to_append(batch: Sequence[tuple[Claim, Change]]) -> list[Any]:
    heads = (_head(claim, change) for claim, change in batch)
    notes = ((n, *note) for n, (_, change) in enumerate(batch, 1) for note in change.notes)
    parts = _parts([(claim.project, change) for claim, change in batch])
    return [*parts, *_columns(10, heads), *_columns(6, notes)]


def to_rewrite(rows: Sequence[Row], unindexed: Collection[int]) -> list[Any]:
    return [*_columns(3, ((row.seq, row.version, row.data) for row in rows)), list(unindexed)]


def to_delete(notes: Sequence[KeyValue]) -> list[Any]:
    return _columns(5, notes)


def _head(claim: Claim, change: Change) -> tuple[Any, ...]:
    head = (claim.number, claim.epoch, change.rows[0].seq, change.rows[-1].seq)
    if not (summary := change.summary):
        return *head, *[None] * 6
    return (
        *head,
        summary.status,
        json.dumps(summary.labels),
        summary.started_at_ms,
        summary.stopped_at_ms,
        claim.owner,
        change.rows[-1].at_ms + LEASE_MS,
    )


def _parts(changes: Sequence[tuple[str, Change]]) -> list[Any]:
    """Each change comes with its project."""
    placed = [(n, change) for n, (_, change) in enumerate(changes, 1)]
    words = ((n, key) for n, (p, c) in enumerate(changes, 1) for key in keys_in(p, c.rows))
    labels = ((n, *label) for n, c in placed if c.summary for label in c.summary.labels.items())
    return [
        *_columns(6, ((n, *row) for n, c in placed for row in c.rows)),
        *_columns(3, ((n, *key) for n, c in placed for key in c.sealed_keys.items())),
        *_columns(3, ((n, *c.snapshot) for n, c in placed if c.snapshot)),
        *_columns(3, labels),
        *_columns(2, words),
    ]


def _columns(count: int, rows: Iterable[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    return list(zip(*rows, strict=True)) or [()] * count
