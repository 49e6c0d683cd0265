"""Fills {{name}} from a session's variables.

{{name|text}} gives `text` if there is no such variable, and {{{{name}}}} gives {{name}} itself.
"""

import re
from collections.abc import Mapping

MAX_FILLED_CHARS = 4_000_000
_INSIDE = r"\s*+(?P<name>[\w.-]++(?:[ ][\w.-]++)*+)\s*+(?:\|(?P<default>[^{}]*+))?"
# Each begins with literal braces, which makes the search through a long prompt far quicker.
_PLAIN = re.compile(r"\{\{" + _INSIDE + r"\}\}")
_SLOT = re.compile(r"\{\{(?P<doubled>\{\{)?" + _INSIDE + r"\}\}(?(doubled)\}\})")


def fill(text: str, variables: Mapping[str, object]) -> str:
    """One pass, so a value that looks like a slot stays text. An unknown name is left as it is."""

    def value(slot: re.Match[str]) -> str:
        if slot["doubled"]:
            return slot[0][2:-2]
        default = slot[0] if slot["default"] is None else slot["default"].strip()
        return str(variables.get(slot["name"], default))

    return text if overflows(text, variables) else _SLOT.sub(value, text)


def literal(text: str) -> str:
    """The template that gives this text, whatever the variables."""
    return _PLAIN.sub(r"{{\g<0>}}", text)


def overflows(text: str, variables: Mapping[str, object]) -> bool:
    """A long value in many slots can make gigabytes of a small request."""
    added = sum(len(str(variables.get(slot["name"], ""))) for slot in _slots(text))
    return added > MAX_FILLED_CHARS


def unfilled(text: str, variables: Mapping[str, object]) -> set[str]:
    return {slot["name"] for slot in _slots(text) if slot["default"] is None} - variables.keys()


def _slots(text: str) -> list[re.Match[str]]:
    return [slot for slot in _SLOT.finditer(text) if not slot["doubled"]]
