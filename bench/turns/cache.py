"""What a model made of some audio, kept in the user's cache so that it hears none twice."""

import hashlib
import json
import os
from collections.abc import Callable
from typing import TypeVar

import platformdirs

from stayline.audio.pcm import Audio

T = TypeVar("T")
CACHE = platformdirs.user_cache_path("stayline", appauthor=False) / "bench-turns"
_VERSION = 3  # Raise it when the same model and audio would give another result.


def cached(model: str, audio: Audio, work: Callable[[], T]) -> T:
    """`model` names all that the result depends on, apart from the audio."""
    key = f"{_VERSION} {model} {audio.sample_rate}".encode() + audio.pcm
    path = CACHE / "results" / hashlib.sha256(key).hexdigest()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_text(json.dumps(work()), "utf-8")
        partial.replace(path)
    return json.loads(path.read_text("utf-8"))
