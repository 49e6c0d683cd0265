"""Events that have a number, are sent only once they are stored, and can be replayed."""

from typing import Literal

from pydantic import Field, JsonValue

from stayline.protocol.base import Output
from stayline.protocol.phone import Leg, LineStatus
from stayline.protocol.specs import Executor, Role, Status
from stayline.protocol.views import (
    ReplyOutcome,
    RestartReason,
    RestartRoute,
    StageInfo,
    TaskStatus,
    ToolOutcome,
    TurnCause,
    TurnOutcome,
)


class DurableEvent(Output):
    seq: int
    at_ms: int


class SessionCreated(DurableEvent):
    type: Literal["session.created"] = "session.created"


class StatusChanged(DurableEvent):
    type: Literal["session.status"] = "session.status"
    status: Status
    reason: str | None = None
    stages: list[StageInfo] = Field(default_factory=list)


class SessionUpdated(DurableEvent):
    type: Literal["session.updated"] = "session.updated"
    command: str


class CallerJoined(DurableEvent):
    type: Literal["caller.joined"] = "caller.joined"


class CallerLeft(DurableEvent):
    type: Literal["caller.left"] = "caller.left"
    dropped: bool = Field(default=False, description="It did not hang up, and may be back.")


class RequestQueued(DurableEvent):
    """A `say` or `think` was accepted. A turn or a `request.dropped` will name its command."""

    type: Literal["request.queued"] = "request.queued"
    command: str
    text: str
    metadata: dict[str, JsonValue] = Field(default_factory=dict)


class RequestDropped(DurableEvent):
    type: Literal["request.dropped"] = "request.dropped"
    command: str
    reason: str


class InterruptRequested(DurableEvent):
    type: Literal["interrupt.requested"] = "interrupt.requested"
    command: str


class HangUpRequested(DurableEvent):
    """The session will stop, or be transferred, once the agent's last words have been heard."""

    type: Literal["hang_up.requested"] = "hang_up.requested"
    reason: str


class TransferRequested(DurableEvent):
    """The session pauses while the number is dialled. A `line.changed` says how that ended."""

    type: Literal["transfer.requested"] = "transfer.requested"
    destination: str
    number: str
    summary: str


class LineChanged(DurableEvent):
    type: Literal["line.changed"] = "line.changed"
    leg: Leg
    status: LineStatus


class KeysPressed(DurableEvent):
    """The keys themselves come in `user.said`, once they make a whole input."""

    type: Literal["keys.pressed"] = "keys.pressed"


class TurnStarted(DurableEvent):
    type: Literal["turn.started"] = "turn.started"
    turn: int
    cause: TurnCause
    commands: list[str] = Field(default_factory=list)
    spoke_from_ms: int | None = Field(default=None, description="When the user's speech began.")
    spoke_until_ms: int | None = None


class TurnEnded(DurableEvent):
    type: Literal["turn.ended"] = "turn.ended"
    turn: int
    outcome: TurnOutcome
    reason: str | None = None
    text: str = Field(description="All that the agent delivered in this turn.")
    commands: list[str] = Field(default_factory=list)
    latency_ms: int | None = None
    stages_ms: dict[str, int] = Field(default_factory=dict)
    input_at_ms: int | None = Field(default=None, description="Where `latency_ms` counts from.")


class UserSaid(DurableEvent):
    """The user's words. A speech-to-speech model may send them late, and in several parts."""

    type: Literal["user.said"] = "user.said"
    turn: int
    text: str
    spoke_from_ms: int | None = Field(
        default=None,
        description="Only if the agent answered too soon, and these words go on with the turn.",
    )
    spoke_until_ms: int | None = None


class ReplyStarted(DurableEvent):
    type: Literal["reply.started"] = "reply.started"
    reply: int
    turn: int
    filler: bool = False


class AgentSaid(DurableEvent):
    """The next part of a reply has been delivered, and is in the history."""

    type: Literal["agent.said"] = "agent.said"
    reply: int
    text: str


