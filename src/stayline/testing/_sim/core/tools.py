"""Tools, which run on where they began: in a client, or on a worker that may have died since."""

from functools import partial

from stayline.core import effects, inputs
from stayline.testing._sim.core.worker import Part, Worker


class Tools(Part):
    def __init__(self, worker: Worker) -> None:
        self._running: dict[str, str] = {}  # Each call's runner.
        super().__init__(worker)

    @property
    def runners(self) -> frozenset[str]:
        return frozenset(self._running.values())

    def perform(self, effect: effects.Effect) -> None:
        if isinstance(effect, effects.RunTool):
            self._worker.when_stored(partial(self._run, effect))

    def lose(self, runner: str) -> None:
        self._running = {call: its for call, its in self._running.items() if its != runner}

    def finish_on(self, runner: str) -> list[inputs.ToolReturned]:
        return [self._finish(call) for call, its in list(self._running.items()) if its == runner]

    def note_stored(self, returned: inputs.ToolReturned) -> None:
        self._checks.tools.real_results[returned.call_id] = returned.result

    def _run(self, call: effects.RunTool) -> None:
        worker = self._worker
        self._checks.tools.running(call.call_id, worker.journal)
        self._running[call.call_id] = call.runner
        if not worker.chance(0.05):
            takes_ms = self._random.choice((0, 100, 3_000, 8_000))
            worker.later(takes_ms, partial(self._return, call.call_id), survives=True)

    def _finish(self, call_id: str) -> inputs.ToolReturned:
        del self._running[call_id]
        return inputs.ToolReturned(call_id, "ok", f"result of {call_id}")

    def _return(self, call_id: str) -> None:
        if call_id in self._running:
            self._worker.feed(returned := self._finish(call_id))
            self._worker.when_stored(partial(self.note_stored, returned))
