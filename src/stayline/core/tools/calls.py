"""Tool calls: each starts at most once, and ends with its real outcome or with "unknown"."""

import json
from collections.abc import Iterable
from typing import Any, Literal

from pydantic_core import from_json

from stayline.core import effects
from stayline.core.journal import records
from stayline.core.journal.history import Call, CallStatus
from stayline.core.journal.masking import sensitive_fields
from stayline.core.journal.state import State
from stayline.core.session import hang_up, phone
from stayline.core.step import Step
from stayline.core.tools.built_in import END_CALL
from stayline.protocol.base import did_you_mean
from stayline.protocol.errors import StaylineError
from stayline.protocol.prompt import ToolCall
from stayline.protocol.specs import ToolSpec
from stayline.protocol.tool_results import cut
from stayline.protocol.views import ToolOutcome

MAX_CALLS_PER_REPLY = 16

Trigger = Literal["held", "approved", "refused"] | ToolOutcome

# A call's phase is durable, so the fold is what changes it, from the records that this allows.
TRANSITIONS: dict[tuple[CallStatus, Trigger], CallStatus] = {
    ("running", "held"): "waiting",
    ("waiting", "approved"): "running",
    ("waiting", "refused"): "error",
    ("running", "ok"): "ok",
    ("running", "error"): "error",
    ("running", "unknown"): "unknown",
    ("unknown", "ok"): "ok",
    ("unknown", "error"): "error",
}


def running_calls(state: State) -> list[Call]:
    return [call for call in state.unsettled.values() if call.status == "running"]


def on_the_clock(state: State) -> list[Call]:
    """A call in a frozen workspace cannot answer, so a pause does not count against it."""
    frozen = state.status == "paused"
    return [call for call in running_calls(state) if not (frozen and call.executor == "workspace")]


def running_turn_calls(state: State) -> list[Call]:
    """The conversation does not wait for a task's calls."""
    return [call for call in running_calls(state) if not call.task_id]


def call_signature(call: ToolCall) -> str:
    """The same for two calls that ask for the same thing."""
    return json.dumps([call.name, _parse(call.arguments) or {}], sort_keys=True)


def start(step: Step, reply: int, asked: ToolCall) -> str:
    """Starts the call and returns its id, or that of the same call if its result is untold."""
    state = step.state
    untold = [message.answers for message in state.unreported if message.answers]
    open_calls = [c.request for c in state.unsettled.values() if not (c.has_ended or c.task_id)]
    for earlier in (*open_calls, *untold):
        if call_signature(earlier) == call_signature(asked):
            return earlier.id
    return _start(step, asked, state.tools, reply=reply)


def start_for_task(step: Step, task: records.TaskStarted, asked: ToolCall) -> None:
    timeout = records.WORKSPACE_TOOL_MS / 1000
    usual = ToolSpec(name="any", executor="workspace", timeout=timeout, sensitive=task.sensitive)
    offered = [
        usual.model_copy(update={"name": name, "approval": name in task.require_approval})
        for name in task.tools
    ]
    _start(step, asked, offered, task_id=task.task_id)


def _start(
    step: Step, asked: ToolCall, offered: Iterable[ToolSpec], reply: int = 0, task_id: str = ""
) -> str:
    state, arguments = step.state, _parse(asked.arguments)
    call_id = state.next_call_id(task_id)
    specs = {tool.name: tool for tool in offered}
    spec = specs.get(asked.name)
    sensitive = sensitive_fields(state.agent, [spec] if spec else specs.values())
    runner = step.runner_for(spec.name, spec.executor) if spec else ""
    step.record(
        records.ToolStarted(
            call_id=call_id,
            reply=reply,
            name=asked.name,
            # Some servers refuse a history that holds malformed arguments.
            arguments=json.dumps(arguments or {}, ensure_ascii=False),
            ref=asked.ref,
            executor=spec.executor if spec else "worker",
            timeout_ms=round(spec.timeout * 1000) if spec else 0,
            runner=runner,
            task_id=task_id,
            sensitive=sensitive,
        )
    )
    if spec is None:
        hint = did_you_mean(asked.name, specs)
        finish(step, call_id, "error", f"There is no tool named '{asked.name}'. {hint}")
    elif arguments is None and spec is not END_CALL:
        problem = f"The arguments are not a JSON object: {asked.arguments[:500]}"
        finish(step, call_id, "error", problem)
    elif spec.approval or spec.name in state.agent.require_approval:
        request = state.unsettled[call_id].request
        expires_at_ms = step.now_ms + round(state.agent.approval_timeout * 1000)
        step.record(
            records.ApprovalRequested(
                call_id, spec.name, request.arguments, expires_at_ms, sensitive
            )
        )
    else:
        run(step, state.unsettled[call_id])
    return call_id


def run(step: Step, call: Call) -> None:
    asked = call.request
    arguments = json.loads(asked.arguments)
    if call.task_id or asked.name not in step.state.built_in_tools:
        step.do(effects.RunTool(asked.id, asked.name, arguments, call.executor, call.runner))
        return
    if asked.name == END_CALL.name:
        hang_up.begin(step, "end_call")
        finish(step, asked.id, "ok", "The call is ending.")
        return
    try:
        phone.transfer(step, arguments.get("destination"), arguments.get("summary"))
    except StaylineError as error:
        finish(step, asked.id, "error", str(error))
    else:
        finish(step, asked.id, "ok", "The call is being transferred.")


def finish(step: Step, call_id: str, how: ToolOutcome | Literal["refused"], result: str) -> None:
    """Records an outcome. A real one replaces "unknown"; any other repeat is ignored."""
    call, turn = step.state.unsettled.get(call_id), step.state.turn
    if call is None or (call.status, how) not in TRANSITIONS:
        return
    outcome: ToolOutcome = "error" if how == "refused" else how
    result = f"Error: {cut(result)}" if outcome == "error" else cut(result)
    late = call.status != "running" or call.was_held or turn is None or turn.start.turn != call.turn
    # Why a call was refused or given up is in our own words, which hold no value.
    name, masked = call.request.name, [] if how in ("refused", "unknown") else call.sensitive
    step.record(records.ToolFinished(call_id, name, call.executor, outcome, result, late, masked))


def give_up(step: Step, calls: Iterable[Call], why: str) -> None:
    for call in calls:
        result = f"The outcome is unknown: {why}. It may or may not have taken effect."
        finish(step, call.request.id, "unknown", result)


def _parse(arguments: str) -> dict[str, Any] | None:
    try:
        # Stricter than `json.loads`, which takes NaN, half characters and bottomless nesting.
        parsed = from_json(arguments.strip() or "{}", allow_inf_nan=False)
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None
