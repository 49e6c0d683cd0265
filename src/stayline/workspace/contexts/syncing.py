"""Syncs a workspace's folders with their contexts.

Each way is one three-way merge, which changes only the side that is synced to. Where both sides
changed a file, the workspace's version keeps the name.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from stayline.protocol.errors import (
    FileDenied,
    FileExists,
    NotFound,
    StaylineError,
    SyncFailed,
    Unavailable,
)
from stayline.protocol.operations.context import Conflict, Skipped, Synced
from stayline.protocol.workspace import ContextBinding, is_saved_at_stop
from stayline.workspace.contexts import bindings as added
from stayline.workspace.contexts import unpacking
from stayline.workspace.contexts.bindings import bound_to
from stayline.workspace.contexts.context import Context, Outdated
from stayline.workspace.contexts.folder import Folder, Scan, Step
from stayline.workspace.contexts.manifest import Manifest
from stayline.workspace.contexts.notes import Base, Notes, Way
from stayline.workspace.contexts.tree import (
    FOLDER,
    Merged,
    Tree,
    differing,
    merge,
    parents,
    subtree,
    with_subtree,
)
from stayline.workspace.daemon.selection import Selection, is_conflict_copy
from stayline.workspace.handle import WorkspaceHandle

_ROUNDS = 10
_NAMED = 20
_LISTS = ("uploaded", "downloaded", "deleted", "conflicts", "skipped")


async def sync_in(handle: WorkspaceHandle) -> None:
    _warn_of(await sync(handle, bound_to(handle), ["in"], asked=False), handle)


async def sync_out(handle: WorkspaceHandle) -> None:
    saved = [binding for binding in bound_to(handle) if is_saved_at_stop(binding)]
    _warn_of(await sync(handle, saved, ["out"], asked=False), handle)


async def bind(handle: WorkspaceHandle, wanted: Sequence[ContextBinding]) -> Synced:
    """Each is synced as at a start. If one fails, none is bound, though files may have come."""
    async with handle.syncing:
        new = await added.add(handle, wanted)
        try:
            return await _sync_each(handle, new, ["in"], asked=False)
        except BaseException:
            await forget(handle, new)
            await added.remove(handle, new)
            raise


async def forget(handle: WorkspaceHandle, bindings: Sequence[ContextBinding]) -> None:
    """Before their folders are emptied, which must not pass for deleting their files."""
    for notes in (Notes(handle, binding) for binding in bindings):
        if (known := await notes.base()).tree or known.unpacked:
            await notes.keep_base(Base(known.context_id))


async def sync(
    handle: WorkspaceHandle,
    bindings: Sequence[ContextBinding],
    ways: Sequence[Way],
    *,
    asked: bool = True,
) -> Synced:
    """One that nobody `asked` for is that of a start or a stop."""
    async with handle.syncing:
        return await _sync_each(handle, bindings, ways, asked=asked)


async def _sync_each(
    handle: WorkspaceHandle, bindings: Sequence[ContextBinding], ways: Sequence[Way], *, asked: bool
) -> Synced:
    """A binding that fails does not keep the others from being synced."""
    total, failures = Synced(), []
    for binding in sorted(bindings, key=lambda binding: binding.path):
        try:
            for way in ways:
                if way == "in" or not binding.read_only:
                    done = await _Sync(handle, binding, asked).run(way)
                    for name in _LISTS:
                        getattr(total, name).extend(getattr(done, name))
        except StaylineError as error:
            failures.append(f"The context '{binding.name}' was not synced. {error}")
    if failures:
        raise SyncFailed(" ".join([*failures, *_remarks(total).values()]))
    return total


def _warn_of(done: Synced, handle: WorkspaceHandle) -> None:
    for code, message in _remarks(done).items():
        handle.warn(code, message)


def _remarks(done: Synced) -> dict[str, str]:
    """What did not go as the user would expect, by the code of its warning."""
    conflicts = [
        f"{each.path!r} ({each.reason}{f', kept as {each.kept_as!r}' if each.kept_as else ''})"
        for each in done.conflicts
    ]
    skipped = [f"{each.path!r} ({each.reason.rstrip('.')})" for each in done.skipped]
    remarks = {}
    for code, heading, items in (
        ("sync_conflicts", "The workspace and its context had both changed", conflicts),
        ("sync_skipped", "The sync left out", skipped),
    ):
        if items:
            more = f", and {len(items) - _NAMED} more" if len(items) > _NAMED else ""
            remarks[code] = f"{heading}: {', '.join(items[:_NAMED])}{more}."
    return remarks


class _Sync:
    """Of one binding, one way."""

    def __init__(self, handle: WorkspaceHandle, binding: ContextBinding, asked: bool) -> None:
        self._handle, self._binding, self._asked = handle, binding, asked
        self._folder, self._notes = Folder(handle, binding), Notes(handle, binding)
        self._done = Synced()

    async def run(self, way: Way) -> Synced:
        problem: str | None = "It was cut short."
        try:
            known = await self._notes.base()
            if not (context := await self._open(known.context_id, self._asked or way == "in")):
                self._skip({"": f"Its context '{self._binding.name}' has been deleted."})
                problem = None
                return self._done
            existed = await self._folder.prepare(create=way == "in")
            # Against another context, or with no folder, nothing counts as deleted.
            base = known if existed and known.context_id == context.id else Base(context.id)
            if base != known:
                await self._notes.keep_base(known := base)
            # Nor does what has been left to another binding since.
            base = replace(base, tree=await asyncio.to_thread(self._folder.selected, base.tree))
            if way == "out" and existed:
                base = replace(base, tree=await self._outward(context, base))
            elif way == "out":
                self._skip({"": "The folder is gone, so the context was left as it is."})
            elif self._asked or self._binding.sync_at_start:
                base = await self._unpack(context, base, await self._inward(context, base))
            if base != known:
                await self._notes.keep_base(base)
            problem = None
            return self._done
        except StaylineError as error:
            problem = str(error)
            raise
        finally:
            if self._handle.instance:  # Or else its folder may have been erased.
                with suppress(StaylineError):
                    await self._notes.keep_last(way, self._done, problem)

    async def _open(self, known_id: str | None, remake: bool) -> Context | None:
        """Without `remake`, a context that was deleted is not brought back."""
        contexts, project, name = (
            self._handle.node.contexts,
            self._handle.project,
            self._binding.name,
        )
        with suppress(NotFound):
            return await contexts.open(project, name)
        if known_id:
            with suppress(NotFound):  # It may only have been renamed.
                return await contexts.by_id(project, known_id, name)
            if not remake:
                return None
        return await contexts.open(project, name, create=not self._binding.read_only)

    def _source(self, stored: Tree) -> Tree:
        """The part of the context that is bound."""
        for folder in parents(f"{self._binding.source}/"):
            if stored.get(folder, FOLDER) != FOLDER:
                raise FileExists(f"{folder} is not a folder in the context.")
        return subtree(stored, self._binding.source)

    async def _outward(self, context: Context, known: Base) -> Tree:
        binding, base, scan = self._binding, known.tree, await self._folder.scan()
        for path, cause in scan.unreadable.items():
            raise FileDenied(f"{self._whole(path)} cannot be read: {cause}.")
        self._skip(scan.skipped)
        for path, node in known.unpacked.items():
            if path not in base and scan.tree.get(path) == node:
                del scan.tree[path]
        if not binding.sync_deletions:
            base = {path: node for path, node in base.items() if path in scan.tree}
        before, merged = base, Merged(base)
        expiring = Selection(binding.expiring, (), ())

        def edit(stored: Tree) -> Tree:
            nonlocal before, merged
            before = self._source(stored)
            merged = merge(base, scan.tree, before, source_keeps_name=True)
            return with_subtree(stored, binding.source, merged.tree)

        def lifetime(stored_path: str) -> float | None:
            """Another writer's version, which a conflict has renamed, is not ours to expire."""
            path = stored_path.removeprefix(f"{binding.source}/")
            ours = (
                binding.expire_after and not is_conflict_copy(path) and expiring.takes(path, False)
            )
            return binding.expire_after if ours else None

        async with context.changing(compress=binding.compress, lifetime=lifetime) as change:
            for _ in range(_ROUNDS):
                if not (missing := await change.commit(edit)):
                    break
                sizes = await asyncio.to_thread(_holders, missing, scan, base)
                digests = await self._folder.send(sizes, change)
                for path in sizes:  # What arrived counts, whatever the scan saw.
                    if path in digests:
                        scan.tree[path] = scan.tree[path]._replace(content=digests[path])
                    else:
                        self._skip({path: "It went away during the sync."})
                        _restore(scan.tree, base, path)
            else:
                raise Unavailable("Its files kept changing. Try again.")
        await self._handle.node.contexts.watch_expiry(context)
        await asyncio.to_thread(self._report, before, merged, self._done.uploaded, set())
        return scan.tree

    async def _inward(self, context: Context, base: Base) -> Tree:
        for _ in range(_ROUNDS):
            tried = context.manifest
            try:
                return await self._fetch(context, base)
            except StaylineError as error:
                with suppress(StaylineError):
                    base = await self._landed(context, base)
                if not isinstance(error, Outdated):
                    raise
                await context.refresh()
                if context.manifest.revision == tried.revision:
                    raise
        raise Unavailable("Its files kept changing. Try again.")

    async def _landed(self, context: Context, base: Base) -> Base:
        """After a sync in broke off: what it had written must not pass for a local change.

        An archive is left out, so that the next sync takes it for new, and unpacks it.
        """
        local, stored = (await self._folder.scan()).tree, self._source(context.manifest.tree)
        landed = {
            path: node
            for path, node in local.items()
            if stored.get(path) == node and not unpacking.applies(self._binding, path, node)
        }
        await self._folder.flush()
        await self._notes.keep_base(base := replace(base, tree=base.tree | landed))
        return base

    async def _unpack(self, context: Context, before: Base, fetched: Tree) -> Base:
        if not self._binding.unpack:
            return replace(before, tree=fetched)
        after = Base(context.id, dict(fetched), dict(before.unpacked))
        archives = sorted(
            path
            for path, node in fetched.items()
            if unpacking.applies(self._binding, path, node) and node != before.tree.get(path)
        )
        if archives:  # Noted without them first, in case this breaks off.
            rest = {path: fetched[path] for path in fetched.keys() - archives}
            await self._notes.keep_base(replace(before, tree=rest))
            outcome = await unpacking.unpack(self._folder, self._binding, context, archives, after)
            self._done.downloaded.extend(map(self._whole, outcome.written))
            self._skip(outcome.skipped)
            await self._notes.keep_base(after)
        return after

    async def _fetch(self, context: Context, known: Base) -> Tree:
        source = await asyncio.to_thread(self._source, context.manifest.tree)
        stored = await asyncio.to_thread(self._folder.selected, source)
        if stored == known.tree:
            return stored
        # The context's own file takes the place of one from an archive, with no conflict.
        base = {p: node for p, node in known.unpacked.items() if p in stored} | known.tree
        local = (await self._folder.scan()).tree
        merged = await asyncio.to_thread(merge, base, stored, local, source_keeps_name=False)
        steps = await asyncio.to_thread(_steps, local, merged, context.manifest)
        left_alone = await self._folder.change(steps, context)
        self._skip(left_alone)
        undone = {*left_alone, *(s.move_to for s in steps if s.move_to and s.path in left_alone)}
        undone |= {path for path, clash in merged.clashes.items() if clash.kept_as in undone}
        for path in undone:
            _restore(stored, known.tree, path)
        await asyncio.to_thread(self._report, local, merged, self._done.downloaded, undone)
        return stored

    def _report(self, before: Tree, merged: Merged, written: list[str], undone: set[str]) -> None:
        clashes = {path: clash for path, clash in merged.clashes.items() if path not in undone}
        moved = {
            each
            for path, clash in clashes.items()
            if clash.kept_as and merged.tree[clash.kept_as] == before.get(path)
            for each in (clash.kept_as, *[path] * (merged.tree[path] == FOLDER))
        }
        for path in differing(before, merged.tree):
            if path in undone or path in moved:
                continue
            if merged.tree.get(path, FOLDER) != FOLDER:
                written.append(self._whole(path))
            elif before.get(path, FOLDER) != FOLDER:
                self._done.deleted.append(self._whole(path))
        self._done.conflicts.extend(
            Conflict(path=self._whole(path), reason=why, kept_as=copy and self._whole(copy))
            for path, (why, copy) in sorted(clashes.items())
        )

    def _skip(self, reasons: dict[str, str]) -> None:
        skipped = (Skipped(path=self._whole(path), reason=why) for path, why in reasons.items())
        self._done.skipped.extend(skipped)

    def _whole(self, path: str) -> str:
        return f"{self._folder.root}/{path}".rstrip("/")


