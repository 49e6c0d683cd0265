"""Fills {{name}} from a session's variables."""

import re
from collections.abc import Mapping

_SLOT = re.compile(r"\{\{\s*([\w.-]+)\s*\}\}")


def fill(text: str, variables: Mapping[str, object]) -> str:
    """One pass, so a value that looks like a slot stays text. An unknown name is left as it is."""
    return _SLOT.sub(lambda slot: str(variables.get(slot[1], slot[0])), text)


def unfilled(text: str, variables: Mapping[str, object]) -> list[str]:
    return sorted({name for name in _SLOT.findall(text) if name not in variables})
