"""Gives up what privilege it has, then serves each connection on a thread."""

from __future__ import annotations

import errno
import os
import resource
import signal
import socket
import threading
import time
from importlib import import_module

from .env import WRITABLE
from .wire import Peer, Refusal

LISTENER_FD = 3
_PR_SET_DUMPABLE = 4
_FILE_ERRORS = {
    errno.ENOENT: ("file_missing", ""),
    errno.EEXIST: ("file_exists", ""),
    errno.EACCES: ("file_denied", ""),
    errno.EPERM: ("file_denied", ""),
    errno.EROFS: ("file_denied", f" Write in {', '.join(WRITABLE[:-1])} or {WRITABLE[-1]}."),
    errno.ENOSPC: ("limit_reached", " Delete files, or raise the workspace's disk_mb."),
    errno.EAGAIN: ("limit_reached", " Kill some processes, or raise the workspace's limit."),
    errno.ENOTEMPTY: ("invalid_request", " Pass recursive to delete all that is in it."),
    errno.EISDIR: ("invalid_request", ""),
    errno.ENOTDIR: ("invalid_request", ""),
    errno.ELOOP: ("invalid_request", ""),
    errno.E2BIG: ("invalid_request", " Put a long command or variable in a file."),
    errno.ENAMETOOLONG: ("invalid_request", ""),
}


def main(uid: int, max_processes: int) -> None:
    _confine(uid, max_processes)
    threading.stack_size(2**20)
    listener = socket.socket(fileno=LISTENER_FD)
    listener.set_inheritable(False)
    from . import system

    system.watch_for_server()
    while True:
        try:
            peer = Peer(listener.accept()[0])
        except OSError:  # Out of descriptors or memory, for now.
            time.sleep(0.05)
            continue
        try:
            threading.Thread(target=_serve, args=(peer,), daemon=True).start()
        except RuntimeError:  # A fork loop has every slot, and must still be killable.
            _serve(peer, alone=True)


def _confine(uid: int, max_processes: int) -> None:
    if os.getuid() != uid:
        os.setgroups([])
        os.setresgid(uid, uid, uid)
        os.setresuid(uid, uid, uid)  # Which also closes our memory to that user's processes.
    else:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    os.closerange(LISTENER_FD + 1, 2**20)
    # The first process gets no signal from inside, unless it has a handler for it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if max_processes:
        resource.setrlimit(resource.RLIMIT_NPROC, (max_processes, max_processes))
    os.umask(0o022)
    os.chdir("/workspace")


def _serve(peer: Peer, alone: bool = False) -> None:
    with peer.socket:
        try:
            try:
                _answer(peer, alone)
            except Refusal as refusal:
                peer.refuse(refusal.code, str(refusal))
            except OSError as error:
                code, fix = _FILE_ERRORS.get(error.errno or 0, ("workspace_failed", ""))
                subject = f"{error.filename[:1000]}: " if isinstance(error.filename, str) else ""
                peer.refuse(code, f"{subject}{error.strerror or error}.{fix}")
            except Exception as error:
                peer.refuse("workspace_failed", f"{type(error).__name__}: {error}")
        except OSError:
            pass  # The server has gone.


def _answer(peer: Peer, alone: bool) -> None:
    request = peer.request()
    service, _, verb = request["op"].partition(".")
    arguments = request["args"]
    try:
        known = import_module(f".{service}", __package__).OPERATIONS
        function = known[verb]
    except (ModuleNotFoundError, KeyError):
        message = "This workspace is older than the server. Stop the session and start it again."
        raise Refusal("unsupported", message) from None
    if alone and (service == "net" or verb in ("attend", "run")):  # Nobody else would be served.
        raise BlockingIOError(errno.EAGAIN, "The workspace is out of processes")
    if alone and "wait" in arguments:
        arguments["wait"] = min(arguments["wait"], 0.1)
    takes_peer = function.__code__.co_varnames[:1] == ("peer",)
    result = function(peer, **arguments) if takes_peer else function(**arguments)
    if not peer.answered:
        peer.answer(result)
