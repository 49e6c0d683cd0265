"""The tables, in a schema named `stayline`. A released migration is never edited: add another.

Nodes of the release before go on running during an upgrade, so a migration only adds. The exception
is schema 5: the workers before it do not speak TLS, so they must stop first, and are then shut out.
"""

import asyncio
import time
from contextlib import closing

from stayline.config.log import log
from stayline.protocol.errors import Unavailable
from stayline.store.postgres.connections import Connections, check_address
from stayline.store.sessions import LEASE_MS, too_new

MIGRATIONS = [
    """
    -- Every append updates its session. Spare room lets that leave the indexes alone.
    CREATE TABLE sessions (
        number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        id text NOT NULL UNIQUE,
        project text NOT NULL,
        name text,
        channel text,
        labels text NOT NULL,
        status text NOT NULL,
        created_at_ms bigint NOT NULL,
        started_at_ms bigint,
        stopped_at_ms bigint,
        last_seq bigint NOT NULL,
        epoch bigint NOT NULL DEFAULT 0,
        owner text,
        lease_until_ms bigint NOT NULL DEFAULT 0
    ) WITH (fillfactor = 80);
    CREATE INDEX sessions_by_project ON sessions (project, number);
    CREATE INDEX sessions_by_status ON sessions (project, status, number);
    CREATE INDEX sessions_by_name ON sessions (project, name, number) WHERE name IS NOT NULL;
    CREATE INDEX sessions_by_channel ON sessions (project, channel, number)
        WHERE channel IS NOT NULL;
    CREATE INDEX sessions_by_owner ON sessions (owner) WHERE owner IS NOT NULL;

    CREATE TABLE labels (
        project text NOT NULL,
        key text NOT NULL,
        value text NOT NULL,
        session bigint NOT NULL REFERENCES sessions ON DELETE CASCADE,
        PRIMARY KEY (project, key, value, session)
    );
    CREATE INDEX labels_by_session ON labels (session);

    CREATE TABLE journal (
        session bigint NOT NULL REFERENCES sessions ON DELETE CASCADE,
        seq bigint NOT NULL,
        epoch bigint NOT NULL,
        at_ms bigint NOT NULL,
        version integer NOT NULL,
        project text NOT NULL,
        kind text NOT NULL,
        data text NOT NULL,
        PRIMARY KEY (session, seq)
    );

    CREATE TABLE sealed_keys (
        session bigint NOT NULL REFERENCES sessions ON DELETE CASCADE,
        ref text NOT NULL,
        project text NOT NULL,
        sealed bytea NOT NULL,
        PRIMARY KEY (session, ref)
    );

    CREATE TABLE snapshots (
        session bigint PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
        seq bigint NOT NULL,
        project text NOT NULL,
        data bytea NOT NULL
    );

    CREATE TABLE workers (
        name text PRIMARY KEY,
        node text NOT NULL,
        seen_at_ms bigint NOT NULL
    );
    """,
    """
    CREATE TABLE notes (
        kind text NOT NULL,
        key text NOT NULL,
        project text NOT NULL,
        due_at_ms bigint NOT NULL,
        data text NOT NULL,
        PRIMARY KEY (kind, key)
    );
    CREATE INDEX notes_by_due ON notes (kind, due_at_ms);

    INSERT INTO notes SELECT project, name, '', created_at_ms, '{}' FROM sessions
        WHERE project LIKE 'to erase on %' ON CONFLICT DO NOTHING;
    """,
    """
    CREATE TABLE words (
        word bigint NOT NULL,
        session bigint NOT NULL REFERENCES sessions ON DELETE CASCADE,
        PRIMARY KEY (word, session)
    );
    CREATE INDEX words_by_session ON words (session);
    INSERT INTO words SELECT 0, number FROM sessions;

    CREATE INDEX sessions_by_creation ON sessions (project, created_at_ms);
    CREATE INDEX sessions_by_end ON sessions (coalesce(stopped_at_ms, created_at_ms))
        WHERE status IN ('idle', 'stopped', 'error');
    """,
    """
    INSERT INTO notes SELECT 'to seal', id, project, 0, '{}' FROM sessions;
    """,
    """
    -- For a worker that was starting or frozen during the upgrade. It would take others for dead.
    CREATE FUNCTION refuse_older_worker() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        RAISE 'a newer Stayline has upgraded it. Stop this node, and upgrade it';
    END $$;
    CREATE TRIGGER older_worker BEFORE INSERT ON workers FOR EACH ROW
        WHEN (NEW.name ~ '^wrk_.*@(?!tls:)') EXECUTE FUNCTION refuse_older_worker();
    CREATE TRIGGER older_worker BEFORE UPDATE OF epoch ON sessions FOR EACH ROW
        WHEN (NEW.owner ~ '^wrk_.*@(?!tls:)') EXECUTE FUNCTION refuse_older_worker();
    """,
]

