"""How each record changes the durable state. There is no policy here."""

from typing import Any, assert_never

from stayline.core.journal import records as r
from stayline.core.journal.history import Call, Entry, Task, user_entry
from stayline.core.journal.masking import sensitive_fields
from stayline.core.journal.state import OpenTurn, State
from stayline.protocol import credentials
from stayline.protocol.phone import UNDER_WAY
from stayline.protocol.prompt import ChatMessage, ToolCall
from stayline.protocol.specs import AgentSpec, SessionSpec, ToolSpec
from stayline.protocol.views import Turn
from stayline.protocol.workspace import ContextBinding

_REMEMBERED_COMMANDS = 1024
_OPENING_QUOTES, _MOST_QUOTES, _QUOTE_CHARS = 5, 20, 160
_REPORT_CHARS = 8_000


def apply(state: State, record: r.Record, at_ms: int) -> None:
    state.seq += 1
    if command := getattr(record, "command", None):
        state.commands[command] = None
        if len(state.commands) > _REMEMBERED_COMMANDS:
            del state.commands[next(iter(state.commands))]
    if usage := getattr(record, "usage", None):
        state.usage.update(usage)

    match record:
        case r.AgentSaid():
            state.open_turn.speaking.content += record.text
        case r.ReplyStarted():
            _start_reply(state, record, at_ms)
        case r.ReplyEnded():
            turn = state.open_turn
            state.handle = state.handle if record.outcome == "complete" else None
            turn.speaking.interrupted, turn.open_reply = record.outcome != "complete", None
            turn.last_outcome = turn.last_outcome if turn.speaking.filler else record.outcome
        case r.ReplyWritten():
            turn = state.open_turn
            turn.clauses[record.first :] = record.clauses
            turn.written_whole, turn.heard_ms = record.whole, record.heard_ms
        case r.UserSaid():
            state.caller_heard_ms = max(state.caller_heard_ms, record.audio_ms or 0)
            _add_user_words(state, record, at_ms)
            if state.turn and (state.turn.start.cause, state.turn_count) == ("keypad", record.turn):
                state.keys = state.keys.removeprefix(record.text)
            opening = len(state.early_words) < _OPENING_QUOTES
            exact = "@" in record.text or any(map(str.isdigit, record.text))
            if (opening or exact) and len(state.early_words) < _MOST_QUOTES:
                state.early_words.append(record.text.strip()[:_QUOTE_CHARS])
        case r.TurnStarted():
            state.turn = OpenTurn(record)
            if record.cause == "silence":
                state.reminders_in_a_row += 1
            elif record.cause in ("voice", "text", "keypad") and record.script is None:
                state.reminders_in_a_row = 0
            if record.note:
                state.history.append(Entry("note", record.note, record.turn, at_ms))
            state.turns.append(Turn(turn=record.turn, cause=record.cause, started_at_ms=at_ms))
            state.requests = [q for q in state.requests if q.command not in record.commands]
        case r.TurnEnded():
            ending = {
                k: getattr(record, k) for k in ("outcome", "reason", "latency_ms", "stages_ms")
            }
            state.turns[-1] = state.turns[-1].model_copy(update={"ended_at_ms": at_ms, **ending})
            state.turn = None
        case r.ToolStarted():
            _start_call(state, record, at_ms)
        case r.ApprovalRequested():
            call = state.unsettled[record.call_id]
            call.status, call.deadline_ms, call.was_held = "waiting", record.expires_at_ms, True
            if not call.task_id:
                state.unreported.append(call.answer())
        case r.ApprovalDecided():
            if record.approved:
                call = state.unsettled[record.call_id]
                call.status, call.runner = "running", record.runner
                call.deadline_ms = at_ms + call.timeout_ms
        case r.ToolFinished():
            _finish_call(state, record, at_ms)
        case r.TaskStarted():
            state.tasks[record.task_id] = Task(record, at_ms, at_ms + record.timeout_ms)
        case r.TaskStepped():
            _add_step(state.tasks[record.task_id], record, at_ms)
        case r.TaskEnded():
            _end_task(state, record, at_ms)
        case r.RequestQueued():
            state.requests.append(record)
        case r.RequestDropped():
            state.requests = [q for q in state.requests if q.command != record.command]
        case r.ProblemReported():
            if record.severity == "error":
                state.failed_stage = record.stage
                if state.turn:
                    state.turn.error = state.turn.error or record.code
        case r.CallerJoined():
            state.caller_connected = state.had_caller = True
            if record.instance is None or record.instance != state.caller_instance:
                state.caller_heard_ms = 0
            state.caller_instance, state.caller_lost_at_ms = record.instance, None
        case r.CallerLeft():
            state.caller_connected = False
            state.caller_lost_at_ms = at_ms if record.dropped else None
        case r.StatusChanged():
            _change_status(state, record, at_ms)
        case r.SessionUpdated():
            _update(state, record)
        case r.SessionCreated():
            _create(state, record, at_ms)
        case r.HangUpRequested():
            state.hang_up, state.hang_up_at_ms = record, at_ms
        case r.TransferRequested():
            state.transfer, state.transfer_dialled = record, False
        case r.LineChanged():
            _change_line(state, record, at_ms)
        case r.KeysPressed():
            state.keys, state.keys_at_ms = state.keys + record.keys, at_ms
        case r.ToolsFound():
            state.found_tools = [ToolSpec.model_validate(tool) for tool in record.tools]
        case r.ContextsBound():
            _bind_contexts(state, record)
        case r.HandleSaved():
            state.handle, state.handle_at_ms = record, at_ms
        case r.ConnectionRestarted():
            state.stages = record.stages
            state.handle = state.handle if record.route == "handle" else None
        case r.InterruptRequested() | r.ConnectionRestarting() | r.FileShown():
            pass
        case _:
            assert_never(record)


