"""What the server asks of the daemon, as against what a user does."""

from __future__ import annotations

import os
import signal
import threading
import time

from . import clock, env, files
from .wire import VERSION, Peer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_servers = threading.Condition()
_attending = 0
_orphan_s = 30.0
_booted = False
_kept_in_tmp: list[str] = []


def watch_for_server() -> None:
    """A workspace that no server comes back to ends itself. Its files stay."""

    def watch() -> None:
        with _servers:
            while _servers.wait_for(lambda: _attending, _orphan_s):
                _servers.wait_for(lambda: not _attending)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def attend(
    peer: Peer,
    variables: dict[str, str],
    python: dict[str, Any] | None,
    proxy_port: int | None,
    orphan_s: float,
) -> None:
    """The server holds this connection open. The first one sets the workspace up."""
    global _attending, _booted, _orphan_s
    with _servers:
        if not _booted:
            _boot(variables, python, proxy_port)
        _booted, _attending, _orphan_s = True, _attending + 1, orphan_s
        _servers.notify()
    try:
        peer.answer({"version": VERSION})
        peer.socket.recv(1)
    finally:
        with _servers:
            _attending -= 1
            _servers.notify()


def _boot(variables: dict[str, str], python: dict[str, Any] | None, proxy_port: int | None) -> None:
    env.variables.update(variables)
    if proxy_port:
        from . import net

        net.listen(proxy_port)
    if os.listdir("/tmp"):
        files.discard_drafts()
        _empty("/tmp")
    if python:
        from . import venv

        venv.prepare(**python)


def keep_in_tmp(folders: list[str]) -> None:
    """Before the first `attend`, which empties the rest."""
    _kept_in_tmp.extend(folders)


def _empty(folder: str) -> None:
    if folder in _kept_in_tmp:
        return
    for path in (f"{folder}/{name}" for name in os.listdir(folder)):
        try:
            if any(f"{kept}/".startswith(f"{path}/") for kept in _kept_in_tmp):
                if not os.path.islink(path):
                    _empty(path)
            else:
                files.remove(path)
        except OSError:
            continue


def pause(by_signal: bool) -> None:
    clock.stop()
    if by_signal:
        _signal_all(signal.SIGSTOP)


def resume(by_signal: bool) -> None:
    if by_signal:
        _signal_all(signal.SIGCONT)
    clock.start()


def end_processes() -> None:
    """Afterwards the files hold still."""
    deadline = time.monotonic() + 5
    while _signal_all(signal.SIGKILL) and time.monotonic() < deadline:
        time.sleep(0.002)


def _signal_all(number: int) -> bool:
    """The kernel does this in one step, so no fork slips through."""
    try:
        os.kill(-1, number)
    except ProcessLookupError:
        return False
    return True


OPERATIONS = {f.__name__: f for f in (attend, keep_in_tmp, pause, resume, end_processes)}