_MIGRATION_S = 120
_OLDER_WORKERS = f"""
    SELECT name, seen_at_ms FROM workers
    WHERE name ~ '^wrk_.*@(?!tls:)' AND abs(seen_at_ms - $1) < {LEASE_MS}
"""
_LOCK = int.from_bytes(b"stayline")
_BEGUN = """EXISTS (
    SELECT FROM pg_tables WHERE schemaname = 'stayline' AND tablename = 'migrations'
)"""
_FACTS = f"""
    SELECT current_setting('server_version'), current_setting('server_encoding'),
        current_setting('transaction_read_only')::boolean, {_BEGUN},
        coalesce(
            (SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace
                WHERE nspname = 'stayline'),
            has_database_privilege(current_database(), 'CREATE')
        )
"""


async def migrate(url: str) -> None:
    await check_address(url)
    if (await _examine(url))[1] < len(MIGRATIONS):
        with closing(Connections(url, 1, {"synchronous_commit": "on"}, _MIGRATION_S)) as database:
            await database.run(_upgrade())
        await _examine(url)  # A newer node may have got there first.


async def describe(url: str) -> str:
    await check_address(url)
    release, version = await _examine(url)
    if version == len(MIGRATIONS):
        return f"PostgreSQL {release}, schema version {version}"
    return (
        f"PostgreSQL {release}. `stayline serve` will {'update' if version else 'make'} its tables"
    )


async def _examine(url: str) -> tuple[str, int]:
    """PostgreSQL's release and our schema's version, if the database will do."""
    with closing(Connections(url, 1, {})) as database:
        [(release, encoding, read_only, begun, may_create)] = await database.run(_FACTS)
        latest = "SELECT coalesce(max(version), 0) FROM migrations"
        version = (await database.run(latest))[0][0] if begun else 0
        if 0 < version < len(MIGRATIONS):
            await _outwait_older_workers(database)
    if version > len(MIGRATIONS):
        raise too_new(version, len(MIGRATIONS))
    if read_only:
        raise Unavailable("The database is read-only. Name the primary server, not a standby.")
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise Unavailable(f"The database's encoding is {encoding}. Make one with ENCODING 'UTF8'.")
    if version < len(MIGRATIONS) and not may_create:
        raise Unavailable(
            "The database's user may not create tables. "
            "Make it the owner of the database, or of a schema named stayline."
        )
    return release.split()[0], version


async def _outwait_older_workers(database: Connections) -> None:
    """One that has just stopped looks alive until its lease ends. One that renews it is alive."""

    async def heartbeats() -> set[tuple[str, int]]:
        return set(map(tuple, await database.run(_OLDER_WORKERS, round(time.time() * 1000))))

    if first := await heartbeats():
        log.info("Making sure that the nodes of the release before have stopped")
    while first and (latest := await heartbeats()):
        if renewed := latest - first:
            host = min(renewed)[0].partition("@")[2].rpartition(":")[0]
            raise Unavailable(
                f"A node of an older Stayline is running on this database, at {host}, and the two "
                "releases cannot work together. Stop every older node, and then start this one. "
                "Nothing has been changed."
            )
        await asyncio.sleep(0.25)


def _upgrade() -> str:
    """One statement: all or nothing, and a node that freezes meanwhile keeps nobody waiting."""
    steps = "".join(
        f"""
        IF NOT EXISTS (SELECT FROM stayline.migrations WHERE version = {version}) THEN
            {script}
            INSERT INTO stayline.migrations VALUES ({version});
        END IF;
        """
        for version, script in enumerate(MIGRATIONS, 1)
    )
    return f"""
        DO $upgrade$ BEGIN
            PERFORM pg_advisory_xact_lock({_LOCK});
            -- Live calls queue behind a migration that waits for a table.
            SET LOCAL lock_timeout = '2s';
            IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'stayline') THEN
                CREATE SCHEMA stayline;
            END IF;
            IF NOT {_BEGUN} THEN
                CREATE TABLE stayline.migrations (
                    version integer PRIMARY KEY,
                    applied_at timestamptz NOT NULL DEFAULT now()
                );
            END IF;
            {steps}
        END $upgrade$
    """