def _holders(digests: set[str], scan: Scan, base: Tree) -> dict[str, int]:
    """One changed file for each of these contents, with its size."""
    paths = {
        node.content: path
        for path, node in scan.tree.items()
        if node.is_file and node.content in digests and node != base.get(path)
    }
    return {path: scan.sizes[path] for path in paths.values()}


def _restore(tree: Tree, base: Tree, path: str) -> None:
    """Leaves this path's change for a later sync."""
    if path in base:
        tree[path] = base[path]
    else:
        tree.pop(path, None)


def _steps(local: Tree, merged: Merged, stored: Manifest) -> list[Step]:
    """What makes room comes first, from the leaves up. The rest goes from the top down."""
    moves = {
        path: copy
        for path, (_, copy) in merged.clashes.items()
        if copy and copy not in local and merged.tree[copy] == local.get(path)
    }
    copies = set(moves.values())
    clearing, filling = [], []
    for path in differing(local, merged.tree):
        was, now = local.get(path), merged.tree.get(path)
        if was and (not now or FOLDER in (was, now)):
            clearing.append(Step(path, was, None, move_to=moves.get(path)))
            was = None
        if now and path not in copies:
            filling.append(Step(path, was, now, stored.size_of(now)))
    return [*reversed(clearing), *filling]
