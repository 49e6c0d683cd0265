"""A backup's file. This is a stored format: a ZIP of the database, `blobs/KEY`, and a header."""

import json
import os
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from pydantic import BaseModel

from stayline.engine.base.secrets import derive
from stayline.protocol.errors import InvalidRequest

FORMAT = 1
DATABASE, BLOBS, _HEADER = "stayline.db", "blobs", "stayline-backup.json"
_BLOCK_BYTES = 2**20
_FIRST_NAME_AT = 30


class Header(BaseModel):
    format: int = FORMAT
    made_at_ms: int
    secret_fingerprint: str | None
    """None for a folder that has never served, so that nothing in it depends on a secret."""
    node: str | None
    sessions: int
    blobs: list[str]
    """The keys to restore. The file may hold more: those that went out of use as it was written."""


def fingerprint(secret: bytes) -> str:
    return derive(secret, "backup fingerprint").hex()[:16]


class Writer:
    def __init__(self, zipped: ZipFile) -> None:
        self._zipped = zipped

    def add(self, name: str, source: IO[bytes]) -> None:
        with self._zipped.open(name, "w", force_zip64=True) as entry:
            shutil.copyfileobj(source, entry, _BLOCK_BYTES)

    def finish(self, header: Header) -> None:
        self._zipped.writestr(_HEADER, header.model_dump_json())


@contextmanager
def writing(path: Path) -> Iterator[Writer]:
    # The lightest compression, since live calls share the processor.
    with private_file(path) as file, ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as zipped:
        yield Writer(zipped)


class Reader:
    def __init__(self, path: Path, zipped: ZipFile) -> None:
        self._path, self._zipped = path, zipped
        if _HEADER not in zipped.namelist():
            raise _unreadable(path)
        with _checked(path):
            fields = json.loads(zipped.read(_HEADER))
            if fields["format"] > FORMAT:
                raise newer(path)
            self.header = Header.model_validate(fields)
        for key in self.header.blobs:
            if not _is_key(key):
                raise InvalidRequest(
                    f"{path} names a file outside the blobs, {key!r}, so Stayline did not write "
                    "it. Use another backup."
                )

    def extract(self, name: str, target: Path) -> None:
        """Always as a plain file, whatever the entry says it is."""
        with private_file(target) as file, _checked(self._path), self._zipped.open(name) as entry:
            shutil.copyfileobj(entry, file, _BLOCK_BYTES)


@contextmanager
def reading(path: Path) -> Iterator[Reader]:
    try:
        zipped = ZipFile(path)
    except OSError as error:
        raise InvalidRequest(f"Cannot read {path}: {error.strerror}.") from None
    except (BadZipFile, NotImplementedError, ValueError):
        raise _unreadable(path) from None
    with zipped:
        yield Reader(path, zipped)


@contextmanager
def private_file(path: Path) -> Iterator[IO[bytes]]:
    """A new file, which is on disk once the block has ended."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def newer(path: Path) -> InvalidRequest:
    return InvalidRequest(f"{path} was made by a newer Stayline. Upgrade to restore it.")


def damaged(path: Path) -> InvalidRequest:
    return InvalidRequest(f"{path} is cut short or damaged. Copy it again, or use another backup.")


@contextmanager
def _checked(path: Path) -> Iterator[None]:
    try:
        yield
    except InvalidRequest:
        raise
    except (BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, TypeError, ValueError):
        raise damaged(path) from None


def _unreadable(path: Path) -> InvalidRequest:
    """A ZIP's index is at its end, so one that was cut short is known by its first entry."""
    with path.open("rb") as file:
        start = file.read(_FIRST_NAME_AT + len(DATABASE))
    if start[_FIRST_NAME_AT:] == DATABASE.encode():
        return damaged(path)
    return InvalidRequest(f"{path} is not a backup. Name a file that `stayline backup` wrote.")


def _is_key(key: str) -> bool:
    barred = "\0\\:" if sys.platform == "win32" else "\0"
    return all(part and part[0] != "." for part in key.split("/")) and set(key).isdisjoint(barred)
