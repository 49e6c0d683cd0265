"""A recording on disk. Only whole lines count, so a worker may die in the middle of one."""

import json
import mmap
import os
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

from stayline.protocol.errors import NotFound
from stayline.protocol.places import CHUNK_BYTES, Download
from stayline.store.disk import require_room
from stayline.workspace.replay import entries

MAX_BYTES = 128 * 2**20
_FIRST_FRAME_S, _DOUBLINGS = 0.25, 7


@dataclass(frozen=True, slots=True)
class Mark:
    """How many of an instance's entries have been kept."""

    instance_id: str
    taken: int = 0
    full: bool = False


class Recording:
    def __init__(self, folder: Path) -> None:
        self._path, self._mark = folder / "replay.jsonl", folder / "replay.mark"

    def exists(self) -> bool:
        return self._path.exists()

    def create(self, session_id: str) -> None:
        if not self.exists():
            with suppress(FileExistsError), self._path.open("xb") as file:
                file.write(entries.header(session_id))

    def frame_s(self) -> float:
        """Frames thin out as it fills, so that an animation cannot use it up in minutes."""
        return float(_FIRST_FRAME_S * 2 ** (_DOUBLINGS * self._path.stat().st_size // MAX_BYTES))

    def mark(self, instance_id: str) -> Mark:
        with suppress(FileNotFoundError, ValueError):
            found = Mark(*json.loads(self._mark.read_bytes()))
            if found.instance_id == instance_id or found.full:
                return found
        return Mark(instance_id)

    def append(self, lines: Sequence[bytes], instance_id: str, taken: int) -> None:
        """One writer at a time."""
        require_room(self._path.parent, sum(map(len, lines)))
        last, full = entries.notice("full"), False
        with self._path.open("r+b") as file:
            file.seek(self._size())
            for line in lines:
                if full := file.tell() + len(line) + len(last) > MAX_BYTES:
                    file.write(last)
                    break
                file.write(line)
        draft = self._mark.with_suffix(".draft")
        draft.write_text(json.dumps(astuple(Mark(instance_id, taken, full))))
        draft.replace(self._mark)

    def read(self) -> Download:
        if not self.exists():
            raise NotFound(
                "This session has no replay. Make it with Workspace(enable_browser_replay=True), "
                "and start it."
            )
        size = self._size()

        async def chunks() -> AsyncGenerator[bytes, None]:
            with self._path.open("rb") as file:
                while chunk := file.read(min(CHUNK_BYTES, size - file.tell())):
                    yield chunk

        return Download(size, chunks())

    def _size(self) -> int:
        with self._path.open("rb") as file:
            if not os.fstat(file.fileno()).st_size:
                return 0
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                return content.rfind(b"\n") + 1
