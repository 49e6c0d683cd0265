"""What is shown, stored in the clear and indexed, in place of what a session's model is given."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

from stayline.config.settings import MaskSettings
from stayline.core import MASK, State, masked_json, records, sensitive_fields, sensitive_values
from stayline.engine.journal.masked_settings import masked_agent, secret_variables
from stayline.engine.journal.vault import Vault
from stayline.protocol import credentials, events
from stayline.protocol.specs import AgentSpec
from stayline.text.cards import Span, card_spans
from stayline.text.repeats import KnownValues

_PROSE = {"text", "script", "note", "goodbye", "summary", "message", "reason", "error", "task"}
_PROSE |= {"material", "ref"}
_OF_TOOLS = {"arguments", "result"}
_BETWEEN = "\n\0\n"  # No card spans this.
_end = itemgetter(1)
_CONTEXT_CHARS = 120  # A card's number, in words.
_MASKS = re.compile(re.escape(MASK))


class Masker:
    """One session's. Give it the records in order, as a secret may span two or be repeated."""

    def __init__(self, settings: MaskSettings, vault: Vault) -> None:
        self._settings, self._vault = settings, vault
        self._values = KnownValues()  # Those that were marked sensitive.
        self._user_said = self._agent_said = self._captioned = self._searched = ""
        self._user_turn = 0
        self._cards: list[Span] = []
        self._variables: dict[str, str] = {}  # They may be long, and every view shows them.

    def catch_up(self, state: State) -> None:
        """For a session that was loaded from a snapshot."""
        values = []
        for entry in (*(e for task in state.tasks.values() for e in task.entries), *state.history):
            if entry.role == "user":
                self._user_said = entry.content[-_CONTEXT_CHARS:]
            values += [entry.content.strip("#*")] if entry.sensitive else []
            for call in entry.calls:
                for text in (call.request.arguments, call.result):
                    values += sensitive_values(text, call.sensitive)
        self._values.add(values)
        self.variables(state.spec.variables, state.agent, state.credentials)

    def record(self, record: records.Record) -> records.Record:
        """The same object, if there is nothing to mask."""
        fields = vars(record)
        masked = {n: v for n, v in self._fields_of(record).items() if v != fields[n]}
        return replace(record, **masked) if masked else record

    def event(self, event: events.Event) -> events.Event:
        """One that comes of no record."""
        if isinstance(event, events.UserPartial):
            text = self.text(event.text, f"{self._user_said} ")
        elif isinstance(event, events.ReplyText):
            text = self.text(event.text, self._captioned)
            self._captioned = (self._captioned + event.text)[-_CONTEXT_CHARS:]
        else:
            return event
        return event if text == event.text else event.model_copy(update={"text": text})

    def text(self, text: str, before: str = "") -> str:
        """`before` is what the same speaker has just said."""
        whole = before + text
        return _without(whole, self._spans(whole), len(before), len(whole))

    def tool_text(self, text: str, sensitive: Sequence[str] = ()) -> str:
        """Arguments or a result. What was JSON stays so."""
        text = masked_json(text, sensitive)
        try:
            if text.lstrip()[:1] in ("{", "["):
                masked = self._value(value := json.loads(text))
                return text if masked is value else json.dumps(masked, ensure_ascii=False)
        except (ValueError, RecursionError):
            pass
        return self.text(text)

    def variables(
        self, variables: Mapping[str, Any], agent: AgentSpec, templates: Iterable[str]
    ) -> dict[str, Any]:
        """`templates` are those of its tools' credentials."""
        secret = secret_variables(variables, agent.sensitive, templates, self._vault)
        self._values.add(str(variables[name]) for name in secret)
        return {
            name: MASK if name in secret else self._variable(v) for name, v in variables.items()
        }

    def _fields_of(self, record: records.Record) -> dict[str, Any]:
        match record:
            case records.UserSaid(sensitive=True):
                self._values.add([record.text.strip("#*")])
                return {"text": MASK}
            case records.UserSaid():
                before = self._user_said + " " * (record.turn != self._user_turn)
                self._user_turn = record.turn
                self._user_said = (before + record.text)[-_CONTEXT_CHARS:]
                gap = " " * record.text.startswith(" ")  # A mask would take it in.
                return {"text": gap + self.text(record.text.removeprefix(gap), before + gap)}
            case records.RequestQueued(kind="think" | "inject"):
                return {"text": self.text(record.text, f"{self._user_said} ")}
            case records.ReplyStarted():
                self._agent_said = self._captioned = self._agent_said if record.continues else ""
                return {}
            case records.AgentSaid():
                before = self._agent_said
                self._agent_said = (before + record.text)[-_CONTEXT_CHARS:]
                return {"text": self.text(record.text, before)}
            case records.ReplyWritten():
                text = "".join(clause[0] for clause in record.clauses)
                return {} if self.text(text, self._agent_said) == text else {"clauses": []}
            case records.KeysPressed():  # They are not yet an input, so may be a part of anything.
                return {"keys": ""}
            case records.TaskStepped():  # Each of its calls is shown as it starts.
                return {"text": self.text(record.text), "note": self.text(record.note), "calls": []}
            case records.SessionCreated():
                return {"spec": self._spec(record.spec)}
            case records.SessionUpdated():
                return {"agent": record.agent and masked_agent(record.agent)}
        fields = vars(record)
        sensitive = fields.get("sensitive", ())
        for name in fields.keys() & _OF_TOOLS:
            self._values.add(sensitive_values(fields[name], sensitive))
        masked = {n: self.tool_text(fields[n], sensitive) for n in fields.keys() & _OF_TOOLS}
        return masked | {n: self.text(fields[n]) for n in fields.keys() & _PROSE if fields[n]}

    def _spec(self, spec: dict[str, Any]) -> dict[str, Any]:
        shown = spec | {"agent": masked_agent(spec["agent"])}
        if spec["variables"] or spec["history"]:
            agent = AgentSpec.model_validate(spec["agent"])
            templates = credentials.templates(agent)
            shown["variables"] = self.variables(spec["variables"], agent, templates)
            shown["history"] = [self._past(message, agent) for message in spec["history"]]
        return shown

    def _past(self, message: dict[str, Any], agent: AgentSpec) -> dict[str, Any]:
        if message["role"] != "tool":
            return message | {"content": self.text(message["content"])}
        sensitive = sensitive_fields(agent, (t for t in agent.tools if t.name == message["name"]))
        for name in ("arguments", "content"):
            self._values.add(sensitive_values(message[name], sensitive))
        return message | {
            n: self.tool_text(message[n], sensitive) for n in ("arguments", "content")
        }

    def _variable(self, value: Any) -> Any:
        if not isinstance(value, str):
            return self._value(value)
        if value not in self._variables:
            masked = self.text(value)
            self._variables |= {value: masked, masked: masked}
        return self._variables[value]

    def _value(self, value: Any) -> Any:
        """A JSON value, which is itself if it needs no mask. Its texts are searched as one."""
        texts = list(_texts_in(value))
        if not (spans := self._spans(whole := _BETWEEN.join(texts))):
            return value
        masked, start = {}, 0
        for text in texts:
            end = start + len(text)
            within = spans[bisect_right(spans, start, key=_end) : bisect_left(spans, (end,))]
            if within:
                masked[text] = _without(whole, within, start, end)
            start = end + len(_BETWEEN)
        return _replaced(value, masked)

    def _spans(self, text: str) -> list[Span]:
        if self._settings.cards and text != self._searched:  # The next record often repeats it.
            self._searched, self._cards = text, list(card_spans(text))
        matches = (found for each in self._settings.patterns for found in each.finditer(text))
        spans = self._cards + self._values.spans(text) + [m.span() for m in matches if m[0]]
        # No pattern masks a part of a mask, so to mask twice changes nothing.
        return _merged(spans + [found.span() for found in _MASKS.finditer(text)]) if spans else []


def _merged(spans: list[Span]) -> list[Span]:
    """In order, with none that overlap."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def _without(text: str, spans: list[Span], start: int, end: int) -> str:
    """That part of the text, with a mask for each span."""
    pieces = []
    for first, last in spans:
        if last > start:
            pieces += [text[start:first], MASK]
            start = last
    return "".join(pieces) + text[start:end]


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts_in(each)
    elif isinstance(value, str) or (isinstance(value, int) and value >= 1_000):
        yield str(value)


def _replaced(value: Any, texts: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {texts.get(key, key): _replaced(each, texts) for key, each in value.items()}
    if isinstance(value, list):
        return [_replaced(each, texts) for each in value]
    return texts.get(str(value), value) if isinstance(value, str | int) else value
