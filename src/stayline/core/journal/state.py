"""The durable state: all that a new owner knows of a session."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any
from zlib import crc32

from stayline.core.journal import records as r
from stayline.core.journal.history import Call, Entry, Task
from stayline.core.tools import built_in
from stayline.protocol.phone import LineStatus
from stayline.protocol.prompt import ChatMessage
from stayline.protocol.specs import AgentSpec, Role, SessionSpec, Status, ToolSpec
from stayline.protocol.views import ReplyOutcome, Turn

_RECENT = 50
_RECENT_TASKS = 8


@dataclass(slots=True)
class OpenTurn:
    start: r.TurnStarted
    replies: list[Entry] = field(default_factory=list)  # Without fillers.
    latest: Entry | None = None
    open_reply: int | None = None
    by_model: bool = False
    said_before: int = 0  # How much of `latest` came from replies that this one continues.
    clauses: list[list[Any]] = field(default_factory=list)
    written_whole: bool = False
    heard_ms: int = 0
    last_outcome: ReplyOutcome | None = None
    error: str | None = None

    @property
    def speaking(self) -> Entry:
        assert self.latest, "no reply has started"
        return self.latest

    @property
    def said(self) -> str:
        return " ".join(text for entry in self.replies if (text := entry.content.strip()))


@dataclass(slots=True)
class State:
    id: str
    seq: int = 0
    snapshot_seq: int = 0
    forgotten: int = 0  # How many entries `forget_old` has dropped.
    lacks_values: bool = False  # Some were sealed under another master secret, so stay masked.
    spec: SessionSpec = field(default_factory=SessionSpec)
    node: str = ""  # Where its workspace is.
    status: Status = "idle"
    status_at_ms: int = 0
    status_seq: int = 0
    reason: str | None = None
    failed_stage: Role | None = None  # Of the latest error.
    stages: list[dict[str, Any]] = field(default_factory=list)
    created_at_ms: int = 0
    started_at_ms: int | None = None
    stopped_at_ms: int | None = None
    caller_connected: bool = False
    caller_instance: str | None = None
    caller_heard_ms: int = 0  # How much of that instance's audio has become turns.
    caller_lost_at_ms: int | None = None
    had_caller: bool = False  # Since the last start.
    history: list[Entry] = field(default_factory=list)
    early_words: list[str] = field(default_factory=list)  # For when the history is cut.
    turns: list[Turn] = field(default_factory=list)
    turn: OpenTurn | None = None
    last_reply: int = 0
    requests: list[r.RequestQueued] = field(default_factory=list)
    credentials: set[str] = field(default_factory=set)  # The templates of all its tools' ever.
    found_tools: list[ToolSpec] = field(default_factory=list)
    handle: r.HandleSaved | None = None  # While the model's context has not moved on from it.
    handle_at_ms: int = 0
    hang_up: r.HangUpRequested | None = None
    hang_up_at_ms: int = 0
    transfer: r.TransferRequested | None = None
    transfer_dialled: bool = False
    line_status: LineStatus | None = None
    line_id: str = ""
    keys: str = ""  # Pressed, and not yet a turn.
    keys_at_ms: int = 0
    fillers: int = 0
    reminders_in_a_row: int = 0
    call_count: int = 0
    unsettled: dict[str, Call] = field(default_factory=dict)  # Running, or of unknown outcome.
    unreported: list[ChatMessage] = field(default_factory=list)  # Results that no reply has seen.
    reported: int = 0
    usage: Counter[str] = field(default_factory=Counter)
    recorded: bool = False  # Its agent has ever asked for that.
    tasks: dict[str, Task] = field(default_factory=dict)
    commands: dict[str, None] = field(default_factory=dict)  # The latest ids, oldest first.

    @property
    def agent(self) -> AgentSpec:
        return self.spec.agent

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        return (*self.agent.tools, *self.found_tools, *self.built_in_tools.values())

    @property
    def built_in_tools(self) -> dict[str, ToolSpec]:
        """One of the agent's own with the same name takes its place."""
        own = {tool.name for tool in (*self.agent.tools, *self.found_tools)}
        return {tool.name: tool for tool in built_in.offered(self.spec) if tool.name not in own}

    @property
    def transferring(self) -> r.TransferRequested | None:
        """Once the agent has left the line."""
        return self.transfer if self.status == "paused" and not self.hang_up else None

    @property
    def whole(self) -> bool:
        return not self.forgotten

    @property
    def turn_count(self) -> int:
        return self.turns[-1].turn if self.turns else 0

    def forget_old(self, *, tasks: bool = True) -> None:
        """Drops from memory what no model will be sent again. The journal still has it."""
        keep = 2 * self.agent.max_history + _RECENT
        if len(self.history) > keep + _RECENT:
            self.forgotten += len(self.history) - keep
            del self.history[:-keep], self.turns[:-_RECENT]
        if tasks and len(self.tasks) > _RECENT_TASKS:
            for task in list(self.tasks.values())[:-_RECENT_TASKS]:
                if task.end and not task.waits:
                    del self.tasks[task.start.task_id]

    @property
    def open_turn(self) -> OpenTurn:
        assert self.turn, "no turn is open"
        return self.turn

    def next_call_id(self, task_id: str) -> str:
        """Its idempotency key. A restore repeats numbers, so it also names its turn or task."""
        origin = crc32((task_id or str(self.turns[-1].started_at_ms)).encode()) & 0xFFFFFF
        return f"{self._calls_prefix}{origin:06x}_{self.call_count + 1}"

    def has_made(self, call_id: str) -> bool:
        number = call_id[-12:].rpartition("_")[2]
        ours = call_id.startswith(self._calls_prefix) and number.isdecimal()
        return ours and 0 < int(number) <= self.call_count

    @property
    def _calls_prefix(self) -> str:
        return f"call_{self.id.rpartition('_')[2][:14]}"
