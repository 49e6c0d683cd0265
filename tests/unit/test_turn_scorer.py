import asyncio
import threading
from collections import Counter

import pytest

from stayline.audio.smart_turn import SmartTurn
from stayline.engine.media import turn_scorer
from stayline.engine.media.turn_scorer import MAX_QUEUED, TurnScorer
from stayline.testing import babble

PCM = babble(500).pcm


class Rig:
    """Stands in for the model, the worker's load and the clocks."""

    def __init__(self):
        self.outcomes, self.heard, self.busy = Counter(), [], False
        self.now = self.cpu = self.cost = 0.0
        self.free = threading.Event()
        self.free.set()
        self.scorer = TurnScorer(lambda: self.busy, lambda name: self.outcomes.update([name]), self)

    def monotonic(self):
        return self.now

    def thread_time(self):
        return self.cpu

    def score(self, pcm):
        self.heard.append(pcm)
        self.free.wait(30)
        self.cpu += self.cost
        return 0.9 if pcm else 1 / 0


@pytest.fixture
def rig(monkeypatch):
    monkeypatch.setattr(turn_scorer, "time", rig := Rig())
    monkeypatch.setattr(turn_scorer, "DEADLINE_S", 30)
    yield rig
    rig.free.set()
    rig.scorer.close()


async def test_it_gives_the_real_models_score_of_telephone_audio(rig):
    scorer, sound = TurnScorer(lambda: False, lambda outcome: None), babble(900, 8_000)
    scorer.prepare()
    assert await scorer.score(sound.pcm, 8_000) == SmartTurn().score(sound.resampled(16_000).pcm)
    scorer.close()


async def test_a_busy_worker_runs_no_model(rig):
    rig.busy = True
    assert await rig.scorer.score(PCM) is None
    assert (rig.outcomes, rig.heard) == ({"worker_busy": 1}, [])


async def test_requests_past_the_queue_are_shed_while_the_loop_goes_on(rig):
    rig.free.clear()
    queued = [asyncio.create_task(rig.scorer.score(PCM)) for _ in range(MAX_QUEUED)]
    await asyncio.sleep(0)
    assert await rig.scorer.score(PCM) is None
    rig.free.set()
    assert await asyncio.gather(*queued) == [0.9] * MAX_QUEUED
    assert rig.outcomes == {"queue_full": 1, "scored": MAX_QUEUED}


async def test_late_and_cancelled_requests_are_not_run_and_give_their_places_back(rig, monkeypatch):
    rig.free.clear()
    first, cancelled = (asyncio.create_task(rig.scorer.score(pcm)) for pcm in (PCM, b"no"))
    await asyncio.sleep(0)
    cancelled.cancel()
    with monkeypatch.context() as short:
        short.setattr(turn_scorer, "DEADLINE_S", 0)
        assert await rig.scorer.score(b"no") is None
    rig.free.set()
    assert [await first, await rig.scorer.score(PCM)] == [0.9, 0.9]
    assert all(await asyncio.gather(*(rig.scorer.score(PCM) for _ in range(MAX_QUEUED))))
    assert set(rig.heard) == {PCM}
    assert rig.outcomes == {"late": 1, "cancelled": 1, "scored": 2 + MAX_QUEUED}


async def test_it_keeps_to_its_share_of_the_cpu_however_long_it_was_idle(rig):
    rig.cost, rig.now = 0.07, 3_600
    for _ in range(600):
        rig.now += 0.1
        await rig.scorer.score(PCM)
    assert rig.cpu == pytest.approx(60 * turn_scorer.CPU_SHARE + turn_scorer.BURST_CPU_S, abs=0.1)
    assert set(rig.outcomes) == {"scored", "over_budget"}


async def test_a_failure_gives_no_score_and_is_logged_once(rig, caplog):
    assert [await rig.scorer.score(b"") for _ in range(MAX_QUEUED + 1)] == [None] * (MAX_QUEUED + 1)
    assert rig.outcomes == {"failed": MAX_QUEUED + 1}
    assert caplog.text.count("Smart Turn failed") == 1
