"""One seed's call: two minutes of talk, commands and faults, then calm, then the checks."""

from collections.abc import Callable
from functools import partial

from stayline.core import State, inputs, records
from stayline.testing._sim.core import specs
from stayline.testing._sim.core.caller import Caller, Microphone
from stayline.testing._sim.core.carrier import Carrier
from stayline.testing._sim.core.client import Client
from stayline.testing._sim.core.generation import Generator
from stayline.testing._sim.core.responder import Responder
from stayline.testing._sim.core.tools import Tools
from stayline.testing._sim.core.worker import FAULTS_MS, Action, Worker
from stayline.testing._sim.core.workspace import Tasks, Workspace

_STORE_FAILS_MS = 5_000


class World:
    """The same seed gives the same run. A broken promise raises AssertionError."""

    def __init__(self, seed: int, trace: Callable[[str], None] | None = None) -> None:
        self._seed = seed
        self._worker = worker = Worker(seed, trace)
        self.journal, self.inputs_fed = worker.journal, worker.inputs_fed
        generator = Generator(worker)
        microphone = Microphone(worker, Responder(worker, generator))
        self._caller = Caller(worker, microphone, generator)
        self._client, self._tools = Client(worker), Tools(worker)
        Carrier(worker, self._client)
        Workspace(worker)
        Tasks(worker, self._client)

    def run(self) -> State:
        worker = self._worker
        self.journal.append((records.SessionCreated(specs.session(worker.random)), 0))
        self._recover()
        worker.later(100, self._caller.join, survives=True)
        worker.later(500, self._act, survives=True)
        worker.later(FAULTS_MS + 10_000, partial(self._caller.join, hears=True), survives=True)
        for after_ms in (50_000, 100_000):
            worker.later(FAULTS_MS + after_ms, self._client.go_on, survives=True)
        try:
            worker.run()
            for check in worker.checks:
                check.settled(worker.state, self.journal)
            assert worker.fold() == worker.state, "3: the journal does not give the state back"
        except Exception as error:
            error.add_note(f"Replay it: python -m stayline.testing._sim core {self._seed}")
            raise
        return worker.state

    def _act(self) -> None:
        worker, random = self._worker, self._worker.random
        actions: dict[Action, float] = {self._crash: 1, self._hand_over: 0.8, self._fail_store: 0.2}
        for part in worker.parts:
            actions |= part.actions()
        random.choices(list(actions), list(actions.values()))[0]()
        if worker.now_ms < FAULTS_MS:
            worker.later(random.choice((10, 300, 1_000, 2_500, 5_000)), self._act, survives=True)

    def _recover(self) -> None:
        worker = self._worker
        worker.replace()
        to_stop = "abandoned" if worker.chance(0.05) else None
        worker.feed(inputs.Recovered(to_stop, self._tools.runners, worker.epoch))
        if worker.state.status == "idle":
            self._client.go_on()

    def _crash(self) -> None:
        self._tools.lose(self._worker.name)
        self._recover()

    def _hand_over(self) -> None:
        """The old owner's tools run on. It may store their results itself, or die before that."""
        worker, old = self._worker, self._worker.name
        worker.feed(inputs.HandingOver())
        worker.commit(len(worker.unstored))
        for returned in self._tools.finish_on(old) if worker.chance(0.4) else ():
            worker.replace()
            worker.feed(inputs.ResultKept(returned))
            worker.commit(len(worker.unstored))
            self._tools.note_stored(returned)
        self._recover()
        if worker.chance(0.5):
            worker.later(worker.random.choice((100, 2_000)), partial(self._bury, old))

    def _bury(self, name: str) -> None:
        self._tools.lose(name)
        self._worker.feed(inputs.ExecutorDied(name))

    def _fail_store(self) -> None:
        self._worker.stall_store(_STORE_FAILS_MS + 2_000)
        self._worker.feed_later(_STORE_FAILS_MS, inputs.StoreFailed())
