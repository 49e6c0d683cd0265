import pytest

from stayline.config.settings import ServerSettings
from stayline.engine.base import capacity
from stayline.protocol.errors import Overloaded


class Worker:
    """Stands in for the clocks too."""

    def __init__(self, monkeypatch):
        self.now = self.cpu = 0.0
        monkeypatch.setattr(capacity, "time", self)
        self.capacity = capacity.Capacity(ServerSettings())

    def monotonic(self):
        return self.now

    def thread_time(self):
        return self.cpu

    def run(self, calls, busy, ticks=500, late_ms=1):
        self.capacity.calls = calls
        for _ in range(ticks):
            self.now += 1 / 48
            self.cpu += busy / 48
            self.capacity.ticked(late_ms)

    def admits_beside(self, calls):
        self.capacity.calls = calls
        try:
            self.capacity.check()
        except Overloaded:
            return False
        return True


@pytest.fixture
def worker(monkeypatch):
    return Worker(monkeypatch)


def test_a_worker_is_full_by_what_its_calls_cost(worker):
    worker.run(calls=50, busy=0.5)
    assert worker.admits_beside(90) and not worker.admits_beside(94)


def test_a_crowd_late_in_a_sample_does_not_make_calls_seem_cheap(worker):
    worker.run(calls=50, busy=0.5)
    for _ in range(5):
        worker.run(calls=50, busy=0.5, ticks=23)
        worker.run(calls=100, busy=0.5, ticks=2)
        assert not worker.admits_beside(105)


def test_a_rush_on_a_quiet_worker_is_not_priced_as_its_one_call(worker):
    worker.run(calls=1, busy=0.04)
    assert worker.admits_beside(200) and not worker.admits_beside(250)


def test_a_late_tick_refuses_calls_unless_there_are_few(worker):
    worker.run(calls=20, busy=0.2, ticks=50, late_ms=100)
    assert worker.admits_beside(9) and not worker.admits_beside(20)


def test_a_worker_is_busy_well_before_it_is_full(worker):
    worker.run(calls=50, busy=0.3)
    assert not worker.capacity.busy
    worker.run(calls=80, busy=0.5)
    assert worker.capacity.busy and worker.admits_beside(80)
    worker.run(calls=2, busy=0.9, late_ms=60)
    assert not worker.capacity.busy
