"""Terminals."""

import fcntl
import os
import struct
import termios
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Any

from .children import SHELL, Child
from .process import Process, Table

_terminals = Table("terminal")


def create(
    command: str | None, cols: int, rows: int, cwd: str, env: dict[str, str]
) -> dict[str, Any]:
    ours, its = os.openpty()
    _set_size(ours, cols, rows)
    files = [  # Opened by a session's leader, it becomes the controlling terminal.
        (os.POSIX_SPAWN_OPEN, 0, os.ttyname(its), os.O_RDWR, 0),
        (os.POSIX_SPAWN_DUP2, 0, 1),
        (os.POSIX_SPAWN_DUP2, 0, 2),
    ]
    argv = [SHELL, "-c", command] if command else [SHELL, "-i"]
    variables = {"TERM": "xterm-256color", **env}
    try:
        process = Process(
            command or SHELL,
            lambda on_exit: Child(argv, cwd, variables, files, on_exit),
            {ours: "pty"},
            os.dup(ours),
        )
    finally:
        os.close(its)
    return _terminals.add(process)


def read(id: str, after: int, wait: float) -> dict[str, Any]:
    chunks, progress = _terminals.get(id).read(after, wait)
    return {"data": urlsafe_b64encode(b"".join(data for _, data in chunks)).decode(), **progress}


def send(id: str, data: str) -> None:
    _terminals.get(id).send(urlsafe_b64decode(data))


def resize(id: str, cols: int, rows: int) -> None:
    terminal = _terminals.get(id)
    with terminal.changed:
        if terminal.input_fd is not None:
            _set_size(terminal.input_fd, cols, rows)


def kill(id: str) -> None:
    _terminals.get(id).child.kill()


def _set_size(fd: int, cols: int, rows: int) -> None:
    fcntl.ioctl(fd, termios.TIOCSWINSZ, struct.pack("HHHH", rows, cols, 0, 0))


OPERATIONS = {f.__name__: f for f in (create, read, send, resize, kill)} | {
    "list": _terminals.listing
}
