"""Restores a backup. All of it is unpacked and checked before any of it is put in place."""

import os
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from stayline.config.folder import DataFolder
from stayline.engine.ops.backup import archive
from stayline.protocol.errors import InvalidRequest, Unavailable
from stayline.store.blobs_disk import flush_folder
from stayline.store.migrations import MIGRATIONS, migrate

_SCRATCH = ".stayline-restore-"
_LOST = (
    "the vendor keys that clients gave their sessions cannot be read, and every token and link "
    "is void. Histories, recordings, contexts and stored API keys are kept."
)


def restore(
    source: Path, folder: DataFolder, warn: Callable[[str], None], *, without_secret: bool
) -> archive.Header:
    try:
        with archive.reading(source) as reader, folder.held():
            header = reader.header
            _check_vacant(folder)
            problem = _secret_problem(folder, header)
            if problem and not without_secret:
                raise InvalidRequest(
                    f"{problem} Set STAYLINE_SECRET to the old server's, or copy its file `secret` "
                    f"into {folder.path}. If it is lost, add --without-secret: then {_LOST}"
                )
            _unpack(source, reader, folder)
            if problem:
                warn(f"Without the old master secret, {_LOST}")
            if header.node and folder.node() != header.node:
                warn(
                    f"The restored sessions' workspaces were on the node {header.node}, and this "
                    f"folder is {folder.node()}. To use them here, put the old name in its `node`."
                )
    except OSError as error:
        raise Unavailable(f"Cannot restore into {folder.path}: {error.strerror}.") from None
    return header


def _check_vacant(folder: DataFolder) -> None:
    # SQLite would apply a log that was left behind to the new database.
    taken = [path for end in ("", "-wal") if (path := Path(f"{folder.database}{end}")).exists()]
    blobs = folder.path / archive.BLOBS
    if blobs.is_symlink() or (blobs.exists() and any(blobs.iterdir())):
        taken.append(blobs)
    if taken:
        raise InvalidRequest(
            f"A restore overwrites nothing. Move away {' and '.join(map(str, taken))}, "
            "or name a new folder with --data."
        )


def _secret_problem(folder: DataFolder, header: archive.Header) -> str | None:
    if not header.secret_fingerprint:
        return None
    if not (secret := folder.existing_secret()):
        return "This backup needs the master secret that its server had, and there is none here."
    if archive.fingerprint(secret) == header.secret_fingerprint:
        return None
    where = "STAYLINE_SECRET" if os.environ.get("STAYLINE_SECRET") else folder.path / "secret"
    return f"This backup was made under another master secret than the one in {where}."


def _unpack(source: Path, reader: archive.Reader, folder: DataFolder) -> None:
    # The database may be on another disk than the folder, and a rename cannot cross to it.
    with (
        tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=folder.database.parent) as beside,
        tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=folder.path) as scratch,
    ):
        reader.extract(archive.DATABASE, database := Path(beside, archive.DATABASE))
        _prepare(source, database)
        (blobs := Path(scratch, archive.BLOBS)).mkdir(mode=0o700)
        for key in reader.header.blobs:
            (blobs / key).parent.mkdir(parents=True, exist_ok=True)
            reader.extract(f"{archive.BLOBS}/{key}", blobs / key)
        for each, _, _ in os.walk(blobs):
            flush_folder(Path(each))

        # Sessions name the node that their workspaces are on, so this one takes its place.
        if (name := reader.header.node) and not (node := folder.path / "node").exists():
            with archive.private_file(node) as file:
                file.write(f"{name}\n".encode())
        blobs.replace(folder.path / archive.BLOBS)
        flush_folder(folder.path)
        database.replace(folder.database)  # Last, so that it is never there without its blobs.
        flush_folder(folder.database.parent)


def _prepare(source: Path, database: Path) -> None:
    """Frees each session of its old worker, which is gone, or else is another server's."""
    try:
        with closing(sqlite3.connect(database, isolation_level=None)) as db:
            if db.execute("PRAGMA user_version").fetchone()[0] > len(MIGRATIONS):
                raise archive.newer(source)
            if db.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise archive.damaged(source)
            db.execute("PRAGMA foreign_keys = ON")
            db.execute("BEGIN")
            migrate(db)
            db.execute("UPDATE sessions SET lease_until_ms = 0 WHERE owner NOT NULL")
            db.execute("DELETE FROM workers")
            db.execute("COMMIT")
    except sqlite3.Error as error:
        raise Unavailable(f"The database in {source} cannot be restored: {error}.") from None
