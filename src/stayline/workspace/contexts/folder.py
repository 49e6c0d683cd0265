"""A bound folder, reached through the daemon. All that the daemon says is checked."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from stayline.protocol.errors import LimitReached, WorkspaceError
from stayline.protocol.operations.base import Result
from stayline.protocol.places import Chunks
from stayline.protocol.workspace import ContextBinding, is_within, place_of
from stayline.workspace.contexts.bindings import bound_to
from stayline.workspace.contexts.context import Change, Context
from stayline.workspace.contexts.tree import FOLDER, MAX_ENTRIES, Node, Tree
from stayline.workspace.daemon.selection import Selection, can_carry
from stayline.workspace.handle import WorkspaceHandle, checked

T = TypeVar("T")
_Kind = Literal["file", "program", "link", "folder", "skipped", "unreadable"]
_Row = tuple[str, _Kind, str, int]
_MAX_SCAN_BYTES = 64 * 2**20
_LANES = 16
_LARGE_BYTES = 2**20
_AT_ONCE = 1_000
_FLUSH_S = 600


@dataclass(slots=True)
class Scan:
    tree: Tree = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)


class Step(NamedTuple):
    path: str
    was: Node | None
    now: Node | None
    size: int = 0
    move_to: str | None = None


class _Changed(Result):
    left_alone: dict[str, str]


class Folder:
    def __init__(self, handle: WorkspaceHandle, binding: ContextBinding) -> None:
        self._handle, self.root = handle, binding.path
        top = f"{place_of(handle.spec, binding)}/"
        places = [place_of(handle.spec, each) for each in bound_to(handle)]
        nested = [place.removeprefix(top) for place in places if place.startswith(top)]
        self._rules = {"include": binding.include, "exclude": binding.exclude, "nested": nested}
        self._selection = Selection(**self._rules)
        self._sent_bytes = 0

    def selected(self, tree: Tree) -> Tree:
        takes = self._selection.takes
        return {path: node for path, node in tree.items() if takes(path, node == FOLDER)}

    def in_nested_binding(self, path: str) -> bool:
        return any(is_within(path, folder) for folder in self._rules["nested"])

    async def prepare(self, *, create: bool) -> bool:
        """Returns whether it was there."""
        answer = await self._handle.ask("sync.prepare", {"root": self.root, "create": create})
        return answer.get("existed") is True

    async def scan(self) -> Scan:
        scan = await self._rows("sync.scan", rules=self._rules)
        scan.tree = await asyncio.to_thread(self.selected, scan.tree)
        return scan

    async def scan_archive(self, path: str, digest: str, into: str, room: int) -> Scan:
        """What it would unpack to, if that is safe and at most `room` bytes. Else it is skipped."""
        return await self._rows("archives.scan", path=path, digest=digest, into=into, room=room)

    async def unpack(self, path: str, into: str, steps: Sequence[Step]) -> dict[str, str]:
        """Returns the paths that were left alone, and why."""
        left_alone: dict[str, str] = {}
        for some in _batches(steps):
            arguments = {"root": self.root, "path": path, "into": into, "steps": _dicts(some)}
            answer = await self._handle.ask("archives.unpack", arguments, _FLUSH_S)
            left_alone |= _left_alone(some, answer)
        if steps:
            await self.flush()
        return left_alone

    async def _rows(self, op: str, **arguments: object) -> Scan:
        scan, received = Scan(), 0
        with await self._handle.begin(op, {"root": self.root, **arguments}) as exchange:
            async for batch in exchange.stream():
                received += len(batch)
                await asyncio.to_thread(_note, scan, batch)
                if received > _MAX_SCAN_BYTES or len(scan.tree) > MAX_ENTRIES:
                    raise LimitReached(
                        f"{self.root} has too many files: a context holds {MAX_ENTRIES}. "
                        "Delete some, or exclude them."
                    )
        return scan

    async def send(self, sizes: dict[str, int], change: Change) -> dict[str, str]:
        """Adds these files to the change. Returns the hash of each that was still there."""
        digests = {}

        async def lane(paths: Sequence[str]) -> None:
            with await self._handle.begin(
                "sync.read", {"root": self.root, "paths": paths}
            ) as reading:
                for path in paths:
                    if await anext(chunks := reading.stream(), None):
                        digests[path] = await change.add(self._metered(chunks))

        await _in_lanes(list(sizes), sizes.__getitem__, lane)
        return digests

    async def change(self, steps: Sequence[Step], context: Context) -> dict[str, str]:
        """Returns the paths that were left alone, and why. Files come last, in any order."""
        left_alone: dict[str, str] = {}

        async def contents(some: Sequence[Step]) -> AsyncIterator[bytes]:
            for step in some:
                if step.now and step.size:
                    async with aclosing((await context.fetch(step.now.content)).chunks) as chunks:
                        async for chunk in chunks:
                            yield chunk

        async def lane(some: Sequence[Step]) -> None:
            arguments = {"root": self.root, "steps": _dicts(some)}
            with await self._handle.begin("sync.change", arguments) as exchange:
                await exchange.send(contents(some))
                left_alone.update(_left_alone(some, await exchange.result()))

        for some in _batches([step for step in steps if not step.size]):
            await lane(some)
        await _in_lanes([step for step in steps if step.size], lambda step: step.size, lane)
        if steps:
            await self.flush()
        return left_alone

    async def flush(self) -> None:
        await self._handle.ask("sync.flush", {"root": self.root}, _FLUSH_S)

    async def _metered(self, chunks: Chunks) -> AsyncIterator[bytes]:
        """A sparse file could otherwise fill the server's disk from a small workspace."""
        limit_mb = self._handle.instance and self._handle.instance.enforced.disk_mb
        async for chunk in chunks:
            self._sent_bytes += len(chunk)
            if limit_mb and self._sent_bytes > limit_mb << 20:
                raise LimitReached(
                    f"The files in {self.root} are larger than the workspace's disk of "
                    f"{limit_mb} MiB. Delete or exclude those that are sparse."
                )
            yield chunk


