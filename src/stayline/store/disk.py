"""Room on the data folder's disk, where the journal comes first.

What is large leaves some of the disk free. But a workspace's disk is sparse, and other programs
write too, so the journal also has a reserve that is allocated to it.
"""

import errno
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

NO_ROOM = (
    "The data folder's disk is nearly full, and the rest is kept for the journal. Delete sessions, "
    "contexts or images, or make the disk larger"
)
_KEPT_FREE_BYTES = 256 * 2**20
_RESERVE_BYTES = 64 * 2**20
_MOST_OF_DISK = 16  # On a small disk, each of those is a sixteenth of it.
_SLACK_BYTES = 2**20


def spare_bytes(folder: Path) -> int:
    """How much may yet be written there by anything but the journal."""
    total, _, free = shutil.disk_usage(folder)
    return free - min(_KEPT_FREE_BYTES, total // _MOST_OF_DISK)


def require_room(folder: Path, size: int) -> None:
    if spare_bytes(folder) < size:
        raise OSError(errno.ENOSPC, NO_ROOM)


class Reserve:
    """Blocks that nobody else can take. Their file has no name, so it goes with the process."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._size = folder, 0
        self._full_size = min(_RESERVE_BYTES, shutil.disk_usage(folder).total // _MOST_OF_DISK)
        self._file: IO[bytes] | None = None
        self._spent = False

    @property
    def spent(self) -> bool:
        """A release was refused, and the disk has had no room since."""
        with suppress(OSError):
            self._spent = self._spent and shutil.disk_usage(self._folder).free < _SLACK_BYTES
        return self._spent

    def refill(self) -> None:
        """With as much as the disk has. It costs nothing while the reserve is whole."""
        if self._size == self._full_size or not hasattr(os, "posix_fallocate"):
            return
        with suppress(OSError):
            free = shutil.disk_usage(self._folder).free
            if (size := min(self._full_size, self._size + free - _SLACK_BYTES)) > self._size:
                self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
                os.posix_fallocate(self._file.fileno(), 0, size)
                self._size = size

    def release(self, size: int, *, to_delete: bool) -> bool:
        """Whether any was left. The last quarter is for deleting, which makes room."""
        left = max(self._size - size, 0 if to_delete else self._full_size // 4)
        if not self._file or left >= self._size:
            self._spent = True
            return False
        self._size = self._file.truncate(left)
        return True

    def close(self) -> None:
        if self._file:
            self._file.close()
