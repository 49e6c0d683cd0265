"""`stayline backup` and `stayline restore`."""

import os
import signal
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from stayline.cli._common import DatabaseOption, DataOption, note
from stayline.cli._keys import review_restored
from stayline.cli._storage import Storage
from stayline.config.folder import DataFolder
from stayline.engine.ops.backup import making, restoring
from stayline.protocol.errors import InvalidRequest

FileArgument = Annotated[Path, typer.Argument(metavar="FILE")]


def backup(file: FileArgument, data: DataOption = None, database: DatabaseOption = None) -> None:
    """Copy the database, contexts and recordings to one file. The server may be running."""
    folder = _sqlite_folder(data, database, "pg_dump --schema=stayline --format=custom")
    _clean_up_on_sigterm()
    header = making.back_up(folder, file.absolute(), _warn)
    print(f"Wrote {file}. Sessions: {header.sessions}. Blobs: {len(header.blobs)}.")
    if header.secret_fingerprint:
        secret = "STAYLINE_SECRET" if os.getenv("STAYLINE_SECRET") else folder.path / "secret"
        print(
            f"A restore needs the master secret, which is not in it. Keep a copy of {secret}, "
            "apart from the backup."
        )
    print(
        "Left out: the first API key, the configuration, workspaces' disks, images, models, "
        "and whatever is in S3."
    )


def restore(
    file: FileArgument,
    data: DataOption = None,
    database: DatabaseOption = None,
    without_secret: Annotated[
        bool,
        typer.Option(
            "--without-secret",
            help="Go on without the old master secret. Sessions lose their vendor keys.",
        ),
    ] = False,
) -> None:
    """Unpack a backup into a data folder that has no database. It needs the master secret."""
    folder = _sqlite_folder(data, database, "pg_restore")
    _clean_up_on_sigterm()
    header = restoring.restore(file, folder, _warn, without_secret=without_secret)
    made = datetime.fromtimestamp(header.made_at_ms / 1000).astimezone()
    print(
        f"Restored {folder.path} as it was at {made:%Y-%m-%d %H:%M:%S %Z}. "
        f"Sessions: {header.sessions}. Blobs: {len(header.blobs)}.\n"
        "Sessions and contexts that were deleted since then are back. Sessions that were active "
        "go on from that moment, and may call a tool again."
    )
    review_restored(Storage(folder, None))
    if os.getenv("STAYLINE_SECRET"):
        print("Start the server with the same STAYLINE_SECRET.")


def _sqlite_folder(data: Path | None, database: str | None, instead: str) -> DataFolder:
    if database and database.startswith("postgres"):
        raise InvalidRequest(f"This command is for SQLite. With PostgreSQL, use: {instead}")
    return Storage.at(data, database).folder


def _clean_up_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def _warn(message: str) -> None:
    note(f"Warning: {message}")