def _start_reply(state: State, record: r.ReplyStarted, at_ms: int) -> None:
    turn = state.open_turn
    turn.open_reply = state.last_reply = record.reply
    turn.clauses, turn.written_whole, turn.heard_ms, state.handle = [], False, 0, None
    if record.continues:
        turn.said_before = len(turn.speaking.content)
        return
    turn.latest = Entry("assistant", "", record.turn, at_ms, filler=record.filler)
    turn.by_model, turn.said_before = record.by_model, 0
    state.history.append(turn.latest)
    if record.filler:
        state.fillers += 1
    else:
        turn.replies.append(turn.latest)
    if record.by_model:
        told = len(state.unreported) if record.reports is None else record.reports - state.reported
        del state.unreported[: max(told, 0)]
        state.reported += max(told, 0)


def _create(state: State, record: r.SessionCreated, at_ms: int) -> None:
    state.spec = SessionSpec.model_validate(record.spec | {"history": []})
    state.node, state.recorded, state.created_at_ms = record.node, state.agent.record, at_ms
    state.credentials.update(credentials.templates(state.agent))
    history = enumerate(record.spec.get("history", ()))
    state.history = [_past(state, number, message, at_ms) for number, message in history]


def _past(state: State, number: int, message: dict[str, Any], at_ms: int) -> Entry:
    """`message` has the fields of a `PastMessage`."""
    if message["role"] != "tool":
        return Entry(message["role"], message["content"], 0, at_ms)
    name = message["name"]
    request = ToolCall(name, message["arguments"], message["ref"], f"call_past_{number}")
    call = Call(request, 0, "worker", 0, "ok", message["content"])
    call.sensitive = sensitive_fields(state.agent, (t for t in state.agent.tools if t.name == name))
    return Entry("assistant", "", 0, at_ms, calls=[call])


def _add_user_words(state: State, record: r.UserSaid, at_ms: int) -> None:
    """A turn has one user entry, and it comes before the answer, however late its words arrive."""
    history, turn = state.history, state.turn
    if (index := user_entry(history, record.turn)) is None:
        index = len(history)
        while index and history[index - 1].turn >= record.turn:
            index -= 1
        entry = Entry("user", record.text, record.turn, at_ms, sensitive=record.sensitive)
        history.insert(index, entry)
        return
    history[index].content += record.text
    if turn and record.spoke_from_ms is not None:
        # The reply began in a pause. What was heard of it came before the user had finished.
        history.append(history.pop(index))
        turn.replies, turn.last_outcome = [], None


def _start_call(state: State, record: r.ToolStarted, at_ms: int) -> None:
    request = ToolCall(record.name, record.arguments, record.ref, record.call_id)
    call = Call(request, state.turn_count, record.executor, at_ms + record.timeout_ms)
    call.runner, call.timeout_ms, call.task_id = record.runner, record.timeout_ms, record.task_id
    call.sensitive, call.started_at_ms = record.sensitive, at_ms
    if task := state.tasks.get(record.task_id):
        task.entries[-1].calls.append(call)
        task.latest_call, task.to_call, task.progress = call, task.to_call[1:], task.progress + 1
    else:
        state.open_turn.replies[-1].calls.append(call)
    state.unsettled[record.call_id] = call
    state.call_count += 1