def _dicts(steps: Sequence[Step]) -> list[dict[str, Any]]:
    return [step._asdict() for step in steps]


def _left_alone(steps: Sequence[Step], answer: dict[str, Any]) -> dict[str, str]:
    said = checked(_Changed, answer).left_alone
    return {step.path: said[step.path][:200] for step in steps if step.path in said}


@cache
def _row_codec() -> TypeAdapter[list[_Row]]:
    return TypeAdapter(list[_Row])


def _note(scan: Scan, batch: bytes) -> None:
    nonsense = WorkspaceError("The workspace gave a list of files that makes no sense.")
    try:
        rows = _row_codec().validate_json(batch)
    except ValidationError:
        raise nonsense from None
    for path, kind, content, size in rows:
        if kind == "skipped" or kind == "unreadable":
            (scan.skipped if kind == "skipped" else scan.unreadable)[path] = content[:200]
            continue
        shape = {"folder": "", "link": r"[^\0]{1,4095}"}.get(kind, r"[0-9a-f]{64}")
        parent = path.rpartition("/")[0]
        in_place = path not in scan.tree and (not parent or scan.tree.get(parent) == FOLDER)
        if not (in_place and can_carry(path) and re.fullmatch(shape, content)):
            raise nonsense
        scan.tree[path], scan.sizes[path] = Node(kind, content), size


def _batches(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[at : at + _AT_ONCE] for at in range(0, len(items), _AT_ONCE)]


async def _in_lanes(
    items: Sequence[T],
    size_of: Callable[[T], int],
    work: Callable[[Sequence[T]], Coroutine[Any, Any, None]],
) -> None:
    """Small files wait on the store, so many go at once. Large ones take memory, so they queue."""

    async def lane(share: Sequence[T]) -> None:
        for batch in _batches(share):
            await work(batch)

    small = [item for item in items if size_of(item) < _LARGE_BYTES]
    count = min(_LANES, len(small) // 4 + 1)
    try:
        async with asyncio.TaskGroup() as lanes:
            lanes.create_task(lane([item for item in items if size_of(item) >= _LARGE_BYTES]))
            for number in range(count):
                lanes.create_task(lane(small[number::count]))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
