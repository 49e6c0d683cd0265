"""Reads what a client sends, in any of the spellings that the vendor takes."""

import re
from base64 import b64decode
from typing import Any

import numpy as np

from stayline.audio.pcm import Audio

_VERBATIM = {"args", "response", "parameters", "parametersJsonSchema"}


def camel(value: Any) -> Any:
    """Field names in one style. What the application named stays as it is."""
    if isinstance(value, list):
        return [camel(each) for each in value]
    if not isinstance(value, dict):
        return value
    named = {re.sub("_([a-z])", lambda m: m[1].upper(), k): v for k, v in value.items()}
    return {name: each if name in _VERBATIM else camel(each) for name, each in named.items()}


def data_of(blob: dict[str, Any]) -> bytes:
    text = blob["data"].replace("-", "+").replace("_", "/")
    return b64decode(text + "=" * (-len(text) % 4), validate=True)


class TurnDetector:
    """Anything loud is speech, and `silence_ms` of quiet ends it."""

    def __init__(self, silence_ms: int) -> None:
        self.speaking = False
        self._silence_ms, self._quiet_ms = silence_ms, 0

    def hear(self, audio: Audio) -> None:
        if np.abs(audio.floats()).max(initial=0) > 0.03:
            self.speaking, self._quiet_ms = True, 0
        else:
            self._quiet_ms += audio.duration_ms
            self.speaking &= self._quiet_ms < self._silence_ms
