"""Syncs a workspace's folders with their contexts.

Each way is one three-way merge, which changes only the side that is synced to. Where both sides
changed a file, the workspace's version keeps the name.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from stayline.protocol.errors import FileDenied, NotFound, StaylineError, SyncFailed, Unavailable
from stayline.protocol.operations.context import Conflict, Skipped, Synced
from stayline.protocol.workspace import ContextBinding
from stayline.workspace.box import Box
from stayline.workspace.contexts.context import Context, Outdated
from stayline.workspace.contexts.folder import Folder, Scan, Step
from stayline.workspace.contexts.manifest import Manifest
from stayline.workspace.contexts.notes import Base, Notes, Way
from stayline.workspace.contexts.tree import FOLDER, Merged, Tree, differing, merge

_ROUNDS = 10
_NAMED = 20
_LISTS = ("uploaded", "downloaded", "deleted", "conflicts", "skipped")


async def sync_in(box: Box) -> None:
    _warn_of(await sync(box, box.spec.contexts, ["in"]), box)


async def sync_out(box: Box) -> None:
    """Nobody asked for this one, so it does not bring back a context that was deleted."""
    _warn_of(await sync(box, box.spec.contexts, ["out"], remake=False), box)


async def forget(box: Box, bindings: Sequence[ContextBinding]) -> None:
    """Before their folders are emptied, which must not pass for deleting their files."""
    for notes in (Notes(box, binding) for binding in bindings):
        if (known := await notes.base()).tree:
            await notes.keep_base(Base(known.context_id))


async def sync(
    box: Box, bindings: Sequence[ContextBinding], ways: Sequence[Way], *, remake: bool = True
) -> Synced:
    """A binding that fails does not keep the others from being synced."""
    total, failures = Synced(), []
    async with box.syncing:
        for binding in sorted(bindings, key=lambda binding: binding.path):
            try:
                for way in ways:
                    if way == "in" or not binding.read_only:
                        done = await _Sync(box, binding, remake).run(way)
                        for name in _LISTS:
                            getattr(total, name).extend(getattr(done, name))
            except StaylineError as error:
                failures.append(f"The context '{binding.name}' was not synced. {error}")
    if failures:
        raise SyncFailed(" ".join([*failures, *_remarks(total).values()]))
    return total


def _warn_of(done: Synced, box: Box) -> None:
    for code, message in _remarks(done).items():
        box.warn(code, message)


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

    def __init__(self, box: Box, binding: ContextBinding, remake: bool) -> None:
        self._box, self._binding, self._remake = box, binding, remake
        self._folder, self._notes = Folder(box, binding), Notes(box, binding)
        self._done = Synced()

    async def run(self, way: Way) -> Synced:
        problem: str | None = "It was cut short."
        try:
            known = await self._notes.base()
            if not (context := await self._open(known.context_id)):
                self._skip({"": f"Its context '{self._binding.name}' has been deleted."})
                problem = None
                return self._done
            existed = await self._folder.prepare(create=way == "in")
            # Against another context, or with no folder, nothing counts as deleted.
            base = known.tree if existed and known.context_id == context.id else {}
            if base != known.tree:
                await self._notes.keep_base(known := Base(context.id))
            if way == "in":
                base = await self._inward(context, base)
            elif existed:
                base = await self._outward(context, base)
            else:
                self._skip({"": "The folder is gone, so the context was left as it is."})
            if Base(context.id, base) != known:
                await self._notes.keep_base(Base(context.id, base))
            problem = None
            return self._done
        except StaylineError as error:
            problem = str(error)
            raise
        finally:
            if self._box.instance:  # Or else its folder may have been erased.
                with suppress(StaylineError):
                    await self._notes.keep_last(way, self._done, problem)

    async def _open(self, known_id: str | None) -> Context | None:
        contexts, project, name = self._box.keeper.contexts, self._box.project, self._binding.name
        with suppress(NotFound):
            return await contexts.open(project, name)
        if known_id:
            with suppress(NotFound):  # It may only have been renamed.
                return await contexts.by_id(project, known_id, name)
            if not self._remake:
                return None
        return await contexts.open(project, name, create=not self._binding.read_only)

    async def _outward(self, context: Context, base: Tree) -> Tree:
        scan = await self._folder.scan()
        for path, cause in scan.unreadable.items():
            raise FileDenied(f"{self._whole(path)} cannot be read: {cause}.")
        self._skip(scan.skipped)
        before, merged = base, Merged(base)

        def edit(stored: Tree) -> Tree:
            nonlocal before, merged
            before, merged = stored, merge(base, scan.tree, stored, source_keeps_name=True)
            return merged.tree

        async with context.changing() as change:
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
        await asyncio.to_thread(self._report, before, merged, self._done.uploaded, set())
        return scan.tree

    async def _inward(self, context: Context, base: Tree) -> Tree:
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

    async def _landed(self, context: Context, base: Tree) -> Tree:
        """After a sync in broke off: what it had written must not pass for a local change."""
        local, stored = (await self._folder.scan()).tree, context.manifest.tree
        base = base | {path: node for path, node in local.items() if stored.get(path) == node}
        await self._folder.flush()
        await self._notes.keep_base(Base(context.id, base))
        return base

    async def _fetch(self, context: Context, base: Tree) -> Tree:
        stored = await asyncio.to_thread(self._folder.selected, context.manifest.tree)
        if stored == base:
            return base
        local = (await self._folder.scan()).tree
        merged = await asyncio.to_thread(merge, base, stored, local, source_keeps_name=False)
        steps = await asyncio.to_thread(_steps, local, merged, context.manifest)
        left_alone = await self._folder.change(steps, context)
        self._skip(left_alone)
        undone = {*left_alone, *(s.move_to for s in steps if s.move_to and s.path in left_alone)}
        undone |= {path for path, clash in merged.clashes.items() if clash.kept_as in undone}
        for path in undone:
            _restore(stored, base, path)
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
