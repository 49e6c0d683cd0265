"""Two bounded ways to keep what a process prints."""

from collections import deque

_CHUNK_COST = 64
_RING_BYTES = 2**20


class Ends:
    """The start and the end of a stream."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head, self._tail, self._size = bytearray(), bytearray(), 0

    @property
    def truncated(self) -> bool:
        return self._size > 2 * self._half

    def add(self, data: bytes) -> None:
        self._size += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._half]

    def text(self) -> str:
        gap = f"\n[{self._size - 2 * self._half} bytes left out]\n" if self.truncated else ""
        return (self._head + gap.encode() + self._tail).decode(errors="replace")


class Ring:
    """The latest chunks, numbered, so that any number of readers can come and go."""

    def __init__(self) -> None:
        self.end = 0
        self._chunks: deque[tuple[str, bytes]] = deque()
        self._size = 0

    @property
    def nearly_full(self) -> bool:
        return self._size > _RING_BYTES // 4

    def add(self, stream: str, data: bytes, *, keep_all: bool) -> None:
        self._chunks.append((stream, data))
        self._size, self.end = self._size + len(data) + _CHUNK_COST, self.end + 1
        while self._size > _RING_BYTES and not keep_all:
            self._drop_oldest()

    def after(self, cursor: int, *, forget: bool) -> tuple[list[tuple[str, bytes]], bool]:
        """The chunks since the cursor, and whether some are gone. `forget` drops those before."""
        while forget and self._chunks and self.end - len(self._chunks) < cursor:
            self._drop_oldest()
        first = self.end - len(self._chunks)
        return list(self._chunks)[max(cursor - first, 0) :], cursor < first

    def _drop_oldest(self) -> None:
        self._size -= len(self._chunks.popleft()[1]) + _CHUNK_COST
