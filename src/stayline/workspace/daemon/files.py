"""Safe ways to open, replace, describe and walk files, for the services that handle them."""

from __future__ import annotations

import errno
import os
import stat

from .wire import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any, BinaryIO

DRAFT = ".stayline-"
_TYPES = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "symlink"}


def whole(path: str) -> str:
    return os.path.abspath(f"/home/user{path[1:]}" if f"{path}/".startswith("~/") else path)


def whole_file(path: str) -> str:
    """Of a file that is to be written."""
    if path.endswith("/"):
        raise Refusal("invalid_request", f"{path} names a folder. Add the file's name.")
    return whole(path)


def describe(path: str) -> dict[str, Any]:
    found = os.lstat(path)
    kind = _TYPES.get(stat.S_IFMT(found.st_mode), "other")
    return {
        "path": path,
        "name": os.path.basename(path),
        "type": kind,
        "size": found.st_size,
        "mode": stat.S_IMODE(found.st_mode),
        "modified_at_ms": found.st_mtime_ns // 10**6,
        "target": os.readlink(path) if kind == "symlink" else None,
    }


def open_regular(path: str, flags: int = os.O_RDONLY) -> BinaryIO:
    """A pipe or a device would never end."""
    fd = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o644)
    if not stat.S_ISREG(mode := os.fstat(fd).st_mode):
        os.close(fd)
        kind = "a folder" if stat.S_ISDIR(mode) else "a pipe or a device"
        raise Refusal("invalid_request", f"{path} is {kind}, and not a file.")
    return open(fd, "ab" if flags & os.O_APPEND else "rb")


def replace(path: str, chunks: Iterable[bytes], mode: int | None = None) -> None:
    """All or nothing: if the chunks break off or the disk fills, the old file stays."""
    path = os.path.realpath(path)
    if os.path.exists(path):
        open_regular(path).close()
        if not os.access(path, os.W_OK) and not os.statvfs(path).f_flag & os.ST_RDONLY:
            raise PermissionError(errno.EACCES, "The file is read-only", path)
        mode = stat.S_IMODE(os.stat(path).st_mode) if mode is None else mode

    def write(draft: str) -> None:
        with open(draft, "xb") as file:
            file.writelines(chunks)
            if mode is not None:
                os.chmod(draft, mode)
            flush_file(file)

    by_draft(path, write)


def append(path: str, chunks: Iterable[bytes], mode: int | None) -> None:
    """All or nothing too, unless another process has added to the file meanwhile."""
    make_folders_for(path)
    with open_regular(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND) as file:
        start = end = os.fstat(fd := file.fileno()).st_size
        try:
            for chunk in chunks:
                while chunk:
                    written = os.write(fd, chunk)
                    chunk, end = chunk[written:], end + written
        except BaseException:
            if os.fstat(fd).st_size == end:
                os.ftruncate(fd, start)
            raise
        if mode is not None:
            os.chmod(path, mode)
        flush_file(file)
    flush_names(os.path.realpath(path))


def flush_file(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def flush_names(*paths: str) -> None:
    """Puts on the disk that these exist or are gone, and the folders that lead to them."""
    folders = set()
    for path in paths:
        while (path := os.path.dirname(path)) not in ("/", "/home", "/dev", "/dev/shm"):
            folders.add(path)
    for folder in folders:
        try:
            fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        except (FileNotFoundError, PermissionError):
            continue
        try:
            os.fsync(fd)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.EROFS):  # On the way through a link.
                raise
        finally:
            os.close(fd)
    _flush_fuse()


def flush_all(folder: str) -> None:
    """All of its file system, which is quicker than many files in turn."""
    try:
        import ctypes
    except ImportError:  # Not every Python has it.
        os.sync()
        return _flush_fuse()
    fd = os.open(folder, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(fd):
            raise OSError(number := ctypes.get_errno(), os.strerror(number))
    finally:
        os.close(fd)
    return _flush_fuse()


def _flush_fuse() -> None:
    """fuse2fs flushes only when a file that is open for writing is synced, and then everything."""
    with open("/proc/self/mounts") as mounts:
        if " /tmp fuse" not in mounts.read():
            return
    try:
        with open(note := f"/tmp/{DRAFT}{os.urandom(6).hex()}", "xb") as file:
            flush_file(file)
        os.unlink(note)
    except OSError as error:
        if error.errno != errno.ENOSPC:  # Which must not keep anyone from deleting.
            raise


def by_draft(path: str, make: Callable[[str], object]) -> None:
    """Has something made beside `path`, and then puts it there in one step."""
    make_folders_for(path)
    with Draft(path) as draft:
        try:
            make(draft)
            os.rename(draft, path)
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None
    flush_names(path)


class Draft:
    """A hidden name beside `path`. Whatever has it at the end of the block is removed.

    Meanwhile a link in /tmp leads to it, for `discard_drafts` if the workspace is stopped.
    """

    def __init__(self, path: str) -> None:
        folders = (os.path.dirname(path), "/tmp")
        self._name, self._note = (f"{at}/{DRAFT}{os.urandom(6).hex()}" for at in folders)

    def __enter__(self) -> str:
        try:  # noqa: SIM105  To import contextlib would slow every start.
            os.symlink(self._name, self._note)
        except OSError:
            pass
        return self._name

    def __exit__(self, *_: object) -> None:
        remove(self._name)
        remove(self._note)


def discard_drafts() -> None:
    for note in (f"/tmp/{name}" for name in os.listdir("/tmp") if name.startswith(DRAFT)):
        try:
            if os.path.basename(draft := os.readlink(note)).startswith(DRAFT):
                remove(draft)
        except OSError:
            continue


def make_folders_for(path: str) -> None:
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    except FileExistsError as error:
        raise NotADirectoryError(errno.ENOTDIR, "Not a directory", error.filename) from None


def remove(path: str) -> None:
    """Whatever is there, if anything."""
    if os.path.isdir(path) and not os.path.islink(path):
        import shutil

        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def walk(root: str, enter: Callable[[os.DirEntry[str]], bool]) -> Iterator[os.DirEntry[str]]:
    """In order of name, following no link. A folder below the root that is closed is passed by."""
    pending = [iter(_sorted(root))]
    while pending:
        if (entry := next(pending[-1], None)) is None:
            pending.pop()
            continue
        yield entry
        try:
            if entry.is_dir(follow_symlinks=False) and enter(entry):
                pending.append(iter(_sorted(entry.path)))
        except OSError:
            continue


def _sorted(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)
