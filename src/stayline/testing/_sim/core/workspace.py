"""A workspace, and the tasks that work in it."""

from functools import partial

from stayline.core import effects, inputs, records
from stayline.protocol.prompt import ToolCall
from stayline.testing._sim.core.client import Client
from stayline.testing._sim.core.worker import Action, Part, Worker


class Workspace(Part):
    def actions(self) -> dict[Action, float]:
        state = self._worker.state
        up = state.spec.workspace and state.status == "running"
        return {self._use: 1, self._bind_context: 0.4, self._keep_file: 0.3} if up else {}

    def perform(self, effect: effects.Effect) -> None:
        if isinstance(effect, effects.FreezeWorkspace | effects.ReleaseWorkspace):
            error = inputs.Failure("a sync failed") if self._worker.chance(0.1) else None
            settled = inputs.WorkspaceSettled(isinstance(effect, effects.ReleaseWorkspace), error)
            self._worker.feed_later(self._random.choice((10, 500, 4_000)), settled)

    def _use(self) -> None:
        self._worker.feed(inputs.WorkspaceUsed(busy=True))
        self._worker.feed_later(self._random.choice((50, 9_000)), inputs.WorkspaceUsed(busy=False))

    def _bind_context(self) -> None:
        name, path = f"context{next(self._worker.ids)}", f"/home/user/{self._random.choice('ab')}"
        self._worker.feed(inputs.ContextsBound([{"name": name, "path": path}]))

    def _keep_file(self) -> None:
        file_id = f"file{next(self._worker.ids)}"
        self._worker.feed(inputs.FileKept(file_id, "chart.png", "image/png", 100, ""))


class Tasks(Part):
    def __init__(self, worker: Worker, client: Client) -> None:
        self._client = client
        super().__init__(worker)

    def reset(self) -> None:
        self._asked: dict[str, effects.AskTaskModel] = {}

    def actions(self) -> dict[Action, float]:
        state = self._worker.state
        return {self._start: 1.5 * bool(state.spec.workspace), self._end: 0.3 * bool(state.tasks)}

    def perform(self, effect: effects.Effect) -> None:
        if isinstance(effect, effects.AskTaskModel) and not self._worker.chance(0.05):
            self._asked[effect.task_id] = effect
            self._worker.later(self._random.choice((0, 500, 3_000)), partial(self._answer, effect))
        elif isinstance(effect, effects.ReleaseTaskModel):
            self._asked.pop(effect.task_id, None)

    def _start(self) -> None:
        started = records.TaskStarted(
            task_id=f"task{next(self._worker.ids)}",
            task="Tidy up",
            material="",
            think=[],
            tools=["read", "write"],
            max_steps=3,
            timeout_ms=self._random.choice((10_000, 60_000)),
            vision=False,
            output_schema=None,
            report=self._worker.chance(0.5, fault=False),
            require_approval=["write"],
        )
        self._client.send(inputs.StartTask(self._client.new_id(), started))

    def _end(self) -> None:
        task_id = self._random.choice(list(self._worker.state.tasks)[-2:])
        self._client.send(inputs.TerminateTask(self._client.new_id(), task_id))

    def _answer(self, asked: effects.AskTaskModel) -> None:
        if self._asked.get(task_id := asked.task_id) is not asked:
            return
        random = self._random
        names = random.choices(("read", "write", "none", "give_up"), (12, 3, 1, 1), k=2)
        calls = tuple(ToolCall(name, f'{{"n": {next(self._worker.ids)}}}') for name in names)
        answers = {
            inputs.TaskAnswered(task_id, calls=calls): 10,
            inputs.TaskAnswered(task_id, "It is done."): 4,
            inputs.TaskAnswered(task_id): 1,
            inputs.TaskAnswered(task_id, "{", problem="That is not JSON."): 1,
            inputs.TaskAnswered(task_id, error="The model failed."): 1,
        }
        self._worker.feed(random.choices(list(answers), list(answers.values()))[0])
