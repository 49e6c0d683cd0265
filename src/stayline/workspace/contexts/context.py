"""One context in the blob store: reading it, and changing it in one step.

A commit uploads its new contents, then swaps the manifest. Contents are addressed by their hash,
through the manifest, but each upload has a name of its own. So a blob that has left the manifest
can never come back, and is erased at once. One that never got in, because its writer died, is
erased once the manifest's floor has passed it, since from then on no commit may add it.
"""

import asyncio
import hashlib
import random
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager

from stayline.config.log import log
from stayline.protocol.errors import LimitReached, NotFound, StaylineError, Unavailable
from stayline.protocol.places import Chunks, Download
from stayline.store.blobs import Blobs
from stayline.workspace.contexts import compression
from stayline.workspace.contexts.manifest import Blob, Manifest, decode, encode
from stayline.workspace.contexts.tree import MAX_ENTRIES, Tree, without

Edit = Callable[[Tree], Tree]
Lifetime = Callable[[str], float | None]
"""For how many seconds a file that is written to this path is kept, or None for ever."""
ABANDONED_MS = 86_400_000
_ATTEMPTS = 40
_COMMITS_KEPT = 100


class Outdated(Unavailable):
    """A blob has been erased since the manifest was read."""


def now_ms() -> int:
    return time.time_ns() // 10**6


class Context:
    """`manifest` is as it was last read. `turn` spares this process's writers from racing."""

    def __init__(self, blobs: Blobs, folder: str, name: str, turn: asyncio.Lock) -> None:
        self.blobs, self.folder, self.name, self.turn = blobs, folder, name, turn
        self.id = folder.rpartition("/")[2]
        self.manifest = Manifest(now_ms())
        self._key = f"{folder}/manifest"
        self._version: str | None = None

    async def refresh(self) -> None:
        if not (found := await self.blobs.read(self._key)):
            raise NotFound(f"There is no context '{self.name}'.")
        if found[1] != self._version:
            self.manifest = await asyncio.to_thread(Manifest.decode, found[0])
            self._version = found[1]

    async def swap(self, manifest: Manifest) -> bool:
        data = await asyncio.to_thread(manifest.encode)
        return await self.blobs.swap(self._key, data, self._version)

    async def labels(self) -> dict[str, str]:
        found = await self.blobs.read(f"{self.folder}/labels")
        return dict(decode(found[0])[0]["labels"]) if found else {}

    async def set_labels(self, labels: dict[str, str]) -> None:
        await overwrite(self.blobs, f"{self.folder}/labels", encode({"labels": labels}))

    async def fetch(self, digest: str) -> Download:
        blob = self.manifest.blobs[digest]
        if not (found := await self.blobs.get(self.key_of(blob))):
            raise Outdated(f"A file of the context '{self.name}' is missing from the blob store.")
        if blob.name.endswith(compression.SUFFIX):
            found = Download(blob.size, compression.decompressed(found.chunks))
        return Download(blob.size, self._verified(found, digest))

    @asynccontextmanager
    async def changing(
        self, *, compress: bool = False, lifetime: Lifetime | None = None
    ) -> AsyncIterator["Change"]:
        change = Change(self, compress, lifetime)
        try:
            yield change
        finally:
            try:
                await self.blobs.delete([self.key_of(blob) for blob in change.spare])
                if change.raised_floor:
                    await self.sweep()
            except StaylineError as error:
                log.warning(f"Unused blobs are left for a later sweep: {error}", context=self.id)

    async def clear(self) -> None:
        await (change := Change(self)).commit(lambda _: {}, floor_ms=now_ms() + 1)
        await self.blobs.delete([self.key_of(blob) for blob in change.spare])
        await self.sweep()

    async def expire(self) -> None:
        """Erases the files whose time has come."""

        def due() -> set[str]:
            now = now_ms()
            return {path for path, at_ms in self.manifest.expires_at_ms.items() if at_ms <= now}

        if due():
            async with self.changing() as change:
                await change.commit(lambda tree: without(tree, due()))

    async def erase(self) -> None:
        await self.blobs.delete([self._key])  # From here on, no commit succeeds.
        await self.blobs.delete(await self.blobs.list(self.folder))

    async def sweep(self) -> None:
        manifest = self.manifest
        used = {self.key_of(blob) for blob in manifest.blobs.values()}
        unused = set(await self.blobs.list(f"{self.folder}/blobs")) - used
        await self.blobs.delete([key for key in unused if _begun_ms(key) < manifest.floor_ms])

    def key_of(self, blob: Blob) -> str:
        return f"{self.folder}/blobs/{blob.name}"

    async def _verified(self, found: Download, digest: str) -> AsyncGenerator[bytes, None]:
        """The last chunk is held back, so that nobody is handed the whole of a damaged file."""
        seen, held = hashlib.sha256(), b""
        async with aclosing(found.chunks) as chunks:
            async for chunk in chunks:
                if held:
                    yield held
                seen.update(held := chunk)
        if seen.hexdigest() != digest:
            raise Unavailable(f"A file of the context '{self.name}' is damaged in the blob store.")
        if held:
            yield held


