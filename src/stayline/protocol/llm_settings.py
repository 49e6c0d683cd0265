"""A language model's settings as chat APIs spell them, for the SDK and for dialects."""

from collections.abc import Mapping, Sequence
from typing import Any

from stayline.protocol.errors import InvalidRequest

_COMMON_OPTIONS = ("model", "temperature", "top_p", "max_tokens")


def instructions_from(system_messages: Sequence[Mapping[str, Any]]) -> str:
    """One prompt. Messages in other roles are examples, and keep their role as a label."""
    parts = []
    for message in system_messages:
        content = message.get("content") if isinstance(message, Mapping) else None
        if not isinstance(content, str):
            raise InvalidRequest('system_messages: write each as {"role": ..., "content": "text"}.')
        role = message.get("role", "system")
        parts.append(content if role in ("system", "developer") else f"{role}: {content}")
    return "\n\n".join(parts)


def options_from(params: Mapping[str, Any]) -> dict[str, Any]:
    """A think provider's options, in place of those it had. What is not common goes in `extra`."""
    extra = {key: value for key, value in params.items() if key not in (*_COMMON_OPTIONS, "stream")}
    options = {name: params.get(name) for name in _COMMON_OPTIONS} | {"extra": extra}
    if options["model"] is None:
        del options["model"]
    return options
