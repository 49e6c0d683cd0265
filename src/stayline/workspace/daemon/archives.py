"""Zip files that a sync has brought in. Nothing is written until all of one has been checked."""

import hashlib
import shutil
import stat
import zlib
from collections.abc import Iterator
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from .files import open_regular
from .selection import can_carry
from .sync import Row, look, send_rows, take_step
from .wire import Peer

_MAX_ENTRIES = 20_000
_MAX_RATIO, _ANY_RATIO_BYTES = 100, 64 * 2**20
_CHUNK_BYTES = 2**18
_ENCRYPTED = 0x1

_Members = dict[str, ZipInfo | None]
"""By path, with None for a folder. A folder comes before what is in it."""


class _Unsafe(Exception):
    pass


def scan(peer: Peer, root: str, path: str, digest: str, into: str, room: int) -> None:
    """Sends the rows of what it holds, or else one that says why it is skipped."""
    try:
        found = look(f"{root}/{path}")
        if not found or found[1] != digest:
            raise _Unsafe("the workspace has another version of it")
        with open_regular(f"{root}/{path}") as file, ZipFile(file) as archive:
            _check_size(archive, found[2], min(room, shutil.disk_usage(root).free))
            rows = [_row(archive, *member) for member in _members(archive, into).items()]
    except (
        _Unsafe,
        BadZipFile,
        zlib.error,
        EOFError,
        NotImplementedError,
        ValueError,
        OSError,
    ) as why:
        rows = [(path, "skipped", f"It was not unpacked: {why}.", 0)]
    send_rows(peer, iter(rows))


def unpack(root: str, path: str, into: str, steps: list[dict[str, Any]]) -> dict[str, Any]:
    left_alone: dict[str, str] = {}
    with open_regular(f"{root}/{path}") as file, ZipFile(file) as archive:
        members = _members(archive, into)
        for step in steps:
            entry = members[step["path"]]
            left_alone |= take_step(root, step, _content(archive, entry) if entry else iter(()))
    return {"left_alone": left_alone}


def _check_size(archive: ZipFile, packed: int, room: int) -> None:
    """The sizes that it declares bind it, since `zipfile` reads no further than those."""
    size = sum(entry.file_size for entry in archive.infolist())
    if size > room:
        raise _Unsafe(f"it holds {size >> 20} MiB, and there is room for {room >> 20}")
    if size > max(packed * _MAX_RATIO, _ANY_RATIO_BYTES):
        raise _Unsafe(f"it would grow more than {_MAX_RATIO} times, to {size >> 20} MiB")


def _members(archive: ZipFile, into: str) -> _Members:
    members: _Members = {}
    for entry in archive.infolist():
        name = entry.filename.replace("\\", "/")  # As some of Windows' programs write it.
        names = [each for each in f"{into}/{name}".split("/") if each not in ("", ".")]
        if name.startswith("/") or (names and not can_carry("/".join(names))):
            raise _Unsafe(f"the path {name[:80]!r} leads out of its folder, or is too long")
        if stat.S_ISLNK(entry.external_attr >> 16):
            raise _Unsafe(f"{name[:80]!r} is a link")
        # With the other methods, `zipfile` sets no bound on what one read may grow to.
        if entry.flag_bits & _ENCRYPTED or entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise _Unsafe("it is encrypted, or packed by another method than deflate")
        for depth in range(1, len(names) + 1):
            member = entry if depth == len(names) and not name.endswith("/") else None
            if members.setdefault("/".join(names[:depth]), member) is not member:
                raise _Unsafe(f"it has two things at {name[:80]!r}")
        if len(members) > _MAX_ENTRIES:
            raise _Unsafe(f"it has more than {_MAX_ENTRIES} files and folders")
    return members


def _row(archive: ZipFile, path: str, entry: ZipInfo | None) -> Row:
    if not entry:
        return path, "folder", "", 0
    digest = hashlib.sha256()
    for chunk in _content(archive, entry):
        digest.update(chunk)
    kind = "program" if entry.external_attr >> 16 & stat.S_IXUSR else "file"
    return path, kind, digest.hexdigest(), entry.file_size


def _content(archive: ZipFile, entry: ZipInfo) -> Iterator[bytes]:
    with archive.open(entry) as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk


OPERATIONS = {"scan": scan, "unpack": unpack}
