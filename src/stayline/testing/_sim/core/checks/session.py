"""What is acknowledged is stored once, and a session stops when it should and not before."""

from collections import Counter

from stayline.core import Conversation, State, Step, effects, inputs, records
from stayline.protocol import commands
from stayline.testing._sim.core.checks.base import Check, Journal, made
from stayline.testing._sim.core.checks.replies import SILENCE_LIMIT_MS


class CommandCheck(Check):
    def __init__(self) -> None:
        self.acknowledged: set[str] = set()

    def settled(self, state: State, journal: Journal) -> None:
        applied = Counter(
            command
            for record, _ in journal
            if (command := getattr(record, "command", None))
            and not isinstance(record, records.RequestDropped)
        )
        assert set(applied.values()) <= {1}, "3: a command was applied twice"
        named = {getattr(record, "command", None) for record, _ in journal}
        assert self.acknowledged <= named, "3: an acknowledged command was lost"


class ReportCheck(Check):
    """Facts that only have to reach the journal, and once."""

    def __init__(self) -> None:
        self._tokens = 0

    def new_owner(self, state: State, now_ms: int) -> None:
        self._tokens = 0

    def handled(self, event: inputs.Input, step: Step) -> None:
        match event:
            case inputs.Used():
                self._tokens += event.amounts["input_tokens"]
            case inputs.Warned() | inputs.WorkspaceSettled(error=inputs.Failure()):
                assert made(records.ProblemReported, step), "3: a problem was not reported"
            case inputs.FileKept():
                shown = [file.file_id for file in made(records.FileShown, step)]
                assert shown == [event.file_id], "3: a file was not shown"
            case inputs.ContextsBound():
                assert step.state.spec.workspace
                contexts = step.state.spec.workspace.contexts
                for binding in event.bindings:
                    there = [each.name for each in contexts if each.path == binding["path"]]
                    assert there == [binding["name"]], "3: a context is not bound at its path"
        for record in step.records:
            if (usage := getattr(record, "usage", None)) is not None:
                assert usage.get("input_tokens", 0) == self._tokens, "usage was miscounted"
                self._tokens = 0


class StopCheck(Check):
    def __init__(self) -> None:
        self._leave_by_ms: int | None = None
        self._active_at_ms = 0
        self._workspace_busy = self._workspace_up = self._store_failed = False

    def new_owner(self, state: State, now_ms: int) -> None:
        self._leave_by_ms, self._workspace_busy, self._store_failed = None, False, False
        self._workspace_up = bool(state.spec.workspace) and state.status == "running"

    def handled(self, event: inputs.Input, step: Step) -> None:
        state = step.state
        if isinstance(event, commands.KeepAlive | inputs.WorkspaceUsed):
            self._active_at_ms = step.now_ms
        if isinstance(event, inputs.WorkspaceUsed):
            self._workspace_busy = event.busy
        if isinstance(event, inputs.WorkspaceSettled) and event.released:
            self._workspace_up = False
        if made(effects.OpenResponder, step):
            self._workspace_up = bool(state.spec.workspace)
        for record in step.records:
            self._check(record, step)
        if isinstance(event, inputs.StoreFailed) and state.status == "running":
            assert self._store_failed and state.turn, "1: the caller was not told of the store"

    def waiting(self, core: Conversation, now_ms: int) -> None:
        late = self._leave_by_ms is not None and now_ms > self._leave_by_ms
        assert not late, "a session that had to end goes on"

    def settled(self, state: State, journal: Journal) -> None:
        assert state.status == "running", f"1: the session is stuck as {state.status}"

    def _check(self, record: records.Record, step: Step) -> None:
        match record:
            case records.ProblemReported(code="store_failed"):
                self._store_failed, self._leave_by_ms = True, step.now_ms + SILENCE_LIMIT_MS
            case records.HangUpRequested() if step.state.status == "running":
                self._leave_by_ms = step.now_ms + record.timeout_ms
            case records.ToolStarted():
                assert not self._store_failed, "4: a tool started after the store had failed"
            case records.StatusChanged():
                self._leave_by_ms, self._store_failed = None, False
                assert not (record.status == "stopped" and record.is_end and self._workspace_up), (
                    "6: a workspace was left running"
                )
                if (record.status, record.reason) == ("stopping", "idle_timeout"):
                    idle_ms = 0 if self._workspace_busy else step.now_ms - self._active_at_ms
                    idle = idle_ms >= step.state.spec.idle_timeout * 1000
                    assert idle, "a session in use was stopped as idle"
