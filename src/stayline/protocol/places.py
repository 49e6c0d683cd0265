"""Where a stream of bytes can come from or go to."""

from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass
from typing import Literal

CHUNK_BYTES = 2**18
Chunks = AsyncIterator[bytes]
ReplayFormat = Literal["html", "jsonl"]


@dataclass(frozen=True, slots=True)
class WorkspaceFile:
    session_id: str
    path: str
    append: bool = False
    mode: int | None = None


@dataclass(frozen=True, slots=True)
class ContextFile:
    context: str
    path: str


@dataclass(frozen=True, slots=True)
class ShownFile:
    session_id: str
    file_id: str


@dataclass(frozen=True, slots=True)
class Replay:
    session_id: str
    format: ReplayFormat


Destination = WorkspaceFile | ContextFile
OnNode = WorkspaceFile | ShownFile | Replay
Source = OnNode | ContextFile


@dataclass(frozen=True, slots=True)
class Download:
    """`chunks` raises rather than end short. Close it if you leave early."""

    size: int
    chunks: AsyncGenerator[bytes, None]


async def take(chunks: Chunks, size: int) -> bytes:
    """At least `size` bytes, unless the stream ends first."""
    taken = bytearray()
    while len(taken) < size and (chunk := await anext(chunks, None)) is not None:
        taken += chunk
    return bytes(taken)
