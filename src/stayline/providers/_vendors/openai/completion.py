"""Folds the chunks of a chat completion into speech and whole tool calls. No I/O."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from pydantic import ConfigDict, ValidationError

from stayline.protocol.base import Output
from stayline.providers._shared.http import Route
from stayline.providers._shared.usage import report
from stayline.providers._vendors.openai.refs import Given
from stayline.providers._vendors.openai.reply import Call, Reply
from stayline.providers._vendors.openai.routes import CHECK_SERVER

# A message's other fields, such as Groq's `channel`, describe the stream, and would be refused.
_GOES_BACK = re.compile("reasoning|thinking|thought|extra_content")
_COMES_IN_PIECES = ("text", "summary", "thinking")
_NOT_BLANK = re.compile(r"\S")
Part = dict[str, Any]


class _Open(Output):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)


class _Function(_Open):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _Fragment(_Function):
    """Some servers put the name and the arguments here, and not under `function`."""

    index: int | None = None
    id: str | None = None
    type: str | None = None
    function: _Function | None = None


class _Delta(Output):
    model_config = ConfigDict(extra="allow")

    content: str | Part | list[str | Part] | None = None
    refusal: str | None = None
    tool_calls: list[_Fragment] | _Fragment | None = None
    function_call: _Fragment | None = None


class _Choice(Output):
    index: int | None = None
    delta: _Delta | None = None
    message: _Delta | None = None  # The whole reply, which a stream may repeat at its end.
    finish_reason: str | None = None


class _GroqNotes(Output):
    error: Any = None


class _Chunk(Output):
    """Every field is optional, since each is left out by some server."""

    object: str | None = None
    choices: list[_Choice] | None = None
    usage: Any = None
    error: Any = None
    x_groq: _GroqNotes | None = None


@dataclass(slots=True)
class _Fragments:
    index: int | None
    name: str = ""
    times_named: int = 0
    arguments: list[str] = field(default_factory=list)
    given: Given = field(default_factory=Given)


class Completion(Reply):
    def __init__(self, route: Route, tools: Collection[str]) -> None:
        super().__init__(route)
        self._tools = tools
        self._begun: list[_Fragments] = []
        self._unspoken: dict[str, list[Any]] = defaultdict(list)
        self._any_choice = self._any_delta = False
        self._stray = b""

    def add(self, payload: bytes) -> str:
        if payload == b"[DONE]":
            if self._stray and not self._any_choice:
                raise self._not_a_reply(self._stray)
            self.finish_reason, self.over = self.finish_reason or "stop", True
            return ""
        text = ""
        for choice in self._parse(payload).choices or ():
            self._any_choice = True
            if not choice.index:
                self.finish_reason = choice.finish_reason or self.finish_reason
                delta = choice.delta or (None if self._any_delta else choice.message)
                if choice.delta and (choice.delta.content or choice.delta.tool_calls):
                    self._any_delta = True
                text += self._take(delta) if delta else ""
        text = text if self.spoke else text.lstrip()
        self.spoke = self.spoke or bool(text)
        return text

    def _parse(self, payload: bytes) -> _Chunk:
        try:
            chunk = _Chunk.model_validate_json(payload)
        except ValidationError:
            raise self._not_a_reply(payload) from None
        if chunk.error or chunk.object == "error":
            raise self._route.reported(payload)
        if chunk.x_groq and chunk.x_groq.error:
            raise self._route.outage("stopped the reply early", chunk.x_groq.error)
        if not chunk.model_fields_set:  # Beside a reply, it is a keep-alive or a gateway's note.
            self._stray = payload
        report(chunk.usage, read=("prompt_tokens",), written=("completion_tokens",))
        return chunk

    def _not_a_reply(self, payload: bytes) -> Exception:
        return self._route.outage("sent something other than a reply", payload, CHECK_SERVER)

    def _take(self, delta: _Delta) -> str:
        text = ""
        for part in delta.content if isinstance(delta.content, list) else [delta.content or ""]:
            if isinstance(part, str):
                text += part
            elif part.get("type", "text") in ("text", "output_text", "refusal"):
                text += str(part.get("text") or part.get("refusal") or "")
            else:
                self._keep("content", [part])
        for name, value in (delta.model_extra or {}).items():
            if value is not None and _GOES_BACK.match(name):
                self._keep(name, value)
        calls = delta.tool_calls or delta.function_call or []
        for fragment in calls if isinstance(calls, list) else [calls]:
            self._join(fragment)
        return text + (delta.refusal or "")

    def _keep(self, name: str, piece: Any) -> None:
        self._unspoken[name].append(piece)
        self.reasoned = self.reasoned or bool(piece)
        self.held_bytes += len(str(piece))

    def _join(self, fragment: _Fragment) -> None:
        function = fragment.function or fragment
        name, arguments = function.name or "", function.arguments
        text = json.dumps(arguments) if isinstance(arguments, dict) else arguments or ""
        others = {key: value for key, value in (fragment.model_extra or {}).items() if value}
        call = self._continued_by(fragment, name)
        if call is None:
            if not (fragment.id or name or text):
                return
            self._begun.append(call := _Fragments(fragment.index))
        if name:
            call.times_named += name == call.name or not call.name
            call.name = name if name == call.name else call.name + name
        call.given.id = call.given.id or fragment.id or ""
        call.given.on_call |= others
        call.arguments += filter(None, [text])
        self.held_bytes += len(fragment.id or "") + len(name) + len(text) + len(str(others))

    def _continued_by(self, fragment: _Fragment, name: str) -> _Fragments | None:
        """Servers omit the index, always give index 0, omit ids, or repeat or split the name."""
        candidates = [call for call in self._begun if fragment.index in (None, call.index)]
        if not candidates:  # An index may count the pieces, and not the calls.
            if name or fragment.id or not self._begun:
                return None
            last = self._begun[-1]
            return None if "".join(last.arguments[-1:]).rstrip().endswith("}") else last
        last = next((c for c in reversed(candidates) if c.given.id == fragment.id), candidates[-1])
        if not (name and last.name):
            return last
        if fragment.id and last.given.id and fragment.id != last.given.id:
            return None
        if name == last.name:
            return last
        unfinished = not last.arguments and last.name not in self._tools
        is_start = any(tool.startswith(last.name + name) for tool in self._tools)
        return last if unfinished and is_start else None

    def _calls(self) -> list[Call]:
        calls = [call for fragments in self._begun for call in _calls_in(fragments)]
        if calls:
            joined = {name: _joined(pieces) for name, pieces in self._unspoken.items()}
            calls[0].given.on_message = {name: v for name, v in joined.items() if v != []}
        return calls


def _calls_in(fragments: _Fragments) -> Iterator[Call]:
    """Whole arguments, one after another, are several calls that nothing else told apart."""
    text = "".join(fragments.arguments).strip()
    each = _objects_in(text)
    if fragments.given.id or fragments.times_named < 2:
        # One call may be sent twice, or start with `{}`. It must not run twice.
        each = [one for one in dict.fromkeys(each) if one != "{}"] or each[:1]
    for at, arguments in enumerate(each or [text or "{}"]):
        yield Call(fragments.name, arguments, Given() if at else fragments.given)


def _objects_in(text: str) -> list[str]:
    """The JSON objects that make up the text, or none if it holds anything else."""
    found, at, decoder = [], 0, json.JSONDecoder()
    while at < len(text):
        try:
            value, end = decoder.raw_decode(text, at)
        except (ValueError, RecursionError):
            return []
        if isinstance(value, str) and end - at == len(text):  # It was encoded twice.
            return _objects_in(value)
        if not isinstance(value, dict):
            return []
        found.append(text[at:end])
        at = following.start() if (following := _NOT_BLANK.search(text, end)) else len(text)
    return found


def _joined(pieces: list[Any]) -> Any:
    """One field's pieces, as the server would have sent them whole."""
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(pieces)
    if all(isinstance(piece, list) for piece in pieces):
        parts = (part for piece in pieces for part in piece)
        return [_one_part(list(run)) for _, run in groupby(parts, _identity)]
    return pieces[-1]


def _identity(part: Any) -> object:
    """Neighbours with the same identity are pieces of one part. Encrypted data comes whole."""
    if isinstance(part, dict) and part.keys() & {*_COMES_IN_PIECES, "signature"}:
        return part.get("type"), part.get("index")
    return object()


def _one_part(pieces: list[Any]) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    part: Part = {}
    for piece in pieces:
        part |= {key: value for key, value in piece.items() if value or key not in part}
    for key in part.keys() & _COMES_IN_PIECES:
        part[key] = _joined([piece[key] for piece in pieces if piece.get(key) is not None])
    return part
