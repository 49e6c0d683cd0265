"""Fills a tool's URL, headers and body, in one pass, so that a value is only ever a value."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote

from pydantic import SecretStr

SLOT = re.compile(r"\{\{([^{}]{0,256})\}\}")
CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_ABSENT = object()


class Unfillable(Exception):
    """The request cannot be made from these values. The message is for the model."""


def slots(template: Any) -> Iterator[str]:
    """The name in each placeholder of a string, or of the strings in a JSON value."""
    if isinstance(template, str):
        yield from (name.strip() for name in SLOT.findall(template))
    elif isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from slots(item)


def as_text(value: Any) -> str:
    if value is None or value is _ABSENT:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True, slots=True)
class Values:
    variables: Mapping[str, object]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    call_id: str = ""

    def url(self, template: str) -> str:
        path, mark, query = template.partition("#")[0].partition("?")
        return "/".join(map(self._segment, path.split("/"))) + mark + self._encoded(query)

    def headers(self, templates: Mapping[str, SecretStr]) -> dict[str, str]:
        filled = {name: self.text(value.get_secret_value()) for name, value in templates.items()}
        for name, value in filled.items():
            if CONTROL.search(value):
                raise Unfillable(f"the header {name} cannot hold a line break or control character")
        return {name: value.strip() for name, value in filled.items()}

    def body(self, template: Any) -> Any:
        """A string that is one placeholder takes its value's type. With no value, its key goes."""
        filled = self._json(template)
        return None if filled is _ABSENT else filled

    def _json(self, template: Any) -> Any:
        if isinstance(template, dict):
            filled = {key: self._json(value) for key, value in template.items()}
            return {key: value for key, value in filled.items() if value is not _ABSENT}
        if isinstance(template, list):
            return [self.body(item) for item in template]
        if isinstance(template, str):
            whole = SLOT.fullmatch(template)
            return self._value(whole[1]) if whole else self.text(template)
        return template

    def _segment(self, template: str) -> str:
        filled = self._encoded(template)
        if slot := next(slots(template), None):
            # Some servers decode a slash, or drop what follows a semicolon, before they route.
            steps = re.split(r"[/\\;]", unquote(filled))
            if not filled or {".", ".."} & set(steps):
                raise Unfillable(f"{slot} is part of a path, so cannot be empty, '.' or '..'")
        return filled

    def _encoded(self, template: str) -> str:
        return SLOT.sub(lambda slot: quote(as_text(self._value(slot[1])), safe=""), template)

    def text(self, template: str) -> str:
        return SLOT.sub(lambda slot: as_text(self._value(slot[1])), template)

    def _value(self, slot: str) -> Any:
        kind, _, name = slot.strip().partition(".")
        if kind == "call_id":
            return self.call_id
        if kind == "args":
            return self.arguments.get(name, _ABSENT)
        if name not in self.variables:
            raise Unfillable(f"the session has no variable '{name}'")
        return self.variables[name]