class Change:
    def __init__(
        self, context: Context, compress: bool = False, lifetime: Lifetime | None = None
    ) -> None:
        self.raised_floor = False
        self._context, self._compress, self._lifetime = context, compress, lifetime
        self._added: dict[str, Blob] = {}
        self.kept_for_ever: set[str] = set()  # These lose their expiry, though they do not change.
        self.spare: set[Blob] = set()  # Ours to erase, since the manifest does not name them.

    async def add(self, chunks: Chunks) -> str:
        """Stores a content for the commit to use, and returns its hash."""
        context, seen, size = self._context, hashlib.sha256(), 0

        async def measured() -> AsyncIterator[bytes]:
            nonlocal size
            async for chunk in chunks:
                seen.update(chunk)
                size += len(chunk)
                yield chunk

        name = f"{max(now_ms(), context.manifest.floor_ms)}-{secrets.token_hex(12)}"
        content = measured()
        if self._compress:
            name, content = name + compression.SUFFIX, compression.compressed(content)
        await context.blobs.put(context.key_of(Blob(name, 0)), content)
        self._added[seen.hexdigest()] = blob = Blob(name, size)
        self.spare.add(blob)
        return seen.hexdigest()

    async def commit(self, edit: Edit, floor_ms: int = 0) -> set[str]:
        """Commits the edit of the latest tree, or else returns the hashes to `add` first."""
        context = self._context
        async with context.turn:
            await context.refresh()
            for attempt in range(_ATTEMPTS):
                before = context.manifest
                after = await asyncio.to_thread(self._edited, before, edit, floor_ms)
                if isinstance(after, set):
                    return after
                # If the store fails now, nobody knows whether these are in use.
                at_stake = self.spare & set(after.blobs.values())
                self.spare -= at_stake
                if await context.swap(after):
                    break
                try:
                    await context.refresh()
                except NotFound:
                    self.spare |= at_stake
                    raise
                if after.commits[-1] in context.manifest.commits:
                    break  # The request was sent twice, and lost to itself.
                self.spare |= at_stake
                await asyncio.sleep(random.uniform(0, 0.01 * attempt))
                await context.refresh()
            else:
                raise Unavailable(f"The context '{context.name}' is too busy. Try again.")
        context.manifest, self.raised_floor = after, after.floor_ms > before.floor_ms
        self.spare |= set(before.blobs.values()) - set(after.blobs.values())
        return set()

    def _edited(self, before: Manifest, edit: Edit, floor_ms: int) -> Manifest | set[str]:
        tree, now = edit(before.tree), now_ms()
        if tree == before.tree and not (
            floor_ms or self.kept_for_ever & before.expires_at_ms.keys()
        ):
            return set()
        if len(tree) > MAX_ENTRIES:
            raise LimitReached(f"A context holds at most {MAX_ENTRIES} files and folders.")
        usable = {h: b for h, b in self._added.items() if _begun_ms(b.name) >= before.floor_ms}
        usable |= before.blobs
        needed = {node.content for node in tree.values() if node.is_file}
        if missing := needed - usable.keys():
            return missing
        if before.floor_ms < now - 2 * ABANDONED_MS:
            floor_ms = max(floor_ms, now - ABANDONED_MS)
        return Manifest(
            updated_at_ms=now,
            revision=before.revision + 1,
            floor_ms=max(floor_ms, before.floor_ms + bool(floor_ms)),
            commits=[*before.commits[-_COMMITS_KEPT:], secrets.token_hex(8)],
            tree=tree,
            modified_at_ms={
                path: before.modified_at_ms[path] if before.tree.get(path) == node else now
                for path, node in tree.items()
            },
            blobs={digest: usable[digest] for digest in needed},
            expires_at_ms=self._expiries(before, tree, now),
        )

    def _expiries(self, before: Manifest, tree: Tree, now: int) -> dict[str, int]:
        """A file's is set by whoever wrote it last."""
        found = {
            path: at_ms
            for path, at_ms in before.expires_at_ms.items()
            if tree.get(path) == before.tree[path] and path not in self.kept_for_ever
        }
        if self._lifetime:
            for path, node in tree.items():
                written = node.is_file and node != before.tree.get(path)
                if written and (seconds := self._lifetime(path)):
                    found[path] = now + round(seconds * 1000)
        return found


async def overwrite(blobs: Blobs, key: str, data: bytes) -> None:
    async def whole() -> AsyncIterator[bytes]:
        yield data

    await blobs.put(key, whole())


def _begun_ms(name: str) -> int:
    return int(name.rpartition("/")[2].partition("-")[0])
