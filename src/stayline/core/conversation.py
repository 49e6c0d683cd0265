"""The core's one entry point. It routes each input to the machine that it concerns."""

from collections import Counter
from typing import assert_never

from stayline.core import inputs
from stayline.core.journal import records
from stayline.core.journal.state import State
from stayline.core.session import dtmf, phone, time_limits
from stayline.core.session import hang_up as farewell
from stayline.core.session.model_connection import Link
from stayline.core.session.transitions import Course
from stayline.core.session.workspace import WorkspacePart
from stayline.core.step import RunnerFor, Step, nobody
from stayline.core.tools import approvals, calls, tasks
from stayline.core.turns.turn_taking import Floor
from stayline.protocol import commands
from stayline.protocol.errors import WrongState
from stayline.protocol.views import ACTIVE

_GOING = ("starting", "running", "paused")
_Talk = (
    commands.Say
    | commands.Think
    | commands.Interrupt
    | commands.StartTurn
    | commands.Press
    | commands.Transfer
)


class Conversation:
    def __init__(self, state: State, runner_for: RunnerFor = nobody) -> None:
        self.state, self._runner_for = state, runner_for
        self._floor = Floor(state)
        self._link = Link()
        self._workspace = WorkspacePart()
        self._tasks = tasks.TaskLoop()
        self._course = Course(self._floor, self._link, self._workspace, self._tasks)
        self._used: Counter[str] = Counter()
        self._active_at_ms = 0
        self._caller_hears = False

    @property
    def deadline_ms(self) -> int | None:
        """When the core next needs a `Tick`."""
        deadlines = [self._course.deadline_ms]
        deadlines += [
            call.deadline_ms
            for call in (*calls.on_the_clock(self.state), *approvals.waiting(self.state))
        ]
        deadlines += self._time_limits().values()
        if self.state.status == "running":
            deadlines += self._floor.deadlines(self.state)
            deadlines += [task.deadline_ms for task in tasks.running(self.state)]
        return min((at_ms for at_ms in deadlines if at_ms is not None), default=None)

    @property
    def at_rest(self) -> bool:
        """Between turns."""
        return not (self._floor.busy or calls.running_for_turns(self.state))

    @property
    def needs_audio(self) -> bool:
        return self._floor.needs_audio(self.state)

    def handle(self, event: inputs.Input, now_ms: int) -> Step:
        """Raises a `StaylineError`, having changed nothing, for a command that is not allowed."""
        step = Step(self.state, now_ms, self._runner_for, self._used)
        if isinstance(event, inputs.Used):
            self._used.update(event.amounts)
            return step
        if isinstance(event, inputs.HandingOver):
            self._floor.hand_over(step)
            return step
        self._route(step, event)
        self._settle(step)
        if step.records and not all(isinstance(r, records.LinkRecord) for r in step.records):
            self._active_at_ms = now_ms
        return step

    def _route(self, step: Step, event: inputs.Input) -> None:
        state, floor = self.state, self._floor
        if isinstance(event, inputs.ReplyFact):
            floor.learn(step, event)
            return
        if isinstance(event, inputs.SpeechFact):
            if state.status == "running" and not self._course.last_words:
                floor.hear(step, event)
            return
        if isinstance(event, inputs.LinkFact):
            if state.status in ("starting", "running"):
                self._link.notice(step, event, floor.listener)
                floor.replies.can_overlap = not floor.listener.self_starting
            return
        if isinstance(event, inputs.WorkspaceFact):
            self._active_at_ms = step.now_ms
            self._workspace.notice(step, event)
            return
        if isinstance(event, inputs.Command):
            if event.id not in state.commands:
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
                floor.withdraw(step, event)
            case inputs.CallerJoined():
                self._caller_left(step, dropped=False)
                self._caller_hears = event.hears
                step.record(records.CallerJoined(event.instance))
                floor.listener.audio_ms = state.caller_heard_ms
                if at := event.playback:
                    floor.learn(step, inputs.Played(at.reply, at.played_ms))
            case inputs.CallerLeft():
                self._caller_left(step, dropped=event.dropped)
                if state.spec.stop_on_hang_up and state.status in ACTIVE and not event.dropped:
                    self._course.stop(step, "hang_up")
            case inputs.ExecutorDied():
                lost = [call for call in calls.running(state) if call.runner == event.worker]
                calls.give_up(step, lost, "the server restarted while it ran")
            case inputs.HandingOver() | inputs.Used():
                pass
            case inputs.ResponderOpened():
                self._course.opened(step, event)
            case inputs.ResponderFailed():
                self._course.fail(step, event.error)
            case inputs.ResponderClosed():
                self._course.closed(step)
            case inputs.Updated():
                self._course.update(step, event)
            case inputs.Warned():
                step.record(
                    records.ProblemReported("warning", event.code, event.message, event.stage)
                )
            case inputs.Recovered():
                self._course.recover(step, event)
            case inputs.StoreFailed():
                self._course.say_last_words(step)
            case _:
                assert_never(event)

    def _obey(self, step: Step, command: inputs.Command) -> None:
        status = self.state.status
        if isinstance(command, commands.Start):
            self._course.start(step, command.id)
        elif isinstance(command, commands.Stop):
            self._course.stop(step, "requested", command.id)
        elif isinstance(command, inputs.StartTask | inputs.TerminateTask):
            self._tasks.obey(step, command)
        elif isinstance(command, commands.Approve) and status in ("running", "paused"):
            approvals.decide(step, command)
        elif isinstance(command, commands.HangUp):
            if status == "running" and self.state.transfer:
                raise WrongState("The call is being transferred. To end it anyway, stop it.")
            if status == "running":
                timeout_ms, goodbye = round(command.timeout * 1000), command.goodbye
                farewell.begin(
                    step, "requested", command=command.id, goodbye=goodbye, timeout_ms=timeout_ms
                )
            else:
                self._course.stop(step, "requested", command.id)
        elif isinstance(command, commands.LineStatus):
            self._course.line_changed(step, command)
        elif isinstance(command, commands.Resume) and self.state.transferring:
            raise WrongState("The call is being transferred. It resumes if nobody answers.")
        elif isinstance(command, commands.Pause) and status in ("running", "paused"):
            self._course.pause(step, command.id)
        elif isinstance(command, commands.Resume) and status in _GOING:
            self._course.resume(step, command.id)
        elif isinstance(command, commands.KeepAlive) and status in _GOING:
            self._active_at_ms = step.now_ms
        elif status not in ("starting", "running") or not isinstance(command, _Talk):
            raise WrongState(f"Cannot {command.type} in {status} state")
        elif not self.state.spec.conversation:
            raise WrongState(f"Cannot {command.type}: this session has only a workspace")
        elif isinstance(command, commands.Interrupt):
            step.record(records.InterruptRequested(command.id))
            self._floor.interrupt(step, "interrupt")
        elif isinstance(command, commands.Press):
            dtmf.press(step, command)
            self._floor.cut_in(step, "keypad")
        elif isinstance(command, commands.Transfer):
            phone.transfer(step, command.destination, command.summary, command.id)
        elif isinstance(command, commands.StartTurn):
            if self.state.agent.turn.interrupt_on in ("words", "any_sound"):
                step.record(records.InterruptRequested(command.id))  # Or a repeat would cut again.
                self._floor.cut_in(step, "speech")
        else:
            self._floor.request(step, command)

    def _settle(self, step: Step) -> None:
        state, floor = self.state, self._floor
        if state.status == "running":
            if state.agent.text_only or not state.had_caller:
                floor.replies.outlet = "text"
            elif state.caller_connected:
                floor.replies.outlet = "audio" if self._caller_hears else "text"
            else:
                floor.replies.outlet = "nobody"
            if not self._course.last_words:
                self._tasks.advance(step)
                floor.settle(step)
                if state.hang_up and (not floor.turn or floor.replies.outlet == "nobody"):
                    self._course.leave(step, state.hang_up.reason)
            else:
                floor.advance(step)
                if not floor.turn:
                    self._course.stop(step, "store_failed")
        self._course.finish_stopping(step)

    def _time_limits(self) -> dict[str, int]:
        state = self.state
        busy = state.caller_connected or self._workspace.busy or not self.at_rest
        idle = not (busy or approvals.waiting(state) or tasks.running(state))
        return time_limits.due(state, self._floor.reply, self._active_at_ms if idle else None)

    def _check_deadlines(self, step: Step) -> None:
        state, deadline_ms = self.state, self._course.deadline_ms
        for reason, at_ms in self._time_limits().items():
            if step.now_ms < at_ms:
                continue
            heard = state.status == "running" and state.caller_connected
            if reason == "max_duration" and state.agent.goodbye and heard and not state.hang_up:
                self._floor.clear(step, "stop")
                farewell.begin(step, reason)
            else:
                self._course.leave(step, reason)
        if state.status == "running":
            self._floor.check_deadlines(step)
            self._tasks.check_deadlines(step)
        elif deadline_ms is not None and step.now_ms >= deadline_ms:
            self._course.took_too_long(step)
        overdue = [call for call in calls.on_the_clock(state) if step.now_ms >= call.deadline_ms]
        calls.give_up(step, overdue, "the tool timed out")
        expired = [call for call in approvals.waiting(state) if step.now_ms >= call.deadline_ms]
        approvals.refuse(step, expired, "nobody approved it in time.")

    def _caller_left(self, step: Step, *, dropped: bool) -> None:
        if self.state.caller_connected:
            step.record(records.CallerLeft(dropped))
            if dropped:
                self._floor.drop_utterance(step)
            self._floor.listener.speech_ended(step)
            self._settle(step)
