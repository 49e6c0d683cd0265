"""Work that grows with a session, done so that the worker's calls do not wait for it.

It stays on the event loop, and gives way often. On a thread, it would make the loop wait for the
interpreter's lock after every system call.
"""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_SLICE_CHARS = 20_000  # A few milliseconds of masking, which is the slowest work.
_ITEM_CHARS = 100  # What any item costs, beyond its text.
_LARGE_CHARS = 50_000


async def map_in_slices(
    work: Callable[[T], R], items: Iterable[T], size: Callable[[T], int] = lambda _: 0
) -> list[R]:
    """`size` counts an item's characters."""
    results, spent = [], 0
    for item in items:
        if spent > _SLICE_CHARS:
            spent = 0
            await asyncio.sleep(0)
        chars = size(item)
        results.append(await without_delaying(partial(work, item), chars))
        spent += chars + _ITEM_CHARS
    return results


async def without_delaying(work: Callable[[], R], chars: int) -> R:
    """Work that is too large for one slice, and cannot be divided, does go to a thread."""
    return await asyncio.to_thread(work) if chars > _LARGE_CHARS else work()
