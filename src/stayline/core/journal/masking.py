"""The fields of a tool's arguments and result that are marked as sensitive."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from stayline.protocol.specs import AgentSpec, ToolSpec

MASK = "[masked]"


def sensitive_fields(agent: AgentSpec, tools: Iterable[ToolSpec]) -> list[str]:
    """For a call that may be meant for any of these tools."""
    return sorted({*agent.sensitive, *(name for tool in tools for name in tool.sensitive)})


def masked_json(text: str, fields: Sequence[str]) -> str:
    """With those fields masked, at any depth. Text that is not JSON could hold them anywhere."""
    if not (fields and text):
        return text
    try:
        value = json.loads(text)
        if isinstance(value, dict | list):
            return json.dumps(_masked(value, fields), ensure_ascii=False)
    except (ValueError, RecursionError):
        pass
    return MASK


def sensitive_values(text: str, fields: Sequence[str]) -> list[str]:
    """Those of its fields. A result that is one word with a digit in it is a value itself."""
    if not (fields and text):
        return []
    try:
        if isinstance(value := json.loads(text), dict | list):
            return list(_values(value, fields, inside=False))
    except (ValueError, RecursionError):
        pass
    return [text] if len(text.split()) == 1 and any(map(str.isdigit, text)) else []


def _values(value: Any, fields: Sequence[str], *, inside: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _values(each, fields, inside=inside or key in fields)
    elif isinstance(value, list):
        for each in value:
            yield from _values(each, fields, inside=inside)
    elif inside and isinstance(value, str | int) and not isinstance(value, bool):
        yield str(value)


def _masked(value: Any, fields: Sequence[str]) -> Any:
    if isinstance(value, dict):
        return {key: MASK if key in fields else _masked(v, fields) for key, v in value.items()}
    return [_masked(each, fields) for each in value] if isinstance(value, list) else value
