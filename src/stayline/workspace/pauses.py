"""Whether a workspace is paused. It is on disk, since any worker may have a call waiting in it."""

import time
from contextlib import suppress
from pathlib import Path


class Pauses:
    def __init__(self, folder: Path) -> None:
        self._begun, self._frozen, self._ended = (
            folder / name for name in ("pausing", "paused", "resumed")
        )

    @property
    def begun(self) -> bool:
        """Some of its processes may stand still."""
        return self._begun.exists() or self.frozen

    @property
    def frozen(self) -> bool:
        return self._frozen.exists()

    def since_s(self) -> float:
        """How long it has been since it was last frozen."""
        if self.frozen:
            return 0
        with suppress(FileNotFoundError):
            return max(time.time() - self._ended.stat().st_mtime, 0)
        return float("inf")

    def begin(self) -> None:
        """Also while it is being thawed, which has deadlines of its own."""
        self._begun.touch()
        self._thaw()

    def complete(self) -> None:
        self._begun.replace(self._frozen)

    def end(self) -> None:
        self._thaw()
        self._begun.unlink(missing_ok=True)

    def _thaw(self) -> None:
        with suppress(FileNotFoundError):
            self._frozen.replace(self._ended)
            self._ended.touch()
