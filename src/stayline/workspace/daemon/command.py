"""Shell commands: one process for each, so that nothing one does can hang the next."""

from __future__ import annotations

import os

from .children import SHELL, Child
from .process import Process, Table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .wire import Peer

_background = Table("command")


def _launch(
    command: str, cwd: str, env: dict[str, str], stdin: str | None, **options: Any
) -> Process:
    (its_in, our_in), (our_out, its_out), (our_err, its_err) = os.pipe(), os.pipe(), os.pipe()
    its = (its_in, its_out, its_err)
    files = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(its)]
    try:
        return Process(
            command,
            lambda on_exit: Child([SHELL, "-c", command], cwd, env, files, on_exit),
            {our_out: "stdout", our_err: "stderr"},
            our_in,
            whole_input=None if stdin is None else stdin.encode(),
            **options,
        )
    finally:
        for fd in its:
            os.close(fd)


def run(peer: Peer, **request: Any) -> dict[str, Any] | None:
    return None if peer.called_off() else _launch(asker=peer, **request).result(wait=None)


def start(**request: Any) -> dict[str, Any]:
    return _background.add(_launch(**request))


def read(id: str, after: int, wait: float) -> dict[str, Any]:
    chunks, progress = _background.get(id).read(after, wait)
    return {"chunks": [{"stream": s, "text": data.decode()} for s, data in chunks], **progress}


def wait(id: str, wait: float) -> dict[str, Any]:
    return {"result": _background.get(id).result(wait)}


def send_stdin(id: str, data: str, close: bool) -> None:
    from base64 import urlsafe_b64decode

    _background.get(id).send(urlsafe_b64decode(data), close)


def kill(id: str, signal: int) -> None:
    _background.get(id).child.kill(signal)


OPERATIONS = {f.__name__: f for f in (run, start, read, wait, send_stdin, kill)} | {
    "list": _background.listing
}
