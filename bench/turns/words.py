"""The default local recogniser, which here takes no virtual time and hears no audio twice."""

import hashlib
import os
from functools import cache

from bench.turns.corpus import CACHE
from stayline.audio.pcm import Audio
from stayline.protocol.options import LocalListenOptions
from stayline.providers import Listen
from stayline.providers._vendors.local.store import ModelFiles, cache_folder
from stayline.providers._vendors.local.whisper import Whisper
from stayline.providers._vendors.local.whisper_format import WhisperFormat
from stayline.providers._vendors.local.worker import Job

_OPTIONS = LocalListenOptions()
_VERSION = 1  # Raise it when the same audio and options would give other words.


class CachedWhisper(Listen):
    async def transcribe(self, audio: Audio, language: str) -> str:
        asked = f"{_VERSION} {_OPTIONS.model} {_OPTIONS.window_seconds} {language} {audio!r}"
        path = CACHE / "words" / hashlib.sha256(asked.encode() + audio.pcm).hexdigest()
        if not path.exists():
            pieces: list[str] = []
            # On the loop's own thread, so that its clock stands still.
            _whisper().transcribe(audio, language, _OPTIONS.window_seconds, Job(pieces.append))
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(f".{os.getpid()}")
            partial.write_text(" ".join(pieces), "utf-8")
            partial.replace(path)
        return path.read_text("utf-8")


@cache
def _whisper() -> Whisper:
    files = ModelFiles(_OPTIONS.model, WhisperFormat(), cache_folder())
    files.fetch()
    return Whisper(files.name, files.path().parent, threads=1)
