"""A file lock among all the workers of a node."""

import asyncio
import fcntl
import json
import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO

from stayline.config.log import log
from stayline.protocol.errors import Unavailable
from stayline.workspace.bubblewrap.instance import identify

FROZEN_S = 5
_BEAT_S, _POLL_S = 0.5, 0.02


@asynccontextmanager
async def node_lock(path: Path, *, expendable: bool) -> AsyncIterator[None]:
    """Waits for as long as the holder shows signs of life.

    A holder that froze would go on where it was if it woke, so its lock cannot be taken from it.
    An `expendable` one, whose calls other workers can take, is killed instead.
    """
    with await _acquire(path) as lock:
        beating = asyncio.create_task(_beat(lock))
        try:
            with suppress(OSError):  # A full disk must not keep anyone from deleting.
                lock.truncate(0)
                lock.write(json.dumps(identify(os.getpid()) if expendable else None).encode())
            yield
        finally:
            beating.cancel()
            path.unlink(missing_ok=True)  # noqa: ASYNC240


async def _acquire(path: Path) -> IO[bytes]:
    while True:
        lock = path.open("a+b", buffering=0)
        try:
            await _wait_for(lock)
        except BaseException:
            lock.close()
            raise
        if os.fstat(lock.fileno()).st_nlink:  # Or else it went with the last holder.
            return lock
        lock.close()


async def _wait_for(lock: IO[bytes]) -> None:
    last_beat, silent_s = 0, 0.0  # Counted in polls, so that a stall of our own adds nothing.
    while True:
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        beat = os.fstat(lock.fileno()).st_mtime_ns
        last_beat, silent_s = beat, silent_s + _POLL_S if beat == last_beat else 0
        if silent_s > FROZEN_S:
            _end_holder(lock)
            silent_s = 0
        await asyncio.sleep(_POLL_S)


def _end_holder(lock: IO[bytes]) -> None:
    with suppress(ValueError, TypeError, OSError):
        pid, birth = json.loads(os.pread(lock.fileno(), 256, 0))
        if pid != os.getpid() and identify(pid) == (pid, birth):
            log.error("A worker froze while it changed a workspace, and is being killed", pid=pid)
            return os.kill(pid, signal.SIGKILL)
    raise Unavailable("A process that has frozen is changing the workspace. End it, and try again.")


async def _beat(lock: IO[bytes]) -> None:
    while True:
        await asyncio.sleep(_BEAT_S)
        with suppress(OSError):
            os.utime(lock.fileno())
