"""What the journal holds: decisions, not inputs, so that new rules never rewrite old calls.

This is a stored format. Fields hold plain JSON values. Any change to them needs a new `VERSION`.
Unless it only adds a field with a default, it also needs an upgrade in `decode`.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from stayline.protocol.errors import Unavailable
from stayline.protocol.phone import Leg, LineStatus
from stayline.protocol.specs import Executor, Role, Status
from stayline.protocol.views import (
    ReplyOutcome,
    RestartReason,
    RestartRoute,
    TaskStatus,
    ToolOutcome,
    TurnCause,
    TurnOutcome,
)

# A record is written as the oldest version that can hold it, so that older workers can read most.
VERSION = 3  # It adds `ContextsBound`.
_SEALED_VERSION = 2  # It adds `sealed`.
_SEALED = "sealed"
WORKSPACE_TOOL_MS = 90_000


@dataclass(frozen=True)
class SessionCreated:
    spec: dict[str, Any]
    node: str = ""  # Where its workspace is.


@dataclass(frozen=True)
class StatusChanged:
    status: Status
    reason: str | None = None
    stages: list[dict[str, Any]] = field(default_factory=list)
    command: str | None = None
    usage: dict[str, int] = field(default_factory=dict)  # Since the last record that has any.

    @property
    def is_start(self) -> bool:
        """A resume or a take-over has a reason."""
        return self.status == "starting" and self.reason is None

    @property
    def is_end(self) -> bool:
        """One that has a command stopped a session that was not active."""
        return self.status in ("stopped", "error") and self.command is None


@dataclass(frozen=True)
class SessionUpdated:
    command: str
    agent: dict[str, Any] | None = None
    stages: list[dict[str, Any]] | None = None
    labels: dict[str, str] | None = None


@dataclass(frozen=True)
class CallerJoined:
    instance: str | None = None


@dataclass(frozen=True)
class CallerLeft:
    dropped: bool = False


@dataclass(frozen=True)
class RequestQueued:
    """An `urgent` request goes ahead of those that are not, and does not wait for the user."""

    command: str
    kind: Literal["say", "think", "inject"]
    text: str
    interruptable: bool
    urgent: bool
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class RequestDropped:
    command: str
    reason: str


@dataclass(frozen=True)
class InterruptRequested:
    command: str


@dataclass(frozen=True)
class HangUpRequested:
    reason: str
    goodbye: str
    timeout_ms: int
    command: str | None = None

    @property
    def by_model(self) -> bool:
        return self.reason in ("end_call", "transfer") and not self.command


@dataclass(frozen=True)
class TransferRequested:
    destination: str
    number: str
    summary: str
    timeout: int


@dataclass(frozen=True)
class LineChanged:
    leg: Leg
    status: LineStatus
    call_id: str
    command: str


@dataclass(frozen=True)
class KeysPressed:
    command: str
    keys: str


@dataclass(frozen=True)
class TurnStarted:
    """`script` is what the agent is to say word for word; with none, the model answers.

    A `note` is for the model alone.
    """

    turn: int
    cause: TurnCause
    commands: list[str] = field(default_factory=list)
    script: str | None = None
    interruptable: bool = True
    note: str | None = None
    spoke_from_ms: int | None = None
    spoke_until_ms: int | None = None


@dataclass(frozen=True)
class TurnEnded:
    turn: int
    outcome: TurnOutcome
    reason: str | None
    text: str
    commands: list[str]
    latency_ms: int | None
    stages_ms: dict[str, int]
    input_at_ms: int | None = None
    usage: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class UserSaid:
    """`audio_ms` is where, in the caller's audio, the words end.

    Only words that go on with a turn that was answered too soon have the times of their speech.
    """

    turn: int
    text: str
    audio_ms: int | None = None
    sensitive: bool = False
    spoke_from_ms: int | None = None
    spoke_until_ms: int | None = None


@dataclass(frozen=True)
class ReplyStarted:
    """`reports` counts the session's tool results that its model was given. None is all."""

    reply: int
    turn: int
    by_model: bool
    filler: bool = False
    reports: int | None = None
    continues: bool = False  # It says the rest of the last reply, and shares its entry.


@dataclass(frozen=True)
class ReplyWritten:
    """The clauses from number `first` on: each one's text, start, end and ends of words."""

    reply: int
    first: int
    clauses: list[list[Any]]
    whole: bool
    heard_ms: int


