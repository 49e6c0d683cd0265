"""Sharing the machine's cores between the three models."""

import os
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()
_yielding: "weakref.WeakSet[subprocess.Popen[bytes]]" = weakref.WeakSet()
_speech_jobs = 0


def available() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def speech_threads() -> int:
    return min(available(), 4)


def think_threads() -> int:
    return min(available(), 8)


def limit_spinning() -> None:
    """Call before OpenMP loads. Its idle threads spin, on cores that the next stage needs."""
    # Not 0, which would cost a wake-up at each of a token's hundreds of barriers.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    os.environ.setdefault("KMP_BLOCKTIME", "0")


def give_way_to_speech(process: "subprocess.Popen[bytes]", threads: int) -> None:
    """Has the process paused during speech work, unless there are cores enough for both."""
    if threads + speech_threads() > available():
        with _lock:
            _yielding.add(process)


def is_paused(process: "subprocess.Popen[bytes]") -> bool:
    with _lock:
        return _speech_jobs > 0 and process in _yielding


@contextmanager
def for_speech() -> Iterator[None]:
    """Marks work that a caller is waiting on. The rest of a reply's text can come later."""
    _count_speech_jobs(+1)
    try:
        yield
    finally:
        _count_speech_jobs(-1)


def _count_speech_jobs(change: int) -> None:
    global _speech_jobs
    with _lock:
        _speech_jobs += change
        if sys.platform != "win32":
            for process in _yielding:
                process.send_signal(signal.SIGSTOP if _speech_jobs else signal.SIGCONT)
