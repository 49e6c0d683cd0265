"""The file service. It runs as the workspace's user, so a link can lead nowhere outside."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from . import files, text, watching
from .files import (
    by_draft,
    describe,
    flush_names,
    make_folders_for,
    open_regular,
    remove,
    replace,
    walk,
    whole,
    whole_file,
)
from .selection import Glob
from .wire import Peer, Refusal

Json = dict[str, Any]
_CHUNK_BYTES = 2**18
_MAX_EDIT_BYTES = 8 * 2**20
_MAX_DIFF_CHARS = 100_000
_MAX_LINE_BYTES = 2**20
_MAX_NAMED = 10


def read(path: str, offset: int, length: int, encoding: str = "utf-8") -> Json:
    with open_regular(path := whole(path)) as file:
        content, more = text.read(file, path, encoding, offset, length)
        content = content.removeprefix("\ufeff")
        return {"content": content, "size": os.fstat(file.fileno()).st_size, "truncated": more}


def download(peer: Peer, path: str) -> None:
    with open_regular(whole(path)) as file:
        left = os.fstat(file.fileno()).st_size
        if not left and (content := file.read(_CHUNK_BYTES)):  # Files in /proc state no size.
            peer.answer({"size": len(content)})
            peer.send(content)
        else:
            peer.answer({"size": left})
        while left and (chunk := file.read(min(left, _CHUNK_BYTES))):
            peer.send(chunk)
            left -= len(chunk)
        peer.send(b"")


def write(path: str, content: str, append: bool) -> Json:
    return _store(path, [content.encode()], append, None)


def upload(peer: Peer, path: str, append: bool, mode: int | None) -> Json:
    return _store(path, peer.chunks(), append, mode)


def _store(path: str, chunks: Iterable[bytes], append: bool, mode: int | None) -> Json:
    path = whole_file(path)
    (files.append if append else replace)(path, chunks, mode)
    return describe(path)


def edit(path: str, edits: list[Json], dry_run: bool, encoding: str = "utf-8") -> Json:
    import difflib

    with open_regular(path := whole(path)) as file:
        before, more = text.read(file, path, encoding, 0, _MAX_EDIT_BYTES)
    if more:
        raise Refusal("invalid_request", f"{path} is too large to edit. Use a command.")
    after = before
    for number, change in enumerate(edits):
        old, new = change["old"], change["new"]
        only_crlf = after.count("\r\n") == after.count("\n")
        if "\r\n" in after and (old not in after or (only_crlf and "\n" not in old)):
            old, new = (each.replace("\r\n", "\n").replace("\n", "\r\n") for each in (old, new))
        if (count := after.count(old)) != 1 and not (count and change["all"]):
            fix = "Give more of the text around it, or pass all" if count else "Read the file again"
            message = f"edits[{number}].old occurs {count} times in {path}. {fix}."
            raise Refusal("invalid_request", message)
        after = after.replace(old, new)
    data = text.encode(after, path, encoding)
    if not dry_run:
        replace(path, [data])
    lines = difflib.unified_diff(before.splitlines(True), after.splitlines(True), path, path)
    return {"diff": "\n".join(line.rstrip("\r\n") for line in lines)[:_MAX_DIFF_CHARS]}


def list_(path: str, recursive: bool, limit: int) -> Json:
    entries = []
    for entry in islice(walk(whole(path), lambda _: recursive), limit + 1):
        with suppress(OSError):  # It has just gone.
            entries.append(describe(entry.path))
    return {"entries": entries[:limit], "truncated": len(entries) > limit}


def search(path: str, pattern: str, contains: str | None, exclude: list[str], limit: int) -> Json:
    root, sought, excluded = whole(path), Glob(pattern), list(map(Glob, exclude))

    def fits(entry: os.DirEntry[str], glob: Glob) -> bool:
        names = entry.path.removeprefix(root).lstrip("/").split("/")
        return glob.fits(names, entry.is_dir(follow_symlinks=False))

    def wanted(entry: os.DirEntry[str]) -> bool:
        return not any(fits(entry, glob) for glob in excluded)

    not_text: list[str] = []

    def found() -> Iterator[Json]:
        for entry in walk(root, wanted):
            if wanted(entry) and fits(entry, sought):
                yield from (
                    _lines(entry.path, contains, not_text) if contains else [{"path": entry.path}]
                )

    matches = list(islice(found(), limit + 1))
    return {
        "matches": matches[:limit],
        "truncated": len(matches) > limit,
        "not_text": not_text[:_MAX_NAMED],
    }


def _lines(path: str, sought: str, not_text: list[str]) -> Iterator[Json]:
    """A file is added to `not_text` if its encoding could hide a match."""
    needle, number, doubtful = sought.encode(), 1, False
    with suppress(OSError, Refusal), open_regular(path) as file:
        while (line := file.readline(_MAX_LINE_BYTES)) and b"\0" not in line:
            doubtful |= not line.isascii() and "\ufffd" in line.decode(errors="replace")
            if needle in line:
                shown = line[:500].decode(errors="replace").rstrip("\r\n")
                yield {"path": path, "line": number, "text": shown}
            number += line.endswith(b"\n")
        if line or doubtful:
            not_text.append(path)


def stat(path: str) -> Json:
    try:
        return describe(path := whole(path))
    except NotADirectoryError:
        raise FileNotFoundError(errno.ENOENT, "A part of this path is not a folder", path) from None


def show(path: str) -> Json:
    open_regular(path := whole(path)).close()
    return describe(os.path.realpath(path))


def make_directory(path: str) -> Json:
    os.makedirs(path := whole(path), exist_ok=True)
    flush_names(path)
    return describe(path)


def move(source: str, destination: str, overwrite: bool) -> Json:
    if destination.endswith("/") and not os.path.isdir(whole(source)):
        raise Refusal("invalid_request", f"{destination} names a folder. Add the file's name.")
    source, destination = whole(source), whole(destination)
    os.lstat(source)
    if os.path.isdir(destination):
        message = f"{destination} is a folder. Give the whole new path, with the name."
        raise Refusal("file_exists", message)
    if os.path.lexists(destination) and not overwrite:
        raise Refusal("file_exists", f"{destination} exists. Pass overwrite to replace it.")
    if f"{destination}/".startswith(f"{source}/"):
        raise Refusal("invalid_request", f"{source} cannot be moved into itself.")
    if not os.access(os.path.dirname(source), os.W_OK):
        raise Refusal("file_denied", f"{source} is in a read-only folder. Copy it instead.")
    make_folders_for(destination)
    try:
        os.rename(source, destination)
    except OSError as error:
        if error.errno != errno.EXDEV:  # Each writable folder is a mount of its own.
            raise

        def copy(draft: str) -> None:
            _copy(source, draft)
            files.flush_all(os.path.dirname(draft))

        by_draft(destination, copy)
        remove(source)
    flush_names(source, destination)
    return describe(destination)


def _copy(source: str, destination: str) -> None:
    """Unlike `copytree`, it stops at the first error, and keeps that error's number."""
    import shutil

    kind = describe(source)["type"]
    if kind == "other":
        raise Refusal("invalid_request", f"{source} is a pipe or a socket. Delete it, or use mv.")
    if kind == "directory":
        os.mkdir(destination)
        for name in os.listdir(source):
            _copy(f"{source}/{name}", f"{destination}/{name}")
        shutil.copystat(source, destination)
    else:
        shutil.copy2(source, destination, follow_symlinks=False)


def delete(path: str, recursive: bool) -> None:
    if describe(path := whole(path))["type"] != "directory":
        os.unlink(path)
    elif path == "/" or os.path.ismount(path):
        raise Refusal("file_denied", f"{path} cannot be deleted. Delete what is in it.")
    elif recursive:
        remove(path)
    else:
        os.rmdir(path)
    flush_names(path)


OPERATIONS: dict[str, Any] = {
    function.__name__.rstrip("_"): function
    for function in (
        *(read, download, write, upload, edit, list_, search, stat, show, make_directory),
        *(move, delete, watching.watch, watching.changes, watching.unwatch),
    )
}
