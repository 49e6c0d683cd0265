"""The history: what was said and done, in the order that a model should read it."""

from dataclasses import dataclass, field
from typing import Literal

from stayline.core.journal.masking import MASK, masked_json
from stayline.core.journal.records import TaskEnded, TaskStarted
from stayline.protocol.prompt import ChatMessage, ToolCall
from stayline.protocol.specs import Executor
from stayline.protocol.views import Message, ToolOutcome, ToolUse

CallStatus = Literal["waiting", "running"] | ToolOutcome

STILL_RUNNING = "This call is still running. Do not repeat it; its result will follow."
AWAITS_APPROVAL = (
    "This call has not run: it is waiting for a person's approval. Tell the user so. Do not repeat"
    " it; its result will follow."
)


@dataclass(slots=True)
class Call:
    """A tool call, and what became of it."""

    request: ToolCall
    turn: int
    executor: Executor
    deadline_ms: int
    status: CallStatus = "running"
    result: str = ""
    runner: str = ""
    timeout_ms: int = 0
    was_held: bool = False  # For approval, so its model has spoken since.
    task_id: str = ""
    sensitive: list[str] = field(default_factory=list)
    masks_result: bool = True
    started_at_ms: int = 0
    ended_at_ms: int | None = None

    @property
    def shown_result(self) -> str:
        return masked_json(self.result, self.sensitive) if self.masks_result else self.result

    @property
    def has_ended(self) -> bool:
        return self.status not in ("waiting", "running")

    @property
    def on_server(self) -> bool:
        return self.executor in ("worker", "workspace")

    def use(self) -> ToolUse:
        asked = self.request
        arguments = masked_json(asked.arguments, self.sensitive)
        return ToolUse(call_id=asked.id, name=asked.name, arguments=arguments, status=self.status)

    def answer(self) -> ChatMessage:
        content = {"running": STILL_RUNNING, "waiting": AWAITS_APPROVAL}.get(
            self.status, self.result
        )
        return ChatMessage("tool", content, answers=self.request)


@dataclass(slots=True)
class Entry:
    """A `note` is for the model alone. An assistant's entry holds its reply's tool calls.

    A model is not shown `filler`, or it would learn to say it.
    """

    role: Literal["user", "assistant", "note"]
    content: str
    turn: int
    at_ms: int
    interrupted: bool = False
    filler: bool = False
    sensitive: bool = False
    calls: list[Call] = field(default_factory=list)

    def for_model(self) -> list[ChatMessage]:
        content = self.content.strip()
        if self.role != "assistant":
            # Not every model takes a system message in mid-conversation, so a note is the user's.
            return [ChatMessage("user", content)]
        if self.filler or not (content or self.calls):
            return []
        if not self.calls:  # Most have none, and every turn asks this of the whole window.
            return [ChatMessage("assistant", content)]
        requests = tuple(call.request for call in self.calls)
        return [ChatMessage("assistant", content, requests), *(c.answer() for c in self.calls)]

    def for_clients(self) -> list[Message]:
        turn, at_ms, content = (
            self.turn,
            self.at_ms,
            MASK if self.sensitive else self.content.strip(),
        )
        messages = []
        if self.role != "note" and content:
            cut = self.interrupted
            messages.append(
                Message(role=self.role, content=content, turn=turn, at_ms=at_ms, interrupted=cut)
            )
        for call in self.calls:
            messages.append(
                Message(
                    role="tool", content=call.shown_result, turn=turn, at_ms=at_ms, tool=call.use()
                )
            )
        return messages


@dataclass(slots=True)
class Task:
    """A task's own history. An entry's `turn` is the number of its step."""

    start: TaskStarted
    started_at_ms: int
    deadline_ms: int
    steps: int = 0
    progress: int = 0  # How many texts, calls and results it has had.
    entries: list[Entry] = field(default_factory=list)
    to_call: list[ToolCall] = field(default_factory=list)
    latest_call: Call | None = None
    end: TaskEnded | None = None
    ended_at_ms: int | None = None

    @property
    def waits(self) -> bool:
        return self.latest_call is not None and not self.latest_call.has_ended


def user_entry(history: list[Entry], turn: int) -> int | None:
    """Where the user's words of that turn are. It is one of the latest."""
    for index in reversed(range(len(history))):
        if history[index].turn < turn:
            break
        if (history[index].role, history[index].turn) == ("user", turn):
            return index
    return None


def recent(history: list[Entry], count: int, whole_turn: int | None) -> list[ChatMessage]:
    """The last `count` entries, and at least all of `whole_turn`. A call keeps its result."""
    kept: list[list[ChatMessage]] = []
    for entry in reversed(history):
        if len(kept) >= count and entry.turn != whole_turn:
            break
        if messages := entry.for_model():
            kept.append(messages)
    return [message for messages in reversed(kept) for message in messages]
