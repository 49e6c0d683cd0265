"""Copies files and folders in and out, as `cp -r` does. Links are copied, and never followed."""

# ruff: noqa: ASYNC240  One thing happens at a time here, so nothing is held up.

import shlex
import stat
from itertools import dropwhile
from pathlib import Path, PurePosixPath

from stayline.cli._common import note
from stayline.cli._workspace.visit import Visit
from stayline.protocol.errors import FileMissing, InvalidRequest, WorkspaceError
from stayline.protocol.operations.fs import Entry
from stayline.protocol.workspace import whole_path
from stayline.sdk._workspace.command import AsyncCommands
from stayline.sdk._workspace.fs import AsyncFiles

_MAX_ENTRIES = 50_000


async def copy_in(inside: Visit, *, source: str, target: str) -> int:
    files, start, to = AsyncFiles(inside.port), Path(source), PurePosixPath(whole_path(target))
    is_folder = stat.S_ISDIR(start.stat().st_mode)
    for above in reversed(to.parents[:-1]):
        await _kind_unless_link(files, above)
    is_there = await _kind_unless_link(files, to) == "directory"
    if (is_there or (target.endswith("/") and not is_folder)) and not _means_contents(source):
        to /= start.name
    pending = [(start, to)]
    while pending:
        path, to = pending.pop()
        if path.is_symlink() and path != start:
            await _link_in(inside, path, to)
        elif path.is_dir():
            await _kind_unless_link(files, to)
            await files.make_directory(to)
            pending += [(child, to / child.name) for child in path.iterdir()]
        elif path.is_file() or path == start:
            await _kind_unless_link(files, to)
            await files.upload(path, to, mode=path.stat().st_mode & 0o777)
        else:
            _skip(str(path), "it is a pipe, a socket or a device")
    return 0


async def copy_out(inside: Visit, *, source: str, target: str) -> int:
    """Nothing that the workspace says is trusted to stay within the target."""
    files, start, to = AsyncFiles(inside.port), PurePosixPath(whole_path(source)), Path(target)
    top = await files.stat(start)
    if top.type == "symlink":
        raise InvalidRequest(f"{start} is a link to {top.target}. Name that instead.")
    into = to.is_dir() or (target.endswith("/") and not top.is_dir)
    to = to.resolve() / (start.name if into and not _means_contents(source) else "")
    to.parent.mkdir(parents=True, exist_ok=True)
    pending: list[tuple[Entry, PurePosixPath, Path]] = [(top, start, to)]
    while pending:
        entry, path, to = pending.pop()
        if entry.type == "symlink":
            _link_out(entry.target or "", path, to, depth=len(path.parts) - len(start.parts) - 1)
        elif to.is_symlink():
            raise InvalidRequest(f"{to} is a link, and nothing is written through one.")
        elif entry.is_dir:
            to.mkdir(exist_ok=True)
            pending += [(e, path / e.name, to / e.name) for e in await _entries(files, path)]
        elif entry.type == "file":
            await files.download(path, to)
            allowed = to.stat().st_mode  # By the umask, or by the file that was there.
            if stat.S_ISREG(allowed):
                to.chmod(entry.mode & (allowed | (allowed & 0o444) >> 2) & 0o777)
        else:
            _skip(str(path), "it is a pipe, a socket or a device")
    return 0


async def _entries(files: AsyncFiles, folder: PurePosixPath) -> list[Entry]:
    listing = await files.list(folder, limit=_MAX_ENTRIES)
    if listing.truncated:
        message = f"{folder} has over {_MAX_ENTRIES} entries. Pack it with tar, and copy that."
        raise InvalidRequest(message)
    for name in (entry.name for entry in listing):
        if name in ("", "..") or "\0" in name or Path(name).name != name:
            raise WorkspaceError(f"The name {name!r} cannot be a file's on this machine.")
    return listing.entries


async def _kind_unless_link(files: AsyncFiles, path: PurePosixPath) -> str | None:
    try:
        found = await files.stat(path)
    except FileMissing:
        return None
    if found.type == "symlink":
        message = f"{path} is a link to {found.target}, and nothing is written through one."
        raise InvalidRequest(message)
    return found.type


async def _link_in(inside: Visit, link: Path, to: PurePosixPath) -> None:
    command = shlex.join(["ln", "-sfT", "--", str(link.readlink()), str(to)])
    if not (done := await AsyncCommands(inside.port).run(command)).success:
        raise WorkspaceError(f"The link {to} could not be made: {done.stderr.strip()}")


def _link_out(target: str, path: PurePosixPath, to: Path, depth: int) -> None:
    """`..` may only come first: after a name, which may be a link, it could lead anywhere."""
    parts = Path(target).parts
    down = list(dropwhile(lambda part: part == "..", parts))
    if not target or Path(target).anchor or ".." in down or len(parts) - len(down) > depth:
        _skip(str(path), f"it is a link to {target}, which may be outside the copy")
    else:
        to.unlink(missing_ok=True)
        to.symlink_to(target)


def _means_contents(source: str) -> bool:
    return source.rstrip("/").rpartition("/")[2] in ("", ".", "..")


def _skip(path: str, why: str) -> None:
    note(f"Skipped {path}: {why}.")
