"""The core's one entry point. It routes each input to the machine that it concerns."""

from collections import Counter
from typing import assert_never

from stayline.core import inputs
from stayline.core.journal import records
from stayline.core.journal.state import State
from stayline.core.session import allowed_commands, dtmf, hang_up, phone, time_limits
from stayline.core.session.transitions import Transitions
from stayline.core.session.workspace import WorkspacePart
from stayline.core.step import RunnerFor, Step, nobody
from stayline.core.tools import approvals, calls, tasks
from stayline.core.turns.turn_taking import TurnTaking
from stayline.protocol import commands
from stayline.protocol.views import ACTIVE


class Conversation:
    def __init__(self, state: State, runner_for: RunnerFor = nobody) -> None:
        self.state, self._runner_for = state, runner_for
        self._turns = TurnTaking(state)
        self._workspace = WorkspacePart()
        self._tasks = tasks.TaskLoop()
        self._transitions = Transitions(self._turns, self._workspace, self._tasks)
        self._used: Counter[str] = Counter()
        self._active_at_ms = 0

    @property
    def deadline_ms(self) -> int | None:
        """When the core next needs a `Tick`."""
        deadlines = [self._transitions.deadline_ms]
        deadlines += [
            call.deadline_ms
            for call in (*calls.on_the_clock(self.state), *approvals.waiting_calls(self.state))
        ]
        deadlines += self._time_limits().values()
        if self.state.status == "running":
            deadlines += self._turns.deadlines(self.state)
            deadlines += [task.deadline_ms for task in tasks.running(self.state)]
        return min((at_ms for at_ms in deadlines if at_ms is not None), default=None)

    @property
    def at_rest(self) -> bool:
        """Between turns."""
        return not (self._turns.busy or calls.running_turn_calls(self.state))

    @property
    def needs_audio(self) -> bool:
        return self._turns.needs_audio(self.state)

    def handle(self, event: inputs.Input, now_ms: int) -> Step:
        """Raises a `StaylineError`, having changed nothing, for a command that is not allowed."""
        step = Step(self.state, now_ms, self._runner_for, self._used)
        if isinstance(event, inputs.Used):
            self._used.update(event.amounts)
            return step
        if isinstance(event, inputs.HandingOver):
            self._turns.hand_over(step)
            return step
        if isinstance(event, inputs.ResultKept):
            self._route(step, event.result)
            return step
        self._route(step, event)
        self._settle(step)
        if step.records and not all(isinstance(r, records.ConnectionRecord) for r in step.records):
            self._active_at_ms = now_ms
        return step

    def _route(self, step: Step, event: inputs.Input) -> None:
        state, turns = self.state, self._turns
        if isinstance(event, inputs.ReplyFact):
            turns.learn(step, event)
            return
        if isinstance(event, inputs.SpeechFact):
            if state.status == "running" and not self._transitions.fatal_apology:
                turns.hear(step, event)
            return
        if isinstance(event, inputs.ConnectionFact):
            if state.status in ("starting", "running"):
                self._transitions.connection_changed(step, event)
            return
        if isinstance(event, inputs.WorkspaceFact):
            self._active_at_ms = step.now_ms
            self._workspace.notice(step, event)
            return
        if isinstance(event, inputs.Command):
            if event.id in state.commands:
                return
            if isinstance(event, inputs.StartTask | inputs.TerminateTask):
                self._tasks.obey(step, event)
            else:
                self._obey(step, event)
            return
        match event:
            case inputs.Tick():
                self._check_deadlines(step)
            case inputs.ToolReturned():
                calls.finish(step, event.call_id, event.outcome, event.result)
            case inputs.TaskAnswered():
                self._tasks.answered(step, event)
            case inputs.ReplyWithdrawn():
                turns.withdraw(step, event)
            case inputs.CallerJoined():
                self._caller_left(step, dropped=False)
                step.record(records.CallerJoined(event.instance))
                turns.caller_joined(step, event)
            case inputs.CallerLeft():
                self._caller_left(step, dropped=event.dropped)
                if state.spec.stop_on_hang_up and state.status in ACTIVE and not event.dropped:
                    self._transitions.stop(step, "hang_up")
            case inputs.ExecutorDied():
                lost = [call for call in calls.running_calls(state) if call.runner == event.worker]
                calls.give_up(step, lost, "the server restarted while it ran")
            case inputs.HandingOver() | inputs.Used() | inputs.ResultKept():
                pass
            case inputs.ResponderOpened():
                self._transitions.opened(step, event)
            case inputs.ResponderFailed():
                self._transitions.fail(step, event.error)
            case inputs.ResponderClosed():
                self._transitions.closed(step)
            case inputs.Updated():
                self._transitions.update(step, event)
            case inputs.Warned():
                step.record(
                    records.ProblemReported("warning", event.code, event.message, event.stage)
                )
            case inputs.Recovered():
                self._transitions.recover(step, event)
            case inputs.StoreFailed():
                self._transitions.apologise_and_stop(step)
            case _:
                assert_never(event)

    def _obey(self, step: Step, command: inputs.ClientCommand) -> None:
        state, transitions, turns = self.state, self._transitions, self._turns
        allowed_commands.check(state, command)
        match command:
            case commands.Start():
                transitions.start(step, command.id)
            case commands.HangUp() if state.status == "running":
                timeout_ms, goodbye = round(command.timeout * 1000), command.goodbye
                hang_up.begin(
                    step, "requested", command=command.id, goodbye=goodbye, timeout_ms=timeout_ms
                )
            case commands.Stop() | commands.HangUp():
                transitions.stop(step, "requested", command.id)
            case commands.Pause():
                transitions.pause(step, command.id)
            case commands.Resume():
                transitions.resume(step, command.id)
            case commands.LineStatus():
                transitions.line_changed(step, command)
            case commands.KeepAlive():
                self._active_at_ms = step.now_ms
            case commands.Approve():
                approvals.decide(step, command)
            case commands.Transfer():
                phone.transfer(step, command.destination, command.summary, command.id)
            case commands.Interrupt():
                step.record(records.InterruptRequested(command.id))
                turns.interrupt(step, "interrupt")
            case commands.Press():
                dtmf.press(step, command)
                turns.cut_in(step, "keypad")
            case commands.StartTurn() if state.agent.turn.interrupt_on in ("words", "any_sound"):
                step.record(records.InterruptRequested(command.id))  # Or a repeat would cut again.
                turns.cut_in(step, "speech")
            case commands.Say() | commands.Think():
                turns.request(step, command)

    def _settle(self, step: Step) -> None:
        state, transitions, turns = self.state, self._transitions, self._turns
        if state.status == "running" and transitions.fatal_apology:
            turns.advance(step)
            if not state.turn:
                transitions.stop(step, "store_failed")
        elif state.status == "running":
            self._tasks.advance(step)
            turns.settle(step)
            if state.hang_up and not turns.has_more_to_say(state):
                transitions.leave(step, state.hang_up.reason)
        transitions.finish_stopping(step)

    def _time_limits(self) -> dict[str, int]:
        state = self.state
        busy = state.caller_connected or self._workspace.busy or not self.at_rest
        idle = not (busy or approvals.waiting_calls(state) or tasks.running(state))
        return time_limits.due(state, self._turns.reply, self._active_at_ms if idle else None)

    def _check_deadlines(self, step: Step) -> None:
        state, deadline_ms = self.state, self._transitions.deadline_ms
        for reason, at_ms in self._time_limits().items():
            if step.now_ms < at_ms:
                continue
            heard = state.status == "running" and state.caller_connected
            if reason == "max_duration" and state.agent.goodbye and heard and not state.hang_up:
                self._turns.clear(step, "stop")
                hang_up.begin(step, reason)
            else:
                self._transitions.leave(step, reason)
        if state.status == "running":
            self._turns.check_deadlines(step)
            self._tasks.check_deadlines(step)
        elif deadline_ms is not None and step.now_ms >= deadline_ms:
            self._transitions.took_too_long(step)
        overdue = [call for call in calls.on_the_clock(state) if step.now_ms >= call.deadline_ms]
        calls.give_up(step, overdue, "the tool timed out")
        expired = [
            call for call in approvals.waiting_calls(state) if step.now_ms >= call.deadline_ms
        ]
        approvals.refuse(step, expired, "nobody approved it in time.")

    def _caller_left(self, step: Step, *, dropped: bool) -> None:
        if self.state.caller_connected:
            step.record(records.CallerLeft(dropped))
            self._turns.caller_left(step, dropped=dropped)
            self._settle(step)
