"""A tool starts at most once and its real outcome is kept. A task ends, within its bounds."""

from collections import Counter

from stayline.core import State, Step, effects, inputs, records
from stayline.testing._sim.core.checks.base import Check, Journal, made, stored
from stayline.testing._sim.core.checks.replies import check_well_formed


class ToolCheck(Check):
    def __init__(self) -> None:
        self.real_results: dict[str, str] = {}
        self._runs: set[str] = set()

    def running(self, call_id: str, journal: Journal) -> None:
        assert call_id not in self._runs, "4: a tool ran twice"
        self._runs.add(call_id)
        about = [r for r, _ in journal if getattr(r, "call_id", None) == call_id]
        assert about, "4: a tool ran before its start was stored"
        if any(isinstance(record, records.ApprovalRequested) for record in about):
            approved = any(isinstance(r, records.ApprovalDecided) and r.approved for r in about)
            assert approved, "4: a tool ran without its approval"

    def handled(self, event: inputs.Input, step: Step) -> None:
        calls = step.state.unsettled
        if isinstance(event, inputs.ResultKept):
            assert not step.effects, "a worker that had let go resumed the session"
        if isinstance(event, inputs.ExecutorDied):
            left = any(c.status == "running" and c.runner == event.worker for c in calls.values())
            assert not left, "4: a dead worker's tool is still awaited"
        if isinstance(event, inputs.Recovered) and step.state.status == "starting":
            for ended in made(records.ToolFinished, step):
                call = calls[ended.call_id]
                lost = call.on_server and call.runner not in event.alive
                assert lost, "4: a tool was given up while it could answer"

    def settled(self, state: State, journal: Journal) -> None:
        assert not state.unreported, "4: an outcome never reached the model"
        results = {r.call_id: r.result for r in stored(records.ToolFinished, journal)}
        started = {record.call_id for record in stored(records.ToolStarted, journal)}
        assert started == results.keys(), "4: a tool never ended"
        assert self.real_results.items() <= results.items(), "4: a real result was lost"


class TaskCheck(Check):
    def __init__(self) -> None:
        self._asked: set[str] = set()

    def new_owner(self, state: State, now_ms: int) -> None:
        self._asked.clear()

    def handled(self, event: inputs.Input, step: Step) -> None:
        if isinstance(event, inputs.TaskAnswered):
            self._asked.discard(event.task_id)
        if isinstance(event, inputs.TerminateTask):
            assert step.state.tasks[event.task_id].end, "a terminated task goes on"
        for effect in step.effects:
            if isinstance(effect, effects.AskTaskModel):
                assert effect.task_id not in self._asked, "a task's model was asked twice at once"
                self._asked.add(effect.task_id)
                check_well_formed(effect.prompt)
            elif isinstance(effect, effects.ReleaseTaskModel):
                self._asked.discard(effect.task_id)

    def settled(self, state: State, journal: Journal) -> None:
        starts = Counter(start.task_id for start in stored(records.TaskStarted, journal))
        assert set(starts.values()) <= {1}, "3: a task was started twice"
        for start in stored(records.TaskStarted, journal):
            _check_task(start, [record for record, _ in journal])


def _check_task(start: records.TaskStarted, journal: list[records.Record]) -> None:
    planned: list[str] = []  # Each call has arguments of its own.
    steps, running, ended = 0, "", False
    for record in journal:
        if isinstance(record, records.ToolFinished) and record.call_id == running:
            running = ""
        if getattr(record, "task_id", None) != start.task_id:
            continue
        assert not ended, "a task went on after its end"
        match record:
            case records.TaskStepped():
                assert not (planned or running), "4: a task went on without a call's result"
                planned, steps = [arguments for _, arguments, _ in record.calls], steps + 1
                assert steps <= start.max_steps, "a task took too many steps"
            case records.ToolStarted():
                assert not running, "a task made two calls at once"
                assert planned[:1] == [record.arguments], "4: a task's call started twice, or early"
                planned, running = planned[1:], record.call_id
            case records.TaskEnded():
                ended = True
    assert ended, "a task never ended"
