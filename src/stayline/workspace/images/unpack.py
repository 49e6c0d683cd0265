"""Copies a folder or a tarball into a layer: files, folders and links, which anyone may read."""

import bz2
import gzip
import io
import lzma
import os
import shutil
import sys
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, Self

from stayline.protocol.errors import InvalidRequest
from stayline.store.disk import require_room

STDIN = Path("-")
_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_KERNELS_OWN = ("proc", "sys", "dev")

_Entry = tuple[tarfile.TarInfo, Callable[[], Any]]
"""What it is, and how to open it if it is a file."""


def unpack(source: Path, to: Path) -> None:
    entries = _walk(source) if source != STDIN and source.is_dir() else _read(source)
    _make_folder(to)
    try:
        for member, content in entries:
            _put(to, member, content)
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise InvalidRequest(
            f"{source} is not a whole tarball ({error}). It may be plain, gzip, bzip2 or xz. "
            "Pipe another kind in through its own program, and name - as the source."
        ) from None


def open_up(layer: Path) -> None:
    """For what another program wrote, under whatever umask."""
    for path in (layer, *layer.rglob("*")):
        if not path.is_symlink():
            path.chmod(_readable(path.stat().st_mode))


class _Header(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        """`tarfile` would take a missing or broken header for the end."""
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from None


def _read(source: Path) -> Iterator[_Entry]:
    with ExitStack() as opened:
        file: Any = sys.stdin.buffer if source == STDIN else opened.enter_context(source.open("rb"))
        start = file.peek(8)
        for magic, opener in _OPENERS.items():
            if start.startswith(magic):
                file = opened.enter_context(opener(file))
        with tarfile.open(fileobj=file, mode="r|", tarinfo=_Header) as archive:
            for member in archive:
                yield member, partial(archive.extractfile, member)
        while file.read(2**20):  # The checksum is at the very end.
            pass


def _walk(source: Path) -> Iterator[_Entry]:
    with tarfile.open(fileobj=io.BytesIO(), mode="w") as describer:  # It spots hard links.
        pending = [path for path in source.iterdir() if path.name not in _KERNELS_OWN]
        while pending:
            path = pending.pop()
            if member := describer.gettarinfo(path, str(path.relative_to(source))):
                yield member, partial(path.open, "rb")
                pending += path.iterdir() if member.isdir() else ()


def _put(root: Path, member: tarfile.TarInfo, content: Callable[[], IO[bytes]]) -> None:
    if member.isdev() or (path := _place(root, member.name)) == root:
        return
    if member.isdir() and not path.is_symlink() and path.is_dir():
        return
    path.unlink(missing_ok=True)  # A later entry wins, and is never written through a link.
    if member.isdir():
        _make_folder(path)
    elif member.issym():
        path.symlink_to(member.linkname)
    elif member.islnk():
        os.link(_place(root, member.linkname), path, follow_symlinks=False)
    else:
        require_room(root, member.size)
        with content() as data, path.open("xb") as file:
            shutil.copyfileobj(data, file)
        path.chmod(_readable(member.mode))
        with suppress(OverflowError, ValueError):
            os.utime(path, (member.mtime, member.mtime))  # Python checks bytecode by it.


def _place(root: Path, name: str) -> Path:
    """Where an entry goes. All above it are then real folders."""
    if ".." in (parts := Path(name.lstrip("/")).parts):
        raise InvalidRequest(f"The entry {name!r} leads out of the tarball, so it is refused.")
    for folder in (root.joinpath(*parts[:depth]) for depth in range(1, len(parts))):
        if folder.is_symlink():
            raise InvalidRequest(
                f"The entry {name!r} lies behind the link {folder.name!r}, so it is refused. "
                "Pack it under its real path."
            )
        if not folder.is_dir():
            _make_folder(folder)
    return root.joinpath(*parts)


def _make_folder(path: Path) -> None:
    path.mkdir()
    path.chmod(0o755)


def _readable(mode: int) -> int:
    return 0o755 if mode & 0o111 else 0o644
