"""The session's owner: it runs the core on a virtual clock, and stores its records with a delay."""

import heapq
from collections.abc import Callable
from functools import partial
from itertools import count
from random import Random

from stayline.core import Conversation, State, apply, effects, inputs, records
from stayline.protocol.specs import Executor
from stayline.testing._sim.core.checks.all import Checks
from stayline.testing._sim.core.checks.base import Journal

FAULTS_MS = 120_000
_CALM_MS = 900_000

Action = Callable[[], object]


class Part:
    """Something around the core, which does as its effects say."""

    def __init__(self, worker: "Worker") -> None:
        self._worker, self._random, self._checks = worker, worker.random, worker.checks
        worker.parts.append(self)
        self.reset()

    def reset(self) -> None:
        """Forgets what was in the memory of the last owner."""

    def perform(self, effect: effects.Effect) -> None:
        """It is given every effect, and may feed the core only later."""

    def actions(self) -> dict[Action, float]:
        """What it may do unasked, each with its weight."""
        return {}


class Worker:
    def __init__(self, seed: int, trace: Callable[[str], None] | None) -> None:
        self.random, self.checks, self.ids = Random(seed), Checks(), count(1)
        self.parts: list[Part] = []
        self.journal: Journal = []
        self.unstored: Journal = []
        self.inputs_fed: set[type] = set()
        self.state = State("ses_sim")
        self.now_ms = self.epoch = self._commit_at_ms = 0
        self._core, self._trace = Conversation(self.state), trace
        self._queue: list[tuple[int, int, int | None, Action]] = []

    @property
    def name(self) -> str:
        return f"worker{self.epoch}"

    def chance(self, share: float, *, fault: bool = True) -> bool:
        return self.random.random() < share and (not fault or self.now_ms < FAULTS_MS)

    def run(self) -> None:
        """Until nothing more is due."""
        while True:
            next_ms = self._queue[0][0] if self._queue else _CALM_MS
            if (deadline_ms := self._core.deadline_ms) is not None and deadline_ms < next_ms:
                self._pass_time(deadline_ms)
                self.feed(inputs.Tick())
                if self._core.deadline_ms == deadline_ms:  # One deadline can uncover another.
                    self.feed(inputs.Tick())
                    moved = self._core.deadline_ms != deadline_ms
                    assert moved, "a deadline passed and nothing happened"
            elif self._queue:
                at_ms, _, epoch, action = heapq.heappop(self._queue)
                self._pass_time(at_ms)
                if epoch in (None, self.epoch):
                    action()
            else:
                return
            assert self.now_ms < _CALM_MS, "1: the call never settled"

    def later(self, delay_ms: int, action: Action, *, survives: bool = False) -> None:
        """Unless it `survives`, it is lost with this owner."""
        epoch = None if survives else self.epoch
        heapq.heappush(self._queue, (self.now_ms + delay_ms, next(self.ids), epoch, action))

    def feed_later(self, delay_ms: int, fact: inputs.Input) -> None:
        self.later(delay_ms, partial(self.feed, fact))

    def when_stored(self, action: Action) -> None:
        self.later(max(0, self._commit_at_ms - self.now_ms), action)

    def stall_store(self, duration_ms: int) -> None:
        self._commit_at_ms = max(self._commit_at_ms, self.now_ms + duration_ms)

    def feed(self, event: inputs.Input) -> None:
        step = self._core.handle(event, self.now_ms)
        self.inputs_fed.add(type(event))
        self.trace(event, *step.records)
        for check in self.checks:
            check.handled(event, step)
        if step.records:
            self.stall_store(self.random.choice((1, 5, 40, 400)))
            rows = [(records.decode(*records.encode(r)), self.now_ms) for r in step.records]
            self.unstored += rows
            self.when_stored(partial(self.commit, len(rows)))
        for effect in step.effects:
            for part in self.parts:
                part.perform(effect)

    def trace(self, *lines: object) -> None:
        if self._trace:
            self._trace(f"{self.now_ms}\t" + "\n\t  ".join(map(str, lines)))

    def commit(self, rows: int) -> None:
        self.journal += self.unstored[:rows]
        del self.unstored[:rows]

    def fold(self) -> State:
        state = State(self.state.id)
        for record, at_ms in self.journal:
            apply(state, record, at_ms)
        return state

    def replace(self) -> None:
        """A new owner loads the journal. The core has yet to be told."""
        self.state, self.unstored, self.epoch = self.fold(), [], self.epoch + 1
        self._core = Conversation(self.state, self._runner_for)
        for part in self.parts:
            part.reset()
        for check in self.checks:
            check.new_owner(self.state, self.now_ms)

    def _pass_time(self, to_ms: int) -> None:
        if to_ms > self.now_ms:
            for check in self.checks:
                check.waiting(self._core, self.now_ms)
            self.now_ms = to_ms

    def _runner_for(self, tool: str, executor: Executor) -> str:
        return self.name if executor in ("worker", "workspace") else "client"
