"""Makes a backup. It only reads the data folder, so a server may be running on it."""

import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from pydantic import SecretStr

from stayline.config.folder import DataFolder
from stayline.engine.journal.vault import Vault
from stayline.engine.ops.backup import archive
from stayline.engine.ops.backup.blobs import BlobCopier
from stayline.protocol.errors import InvalidRequest, ProviderError, Unavailable
from stayline.store.blobs_disk import flush_folder

_NEWEST_KEYS = """
    SELECT ref, sealed FROM sealed_keys WHERE session = (SELECT max(session) FROM sealed_keys)
"""


def back_up(folder: DataFolder, target: Path, warn: Callable[[str], None]) -> archive.Header:
    try:
        _check(folder, target)
        with tempfile.TemporaryDirectory(prefix=".stayline-backup-", dir=target.parent) as scratch:
            header = _write(folder, draft := Path(scratch, "draft"), warn)
            draft.replace(target)
        flush_folder(target.parent)
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        raise Unavailable(f"No backup was made: {error.strerror}{where}.") from None
    except sqlite3.Error as error:
        raise Unavailable(f"Cannot copy {folder.database} to {target.parent}: {error}.") from None
    return header


def _check(folder: DataFolder, target: Path) -> None:
    if not folder.database.exists():
        raise InvalidRequest(
            f"There is no database at {folder.database}. Give the server's --data or --database."
        )
    if target.exists():
        raise InvalidRequest(f"{target} is there already. Name a new file.")
    if not target.parent.is_dir():
        raise InvalidRequest(f"There is no folder {target.parent}. Make it first.")


def _secret(folder: DataFolder, *, has_sessions: bool) -> bytes | None:
    secret = folder.existing_secret()
    if not secret and (has_sessions or folder.has_served()):
        raise InvalidRequest(
            f"A backup notes which master secret it needs, and {folder.path} has none. "
            "Set STAYLINE_SECRET as it is set for the server."
        )
    return secret


def _write(folder: DataFolder, draft: Path, warn: Callable[[str], None]) -> archive.Header:
    copy, made_at_ms = draft.with_name(archive.DATABASE), time.time_ns() // 10**6
    with closing(sqlite3.connect(f"{folder.database.as_uri()}?mode=ro", uri=True)) as live:
        # One read transaction, which no writer waits for. It copies no deleted rows.
        live.execute("VACUUM INTO ?", (str(copy.absolute()),))
    with closing(sqlite3.connect(copy)) as db:
        sessions = {session_id for (session_id,) in db.execute("SELECT id FROM sessions")}
        secret = _secret(folder, has_sessions=bool(sessions))
        if secret and not _opens(secret, dict(db.execute(_NEWEST_KEYS))):
            warn(
                "The newest vendor keys were sealed under another master secret than this "
                "command's. If the server has STAYLINE_SECRET, set it here, and back up again."
            )
    with archive.writing(draft) as writer:
        with copy.open("rb") as file:
            writer.add(archive.DATABASE, file)
        copy.unlink()
        header = archive.Header(
            made_at_ms=made_at_ms,
            secret_fingerprint=archive.fingerprint(secret) if secret else None,
            node=folder.node() if (folder.path / "node").exists() else None,
            sessions=len(sessions),
            blobs=BlobCopier(folder.path / archive.BLOBS, writer, warn).copy(sessions),
        )
        writer.finish(header)
    return header


def _opens(secret: bytes, sealed: dict[str, bytes]) -> bool:
    try:
        Vault(secret, sealed).unseal([SecretStr(ref) for ref in sealed])
    except ProviderError:
        return False
    return True
