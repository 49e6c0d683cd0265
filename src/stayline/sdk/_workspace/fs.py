"""Files. A relative path starts at /workspace."""

import builtins
import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Self

from stayline.protocol.errors import FileMissing, InvalidRequest, StaylineError
from stayline.protocol.operations import fs
from stayline.protocol.operations.base import Done
from stayline.protocol.places import WorkspaceFile
from stayline.sdk._channel.blocking import Blocking, blocking, wrapping
from stayline.sdk._checked import checked
from stayline.sdk._workspace.port import POLL_S, Local, Port, Remote, Service, as_content, as_text


class AsyncWatch(Service):
    """Iterate over it, or ask for `changes`. Nothing is missed in between."""

    def __init__(self, port: Port, watch_id: str) -> None:
        super().__init__(port)
        self.id = watch_id

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def __aiter__(self) -> AsyncIterator[fs.FileChange]:
        while True:
            for change in await self.changes(POLL_S):
                yield change

    async def changes(self, wait: float = 0) -> list[fs.FileChange]:
        """Those since this was last asked. If there are none, it waits up to `wait` seconds."""
        return (await self._port.ask(fs.Changes, id=self.id, wait=wait)).changes

    async def close(self) -> None:
        with suppress(StaylineError):
            await self._port.ask(fs.Unwatch, id=self.id)


class AsyncFiles(Service):
    async def read(self, path: Remote, *, encoding: str = "utf-8") -> str:
        return as_text(await self.read_bytes(path), path, encoding)

    async def read_bytes(self, path: Remote) -> bytes:
        return await self._port.read(await self._place(path))

    async def write(
        self, path: Remote, content: str | bytes, *, append: bool = False
    ) -> fs.FileInfo:
        """Makes its folders too. If it fails, the old file stays, but for what was appended."""
        return await self._port.upload(as_content(content), await self._place(path, append=append))

    async def upload(
        self, local: Local | bytes, path: Remote, *, mode: int | None = None
    ) -> fs.FileInfo:
        """Streams a file of this machine, or an open one, into the workspace."""
        return await self._port.upload(local, await self._place(path, mode=mode))

    async def download(self, path: Remote, local: Local) -> int:
        """Streams a file out, to a path or an open file. Returns its size."""
        return await self._port.download(await self._place(path), local)

    async def edit(
        self,
        path: Remote,
        old: str | Sequence[Mapping[str, object]],
        new: str | None = None,
        *,
        all: bool = False,
        dry_run: bool = False,
        encoding: str | None = None,
    ) -> fs.Edited:
        """Replaces text that occurs once. `old` may be a list of {"old", "new"}: all or none."""
        if not isinstance(old, str) and (all or new is not None):
            raise InvalidRequest('With a list of edits, put "new" and "all" in each edit.')
        edits = [{"old": old, "new": new, "all": all}] if isinstance(old, str) else old
        return await self._port.ask(
            fs.Edit, path=path, edits=edits, dry_run=dry_run, encoding=encoding
        )

    async def list(
        self, path: Remote = ".", *, recursive: bool = False, limit: int | None = None
    ) -> fs.Listing:
        return await self._port.ask(fs.List, path=path, recursive=recursive, limit=limit)

    async def search(
        self,
        path: Remote = ".",
        pattern: str = "*",
        *,
        contains: str | None = None,
        exclude: builtins.list[str] | None = None,
        limit: int | None = None,
    ) -> fs.Matches:
        """Files whose names match the pattern, or their lines that contain some text."""
        return await self._port.ask(
            fs.Search, path=path, pattern=pattern, contains=contains, exclude=exclude, limit=limit
        )

    async def stat(self, path: Remote) -> fs.FileInfo:
        return await self._port.ask(fs.Stat, path=path)

    async def exists(self, path: Remote) -> bool:
        with suppress(FileMissing):
            await self.stat(path)
            return True
        return False

    async def make_directory(self, path: Remote) -> fs.FileInfo:
        return await self._port.ask(fs.MakeDirectory, path=path)

    async def move(
        self, source: Remote, destination: Remote, *, overwrite: bool = False
    ) -> fs.FileInfo:
        return await self._port.ask(
            fs.Move, source=source, destination=destination, overwrite=overwrite
        )

    async def delete(self, path: Remote, *, recursive: bool = False) -> Done:
        return await self._port.ask(fs.Delete, path=path, recursive=recursive)

    async def show(self, path: Remote) -> fs.FileInfo:
        """Sends the file to the caller, as a `file.shown` event."""
        return await self._port.ask(fs.Show, path=path)

    async def watch(self, path: Remote = ".") -> AsyncWatch:
        """Follows a folder and all below it, from the moment that this returns."""
        return AsyncWatch(self._port, (await self._port.ask(fs.Watch, path=path)).id)

    async def _place(
        self, path: Remote, append: bool = False, mode: int | None = None
    ) -> WorkspaceFile:
        with checked("fs"):
            path = fs.Stat(path=os.fspath(path) if isinstance(path, os.PathLike) else path).path
        if not isinstance(mode, int | None):
            raise InvalidRequest("mode must be a number, such as 0o755.")
        return WorkspaceFile(await self._port.session_id(), path, append, mode)


class Watch(Blocking[AsyncWatch]):
    """Iterate over it, or ask for `changes`. Nothing is missed in between."""

    changes = blocking(AsyncWatch.changes)
    close = blocking(AsyncWatch.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[fs.FileChange]:
        return self._iterate(aiter(self._twin))

    @property
    def id(self) -> str:
        return self._twin.id


class Files(Blocking[AsyncFiles]):
    read = blocking(AsyncFiles.read)
    read_bytes = blocking(AsyncFiles.read_bytes)
    write = blocking(AsyncFiles.write)
    upload = blocking(AsyncFiles.upload)
    download = blocking(AsyncFiles.download)
    edit = blocking(AsyncFiles.edit)
    list = blocking(AsyncFiles.list)
    search = blocking(AsyncFiles.search)
    stat = blocking(AsyncFiles.stat)
    exists = blocking(AsyncFiles.exists)
    make_directory = blocking(AsyncFiles.make_directory)
    move = blocking(AsyncFiles.move)
    delete = blocking(AsyncFiles.delete)
    show = blocking(AsyncFiles.show)
    watch = wrapping(AsyncFiles.watch, Watch)
