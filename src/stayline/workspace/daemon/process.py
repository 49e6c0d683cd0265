"""A process whose input and output the daemon looks after: a command, or a terminal."""

from __future__ import annotations

import codecs
import os
import select
import threading

from . import clock
from .children import Child, start_thread
from .output import Ends, Ring
from .wire import Peer, Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_READ_BYTES = 2**16
_MAX_PIPE_BYTES = 2**20  # A program can make its pipe this large.
_MAX_UNSENT_BYTES = 8 * 2**20
_KEPT_AFTER_EXIT = 32


class Process:
    """It takes over `outputs` and `input_fd`. It has ended when it exits, not when they close."""

    def __init__(
        self,
        command: str,
        spawn: Callable[[Callable[[int], None]], Child],
        outputs: dict[int, str],
        input_fd: int,
        *,
        whole_input: bytes | None = None,
        timeout: float | None = None,
        max_output: int = 64,
        lossless: bool = False,
        binary: bool = False,
        asker: Peer | None = None,
    ) -> None:
        self.id, self.command = os.urandom(6).hex(), command
        self.changed = threading.Condition()
        self.exit_code: int | None = None
        self.input_fd: int | None = input_fd
        self._outputs, self._lossless, self._asker = outputs, lossless, asker
        self._ring, self._ends = Ring(), {name: Ends(max_output) for name in outputs.values()}
        decoder = codecs.getincrementaldecoder("latin-1" if binary else "utf-8")
        self._decoders = {name: decoder("replace") for name in self._ends}
        self._unsent, self._close_input = bytearray(whole_input or b""), whole_input is not None
        self._exited: int | None = None
        self._began = self.ended = clock.now()
        self._deadline = timeout and self._began + timeout
        self._timed_out = False
        self._wake: int | None = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        try:
            for fd in (*outputs, input_fd):
                os.set_blocking(fd, False)
            self.child = spawn(self._on_exit)
            start_thread(self._pump)
        except BaseException:
            if hasattr(self, "child"):
                self.child.kill()
            self._close()
            raise

    def summary(self) -> dict[str, Any]:
        pid, command = self.child.pid, self.command[:1000]
        return {"id": self.id, "pid": pid, "command": command, "exit_code": self.exit_code}

    def send(self, data: bytes, close: bool = False) -> None:
        with self.changed:
            if self.input_fd is None or self._close_input:
                if data:
                    raise Refusal("wrong_state", "The process has ended, or closed its input.")
            elif len(self._unsent) > _MAX_UNSENT_BYTES:
                raise Refusal("limit_reached", "The process is not reading. Send the rest later.")
            self._unsent += data
            self._close_input |= close
            self._nudge()

    def read(self, after: int, wait: float) -> tuple[list[tuple[str, bytes]], dict[str, Any]]:
        with self.changed:
            self._ring.after(after, forget=self._lossless)
            self._nudge()
            self.changed.wait_for(
                lambda: self._ring.end > after or self.exit_code is not None, wait
            )
            chunks, skipped = self._ring.after(after, forget=False)
            return chunks, {
                "cursor": self._ring.end,
                "skipped": skipped,
                "exit_code": self.exit_code,
            }

    def result(self, wait: float | None) -> dict[str, Any] | None:
        with self.changed:
            if not self.changed.wait_for(lambda: self.exit_code is not None, wait):
                return None
        return {
            **{name: ends.text() for name, ends in self._ends.items()},
            "exit_code": self.exit_code,
            "timed_out": self._timed_out,
            "truncated": any(ends.truncated for ends in self._ends.values()),
            "duration_ms": round((self.ended - self._began) * 1000),
        }

    def _on_exit(self, code: int) -> None:
        with self.changed:
            self._exited = code
            self._nudge()

    def _nudge(self) -> None:
        if self._wake is not None:
            os.eventfd_write(self._wake, 1)

    def _pump(self) -> None:
        while self._exited is None:
            self._step()
        for fd in list(self._outputs):  # What it wrote last is still in the pipe.
            left = _MAX_PIPE_BYTES
            while left > 0 and (taken := self._take(fd)):
                left -= taken
        with self.changed:
            self.exit_code, self.ended, self._deadline = self._exited, clock.now(), None
            self._lossless, self._asker = False, None
            self._shut_input()
            self.changed.notify_all()
        while self._outputs:  # Its children may go on, and must not be killed by a closed pipe.
            self._step()
        self._close()

    def _step(self) -> None:
        assert self._wake is not None
        waiting = select.poll()
        waiting.register(self._wake, select.POLLIN)
        with self.changed:
            if self._close_input and not self._unsent:
                self._shut_input()
            if self._unsent and self.input_fd is not None:
                waiting.register(self.input_fd, select.POLLOUT)
            for fd in () if self._lossless and self._ring.nearly_full else self._outputs:
                waiting.register(fd, select.POLLIN)
        if self._asker:
            waiting.register(self._asker.socket, select.POLLIN)
        left = max(self._deadline - clock.now(), 0) if self._deadline else None
        for fd, _ in waiting.poll(left and left * 1000):
            if fd == self._wake:
                os.eventfd_read(fd)
            elif self._asker and fd == self._asker.socket.fileno():
                if self._asker.called_off():
                    self.child.terminate()
                self._asker = None
            elif fd == self.input_fd:
                self._give(fd)
            else:
                self._take(fd)
        if self._deadline and clock.now() >= self._deadline and self._exited is None:
            self._timed_out, self._deadline = True, None
            self.child.kill()

    def _take(self, fd: int) -> int:
        try:
            data = os.read(fd, _READ_BYTES)
        except BlockingIOError:
            return 0
        except OSError:  # How a terminal ends.
            data = b""
        name = self._outputs[fd]
        if self.exit_code is None:
            with self.changed:
                self._ends[name].add(data)
                # A command's chunks are sent as text, so none may end inside a character.
                whole = (
                    data if name == "pty" else self._decoders[name].decode(data, not data).encode()
                )
                if whole:
                    self._ring.add(name, whole, keep_all=self._lossless)
                    self.changed.notify_all()
        if not data:
            del self._outputs[fd]
            os.close(fd)
        return len(data)

    def _give(self, fd: int) -> None:
        with self.changed:
            try:
                del self._unsent[: os.write(fd, self._unsent[:_READ_BYTES])]
            except BlockingIOError:
                return
            except OSError:
                self._shut_input()

    def _shut_input(self) -> None:
        if self.input_fd is not None:
            os.close(self.input_fd)
        self.input_fd = None
        self._unsent.clear()

    def _close(self) -> None:
        with self.changed:
            self._shut_input()
            for fd in (*self._outputs, self._wake):
                if fd is not None:
                    os.close(fd)
            self._wake = None


class Table:
    """Processes by id: all that run, and the latest that have ended."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._processes: dict[str, Process] = {}

    def add(self, process: Process) -> dict[str, Any]:
        ended = [p for p in list(self._processes.values()) if p.exit_code is not None]
        for old in sorted(ended, key=lambda p: p.ended)[:-_KEPT_AFTER_EXIT]:
            self._processes.pop(old.id, None)
        self._processes[process.id] = process
        return process.summary()

    def get(self, id_: str) -> Process:
        if process := self._processes.get(id_):
            return process
        raise Refusal("not_found", f"There is no {self._kind} '{id_}'. List them to see the ids.")

    def listing(self) -> dict[str, Any]:
        return {"processes": [process.summary() for process in list(self._processes.values())]}
