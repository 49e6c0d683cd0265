"""A process that runs cells, and the loop that follows it while one runs.

A kernel reads each cell from descriptor 4: a count, then that many texts, each after its size in
bytes. The numbers have four bytes, big-endian. The first text is the code, and the rest are changes
to variables: NAME=value, or NAME to unset it. It answers on descriptor 3 in lines of JSON: any
number of `result`, and then `done`. These are pipes, since R and Java cannot open a socket so.
"""

import codecs
import json
import os
import select
import signal
from collections.abc import Sequence
from contextlib import suppress

from . import clock, env
from .cell import MAX_RESULT_BYTES, Cell, Json
from .children import Child
from .wire import Refusal

_REPLIES_FD, _CELLS_FD = 3, 4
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


def idle(interpreters: Sequence["Interpreter"]) -> None:
    """Until woken. Output is dropped, so that a background thread is never blocked."""
    ready = wait([fd for each in interpreters for fd in each.fds(None)], None)
    for each in interpreters:
        each.take(ready, None)


def require(program: str, fix: str) -> None:
    folders = env.variables.get("PATH", "").split(":")
    if not any(os.access(f"{folder}/{program}", os.X_OK) for folder in folders):
        raise Refusal("missing_program", f"The workspace's image has no `{program}`. {fix}")


class Interpreter:
    def __init__(self, argv: Sequence[str], threads: int, stdin: str = os.devnull) -> None:
        self.exit_code: int | None = None
        (self._replies, its_replies), (its_cells, self._cells) = os.pipe(), os.pipe()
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
            (os.POSIX_SPAWN_DUP2, its_replies, _REPLIES_FD),
            (os.POSIX_SPAWN_DUP2, its_cells, _CELLS_FD),
        ]
        pools = {f"{name}_NUM_THREADS": str(threads) for name in _THREAD_POOLS}
        try:
            for fd in (*self._pipes, self._cells):
                os.set_blocking(fd, False)
            self.child = Child(argv, "/workspace", pools | env.variables, files, self._on_exit)
        except BaseException:
            self._release()
            raise
        finally:
            for fd in (its_out, its_err, its_replies, its_cells):
                os.close(fd)

    def send(self, texts: Sequence[str]) -> None:
        sized = (len(data).to_bytes(4, "big") + data for data in map(os.fsencode, texts))
        rest = memoryview(len(texts).to_bytes(4, "big") + b"".join(sized))
        room = select.poll()
        room.register(self._cells, select.POLLOUT)
        with suppress(OSError):
            while rest and room.poll(_SEND_S * 1000):
                rest = rest[os.write(self._cells, rest) :]
        if rest:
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
            done = self.take(wait(self.fds(cell), seconds), cell)
        self.drain(cell)
        return done

    def fds(self, cell: Cell | None) -> list[int]:
        output = [] if cell and cell.held_up else list(self._pipes)
        return output + [self._replies] * self._listening

    def take(self, ready: Sequence[int], cell: Cell | None) -> Json | None:
        for fd in filter(self._pipes.__contains__, ready):
            self._print(fd, cell)
        return self._listen(cell) if self._replies in ready else None

    def drain(self, cell: Cell | None) -> None:
        for fd in list(self._pipes):
            for _ in range(4):
                if fd not in self._pipes or not self._print(fd, cell):
                    break

    def close(self) -> None:
        """All that it started ends with it."""
        self.child.kill()
        self._release()

    def _release(self) -> None:
        os.close(self._replies)
        os.close(self._cells)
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

    def _print(self, fd: int, cell: Cell | None) -> bool:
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
        data = os.read(self._replies, _READ_BYTES)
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
