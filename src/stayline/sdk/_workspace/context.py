"""Contexts: named stores of files that outlive sessions."""

import os
from collections.abc import Mapping

from stayline.protocol.operations import context as bound
from stayline.protocol.operations import contexts as ops
from stayline.protocol.operations.base import Done
from stayline.protocol.operations.fs import FileInfo, Listing
from stayline.protocol.places import ContextFile
from stayline.protocol.workspace import ContextBinding
from stayline.sdk._channel.blocking import Blocking, blocking
from stayline.sdk._checked import checked
from stayline.sdk._workspace.port import Local, Remote, Service, as_content, as_text


class AsyncContexts(Service):
    """The project's contexts. A path starts at the context's top."""

    async def create(
        self, name: str, *, labels: Mapping[str, str] | None = None
    ) -> ops.ContextInfo:
        """Raises `WrongState` if the name is taken."""
        return await self._port.ask(ops.Create, name=name, labels=labels)

    async def get(self, name: str, *, create: bool = False) -> ops.ContextInfo:
        return await self._port.ask(ops.Get, name=name, create=create)

    async def set_labels(self, name: str, labels: Mapping[str, str]) -> ops.ContextInfo:
        """Replaces its labels."""
        return await self._port.ask(ops.SetLabels, name=name, labels=labels)

    async def list(self, *, after: str | None = None, limit: int | None = None) -> ops.ContextList:
        """In order of name. If it is `truncated`, pass the last name as `after`."""
        return await self._port.ask(ops.List, after=after, limit=limit)

    async def rename(self, name: str, new_name: str) -> ops.ContextInfo:
        return await self._port.ask(ops.Rename, name=name, new_name=new_name)

    async def delete(self, name: str) -> Done:
        return await self._port.ask(ops.Delete, name=name)

    async def clear(self, name: str) -> ops.ContextInfo:
        """Erases its files, and keeps the context."""
        return await self._port.ask(ops.Clear, name=name)

    async def list_files(
        self,
        name: str,
        path: Remote = ".",
        *,
        recursive: bool = False,
        after: str | None = None,
        limit: int | None = None,
    ) -> Listing:
        return await self._port.ask(
            ops.ListFiles, name=name, path=path, recursive=recursive, after=after, limit=limit
        )

    async def stat(self, name: str, path: Remote) -> FileInfo:
        return await self._port.ask(ops.Stat, name=name, path=path)

    async def delete_file(self, name: str, path: Remote, *, recursive: bool = False) -> Done:
        return await self._port.ask(ops.DeleteFile, name=name, path=path, recursive=recursive)

    async def read(self, name: str, path: Remote, *, encoding: str = "utf-8") -> str:
        return as_text(await self.read_bytes(name, path), path, encoding)

    async def read_bytes(self, name: str, path: Remote) -> bytes:
        return await self._port.read(_place(name, path))

    async def write(self, name: str, path: Remote, content: str | bytes) -> FileInfo:
        """Makes its folders too. If it fails, the old file stays."""
        return await self._port.upload(as_content(content), _place(name, path))

    async def upload(self, name: str, local: Local | bytes, path: Remote) -> FileInfo:
        """Streams a file of this machine, or an open one, into the context."""
        return await self._port.upload(local, _place(name, path))

    async def download(self, name: str, path: Remote, local: Local) -> int:
        """Streams a file out, to a path or an open file. Returns its size."""
        return await self._port.download(_place(name, path), local)


def _place(name: str, path: Remote) -> ContextFile:
    with checked("contexts"):
        return ContextFile(ops.Get(name=name).name, os.fspath(path))


class Contexts(Blocking[AsyncContexts]):
    """The project's contexts. A path starts at the context's top."""

    create = blocking(AsyncContexts.create)
    get = blocking(AsyncContexts.get)
    set_labels = blocking(AsyncContexts.set_labels)
    list = blocking(AsyncContexts.list)
    rename = blocking(AsyncContexts.rename)
    delete = blocking(AsyncContexts.delete)
    clear = blocking(AsyncContexts.clear)
    list_files = blocking(AsyncContexts.list_files)
    stat = blocking(AsyncContexts.stat)
    delete_file = blocking(AsyncContexts.delete_file)
    read = blocking(AsyncContexts.read)
    read_bytes = blocking(AsyncContexts.read_bytes)
    write = blocking(AsyncContexts.write)
    upload = blocking(AsyncContexts.upload)
    download = blocking(AsyncContexts.download)


class AsyncSessionContexts(Service):
    async def bind(
        self, *contexts: ContextBinding | str, timeout: float | None = None
    ) -> bound.Synced:
        """Binds more contexts to the running workspace, and syncs them in."""
        return await self._port.ask(bound.Bind, contexts=contexts, timeout=timeout)

    async def sync(
        self,
        direction: bound.Direction = "out",
        *,
        context: str | None = None,
        path: Remote | None = None,
        timeout: float | None = None,
    ) -> bound.Synced:
        """Saves the workspace's changes ("out"), fetches those of others ("in"), or "both"."""
        return await self._port.ask(
            bound.Sync, direction=direction, context=context, path=path, timeout=timeout
        )

    async def list(self) -> list[bound.BoundContext]:
        """The workspace's contexts, and how the last sync of each went."""
        return (await self._port.ask(bound.List)).contexts


class SessionContexts(Blocking[AsyncSessionContexts]):
    bind = blocking(AsyncSessionContexts.bind)
    sync = blocking(AsyncSessionContexts.sync)
    list = blocking(AsyncSessionContexts.list)
