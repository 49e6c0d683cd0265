"""One run of code, and the bounded record of what it gave."""

import os
import threading
from typing import Any

from . import clock
from .output import Ends

Json = dict[str, Any]
MAX_RESULT_BYTES = 5 * 2**20
_MAX_RESULTS_BYTES = 8 * 2**20
_MAX_RESULTS = 100
_MAX_STREAM_BYTES = 2**20
_MAX_UNREAD_BYTES = 2**18
_CHUNK_COST = 64


class Cell:
    def __init__(
        self, code: str, language: str, timeout: float, stream: bool, threads: int
    ) -> None:
        self.id = os.urandom(6).hex()
        self.code, self.language, self.timeout, self.threads = code, language, timeout, threads
        self.result: Json | None = None
        self.size = len(code)
        self.stopped_at: float | None = None
        self.timed_out = self.truncated = self.state_lost = False
        self._changed = threading.Condition()
        self._began: float | None = None
        self._ends = {name: Ends(_MAX_STREAM_BYTES) for name in ("stdout", "stderr")}
        self._results: list[Json] = []
        self._results_size = 0
        self._streams = stream
        self._unread: list[tuple[str, Any]] = []
        self._unread_size = self._forgotten = 0

    @property
    def held_up(self) -> bool:
        """A reader that is behind slows the cell down, and so loses nothing."""
        return self._unread_size > _MAX_UNREAD_BYTES and self.stopped_at is None

    @property
    def stderr(self) -> str:
        return self._ends["stderr"].text()

    def begin(self) -> None:
        self._began = clock.now()

    def stop(self) -> None:
        self.stopped_at = self.stopped_at or clock.now()

    def check_time(self) -> float:
        """Stops it if its time is up. Returns the seconds that it has left."""
        left = self.timeout - self._elapsed()
        if left <= 0 and self.stopped_at is None:
            self.timed_out = True
            self.stop()
        return left

    def print(self, stream: str, text: str) -> None:
        if text:
            self._ends[stream].add(text.encode())
            if self._unread_size < 4 * _MAX_UNREAD_BYTES:  # Once stopped, nothing holds it up.
                self._offer(stream, text, len(text))

    def display(self, result: Json, size: int) -> None:
        full = len(self._results) >= _MAX_RESULTS or self._results_size + size > _MAX_RESULTS_BYTES
        has_main = any(each.get("is_main_result") for each in self._results)
        if size > MAX_RESULT_BYTES or (full and (has_main or not result.get("is_main_result"))):
            self.truncated = True
            return
        self._results.append(result)
        self._results_size += size
        self._offer("result", result, 0)

    def finish(self, error: Json | None, execution_count: int | None = None) -> None:
        if self.timed_out:
            value = f"It was stopped at its time-out of {self.timeout:g} s."
            error = failure("TimeoutError", value, error["traceback"] if error else "")
        printed = {name: ends.text() for name, ends in self._ends.items()}
        with self._changed:
            self.size += self._results_size + sum(map(len, printed.values()))
            self.result = {
                **printed,
                "results": self._results,
                "error": error,
                "execution_count": execution_count,
                "duration_ms": round(self._elapsed() * 1000),
                "timed_out": self.timed_out,
                "truncated": self.truncated or any(e.truncated for e in self._ends.values()),
                "state_lost": self.state_lost,
            }
            self._changed.notify_all()

    def forget(self, cursor: int) -> None:
        with self._changed:
            count = min(max(cursor - self._forgotten, 0), len(self._unread))
            del self._unread[:count]
            self._forgotten += count
            self._unread_size = sum(
                _CHUNK_COST + (0 if kind == "result" else len(each)) for kind, each in self._unread
            )

    def read(self, wait: float) -> Json:
        """The result comes only after the last output, or one answer could be too large."""
        with self._changed:
            self._changed.wait_for(lambda: self._unread or self.result, wait)
            return {
                "chunks": [
                    {"stream": k, "text": each} for k, each in self._unread if k != "result"
                ],
                "results": [each for kind, each in self._unread if kind == "result"],
                "cursor": self._forgotten + len(self._unread),
                "result": None if self._unread else self.result,
            }

    def _offer(self, kind: str, content: Any, size: int) -> None:
        if self._streams:
            with self._changed:
                self._unread.append((kind, content))
                self._unread_size += size + _CHUNK_COST
                self._changed.notify_all()

    def _elapsed(self) -> float:
        return 0 if self._began is None else clock.now() - self._began


def failure(name: str, value: str, traceback: str = "") -> Json:
    return {"name": name, "value": value, "traceback": traceback}


def interruption() -> Json:
    return failure("KeyboardInterrupt", "It was interrupted.")
