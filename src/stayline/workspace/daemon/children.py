"""Starts processes, reaps them all as the first process must, and kills whole trees."""

from __future__ import annotations

import errno
import os
import resource
import signal
import threading

from . import clock, env
from .files import whole
from .wire import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

SHELL = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
# Linux no longer uses this limit, but still passes it to every descendant. So a value in it marks
# a tree, however its members fork, change session or clear their environment.
_RLIMIT_LOCKS = 10
_FIRST_MARK = 2**40
_TIDY_S = 1
# When memory runs out, the kernel is to pick one of these, and not the daemon.
_PREAMBLE = 'echo 1000 2>/dev/null >/proc/self/oom_score_adj; cd "$0" && exec "$@"'

_lock = threading.Condition()
_on_exit: dict[int, Callable[[int], None]] = {}
_spawned = 0


class Child:
    """`files` are `posix_spawn` actions. `on_exit` is called on the reaper's thread."""

    def __init__(
        self,
        argv: Sequence[str],
        cwd: str,
        variables: dict[str, str],
        files: Sequence[tuple[Any, ...]],
        on_exit: Callable[[int], None],
    ) -> None:
        global _spawned
        if not os.path.isdir(whole(cwd)):
            raise Refusal("file_missing", f"cwd: there is no folder {cwd}. Make it first.")
        with _lock:
            if not _spawned:
                start_thread(_reap)
            _spawned += 1
            self._mark = _FIRST_MARK + _spawned
            resource.setrlimit(_RLIMIT_LOCKS, (self._mark, resource.RLIM_INFINITY))
            try:
                self.pid = os.posix_spawn(
                    "/bin/sh",
                    ["sh", "-c", _PREAMBLE, whole(cwd), *argv],
                    env.variables | variables,
                    file_actions=files,
                    setsid=True,
                    setsigdef=(signal.SIGPIPE, signal.SIGXFSZ, signal.SIGHUP, signal.SIGQUIT),
                    setsigmask=(),
                )
            except BlockingIOError:
                raise _out_of_processes() from None
            _on_exit[self.pid] = self._on_exit = on_exit
            _lock.notify()

    def kill(self, number: int = signal.SIGKILL) -> None:
        """For SIGKILL the tree is stopped first, or a fork loop would refill each free slot."""
        _send(self._stopped() if number == signal.SIGKILL else self.tree(), number)

    def terminate(self) -> None:
        """With a moment to tidy up: git, for one, would otherwise leave its repository locked."""
        tree = self._stopped()  # Or a shell could see its child end, and start the next.
        _send(tree, signal.SIGTERM)
        _send(tree, signal.SIGCONT)
        clock.until(lambda: not self.tree(), _TIDY_S)
        self.kill()

    def _stopped(self) -> set[int]:
        found: set[int] = set()
        while fresh := self.tree() - found:
            found |= fresh
            _send(fresh, signal.SIGSTOP)
        return found

    def tree(self) -> set[int]:
        """While the first process lives, its session counts too, since `ulimit` can wipe a mark."""
        members = set()
        session = self.pid if _on_exit.get(self.pid) is self._on_exit else None
        for pid in (int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"):
            try:
                if (
                    resource.prlimit(pid, _RLIMIT_LOCKS)[0] == self._mark
                    or os.getsid(pid) == session
                ):
                    members.add(pid)
            except OSError:
                continue
        return members


def start_thread(work: Callable[[], object]) -> None:
    try:
        threading.Thread(target=work, daemon=True).start()
    except RuntimeError:
        raise _out_of_processes() from None


def _out_of_processes() -> OSError:
    return BlockingIOError(errno.EAGAIN, "The workspace is out of processes")


def _send(pids: set[int], number: int) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except ProcessLookupError:
            continue


def _reap() -> None:
    while True:
        try:
            pid, status = os.wait()
        except ChildProcessError:
            with _lock:
                _lock.wait_for(lambda: _on_exit)
            continue
        with _lock:
            tell = _on_exit.pop(pid, None)
        if tell:
            code = os.waitstatus_to_exitcode(status)
            tell(code if code >= 0 else 128 - code)
