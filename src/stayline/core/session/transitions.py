"""What each part does at a start, a pause, a stop or a recovery."""

from stayline.core import effects, inputs, prompting
from stayline.core.journal import records
from stayline.core.session import phone
from stayline.core.session.lifecycle import LIMITS_MS, Lifecycle
from stayline.core.session.model_connection import ModelConnection
from stayline.core.session.workspace import WorkspacePart
from stayline.core.step import Step
from stayline.core.tools import approvals, calls
from stayline.core.tools.tasks import TaskLoop
from stayline.core.turns.turn_taking import TurnTaking
from stayline.protocol import commands
from stayline.protocol.errors import WrongState
from stayline.protocol.views import ACTIVE


class Transitions:
    def __init__(self, turns: TurnTaking, workspace: WorkspacePart, tasks: TaskLoop) -> None:
        self.fatal_apology = False  # Apologising for the store; the session stops afterwards.
        self._turns, self._workspace, self._tasks = turns, workspace, tasks
        self._lifecycle, self._connection = Lifecycle(), ModelConnection()

    @property
    def deadline_ms(self) -> int | None:
        return self._lifecycle.deadline_ms

    def start(self, step: Step, command: str) -> None:
        if not self._lifecycle.move(step, "start", command=command):
            raise WrongState(f"Cannot start session in {step.state.status} state")
        self._open_responder(step)

    def resume(self, step: Step, command: str | None) -> None:
        if self._lifecycle.move(step, "resume", "resumed", command=command):
            self._open_responder(step)

    def opened(self, step: Step, opened: inputs.ResponderOpened) -> None:
        if self._lifecycle.move(step, "opened", stages=opened.stages):
            self._use_responder(step, opened)

    def closed(self, step: Step) -> None:
        if step.state.status not in ("starting", "running"):  # Or else it has been opened anew.
            self._connection.closed()

    def connection_changed(self, step: Step, fact: inputs.ConnectionFact) -> None:
        match fact:
            case inputs.HandleIssued():
                step.record(records.HandleSaved(fact.provider, fact.handle))
            case inputs.ConnectionLost():
                self._connection.lost(step, fact)
                self._turns.connection_lost(step)
            case inputs.ConnectionRestored() if self._connection.is_lost:
                self._connection.restored(step, fact)
                self._turns.responder_changed(server_vad=fact.opened.server_vad)
                self._turns.connection_restored(step)

    def finish_stopping(self, step: Step) -> None:
        state = step.state
        if state.status == "stopping" and not calls.running_calls(state):
            self._workspace.release(step)
            if self._connection.phase == "closed" and self._workspace.phase == "down":
                self._lifecycle.move(step, "closed", state.reason)

    def took_too_long(self, step: Step) -> None:
        if step.state.status == "starting":
            slow = f"The providers took over {LIMITS_MS['starting'] // 1000} s to open."
            self.fail(step, inputs.Failure(slow))
        else:
            self._connection.closed()
            self._lifecycle.stop_waiting()
            calls.give_up(
                step, calls.running_calls(step.state), "the session stopped before it answered"
            )

    def _open_responder(self, step: Step) -> None:
        self.fatal_apology = False
        self._workspace.opened(step)
        self._connection.open(step)

    def leave(self, step: Step, reason: str) -> None:
        """For a transfer the agent only steps aside, as it is needed again if nobody answers."""
        if reason == "transfer":
            self.pause(step, None, reason)
        else:
            self.stop(step, reason)

    def line_changed(self, step: Step, report: commands.LineStatus) -> None:
        was_transferring = step.state.transferring
        if reason := phone.line_changed(step, report):
            self.stop(step, reason)
        elif was_transferring and not step.state.transfer:
            self.resume(step, None)

    def pause(self, step: Step, command: str | None, reason: str = "requested") -> None:
        self._turns.clear(step, "pause")
        if self._lifecycle.move(step, "pause", reason, command=command):
            step.do(effects.CloseResponder())
            self._tasks.suspend(step)
            self._workspace.freeze(step)

    def stop(self, step: Step, reason: str, command: str | None = None) -> None:
        self._turns.clear(step, "stop")
        self._tasks.cancel_all(step)
        approvals.refuse(
            step, approvals.waiting_calls(step.state), "the session ended before approval."
        )
        moved = self._lifecycle.move(step, "stop", reason, command=command)
        if moved and self._connection.phase != "closed":
            step.do(effects.CloseResponder())

    def fail(self, step: Step, failure: inputs.Failure) -> None:
        if step.state.status in ("starting", "running"):
            step.record(
                records.ProblemReported("error", failure.code, failure.message, failure.stage)
            )
            self._turns.clear(step, "error")
            self._tasks.cancel_all(step)
            calls.give_up(
                step, calls.running_calls(step.state), "the session failed before it answered"
            )
            approvals.refuse(step, approvals.waiting_calls(step.state), "the session failed.")
            self._lifecycle.move(step, "failed", failure.message)
            step.do(effects.CloseResponder())
            self._workspace.release(step)

    def update(self, step: Step, event: inputs.Updated) -> None:
        stages = event.opened.stages if event.opened else None
        step.record(records.SessionUpdated(event.command, event.agent, stages, event.labels))
        if event.opened:
            self._use_responder(step, event.opened)

    def _use_responder(self, step: Step, opened: inputs.ResponderOpened) -> None:
        self._connection.opened()
        self._turns.responder_replaced(step, server_vad=opened.server_vad)
        if self._connection.is_lost:  # An update has overtaken a restart.
            up = inputs.ConnectionRestored(opened.stages[0]["provider"], "history", opened, None)
            self.connection_changed(step, up)
        if opened.found_tools or step.state.found_tools:
            step.record(records.ToolsFound(opened.found_tools))

    def recover(self, step: Step, event: inputs.Recovered) -> None:
        state, to_stop, alive = step.state, event.to_stop, event.alive
        if state.caller_connected:
            step.record(records.CallerLeft(dropped=True))
        if state.status not in ACTIVE:
            return
        self._turns.recover(step, event.epoch)
        to_stop = state.hang_up.reason if state.hang_up and not state.transfer else to_stop
        kept = state.status == "paused" and to_stop == "abandoned"  # It is meant to be left.
        resume = kept or (not to_stop and state.status != "stopping")
        # A client outlives the worker, and may yet bring its tool's result.
        lost = [
            c
            for c in calls.running_calls(state)
            if (c.on_server and c.runner not in alive) or not resume
        ]
        calls.give_up(step, lost, "the server restarted while it ran")
        self._workspace.opened(step)
        if resume and state.status == "paused":
            self._workspace.freeze(step)
        elif resume:
            self._lifecycle.move(step, "recovered", "recovered")
            self._open_responder(step)
        else:
            self.stop(step, to_stop or "requested")

    def apologise_and_stop(self, step: Step) -> None:
        if step.state.status == "running" and not self.fatal_apology:
            self.fatal_apology = True
            self._turns.clear(step, "error")
            message = "The journal cannot be written, so the session has to stop."
            step.record(records.ProblemReported("error", "store_failed", message))
            self._turns.announce(step, prompting.cannot_go_on(step.state))
