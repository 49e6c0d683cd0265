"""Folds the chunks of a chat completion into speech and whole tool calls. No I/O."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic import AliasChoices, Field

from stayline.protocol.base import Output
from stayline.protocol.prompt import ToolCall

_OPEN, _CLOSE = "<think>", "</think>"


class _Function(Output):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _Fragment(Output):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Delta(Output):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[_Fragment] | None = None


class _Choice(Output):
    index: int | None = None
    delta: _Delta | None = Field(default=None, validation_alias=AliasChoices("delta", "message"))
    finish_reason: str | None = None


class _GroqNotes(Output):
    error: Any = None


class Chunk(Output):
    """Every field is optional, since each is left out by some server."""

    object: str | None = None
    choices: list[_Choice] | None = None
    usage: Any = None
    error: Any = None
    x_groq: _GroqNotes | None = None


@dataclass(slots=True)
class _Call:
    index: int | None
    ref: str = ""
    name: str = ""
    arguments: str = ""


class Completion:
    def __init__(self) -> None:
        self.finish_reason: str | None = None
        self.calls: list[_Call] = []
        self.call_chars = 0
        self.spoke = False
        self._held = ""
        self._reasoning = False

    def add(self, chunk: Chunk) -> str:
        """The text that this chunk makes ready to speak, if any."""
        text = ""
        for choice in chunk.choices or ():
            if choice.index:
                continue
            self.finish_reason = choice.finish_reason or self.finish_reason
            if delta := choice.delta:
                text += self._past_reasoning((delta.content or "") + (delta.refusal or ""))
                for fragment in delta.tool_calls or ():
                    self._join(fragment)
        return text

    def rest(self) -> list[str | ToolCall]:
        """What had to wait for the end."""
        text = [self._held] if self._held and not self._reasoning else []
        calls = [ToolCall(c.name, c.arguments.strip() or "{}", c.ref) for c in self.calls]
        return [*text, *calls]

    def _past_reasoning(self, text: str) -> str:
        """Drops a leading <think> block, whose tags may be split across chunks."""
        if self.spoke:
            return text
        text, self._held = self._held + text, ""
        while True:
            if self._reasoning:
                thought, closed, text = text.partition(_CLOSE)
                if not closed:
                    self._held = thought[-len(_CLOSE) :]
                    return ""
            text = text.lstrip()
            self._reasoning = text.startswith(_OPEN)
            if not self._reasoning:
                break
        if _OPEN.startswith(text):
            self._held = text
            return ""
        self.spoke = True
        return text

    def _join(self, fragment: _Fragment) -> None:
        function = fragment.function or _Function()
        name, arguments = function.name or "", function.arguments
        text = json.dumps(arguments) if isinstance(arguments, dict) else arguments or ""
        if not (fragment.id or name or text):
            return
        call = self._continued_by(fragment, name)
        if call is None:
            self.calls.append(call := _Call(fragment.index))
        call.ref, call.name = call.ref or fragment.id or "", call.name or name
        call.arguments += text
        self.call_chars += len(fragment.id or "") + len(name) + len(text)

    def _continued_by(self, fragment: _Fragment, name: str) -> _Call | None:
        """Servers omit the index, give every call index 0, omit ids, or repeat the name."""
        candidates = [call for call in self.calls if fragment.index in (None, call.index)]
        if not candidates:
            return None
        last = next((c for c in reversed(candidates) if c.ref == fragment.id), candidates[-1])
        if not (name and last.name):
            return last
        if name != last.name:
            return None
        if fragment.id and last.ref:
            return last if fragment.id == last.ref else None
        return None if fragment.index is None and _is_whole(last.arguments) else last


def _is_whole(arguments: str) -> bool:
    try:
        json.loads(arguments)
    except (ValueError, RecursionError):
        return False
    return True