def _finish_call(state: State, record: r.ToolFinished, at_ms: int) -> None:
    call = state.unsettled[record.call_id]
    if task := state.tasks.get(call.task_id):
        task.progress += not call.has_ended
    call.status, call.result, call.ended_at_ms = record.outcome, record.result, at_ms
    call.masks_result = bool(record.sensitive)
    if record.outcome != "unknown":
        del state.unsettled[record.call_id]
    if call.task_id:
        return
    note = f"[Result of the earlier {record.name} call: {record.result}]"
    if record.late:
        state.history.append(Entry("note", note, state.turn_count, at_ms))
    if call.was_held and record.late:  # Its model has had an answer to this call already.
        state.unreported.append(ChatMessage("user", note))
    elif not (state.hang_up and record.name in state.built_in_tools):
        state.unreported.append(call.answer())


def _add_step(task: Task, record: r.TaskStepped, at_ms: int) -> None:
    task.steps, task.progress = task.steps + 1, task.progress + bool(record.text)
    task.to_call = [ToolCall(*call) for call in record.calls]
    task.entries.append(Entry("assistant", record.text, task.steps, at_ms))
    if record.note:
        task.entries.append(Entry("note", f"[{record.note}]", task.steps, at_ms))


def _end_task(state: State, record: r.TaskEnded, at_ms: int) -> None:
    task = state.tasks[record.task_id]
    task.end, task.ended_at_ms, task.to_call = record, at_ms, []
    if record.reported:
        goal, result = task.start.task[:_QUOTE_CHARS], record.result[:_REPORT_CHARS]
        note = f'The task "{goal}" has {record.status}. Tell the user. Its result: {result}'
        _tell_model(state, note, at_ms)


def _change_line(state: State, record: r.LineChanged, at_ms: int) -> None:
    if record.leg == "call":
        state.line_status, state.line_id = record.status, record.call_id or state.line_id
        return
    if record.status in UNDER_WAY:
        state.transfer_dialled = True
        return
    transfer, state.transfer = state.transfer, None
    if transfer and record.status not in ("completed", "canceled"):
        how = record.status.replace("_", " ")
        note = f"The transfer to {transfer.destination} did not go through: {how}. Tell the user."
        _tell_model(state, note, at_ms)


def _tell_model(state: State, note: str, at_ms: int) -> None:
    state.history.append(Entry("note", f"[{note}]", state.turn_count, at_ms))
    state.unreported.append(ChatMessage("user", f"[{note}]"))


def _change_status(state: State, record: r.StatusChanged, at_ms: int) -> None:
    if state.status == "paused":
        for task in state.tasks.values():
            task.deadline_ms += at_ms - state.status_at_ms
        for call in state.unsettled.values():
            if call.executor == "workspace" and call.status == "running":
                call.deadline_ms += at_ms - state.status_at_ms
    if record.status == "starting" and state.status not in ("starting", "running", "paused"):
        state.started_at_ms, state.stopped_at_ms = at_ms, None
        state.had_caller = state.caller_connected
        state.hang_up, state.reminders_in_a_row, state.caller_lost_at_ms = None, 0, None
    elif record.status in ("stopped", "error"):
        state.stopped_at_ms, state.transfer, state.keys = at_ms, None, ""
    elif record.reason == "transfer":
        state.hang_up, state.keys = None, ""
    state.status, state.reason = record.status, record.reason
    state.status_at_ms, state.status_seq = at_ms, state.seq
    state.stages = record.stages or state.stages


def _bind_contexts(state: State, record: r.ContextsBound) -> None:
    if workspace := state.spec.workspace:
        bound = [*workspace.contexts, *map(ContextBinding.model_validate, record.bindings)]
        contexts = list({binding.path: binding for binding in bound}.values())
        workspace = workspace.model_copy(update={"contexts": contexts})
        state.spec = state.spec.model_copy(update={"workspace": workspace})


def _update(state: State, record: r.SessionUpdated) -> None:
    if record.agent is not None:
        state.handle = None
        state.spec = state.spec.model_copy(update={"agent": AgentSpec.model_validate(record.agent)})
        state.recorded |= state.agent.record
        state.credentials.update(credentials.templates(state.agent))
    if record.labels is not None:
        state.spec = state.spec.model_copy(update={"labels": record.labels})
    if record.stages is not None:
        state.stages = record.stages
