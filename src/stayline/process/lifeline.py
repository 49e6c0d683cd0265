"""Ties a child's life to its parent's. It imports little, so that a child can use it first."""

import ctypes
import os
import signal
import sys
import threading
import time

_PARENT_VARIABLE = "STAYLINE_PARENT"
_PR_SET_PDEATHSIG = 1
_LOOK_S = 0.2


def for_child() -> dict[str, str]:
    """To add to a child's environment. Start the child from a thread that outlives it."""
    return {_PARENT_VARIABLE: str(os.getpid())}


def signal_when_orphaned(number: int) -> None:
    """On Linux the kernel sends it, so it comes even to a process that is stopped or hung."""
    if not (parent := os.getenv(_PARENT_VARIABLE)):
        return

    def watch() -> None:
        while os.getppid() == int(parent):
            time.sleep(_LOOK_S)
        os.kill(os.getpid(), number)

    if sys.platform != "linux":
        threading.Thread(target=watch, daemon=True).start()
        return
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, number)
    if os.getppid() != int(parent):  # It went while Python was starting.
        signal.raise_signal(number)
