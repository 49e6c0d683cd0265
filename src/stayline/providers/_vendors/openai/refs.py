"""What a server gave with a tool call, and wants back. It rides in the call's `ref`. No I/O.

The `ref` is journalled with the call, so whichever worker has the session can send it back.
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from typing import Any

from stayline.protocol.prompt import ToolCall


@dataclass(slots=True)
class Given:
    id: str = ""
    on_call: dict[str, Any] = field(default_factory=dict)
    on_message: dict[str, Any] = field(default_factory=dict)
    """Such as the reasoning. Of several calls in one message, the first has it."""


class Refs:
    """For one model at one address. No other is sent what this one gave."""

    def __init__(self, url: str, model: str) -> None:
        digest = sha256(f"{url} {model}".encode(errors="replace")).hexdigest()
        self._mark = f"openai:{digest[:12]}:"

    def of(self, given: Given) -> str:
        kept = {name: value for name, value in asdict(given).items() if value}
        return self._mark + json.dumps(kept, separators=(",", ":"))

    def given(self, call: ToolCall) -> Given:
        if call.ref.startswith(self._mark):
            with suppress(ValueError, TypeError, RecursionError):  # A client can supply a history.
                given = Given(**json.loads(call.ref.removeprefix(self._mark)))
                if [type(each) for each in asdict(given).values()] == [str, dict, dict]:
                    return given
        return Given()
