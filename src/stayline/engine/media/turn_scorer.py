"""Runs Smart Turn for all of a worker's calls, off the event loop, while there is CPU to spare."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from stayline.audio.mel import SAMPLE_RATE
from stayline.audio.pcm import Audio
from stayline.audio.smart_turn import CONTEXT_MS, SmartTurn
from stayline.config.log import log

DEADLINE_S = 0.3  # A later score would save no waiting.
MAX_QUEUED = 4  # With the one that is running. A fifth would miss the deadline.
CPU_SHARE = 0.25  # Of one core, over time.
BURST_CPU_S = 1.0

_MODEL = SmartTurn()


class TurnScorer:
    """A score only refines a wait that words and silence can set, so it is the first work shed.

    `busy` says whether the worker's calls need the CPU. `count` is told each request's outcome.
    """

    def __init__(
        self, busy: Callable[[], bool], count: Callable[[str], None], model: SmartTurn = _MODEL
    ) -> None:
        self._busy, self._count, self._model = busy, count, model
        self._thread = ThreadPoolExecutor(1, "smart-turn")
        self._places = threading.BoundedSemaphore(MAX_QUEUED)
        self._spent_cpu_s = 0.0  # Only the thread writes it.
        self._allowed_cpu_s, self._allowed_at = BURST_CPU_S, 0.0
        self._warned = False

    def prepare(self) -> None:
        """Starts to load the model, so that a first pause need not. `score` reports a failure."""
        self._thread.submit(self._model.load)

    async def score(self, pcm: bytes, sample_rate: int = SAMPLE_RATE) -> float | None:
        """The chance that the turn is complete, or None if the request was shed or failed."""
        outcome, chance = "cancelled", None
        try:
            if self._busy():
                outcome = "worker_busy"
            elif not self._within_budget():
                outcome = "over_budget"
            elif not self._places.acquire(blocking=False):
                outcome = "queue_full"
            else:
                latest = pcm[-2 * (sample_rate * CONTEXT_MS // 1000) :]
                outcome, chance = await self._run(Audio(latest, sample_rate))
            return chance
        finally:
            self._count(outcome)

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    def _within_budget(self) -> bool:
        now = time.monotonic()
        earned = self._allowed_cpu_s + (now - self._allowed_at) * CPU_SHARE
        self._allowed_cpu_s, self._allowed_at = min(earned, self._spent_cpu_s + BURST_CPU_S), now
        return self._spent_cpu_s < self._allowed_cpu_s

    async def _run(self, audio: Audio) -> tuple[str, float | None]:
        abandoned = threading.Event()
        job = self._thread.submit(self._work, audio, abandoned)
        try:
            async with asyncio.timeout(DEADLINE_S):
                # A cancelled job would stay in the thread's queue, and never give its place back.
                chance = await asyncio.shield(asyncio.wrap_future(job))
        except TimeoutError:
            return "late", None
        finally:
            abandoned.set()
        return "failed" if chance is None else "scored", chance

    def _work(self, audio: Audio, abandoned: threading.Event) -> float | None:
        began = time.thread_time()
        try:
            if not abandoned.is_set():
                return self._model.score(audio.resampled(SAMPLE_RATE).pcm)
        except Exception as error:
            if not self._warned:
                log.warning(f"Smart Turn failed, so turns end by words and silence: {error}")
            self._warned = True
        finally:
            self._spent_cpu_s += time.thread_time() - began
            self._places.release()
        return None
