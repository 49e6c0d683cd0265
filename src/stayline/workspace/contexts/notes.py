"""What the server remembers of a binding. It is kept where the workspace cannot see it."""

import asyncio
import hashlib
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

from stayline.protocol.operations.context import LastSync, Synced
from stayline.protocol.workspace import ContextBinding
from stayline.store.blobs_disk import DiskBlobs
from stayline.workspace.contexts import manifest
from stayline.workspace.contexts.context import now_ms
from stayline.workspace.contexts.tree import Node, Tree
from stayline.workspace.handle import WorkspaceHandle

Way = Literal["in", "out"]
_MAX_LISTED = 1_000


@dataclass(frozen=True, slots=True)
class Base:
    """The files as of the last sync, against which both sides' changes are told."""

    context_id: str | None = None
    tree: Tree = field(default_factory=dict)
    unpacked: Tree = field(default_factory=dict)
    """What came out of archives. While it stays as it is, it is not the workspace's to save."""


class Notes:
    def __init__(self, handle: WorkspaceHandle, binding: ContextBinding) -> None:
        self._blobs = DiskBlobs(handle.folder / "contexts")
        self._key = hashlib.sha256(f"{binding.name} {binding.path}".encode()).hexdigest()[:32]
        self._instance = handle.instance and handle.instance.id

    async def base(self) -> Base:
        def decoded(data: bytes) -> Base:
            header, rows = manifest.decode(data)
            base = Base(header["context"])
            for path, kind, content, *unpacked in rows:
                (base.unpacked if unpacked else base.tree)[path] = Node(kind, content)
            # One that names an instance is of a folder in /tmp that any other instance emptied.
            holds = header["instance"] in (None, self._instance)
            return base if holds else Base(base.context_id)

        found = await self._blobs.read(f"{self._key}/base")
        return await asyncio.to_thread(decoded, found[0]) if found else Base()

    async def keep_base(self, base: Base) -> None:
        header = {"context": base.context_id, "instance": None}
        rows = chain(
            ([path, *node] for path, node in base.tree.items()),
            ([path, *node, "unpacked"] for path, node in base.unpacked.items()),
        )
        await self._keep("base", await asyncio.to_thread(manifest.encode, header, rows))

    async def last(self, way: Way) -> LastSync | None:
        found = await self._blobs.read(f"{self._key}/{way}")
        return LastSync(**manifest.decode(found[0])[0]) if found else None

    async def keep_last(self, way: Way, done: Synced, error: str | None) -> None:
        last = LastSync(
            at_ms=now_ms(),
            error=error,
            uploaded=len(done.uploaded),
            downloaded=len(done.downloaded),
            deleted=len(done.deleted),
            conflicts=done.conflicts[:_MAX_LISTED],
            skipped=done.skipped[:_MAX_LISTED],
        )
        await self._keep(way, manifest.encode(last.model_dump()))

    async def _keep(self, name: str, data: bytes) -> None:
        found = await self._blobs.read(key := f"{self._key}/{name}")
        await self._blobs.swap(key, data, found[1] if found else None)
