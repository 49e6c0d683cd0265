"""Blobs as files in a folder, which several processes may share."""

import asyncio
import hashlib
import os
import secrets
import sys
import time
import zlib
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import filelock

from stayline.protocol.errors import Unavailable
from stayline.protocol.places import Chunks, Download, take
from stayline.store.disk import require_room

T = TypeVar("T")
_BLOCK_BYTES = 2**20
_LOCKS = 64
_LOCK_S = 30
_ABANDONED_S = 86_400


class DiskBlobs:
    def __init__(self, root: Path) -> None:
        self._root, self._drafts, self._locks = root, root / ".drafts", root / ".locks"
        self._prepared = False

    async def put(self, key: str, chunks: Chunks) -> None:
        draft = self._drafts / secrets.token_hex(16)

        def add(block: bytes, flush: bool = False) -> None:
            self._prepare()
            require_room(self._drafts, len(block))
            self._append(draft, block, flush)

        def finish(rest: bytes) -> None:
            add(rest, flush=True)
            self._place(draft, self._path(key))

        try:
            while len(block := await take(chunks, _BLOCK_BYTES)) >= _BLOCK_BYTES:
                await _off_loop(add, block)
            await _off_loop(finish, block)
        except BaseException:
            with suppress(OSError):
                draft.unlink()
            raise

    async def get(self, key: str) -> Download | None:
        def begin() -> Download | None:
            try:
                file = self._path(key).open("rb")
            except FileNotFoundError:
                return None
            size, first = os.fstat(file.fileno()).st_size, file.read(_BLOCK_BYTES)
            if len(first) == size:
                file.close()

            async def chunks() -> AsyncGenerator[bytes, None]:
                with closing(file):
                    yield first
                    while not file.closed and (block := await _off_loop(file.read, _BLOCK_BYTES)):
                        yield block

            return Download(size, chunks())

        return await _off_loop(begin)

    async def read(self, key: str) -> tuple[bytes, str] | None:
        return await _off_loop(self._read, key)

    async def swap(self, key: str, data: bytes, version: str | None) -> bool:
        def swap() -> bool:
            draft = self._drafts / secrets.token_hex(16)
            try:
                self._prepare()
                self._append(draft, data, flush=True)
                with self._locked(_lock_of(key)):
                    found = self._read(key)
                    if unchanged := (found and found[1]) == version:
                        self._place(draft, self._path(key))
                    return unchanged
            finally:
                draft.unlink(missing_ok=True)

        return await _off_loop(swap)

    async def list(self, folder: str) -> Sequence[str]:
        def fail(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        def keys() -> Iterator[str]:
            for parent, _, names in os.walk(self._path(folder), onerror=fail):
                prefix = Path(parent).relative_to(self._root).as_posix()
                yield from (f"{prefix}/{name}" for name in names)

        return await _off_loop(lambda: sorted(keys()))

    async def delete(self, keys: Sequence[str]) -> None:
        def delete() -> None:
            for lock, some in groupby(sorted(keys, key=_lock_of), _lock_of):
                with self._locked(lock):  # Or a swap that is under way could bring one back.
                    for key in some:
                        self._path(key).unlink(missing_ok=True)
            for folder in {self._path(key).parent for key in keys}:
                with suppress(FileNotFoundError):
                    flush_folder(folder)
                with suppress(OSError):
                    while folder != self._root:
                        folder.rmdir()
                        folder = folder.parent

        if keys:
            await _off_loop(delete)

    def _path(self, key: str) -> Path:
        assert all(part and part[0] != "." for part in key.split("/")), key
        return self._root / key

    def _read(self, key: str) -> tuple[bytes, str] | None:
        try:
            data = self._path(key).read_bytes()
        except FileNotFoundError:
            return None
        return data, hashlib.sha256(data).hexdigest()

    def _append(self, draft: Path, data: bytes, flush: bool) -> None:
        with draft.open("ab") as file:
            file.write(data)
            if flush:
                file.flush()
                os.fsync(file.fileno())

    def _place(self, draft: Path, path: Path) -> None:
        while True:
            try:
                _make_folder(path.parent)
                draft.replace(path)
                break
            except FileNotFoundError:  # A delete has just removed the empty folder.
                if not draft.exists():
                    raise
        flush_folder(path.parent)

    @contextmanager
    def _locked(self, number: int) -> Iterator[None]:
        self._prepare()
        lock = filelock.FileLock(self._locks / str(number))
        with lock.acquire(timeout=_LOCK_S, poll_interval=0.005):
            yield

    def _prepare(self) -> None:
        if self._prepared:
            return
        for folder in (self._drafts, self._locks):
            _make_folder(folder)
        for draft in self._drafts.iterdir():
            with suppress(FileNotFoundError):
                if draft.stat().st_mtime < time.time() - _ABANDONED_S:
                    draft.unlink()
        self._prepared = True


def _lock_of(key: str) -> int:
    return zlib.crc32(key.encode()) % _LOCKS


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        flush_folder(folder.parent)


def flush_folder(folder: Path) -> None:
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


async def _off_loop(work: Callable[..., T], *arguments: Any) -> T:
    try:
        return await asyncio.to_thread(work, *arguments)
    except OSError as error:
        cause = error.strerror or "another process holds its lock"
        raise Unavailable(f"The blob store in the data folder failed: {cause}.") from None
