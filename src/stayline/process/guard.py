"""Runs someone else's program, and ends it and its children if our process dies first.

It runs as a script that leads a process group, so it imports nothing of Stayline's.
"""

import os
import signal
import subprocess
import sys
import threading
import time

_LOOK_S = 0.2
_GRACE_S = 2


def guarded(command: list[str]) -> list[str]:
    """Start it in a session of its own. On Windows a job object does this work."""
    if sys.platform == "win32":
        return command
    return [sys.executable, "-I", "-S", __file__, str(os.getpid()), *command]


def _run(parent: int, command: list[str]) -> int:
    signal.signal(signal.SIGTERM, lambda *_: None)  # What is sent to the group is for the program.
    program = subprocess.Popen(command)
    os.closerange(0, 2)  # Or neither side would see the other close its end.
    (ended := threading.Thread(target=program.wait)).start()
    while ended.is_alive() and os.getppid() == parent:
        ended.join(_LOOK_S)
    if os.getppid() != parent:
        os.killpg(0, signal.SIGTERM)
        time.sleep(_GRACE_S)
        os.killpg(0, signal.SIGKILL)
    return program.returncode


if __name__ == "__main__":
    sys.exit(_run(int(sys.argv[1]), sys.argv[2:]))
