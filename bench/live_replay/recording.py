"""What a recorded connection holds, whoever the vendor is."""

from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass
class Outcome:
    """What the vendor said, over a whole connection."""

    text: str = ""
    audio: bytes = b""
    calls: list[tuple[str, Json, str]] = field(default_factory=list)
    user_words: list[str] = field(default_factory=list)
    tokens: list[tuple[int, int]] = field(default_factory=list)
    responses: int = 0
    errors: list[str] = field(default_factory=list)

    def end_response(self) -> None:
        """The recorder cut each chunk of audio short, so half a sample may be left over."""
        self.audio, self.responses = self.audio[: len(self.audio) // 2 * 2], self.responses + 1


def leaves(value: Any, path: str = "") -> dict[str, Any]:
    """Each value in a message, by its dotted path."""
    if not isinstance(value, dict | list):
        return {path: value}
    inner = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for name, each in inner for k, v in leaves(each, f"{path}.{name}").items()}
