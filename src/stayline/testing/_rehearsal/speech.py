"""The caller's voice: babble that carries its words, or real speech."""

import asyncio
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from stayline.audio.files import decode_audio, read_audio
from stayline.audio.pcm import Audio
from stayline.net.outbound import Outbound
from stayline.protocol.errors import InvalidRequest, StaylineError, Unavailable
from stayline.protocol.fields import base_language
from stayline.protocol.prompt import Prompt
from stayline.providers._interfaces.stages import Listen
from stayline.providers._shared.adapter import Endpoint
from stayline.providers._vendors.local.manifest import LocalSpeakOptions
from stayline.testing._rehearsal.words import as_written
from stayline.testing._scripted import unsure
from stayline.testing._sounds import babble

Speech = str | Path | Audio
WORD_MS = 300
_PHRASE = 10  # Words of babble, after which it repeats.
_FILE = re.compile(r".*\.(wav|flac|mp3|ogg|opus|aiff?|m4a|mp4|aac|webm|caf|wma|amr)", re.IGNORECASE)
_MARK = b"w\0o\0r\0d\0"  # Four quiet samples. The next three hold a word's number.
_MARKED = re.compile(re.escape(_MARK) + rb"(.\0.\0.\0)", re.DOTALL)
_ALIGNMENT = 128  # Frames and the detector's windows both start at multiples of this many bytes.


def is_text(speech: Speech) -> bool:
    return isinstance(speech, str) and not _FILE.fullmatch(speech)


class Babbler(Listen):
    """Speaks babble with a mark in the middle of each word, and recognises it by the marks.

    So the words are those of the very audio that the engine passes on, however it cuts or repeats
    it: part of a sentence gives part of its words, and what was lost on the way gives none.
    """

    def __init__(self) -> None:
        self._words: list[str] = []

    def speak(self, text: str) -> Audio:
        words = as_written(f" {text.strip()}")
        sound = babble(WORD_MS * _PHRASE)
        size = len(sound.pcm) // _PHRASE * len(words)
        pcm = bytearray(sound.pcm * (len(words) // _PHRASE + 1))[:size]
        for index, word in enumerate(words):
            mark = _MARK + b"".join(bytes([part, 0]) for part in len(self._words).to_bytes(3))
            at = len(pcm) * (2 * index + 1) // (2 * len(words)) // _ALIGNMENT * _ALIGNMENT
            pcm[at : at + len(mark)] = mark
            self._words.append(word)
        return Audio(bytes(pcm), sound.sample_rate)

    async def transcribe(self, audio: Audio, language: str) -> str:
        numbers = (int.from_bytes(found[::2]) for found in _MARKED.findall(audio.pcm))
        return unsure("".join(self._words[number] for number in numbers).strip())


async def real_speech(speech: Speech, language: str) -> Audio:
    if isinstance(speech, Audio):
        return speech
    if not is_text(speech):
        return await asyncio.to_thread(read_audio, speech)
    if program := shutil.which("espeak-ng"):
        return _trimmed(await asyncio.to_thread(_espeak, program, str(speech), language))
    try:
        return _trimmed(await _local_voice(str(speech), language))
    except (ImportError, StaylineError) as error:
        raise Unavailable(
            "The caller has no voice to say this with. Install espeak-ng, or give an audio file. "
            f"The local voice cannot stand in: {error}"
        ) from None


def _espeak(program: str, text: str, language: str) -> Audio:
    base = base_language(language)
    command = [program, "-v", "en-us" if base == "en" else base, "-s", "150", "-b", "1", "--stdout"]
    done = subprocess.run(command, input=text.encode(), capture_output=True, timeout=60)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()
        raise InvalidRequest(f"espeak-ng cannot speak '{language}'. Give an audio file. {cause}")
    return decode_audio(done.stdout, "espeak-ng's output")


async def _local_voice(text: str, language: str) -> Audio:
    from stayline.providers._vendors.local.speak import LocalSpeak

    voice = LocalSpeak(LocalSpeakOptions(), Endpoint(Outbound()), language)
    if download := await asyncio.to_thread(voice.missing):
        print(f"Downloading, once only, the caller's voice: {download.name}", file=sys.stderr)
        await asyncio.to_thread(voice.fetch)
    await voice.open(Prompt("", (), language=language))
    parts = [part async for part in voice.speak(text, language) if isinstance(part, Audio)]
    return Audio(b"".join(part.pcm for part in parts), parts[0].sample_rate if parts else 16_000)


def _trimmed(audio: Audio) -> Audio:
    """A voice adds silence around its words, which would lengthen the script's pauses."""
    loud = np.flatnonzero(np.abs(audio.floats()) > 0.005)
    if not len(loud):
        raise InvalidRequest("The voice made no sound for this text. Give words, or an audio file.")
    return Audio(audio.pcm[2 * loud[0] : 2 * loud[-1] + 2], audio.sample_rate)
