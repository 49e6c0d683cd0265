"""Every project's contexts, by name. A name is a small record that points to a context's id."""

import asyncio
import secrets
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, unquote
from weakref import WeakValueDictionary

from pydantic import ValidationError

from stayline.config.log import log
from stayline.config.settings import BlobSettings
from stayline.protocol.base import explain
from stayline.protocol.errors import InvalidRequest, NotFound, StaylineError, WrongState
from stayline.protocol.operations.contexts import ContextInfo, ContextList, ContextSummary, Get
from stayline.protocol.operations.fs import FileInfo
from stayline.protocol.places import Chunks, ContextFile, Download
from stayline.store.blobs import Blobs, open_blobs
from stayline.workspace.contexts import files, manifest
from stayline.workspace.contexts.context import Context, now_ms, overwrite

_READS_AT_ONCE = 16
_EXPIRING = "expiring"  # A mark for each context that has files which will expire.
_FIRST_EXPIRY_S, _EXPIRE_EVERY_S = 60, 3_600


class Contexts:
    def __init__(self, settings: BlobSettings, data: Path) -> None:
        self._settings, self._data = settings, data
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @cached_property
    def blobs(self) -> Blobs:
        """Opened late, so that a mistake in its settings stops no workspace that needs none."""
        return open_blobs(self._settings, self._data)

    async def open(
        self, project: str, name: str, *, create: bool = False, labels: dict[str, str] | None = None
    ) -> Context:
        try:
            return await self.by_id(project, await self._id_of(project, name), name)
        except NotFound:
            if not create:
                raise
        with suppress(WrongState):  # Someone else has just made it.
            return await self.create(project, name, labels)
        return await self.open(project, name)

    async def by_id(self, project: str, context_id: str, name: str) -> Context:
        await (context := self._context(project, context_id, name)).refresh()
        await context.expire()
        return context

    async def create(
        self, project: str, name: str, labels: dict[str, str] | None = None
    ) -> Context:
        context = self._context(project, f"ctx_{now_ms():011x}{secrets.token_hex(6)}", name)
        await context.swap(context.manifest)
        if labels:
            await context.set_labels(labels)
        try:
            await self._name(project, name, context)
        except WrongState:
            await context.erase()
            raise
        await context.refresh()
        return context

    async def rename(self, project: str, name: str, new_name: str) -> Context:
        context = await self.open(project, name)
        if new_name != name:
            await self._name(project, new_name, context)
            await self._unname(project, name, context.id)
        context.name = new_name
        return context

    async def delete(self, project: str, name: str) -> None:
        """The name goes last, so that a delete that broke off can be repeated."""
        context_id = await self._id_of(project, name)
        await self._context(project, context_id, name).erase()
        await self._unname(project, name, context_id)

    async def list(self, project: str, after: str, limit: int) -> ContextList:
        keys = await self.blobs.list(f"{_folder(project)}/names")
        names = [name for key in keys if (name := key.rpartition("/")[2]) > after]
        page, found = names[:limit], []
        for at in range(0, len(page), _READS_AT_ONCE):
            some = page[at : at + _READS_AT_ONCE]
            records = await asyncio.gather(*(self._record(project, name) for name in some))
            found += [_summary(r[0], name) for name, r in zip(some, records, strict=True) if r]
        return ContextList(contexts=found, truncated=len(names) > limit)

    async def upload(self, project: str, place: ContextFile, chunks: Chunks) -> FileInfo:
        return await files.write(await self._holding(project, place), place.path, chunks)

    async def download(self, project: str, place: ContextFile) -> Download:
        return await files.read(await self._holding(project, place), place.path)

    async def watch_expiry(self, context: Context) -> None:
        """So that its files are erased in time, though nobody opens it again."""
        if context.manifest.expires_at_ms:
            await overwrite(self.blobs, f"{_EXPIRING}/{context.folder}", b"{}")

    async def keep_expiring(self) -> None:
        await asyncio.sleep(_FIRST_EXPIRY_S)
        while True:
            try:
                await self.expire()
            except StaylineError as error:
                log.warning(f"Contexts' expired files could not be looked up: {error}")
            await asyncio.sleep(_EXPIRE_EVERY_S)

    async def expire(self) -> None:
        for mark in await self.blobs.list(_EXPIRING):
            *_, project, context_id = mark.split("/")
            try:
                context = await self.by_id(unquote(project), context_id, context_id)
                if not context.manifest.expires_at_ms:
                    await self.blobs.delete([mark])
                    await context.refresh()  # A sync may have marked it in between.
                    await self.watch_expiry(context)
            except NotFound:
                await self.blobs.delete([mark])
            except StaylineError as error:
                log.warning(f"Expired files were not erased: {error}", context=context_id)

    async def _holding(self, project: str, place: ContextFile) -> Context:
        try:
            return await self.open(project, Get(name=place.context).name)
        except ValidationError as error:
            raise InvalidRequest(f"The context's {explain(error)}") from None

    def _context(self, project: str, context_id: str, name: str) -> Context:
        turn = self._turns.setdefault(context_id, asyncio.Lock())
        return Context(self.blobs, f"{_folder(project)}/{context_id}", name, turn)

    async def _record(self, project: str, name: str) -> tuple[str, str] | None:
        """The id that the name stands for, and the record's version."""
        found = await self.blobs.read(_name_key(project, name))
        return found and (manifest.decode(found[0])[0]["id"], found[1])

    async def _id_of(self, project: str, name: str) -> str:
        if not (record := await self._record(project, name)):
            raise NotFound(f"There is no context '{name}'. Make it with contexts.create.")
        return record[0]

    async def _name(self, project: str, name: str, context: Context) -> None:
        data, version = manifest.encode({"id": context.id}), None
        while not await self.blobs.swap(_name_key(project, name), data, version):
            holder, version = await self._record(project, name) or (None, None)
            if holder == context.id:
                return
            if holder:
                with suppress(NotFound):
                    await self.by_id(project, holder, name)
                    raise WrongState(f"There is a context named '{name}' already.")
                await self._context(project, holder, name).erase()  # Its delete broke off.

    async def _unname(self, project: str, name: str, context_id: str) -> None:
        if (record := await self._record(project, name)) and record[0] == context_id:
            await self.blobs.delete([_name_key(project, name)])


async def describe(context: Context) -> ContextInfo:
    return await asyncio.to_thread(_described, context, await context.labels())


def _described(context: Context, labels: dict[str, str]) -> ContextInfo:
    stored = context.manifest
    return ContextInfo(
        **_summary(context.id, context.name).model_dump(),
        revision=stored.revision,
        updated_at_ms=stored.updated_at_ms,
        files=sum(node.kind != "folder" for node in stored.tree.values()),
        size=sum(map(stored.size_of, stored.tree.values())),
        labels=labels,
    )


def _summary(context_id: str, name: str) -> ContextSummary:
    """An id begins with the time at which it was made."""
    return ContextSummary(id=context_id, name=name, created_at_ms=int(context_id[4:15], 16))


def _folder(project: str) -> str:
    return f"contexts/{quote(project, safe='').replace('.', '%2E')}"


def _name_key(project: str, name: str) -> str:
    return f"{_folder(project)}/names/{name}"
