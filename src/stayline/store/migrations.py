"""The database's schema. A released migration is never edited: add another."""

import sqlite3

from stayline.store.sessions import too_new

MIGRATIONS = [
    """
    CREATE TABLE sessions (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        project TEXT NOT NULL,
        name TEXT,
        channel TEXT,
        labels TEXT NOT NULL,
        status TEXT NOT NULL,
        created_at_ms INTEGER NOT NULL,
        started_at_ms INTEGER,
        stopped_at_ms INTEGER,
        epoch INTEGER NOT NULL,
        owner TEXT,
        lease_until_ms INTEGER NOT NULL
    );
    CREATE INDEX sessions_by_project ON sessions (project, number);
    CREATE INDEX sessions_by_status ON sessions (project, status, number);
    CREATE INDEX sessions_by_channel ON sessions (project, channel, number) WHERE channel NOT NULL;
    CREATE INDEX sessions_by_owner ON sessions (owner) WHERE owner NOT NULL;

    CREATE TABLE labels (
        project TEXT NOT NULL,
        key TEXT NOT NULL,
        value TEXT NOT NULL,
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        PRIMARY KEY (project, key, value, session)
    ) WITHOUT ROWID;
    CREATE INDEX labels_by_session ON labels (session);

    CREATE TABLE journal (
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        seq INTEGER NOT NULL,
        project TEXT NOT NULL,
        epoch INTEGER NOT NULL,
        at_ms INTEGER NOT NULL,
        kind TEXT NOT NULL,
        version INTEGER NOT NULL,
        data TEXT NOT NULL,
        PRIMARY KEY (session, seq)
    ) WITHOUT ROWID;

    CREATE TABLE sealed_keys (
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        ref TEXT NOT NULL,
        project TEXT NOT NULL,
        sealed BLOB NOT NULL,
        PRIMARY KEY (session, ref)
    ) WITHOUT ROWID
    """,
    """
    CREATE TABLE snapshots (
        session INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
        project TEXT NOT NULL,
        seq INTEGER NOT NULL,
        data BLOB NOT NULL
    );

    CREATE TABLE workers (
        name TEXT PRIMARY KEY,
        node TEXT NOT NULL,
        seen_at_ms INTEGER NOT NULL
    ) WITHOUT ROWID
    """,
    """
    CREATE TABLE notes (
        kind TEXT NOT NULL,
        key TEXT NOT NULL,
        project TEXT NOT NULL,
        due_at_ms INTEGER NOT NULL,
        data TEXT NOT NULL,
        PRIMARY KEY (kind, key)
    ) WITHOUT ROWID;
    CREATE INDEX notes_by_due ON notes (kind, due_at_ms);
    CREATE INDEX sessions_by_name ON sessions (project, name, number) WHERE name NOT NULL;

    INSERT OR IGNORE INTO notes SELECT project, name, '', created_at_ms, '{}' FROM sessions
        WHERE project LIKE 'to erase on %';
    DELETE FROM sessions WHERE project LIKE 'to erase on %'
    """,
    """
    CREATE TABLE words (
        word INTEGER NOT NULL,
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        PRIMARY KEY (word, session)
    ) WITHOUT ROWID;
    CREATE INDEX words_by_session ON words (session);
    INSERT INTO words SELECT 0, number FROM sessions;

    CREATE INDEX sessions_by_creation ON sessions (project, created_at_ms);
    CREATE INDEX sessions_by_end ON sessions (coalesce(stopped_at_ms, created_at_ms))
        WHERE status IN ('idle', 'stopped', 'error')
    """,
    """
    INSERT INTO notes SELECT 'to seal', id, project, 0, '{}' FROM sessions
    """,
]


def migrate(db: sqlite3.Connection) -> None:
    """Brings the schema up to date. Runs inside the caller's transaction, so all or nothing."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise too_new(version, len(MIGRATIONS))
    for number, script in enumerate(MIGRATIONS[version:], version + 1):
        for statement in script.split(";"):
            db.execute(statement)
        db.execute(f"PRAGMA user_version = {number}")
