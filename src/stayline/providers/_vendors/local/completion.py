"""One streamed response of llama.cpp's server."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import ToolCall
from stayline.providers._vendors.local.chat import Json

_CALL_OPENERS = ("<", "[", "{")  # Each template has its own syntax, and no speech starts so.
_FEW_TOKENS = 64


@dataclass(slots=True)
class Completion:
    on_text: Callable[[str], bool | None] = lambda text: None  # True stops the response.
    on_progress: Callable[[float], None] = lambda left_s: None  # In reading the prompt.
    least_confidence: float = 0
    text: str = ""
    probability: float = 1  # Of the text, if the request asked for `n_probs`.
    doubted: int | None = None  # The first token, if it opens a call with too little confidence.
    too_long: bool = False
    error: str | None = None
    _begun: bool = False
    _enough: bool = False
    _finish_reason: str | None = None
    _calls: dict[int, dict[str, str]] = field(default_factory=dict)

    def take(self, data: str, room: int) -> bool:
        """Reads one token's chunks, and says whether to stop. `room` is the longest prompt."""
        try:
            parsed = json.loads(data)
            chunks = parsed if isinstance(parsed, list) else [parsed]
            for chunk in chunks:
                self._judge(chunk)
            for chunk in chunks if self.doubted is None else ():
                self._read(chunk, room)
        except Exception as error:  # Raising would leave the server halfway through a reply.
            self.error = f"unreadable output ({error!r})"
        return bool(self._enough or self.error or self.too_long or self.doubted is not None)

    def whole_calls(self) -> list[ToolCall]:
        if self._calls:
            self.check_call_is_whole()
        return [ToolCall(c["name"], c["arguments"] or "{}", c["id"]) for c in self._calls.values()]

    def check_call_is_whole(self) -> None:
        if self._finish_reason == "length":
            raise ProviderError("The model ran out of tokens in a tool call. Raise `max_tokens`.")

    def _judge(self, chunk: Json) -> None:
        for choice in chunk.get("choices", ()):
            if choice.get("logprobs"):
                token = choice["logprobs"]["content"][0]
                self.probability *= math.exp(token["logprob"])
                opens_call = not self._begun and token["token"].lstrip().startswith(_CALL_OPENERS)
                if opens_call and self.probability < self.least_confidence:
                    self.doubted = token["id"]
                self._begun = True

    def _read(self, chunk: Json, room: int) -> None:
        if error := chunk.get("error", chunk if "message" in chunk else None):
            self.too_long = "n_prompt_tokens" in error
            self.error = None if self.too_long else error["message"]
        if progress := chunk.get("prompt_progress"):
            self.too_long = progress["total"] > room
            self.on_progress(_seconds_left(progress))
        for choice in chunk.get("choices", ()):
            self._finish_reason, delta = choice.get("finish_reason"), choice.get("delta", {})
            if (text := delta.get("content") or choice.get("text")) and not self._enough:
                self.text += text
                self._enough = bool(self.on_text(text))
            for part in delta.get("tool_calls", ()):
                call = self._calls.setdefault(
                    part["index"], {"id": "", "name": "", "arguments": ""}
                )
                for key in call:
                    call[key] += (part | part.get("function", {})).get(key) or ""


def _seconds_left(progress: Json) -> float:
    read, left = (
        progress["processed"] - progress["cache"],
        progress["total"] - progress["processed"],
    )
    if read <= 0:  # So the pace is not known yet.
        return 0 if left <= _FEW_TOKENS else math.inf
    return float(left * progress["time_ms"] / read / 1000)
