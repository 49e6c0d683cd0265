"""What a supervisor runs as a worker. It starts and ends without taking CPU from calls.

Importing takes seconds of a core, just when the other workers have extra calls. A process without
privileges cannot raise its priority again, but on Linux each thread has its own. So a thread
imports at a low one, and if that starves, the main thread runs the program anew in a hurry.
"""

import os
import signal
import sys
import threading
import time
from contextlib import suppress

from stayline.process.lifeline import signal_when_orphaned

_HURRY = "--hurry"
_NICE = 12
_LOOK_S, _LEAST_SHARE = 5, 0.1


def _give_way() -> None:
    if sys.platform == "linux":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _NICE)


def _load() -> None:
    _give_way()
    with suppress(Exception):  # The main thread meets the same error, and reports it.
        from stayline.cli import _worker  # noqa: F401
        from stayline.server.process.warming import warm

        warm()


def _load_on_spare_time() -> None:
    (loading := threading.Thread(target=_load, daemon=True)).start()
    while loading.is_alive():
        used_s = time.process_time()
        loading.join(_LOOK_S)
        if loading.is_alive() and time.process_time() - used_s < _LOOK_S * _LEAST_SHARE:
            os.execv(sys.executable, [*sys.orig_argv, _HURRY])


if __name__ == "__main__":
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal_when_orphaned(signal.SIGKILL)  # Or it would keep the port from the next supervisor.
    try:
        if _HURRY not in sys.argv:
            _load_on_spare_time()
        from stayline.cli._worker import serve_supervised

        serve_supervised(*sys.argv[1:3])
    except KeyboardInterrupt:
        sys.exit(130)
    _give_way()
