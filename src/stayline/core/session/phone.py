"""A phone call's line: what becomes of a transfer, and of a call that nobody answers."""

from stayline.core import prompting
from stayline.core.journal import records
from stayline.core.journal.state import State
from stayline.core.session import hang_up
from stayline.core.step import Step
from stayline.protocol import commands
from stayline.protocol.base import did_you_mean
from stayline.protocol.errors import InvalidRequest, WrongState
from stayline.protocol.phone import UNANSWERED, UNDER_WAY
from stayline.protocol.views import ACTIVE

_SUMMARY_CHARS = 1_000
_DIAL_MS = 30_000


def transfer(step: Step, name: object, summary: object, command: str | None = None) -> None:
    """Like a hang-up, it waits until the agent's last words have been heard."""
    state, listed = step.state, step.state.agent.transfers
    if not state.spec.phone:
        raise WrongState("Only a phone call can be transferred.")
    if state.hang_up or state.status == "paused":
        raise WrongState("The call is paused, ending or being transferred already.")
    if state.spec.phone.direction == "outbound" and state.line_status != "answered":
        raise WrongState("The call has not been answered yet.")
    if not (isinstance(name, str) and (destination := listed.get(name))):
        raise InvalidRequest(f"There is no destination '{name}'. {did_you_mean(str(name), listed)}")
    told = (
        summary.strip()[:_SUMMARY_CHARS] if destination.summary and isinstance(summary, str) else ""
    )
    step.record(records.TransferRequested(name, destination.number, told, destination.timeout))
    hang_up.begin(step, "transfer", command=command, goodbye=prompting.transferring(state))


def dial_by_ms(state: State) -> int | None:
    """A caller who hangs up between leaving the agent and the dialling is never reported."""
    waits = state.transferring and not state.transfer_dialled
    return state.status_at_ms + _DIAL_MS if waits else None


def line_changed(step: Step, report: commands.LineStatus) -> str | None:
    """Returns a reason to stop, if it is one. A carrier may repeat itself, or be out of order."""
    state, status = step.state, report.status
    if not state.spec.phone:
        raise WrongState("This session is not a phone call.")
    if report.leg == "transfer":
        if not state.transferring:
            return None
        step.record(records.LineChanged("transfer", status, report.call_id, report.id))
        return {"completed": "transferred", "canceled": "hang_up"}.get(status)
    behind = status in UNANSWERED and state.line_status not in (None, "dialling")
    if behind or status == state.line_status or state.status not in ACTIVE:
        return None
    step.record(records.LineChanged("call", status, report.call_id, report.id))
    if status in UNDER_WAY:
        return None
    return "hang_up" if status == "completed" else status