@dataclass(frozen=True)
class AgentSaid:
    reply: int
    text: str


@dataclass(frozen=True)
class ReplyEnded:
    reply: int
    outcome: ReplyOutcome
    text: str
    began_at_ms: int | None = None


@dataclass(frozen=True)
class ToolStarted:
    call_id: str
    reply: int
    name: str
    arguments: str
    ref: str
    executor: Executor
    timeout_ms: int
    runner: str = ""  # The worker, or the client's instance, that it is given to.
    task_id: str = ""  # If a task made the call, and no reply did.
    sensitive: list[str] = field(default_factory=list)  # The fields that clients are not shown.


@dataclass(frozen=True)
class ApprovalRequested:
    call_id: str
    name: str
    arguments: str
    expires_at_ms: int
    sensitive: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ApprovalDecided:
    call_id: str
    approved: bool
    reason: str
    runner: str
    command: str


@dataclass(frozen=True)
class ToolFinished:
    """A `late` result came after the conversation had moved on, and is also noted at its end."""

    call_id: str
    name: str
    executor: Executor
    outcome: ToolOutcome
    result: str
    late: bool
    sensitive: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ProblemReported:
    severity: Literal["warning", "error"]
    code: str
    message: str
    stage: Role | None = None


@dataclass(frozen=True)
class ToolsFound:
    tools: list[dict[str, Any]]


@dataclass(frozen=True)
class FileShown:
    file_id: str
    name: str
    media_type: str
    size: int
    call_id: str


@dataclass(frozen=True)
class ContextsBound:
    """Each is a `ContextBinding`. It takes the place of an earlier one at the same path."""

    bindings: list[dict[str, Any]]


@dataclass(frozen=True)
class TaskStarted:
    task_id: str
    task: str
    material: str
    think: list[Any]
    tools: list[str]
    max_steps: int
    timeout_ms: int
    vision: bool
    output_schema: dict[str, Any] | None
    report: bool
    require_approval: list[str] = field(default_factory=list)
    sensitive: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class TaskStepped:
    """Each of `calls` is a name, arguments and a ref. A `note` says what was wrong with `text`."""

    task_id: str
    text: str
    calls: list[list[str]]
    note: str
    usage: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class TaskEnded:
    task_id: str
    status: TaskStatus
    result: str
    reported: bool  # The conversation's model is told.


@dataclass(frozen=True)
class HandleSaved:
    provider: str
    handle: str


@dataclass(frozen=True)
class ConnectionRestarting:
    provider: str
    reason: RestartReason
    error: str | None


@dataclass(frozen=True)
class ConnectionRestarted:
    provider: str
    reason: RestartReason
    route: RestartRoute
    gap_ms: int
    error: str | None
    stages: list[dict[str, Any]]


ConnectionRecord = HandleSaved | ConnectionRestarting | ConnectionRestarted
Record = (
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
    | ProblemReported
    | ToolsFound
    | FileShown
    | ContextsBound
    | TaskStarted
    | TaskStepped
    | TaskEnded
    | ConnectionRecord
)
_KINDS: dict[str, type[Record]] = {kind.__name__: kind for kind in get_args(Record)}


def encode(
    record: Record, shown: Record | None = None, seal: Callable[[str], str] = str
) -> tuple[str, int, str]:
    """Its kind, version and data: what is `shown`, with the fields that differ sealed."""
    fields, version = vars(record), VERSION if isinstance(record, ContextsBound) else 1
    if shown and shown is not record:
        masked = {name: value for name, value in fields.items() if value != getattr(shown, name)}
        fields = {**vars(shown), _SEALED: seal(json.dumps(masked))}
        version = max(version, _SEALED_VERSION)
    return type(record).__name__, version, json.dumps(fields, separators=(",", ":"))


def decode(
    kind: str, version: int, data: str, unseal: Callable[[str], str] | None = None
) -> Record:
    """As it is shown, unless there is a way to `unseal` it."""
    if version > VERSION:
        raise Unavailable("This session was written by a newer Stayline. Upgrade to open it.")
    fields = json.loads(data)
    if (sealed := fields.pop(_SEALED, None)) and unseal:
        fields |= json.loads(unseal(sealed))
    if isinstance(told := fields.get("reports"), list):  # Early in version 1, it held calls' ids.
        fields["reports"] = None if told else 0
    return _KINDS[kind](**fields)
