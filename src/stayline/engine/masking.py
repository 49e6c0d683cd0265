"""What is shown, stored in the clear and indexed, in place of what a session's model is given."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from stayline.config.settings import MaskSettings
from stayline.core import records
from stayline.core.masking import MASK, masked_json, sensitive_fields, sensitive_values
from stayline.core.state import State
from stayline.engine.masked_settings import masked_agent, secret_variables
from stayline.engine.vault import Vault
from stayline.protocol import credentials, events
from stayline.protocol.specs import AgentSpec
from stayline.text.cards import Span, card_spans
from stayline.text.repeats import KnownValues

_PROSE = {"text", "script", "note", "goodbye", "summary", "message", "reason", "error", "task"}
_PROSE |= {"material", "ref"}
_OF_TOOLS = {"arguments", "result"}
_CONTEXT_CHARS = 120  # A card's number, in words.
_MASKS = re.compile(re.escape(MASK))


class Masker:
    """One session's. Give it the records in order, as a secret may span two or be repeated."""

    def __init__(self, settings: MaskSettings, vault: Vault) -> None:
        self._settings, self._vault = settings, vault
        self._values = KnownValues()  # Those that were marked sensitive.
        self._user_said = self._agent_said = self._captioned = self._searched = ""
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
        for value in state.spec.variables.values():
            self._variable(value)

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
        whole, at, pieces = before + text, len(before), list[str]()
        if spans := self._spans(whole):
            # No pattern masks a part of a mask, so to mask twice changes nothing.
            for start, end in sorted(spans + [found.span() for found in _MASKS.finditer(whole)]):
                if end > at:
                    pieces += [whole[at:start], MASK] if start >= at or not pieces else []
                    at = end
        return "".join(pieces) + whole[at:]

    def tool_text(self, text: str, sensitive: Sequence[str] = ()) -> str:
        """Arguments or a result. What was JSON stays so."""
        text = masked_json(text, sensitive)
        if not self._spans(text):
            return text
        try:
            if isinstance(value := json.loads(text), dict | list):
                masked = self._value(value)
                return text if masked == value else json.dumps(masked, ensure_ascii=False)
        except (ValueError, RecursionError):
            pass
        return self.text(text)

    def variables(
        self, variables: Mapping[str, Any], agent: AgentSpec, templates: Iterable[str]
    ) -> dict[str, Any]:
        """`templates` are those of its tools' credentials."""
        secret = secret_variables(variables, agent.sensitive, templates, self._vault)
        return {
            name: MASK if name in secret else self._variable(v) for name, v in variables.items()
        }

    def _fields_of(self, record: records.Record) -> dict[str, Any]:
        match record:
            case records.UserSaid(sensitive=True):
                self._values.add([record.text.strip("#*")])
                return {"text": MASK}
            case records.UserSaid():
                before = f"{self._user_said} "
                self._user_said = (before + record.text)[-_CONTEXT_CHARS:]
                return {"text": self.text(record.text, before)}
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
        if isinstance(value, dict):
            return {self._value(key): self._value(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._value(each) for each in value]
        if isinstance(value, str):
            return self.text(value)
        long = isinstance(value, int) and value >= 1_000
        return MASK if long and self._spans(str(value)) else value

    def _spans(self, text: str) -> list[Span]:
        if self._settings.cards and text != self._searched:  # The next record often repeats it.
            self._searched, self._cards = text, list(card_spans(text))
        matches = (found for each in self._settings.patterns for found in each.finditer(text))
        return self._cards + self._values.spans(text) + [m.span() for m in matches if m[0]]