class ReplyWritten(DurableEvent):
    """More of a reply's text is stored, ahead of being heard."""

    type: Literal["reply.written"] = "reply.written"
    reply: int


class ReplyEnded(DurableEvent):
    type: Literal["reply.ended"] = "reply.ended"
    reply: int
    outcome: ReplyOutcome
    text: str = Field(description="All of it that was delivered.")
    began_at_ms: int | None = Field(default=None, description="When its first output was sent.")


class ToolStarted(DurableEvent):
    type: Literal["tool.started"] = "tool.started"
    call_id: str
    name: str
    arguments: str
    executor: Executor
    task_id: str = Field(default="", description="Empty unless a task made the call.")


class ApprovalRequested(DurableEvent):
    """The call will not run until an `approve` command says so."""

    type: Literal["approval.requested"] = "approval.requested"
    call_id: str
    name: str
    arguments: str
    expires_at_ms: int


class ApprovalDecided(DurableEvent):
    type: Literal["approval.decided"] = "approval.decided"
    call_id: str
    approved: bool
    reason: str


class ToolFinished(DurableEvent):
    type: Literal["tool.finished"] = "tool.finished"
    call_id: str
    name: str
    executor: Executor
    outcome: ToolOutcome
    result: str


class Problem(DurableEvent):
    type: Literal["warning", "error"]
    code: str
    message: str
    stage: Role | None = None


class ToolsFound(DurableEvent):
    """The tools that the agent's MCP servers and its workspace offer."""

    type: Literal["tools.found"] = "tools.found"
    tools: list[dict[str, JsonValue]]


class FileShown(DurableEvent):
    """A plot or a file for the caller. It is at /api/v1/sessions/{id}/shown/{file_id}."""

    type: Literal["file.shown"] = "file.shown"
    file_id: str
    name: str
    media_type: str
    size: int
    call_id: str


class ContextsBound(DurableEvent):
    """`context.bind` has added these to the workspace, and synced them in."""

    type: Literal["context.bound"] = "context.bound"
    bindings: list[dict[str, JsonValue]]


class TaskStarted(DurableEvent):
    type: Literal["task.started"] = "task.started"
    task_id: str
    task: str


class TaskStepped(DurableEvent):
    """The task's model has answered. A `tool.started` follows for each call that it asked for."""

    type: Literal["task.stepped"] = "task.stepped"
    task_id: str
    text: str


class TaskEnded(DurableEvent):
    type: Literal["task.ended"] = "task.ended"
    task_id: str
    status: TaskStatus
    result: str


class HandleSaved(DurableEvent):
    """The model gave a way to resume its context. It is in the journal, and is not shown."""

    type: Literal["connection.handle"] = "connection.handle"
    provider: str


class ConnectionRestarting(DurableEvent):
    """The model's connection is about to be replaced."""

    type: Literal["connection.restarting"] = "connection.restarting"
    provider: str
    reason: RestartReason
    error: str | None = None


class ConnectionRestarted(DurableEvent):
    """`provider` serves the call again: resumed by a handle, or seeded from our history."""

    type: Literal["connection.restarted"] = "connection.restarted"
    provider: str
    reason: RestartReason
    route: RestartRoute
    gap_ms: int
    error: str | None = None


Durable = (
    SessionCreated
    | StatusChanged
    | SessionUpdated
    | CallerJoined
    | CallerLeft
    | RequestQueued
    | RequestDropped
    | InterruptRequested
    | HangUpRequested
    | TransferRequested
    | LineChanged
    | KeysPressed
    | TurnStarted
    | TurnEnded
    | UserSaid
    | ReplyStarted
    | AgentSaid
    | ReplyWritten
    | ReplyEnded
    | ToolStarted
    | ApprovalRequested
    | ApprovalDecided
    | ToolFinished
    | Problem
    | ToolsFound
    | FileShown
    | ContextsBound
    | TaskStarted
    | TaskStepped
    | TaskEnded
    | HandleSaved
    | ConnectionRestarting
    | ConnectionRestarted
)
