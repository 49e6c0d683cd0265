"""Tool calls that wait for a person. Nothing runs until one says yes, and talk goes on."""

from stayline.core.journal import records
from stayline.core.journal.history import Call
from stayline.core.journal.state import State
from stayline.core.step import Step
from stayline.core.tools import calls
from stayline.protocol import commands
from stayline.protocol.errors import NotFound, WrongState


def waiting_calls(state: State) -> list[Call]:
    return [call for call in state.unsettled.values() if call.status == "waiting"]


def decide(step: Step, command: commands.Approve) -> None:
    state, call_id = step.state, command.call_id
    if (
        not (call := state.unsettled.get(call_id))
        or (call.status, "approved") not in calls.TRANSITIONS
    ):
        if state.has_made(call_id):
            raise WrongState(f"The call '{call_id}' is not waiting for approval.")
        raise NotFound(f"There is no tool call '{call_id}' in this session.")
    if step.now_ms >= call.deadline_ms:
        raise WrongState(f"The call '{call_id}' waited too long, and can no longer be approved.")
    if command.approved and state.status == "paused":
        raise WrongState("A call cannot run while its session is paused. Resume it first.")
    name = call.request.name
    runner = step.runner_for(name, call.executor)
    step.record(
        records.ApprovalDecided(call_id, command.approved, command.reason, runner, command.id)
    )
    if command.approved:
        calls.run(step, call)
    else:
        refuse(step, [call], f"it was not approved. {command.reason}".strip())


def refuse(step: Step, held: list[Call], why: str) -> None:
    for call in held:
        calls.finish(step, call.request.id, "refused", f"The tool did not run: {why}")
