"""A process that runs cells, and the loop that follows it while one runs."""

import codecs
import json
import os
import select
import signal
import socket
from collections.abc import Sequence
from contextlib import suppress

from . import clock, env
from .cell import MAX_RESULT_BYTES, Cell, Json
from .children import Child
from .wire import Refusal

CHANNEL_FD = 3
_READ_BYTES = 2**16
_SEND_S = 10
# A signal that comes just as a cell starts is ignored, so there is a second one.
_ESCALATION = ((0.0, signal.SIGINT), (1.5, signal.SIGINT), (4.0, signal.SIGKILL))
_THREAD_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "RAYON")

_wake = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)


def wake() -> None:
    """Makes the one thread that follows interpreters look again."""
    os.eventfd_write(_wake, 1)


def wait(fds: Sequence[int], seconds: float | None) -> list[int]:
    waiting = select.poll()
    for fd in (_wake, *fds):
        waiting.register(fd, select.POLLIN)
    ready = [fd for fd, _ in waiting.poll(seconds and max(seconds, 0) * 1000)]
    if _wake in ready:
        os.eventfd_read(_wake)
    return [fd for fd in ready if fd != _wake]


def require(program: str, fix: str) -> None:
    folders = env.variables.get("PATH", "").split(":")
    if not any(os.access(f"{folder}/{program}", os.X_OK) for folder in folders):
        raise Refusal("missing_program", f"The workspace's image has no `{program}`. {fix}")


class Interpreter:
    """Beside its output it has a channel, for lines of JSON either way."""

    def __init__(self, argv: Sequence[str], threads: int, stdin: str = os.devnull) -> None:
        self.exit_code: int | None = None
        self._channel, its_channel = socket.socketpair()
        (our_out, its_out), (our_err, its_err) = os.pipe(), os.pipe()
        self._pipes = {our_out: "stdout", our_err: "stderr"}
        self._decoders = {
            fd: codecs.getincrementaldecoder("utf-8")("replace") for fd in self._pipes
        }
        self._listening, self._line = True, bytearray()
        files = [
            (os.POSIX_SPAWN_OPEN, 0, stdin, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, its_out, 1),
            (os.POSIX_SPAWN_DUP2, its_err, 2),
            (os.POSIX_SPAWN_DUP2, its_channel.fileno(), CHANNEL_FD),
        ]
        pools = {f"{name}_NUM_THREADS": str(threads) for name in _THREAD_POOLS}
        try:
            self._channel.settimeout(_SEND_S)
            for fd in self._pipes:
                os.set_blocking(fd, False)
            self.child = Child(argv, "/workspace", pools | env.variables, files, self._on_exit)
        except BaseException:
            self._release()
            raise
        finally:
            its_channel.close()
            os.close(its_out)
            os.close(its_err)

    def send(self, message: Json) -> None:
        try:
            self._channel.sendall(f"{json.dumps(message)}\n".encode())
        except OSError:
            self.child.kill()

    def follow(self, cell: Cell) -> Json | None:
        """Until it says that it is done, which is returned, or until it exits."""
        steps, done = list(_ESCALATION), None
        while done is None and self.exit_code is None:
            seconds: float | None = cell.check_time()
            if cell.stopped_at is not None:
                if steps and clock.now() >= cell.stopped_at + steps[0][0]:
                    self._signal(steps.pop(0)[1])
                seconds = cell.stopped_at + steps[0][0] - clock.now() if steps else None
            done = self.step(cell, seconds)
        self.drain(cell)
        return done

    def step(self, cell: Cell | None, seconds: float | None) -> Json | None:
        """With no cell, the output is dropped, so that a background thread is never blocked."""
        fds = [] if cell and cell.held_up else list(self._pipes)
        done = None
        for fd in wait(fds + [self._channel.fileno()] * self._listening, seconds):
            if fd in self._pipes:
                self._take(fd, cell)
            else:
                done = self._listen(cell)
        return done

    def drain(self, cell: Cell | None) -> None:
        for fd in list(self._pipes):
            for _ in range(4):
                if fd not in self._pipes or not self._take(fd, cell):
                    break

    def close(self) -> None:
        """All that it started ends with it."""
        self.child.kill()
        self._release()

    def _release(self) -> None:
        self._channel.close()
        while self._pipes:
            os.close(self._pipes.popitem()[0])

    def _on_exit(self, code: int) -> None:
        self.exit_code = code
        wake()

    def _signal(self, number: int) -> None:
        if number == signal.SIGKILL:
            self.child.kill()
        else:
            with suppress(ProcessLookupError):  # As Ctrl-C would, it reaches a subprocess too.
                os.killpg(self.child.pid, number)

    def _take(self, fd: int, cell: Cell | None) -> bool:
        try:
            data = os.read(fd, _READ_BYTES)
        except BlockingIOError:
            return False
        text = self._decoders[fd].decode(data, not data)
        if cell:
            cell.print(self._pipes[fd], text)
        if not data:
            del self._pipes[fd]
            os.close(fd)
        return bool(data)

    def _listen(self, cell: Cell | None) -> Json | None:
        try:
            data = self._channel.recv(_READ_BYTES)
        except OSError:
            data = b""
        self._listening, done = bool(data), None
        *ends, rest = data.split(b"\n")
        for end in ends:
            line, self._line = self._line + end, bytearray()
            try:
                message = json.loads(line)
            except (ValueError, RecursionError):  # An interrupt cut it short.
                continue
            if cell and isinstance(message, dict):
                cell.truncated |= bool(message.get("truncated"))
                if isinstance(result := message.get("result"), dict):
                    cell.display(result, len(line))
                done = message.get("done", done)
        if len(self._line) < MAX_RESULT_BYTES:
            self._line += rest
        return done
