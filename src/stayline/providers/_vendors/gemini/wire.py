"""What the Gemini API and Gemini Live have in common on the wire."""

import re
from typing import Any

from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from stayline.protocol.base import Output

ENDING = re.compile(r"(/v1(?:alpha|beta)?\d*)?(?:/models(?:/[^/]*)?)?$")
BAD_KEY = re.compile(
    r"API_KEY_INVALID|API key (not valid|expired|was reported)|unregistered caller"
)


def version_of(model: str) -> tuple[int, int]:
    """A name that holds none, such as `gemini-flash-latest`, is taken for the newest."""
    found = re.search(r"gemini-(?:live-)?(\d{1,2})(?:\.(\d{1,2}))?(?!\d)", model)
    return (int(found[1]), int(found[2] or 0)) if found else (99, 0)


class Wire(Output):
    model_config = ConfigDict(alias_generator=to_camel)


class Function(Wire):
    id: str = ""
    name: str
    args: dict[str, Any] | None = None
