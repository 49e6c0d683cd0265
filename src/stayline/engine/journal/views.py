"""Stored records and folded state, as clients are shown them."""

from stayline.core import State, records, waiting_calls
from stayline.engine.journal.masked_settings import masked_agent
from stayline.engine.journal.masking import Masker
from stayline.protocol import events
from stayline.protocol.events import Event
from stayline.protocol.phone import UNANSWERED, LineStatus, PhoneInfo, TransferInfo
from stayline.protocol.views import SessionInfo, SessionSummary, StageInfo, ToolUse, Usage

CALLERS_ID = "caller:"
_CALLER_SEES = (
    events.UserSaid,
    events.ReplyStarted,
    events.AgentSaid,
    events.ReplyEnded,
    events.UserSpeaking,
    events.UserPartial,
    events.ReplyText,
    events.FileShown,
)


def event_for(record: records.Record, seq: int, at_ms: int) -> Event:
    """Each record, once masked, has one event: those of its fields that the event declares."""
    fields = {**vars(record), "seq": seq, "at_ms": at_ms}
    if isinstance(record, records.ProblemReported):
        return events.Problem(type=record.severity, **fields)
    event: Event = getattr(events, type(record).__name__)(**fields)
    return event


def for_caller(event: Event) -> Event | None:
    """A caller is shown the conversation, and nothing of how the agent is set up."""
    if isinstance(event, _CALLER_SEES):
        return event
    match event:
        case events.TurnStarted() | events.TurnEnded():
            own = [
                id_.removeprefix(CALLERS_ID) for id_ in event.commands if id_.startswith(CALLERS_ID)
            ]
            return event.model_copy(update={"commands": own})
        case events.ToolStarted(executor="caller") | events.ToolFinished(executor="caller"):
            return event
        case events.StatusChanged():
            reason = None if event.status == "error" else event.reason
            return event.model_copy(update={"reason": reason, "stages": []})
        case events.Problem(type="error"):
            message = "The agent had a problem. The server's log has the details."
            return event.model_copy(update={"message": message})
    return None


def summary(state: State, project: str) -> SessionSummary:
    return SessionSummary(
        id=state.id,
        project=project,
        name=state.spec.name,
        channel=state.spec.channel,
        labels=state.spec.labels,
        status=state.status,
        created_at_ms=state.created_at_ms,
        started_at_ms=state.started_at_ms,
        stopped_at_ms=state.stopped_at_ms,
    )


def info(state: State, project: str, masker: Masker) -> SessionInfo:
    agent = masked_agent(state.agent.model_dump(mode="json", exclude_none=True))
    return SessionInfo(
        **dict(summary(state, project)),
        reason=state.reason and masker.text(state.reason),
        agent=agent if state.spec.conversation else {},
        phone=_phone(state, masker),
        stages=[StageInfo(**stage) for stage in state.stages],
        variables=masker.variables(state.spec.variables, state.agent, state.credentials),
        metadata=state.spec.metadata,
        agent_uid=state.spec.agent_uid,
        remote_uids=state.spec.remote_uids,
        idle_timeout=state.spec.idle_timeout,
        max_duration=state.spec.max_duration,
        caller_connected=state.caller_connected,
        approvals=[masked_use(call.use(), masker) for call in waiting_calls(state)],
        usage=_usage(state),
        turn_count=state.turn_count,
        last_seq=state.seq,
    )


def masked_use(use: ToolUse, masker: Masker) -> ToolUse:
    return use.model_copy(update={"arguments": masker.tool_text(use.arguments)})


def _usage(state: State) -> Usage:
    used = state.usage
    return Usage(
        input_tokens=used["input_tokens"],
        output_tokens=used["output_tokens"],
        tokens_estimated=bool(used["estimated_requests"]),
        characters=used["characters"],
        audio_in_seconds=used["audio_in_ms"] / 1000,
        audio_out_seconds=used["audio_out_ms"] / 1000,
    )


def _phone(state: State, masker: Masker) -> PhoneInfo | None:
    if not (line := state.spec.phone):
        return None
    status = state.line_status or ("answered" if line.direction == "inbound" else "dialling")
    if state.status in ("stopped", "error"):
        cut_short: LineStatus = "failed" if state.status == "error" else "canceled"
        status = (
            cut_short if status in UNANSWERED else "completed" if status == "answered" else status
        )
    transfer = state.transferring and masker.record(state.transferring)
    return PhoneInfo(
        **dict(line) | {"call_id": line.call_id or state.line_id},
        status=status,
        transfer=TransferInfo(**vars(transfer)) if transfer else None,
    )
