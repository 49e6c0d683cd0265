"""The workspace's half of syncing a folder. The server decides; this only looks and acts.

What is at a path is a kind and a content: a file's SHA-256, a link's target, or nothing.
"""

import errno
import hashlib
import json
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from .files import Draft, flush_all, open_regular
from .selection import Selection, can_carry
from .wire import Peer, Refusal

Row = tuple[str, str, str, int]
_CHUNK_BYTES = 2**18
_ROWS_AT_ONCE = 500
_IN_THE_WAY = (
    *(errno.EACCES, errno.EPERM, errno.EEXIST, errno.ENOTEMPTY, errno.ENOENT),
    *(errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG),
)


def prepare(root: str, create: bool) -> dict[str, bool]:
    if os.path.realpath(root) != root:
        raise Refusal("invalid_request", f"{root} must be a real folder, and not a link.")
    existed = os.path.lexists(root)
    if existed and not os.path.isdir(root):
        raise Refusal("invalid_request", f"{root} must be a folder, and not a file.")
    if create:
        os.makedirs(root, exist_ok=True)
    return {"existed": existed}


def scan(peer: Peer, root: str, rules: dict[str, list[str]]) -> None:
    """Sends rows of path, kind, content and size. A folder comes before what is in it."""
    send_rows(peer, _rows(root, Selection(**rules)))


def send_rows(peer: Peer, rows: Iterator[Row]) -> None:
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        peer.send(json.dumps(batch).encode())
    peer.send(b"")


def _rows(root: str, selection: Selection) -> Iterator[Row]:
    pending = [""]
    while pending:
        folder = pending.pop()
        try:
            with os.scandir(f"{root}/{folder}") as listing:
                entries = [(folder + e.name, e.is_dir(follow_symlinks=False)) for e in listing]
        except OSError as error:
            if not folder:
                raise
            if not isinstance(error, FileNotFoundError):
                yield folder[:-1], "unreadable", str(error.strerror), 0
            continue
        for path, is_folder in entries:
            if not (selection.enters(path) if is_folder else selection.takes(path, False)):
                continue
            if not can_carry(path):
                shown = os.fsencode(path).decode(errors="replace")
                yield shown, "skipped", "Its path is not UTF-8, or is too long.", 0
                continue
            try:
                found = look(f"{root}/{path}")
            except (OSError, Refusal) as error:
                yield path, "unreadable", str(getattr(error, "strerror", error)), 0
                continue
            if found:
                yield path, *found
                pending += [f"{path}/"] * (found[0] == "folder")


def look(path: str) -> tuple[str, str, int] | None:
    try:
        mode = os.lstat(path).st_mode
        if stat.S_ISDIR(mode):
            return "folder", "", 0
        if stat.S_ISLNK(mode):
            target = os.readlink(path)
            if os.fsencode(target).decode(errors="replace") != target:
                return "skipped", "Its target is not UTF-8.", 0
            return "link", target, 0
        if not stat.S_ISREG(mode):
            return "skipped", "It is a socket, a pipe or a device.", 0
        digest, size = hashlib.sha256(), 0
        for chunk in _content(path):
            digest.update(chunk)
            size += len(chunk)
    except FileNotFoundError:
        return None
    return "program" if mode & stat.S_IXUSR else "file", digest.hexdigest(), size


def _content(path: str) -> Iterator[bytes]:
    """No further than it reached when it was opened, so that a growing file has an end."""
    with open_regular(path, os.O_RDONLY | os.O_NOFOLLOW) as file:
        left = os.fstat(file.fileno()).st_size
        while left and (chunk := file.read(min(left, _CHUNK_BYTES))):
            left -= len(chunk)
            yield chunk


def read(peer: Peer, root: str, paths: list[str]) -> None:
    """Sends a stream for each file. It begins with a frame of one byte, unless the file is gone."""
    for path in paths:
        with suppress(FileNotFoundError):
            chunks = _content(f"{root}/{path}")
            first = next(chunks, None)
            peer.send(b"+")
            if first:
                peer.send(first)
            for chunk in chunks:
                peer.send(chunk)
        peer.send(b"")


def change(peer: Peer, root: str, steps: list[dict[str, Any]]) -> dict[str, Any]:
    """The files' contents follow, end to end. A path that is not as it `was` is left alone."""
    incoming = _Incoming(peer)
    left_alone: dict[str, str] = {}
    for step in steps:
        content = incoming.take(step["size"])
        left_alone |= take_step(root, step, content)
        for _ in content:
            pass
    for _ in peer.chunks():
        pass
    return {"left_alone": left_alone}


def take_step(root: str, step: dict[str, Any], content: Iterator[bytes]) -> dict[str, str]:
    """If its path is left alone, returns that with the reason."""
    try:
        _change(root, step, content)
    except OSError as error:
        if error.errno not in _IN_THE_WAY:
            raise OSError(error.errno, error.strerror, f"{root}/{step['path']}") from None
        return {step["path"]: f"{error.strerror}."}
    return {}


def _change(root: str, step: dict[str, Any], content: Iterator[bytes]) -> None:
    path = f"{root}/{step['path']}"
    if os.path.realpath(folder := os.path.dirname(path)) != folder:
        raise OSError(errno.ENOTDIR, "A link is in the place of its folder")
    kind, target = step["now"] or ("", "")
    with Draft(path) as draft:
        if kind == "link":
            os.symlink(target, draft)
        elif kind in ("file", "program"):
            with open(draft, "xb") as file:
                file.writelines(content)
            mode = os.stat(path).st_mode & 0o666 if os.path.isfile(path) else 0o644
            os.chmod(draft, mode | (mode & 0o444) >> 2 if kind == "program" else mode)
        found = look(path)  # Last of all, to leave a writer the least time to slip in.
        if (current := found and list(found[:2])) == step["now"]:
            return
        if current != step["was"]:
            raise OSError(errno.EEXIST, "Something else is at this path")
        if step["move_to"]:
            if os.path.lexists(moved := f"{root}/{step['move_to']}"):
                raise OSError(errno.EEXIST, "Something else has its conflict name")
            os.rename(path, moved)
        elif kind == "folder":
            os.mkdir(path)
        elif kind:
            os.rename(draft, path)
        else:
            (os.rmdir if step["was"][0] == "folder" else os.unlink)(path)


class _Incoming:
    def __init__(self, peer: Peer) -> None:
        self._chunks, self._rest = peer.chunks(), b""

    def take(self, size: int) -> Iterator[bytes]:
        while size:
            if not (data := self._rest or next(self._chunks, b"")):
                raise EOFError
            chunk, self._rest = data[:size], data[size:]
            size -= len(chunk)
            yield chunk


def flush(root: str) -> None:
    """Files that a power cut took back would look deleted, and be deleted from the context."""
    flush_all(root)


OPERATIONS = {f.__name__: f for f in (prepare, scan, read, change, flush)}
