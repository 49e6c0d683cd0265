"""A loaded Kokoro voice."""

import re
import textwrap
import unicodedata
from itertools import accumulate
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stayline.audio.pcm import Audio
from stayline.protocol.errors import ProviderError
from stayline.protocol.fields import base_language
from stayline.providers._interfaces.stages import WordEnd
from stayline.providers._vendors.local.checkpoint import read_json
from stayline.providers._vendors.local.kokoro_files import ESPEAK_VOICES
from stayline.providers._vendors.local.onnx_model import OnnxModel
from stayline.providers._vendors.local.runtimes import import_runtime
from stayline.providers._vendors.local.synthesis import leading_silence, without_commands
from stayline.providers._vendors.local.worker import Job

_RATE = 24_000
_STYLES = (510, 256)  # A voice has a style for each length of input.
_LONGEST_PHONEMES = 150  # About 9 s of speech, so that a slow machine makes it within the timeout.
_DURATIONS = "/encoder/Clip_output_0"  # Of each token, in frames. Not an output of the export.
_EARLY_FRAMES = 3  # A phoneme is heard this long before the durations put it.

# It was trained on espeak-ng's phonemes as https://github.com/hexgrad/misaki rewrites them.
_ANY_LANGUAGE = {
    "aɪ": "I",
    "aʊ": "W",
    "eɪ": "A",
    "oʊ": "O",
    "əʊ": "Q",
    "ɔɪ": "Y",
    "dʒ": "ʤ",
    "tʃ": "ʧ",
}
_ENGLISH = {"ɚ": "əɹ", "r": "ɹ", "x": "k", "ɬ": "l", "ʲ": "", "n\u0329": "ᵊn", "ʔ": "t", "ɾ": "T"}
_REWRITES = {
    "en-us": _ENGLISH | {"ɜːɹ": "ɜɹ", "ɜː": "ɜɹ", "ː": "", "o": "ɔ"},
    "en": _ENGLISH | {"eə": "ɛː", "iə": "ɪə"},
}
_NOT_ENGLISH = {"ts": "ʦ", "dz": "ʣ", unicodedata.normalize("NFD", "ç"): "ç"}


class KokoroVoice:
    def __init__(self, model: Path, voice: Path, threads: int) -> None:
        self._styles = _read_styles(voice)
        accent = ESPEAK_VOICES[voice.name[0]]
        self.language = base_language(accent)
        self._rewrites = _ANY_LANGUAGE | _REWRITES.get(accent, _NOT_ENGLISH)
        folder = model.parent.parent if model.parent.name == "onnx" else model.parent
        self._ids: dict[str, int] = read_json(folder / "tokenizer.json")["model"]["vocab"]
        self._model = OnnxModel(model, threads, also_output=_DURATIONS)
        # espeak-ng is not safe on two threads, and only a Piper voice takes Piper's lock on it.
        piper = import_runtime("piper")
        config = piper.PiperConfig(0, 1, _RATE, accent, {}, piper.PhonemeType.ESPEAK)
        self._espeak = piper.PiperVoice(session=None, config=config)
        self.speak("Hi.", 1, Job.unheard())  # The first run must not be a caller's.

    def speak(self, text: str, speed: float, job: Job[Audio | WordEnd]) -> None:
        """Emits the audio of each sentence, and then where each word ends."""
        self._model.serve(job)
        text, made, phoneme_ends = without_commands(text), 0, []
        for sentence in self._phonemes(text):
            for piece in textwrap.wrap(sentence, _LONGEST_PHONEMES):
                samples, ends = self._synthesise(piece, speed)
                job.emit(Audio.from_floats(samples, _RATE))
                sounded = np.array([phoneme.isalpha() for phoneme in piece])
                phoneme_ends += list(made + ends[sounded])
                made += len(samples)
        # espeak-ng joins some words and splits others, so each word is given its share of the
        # phonemes, by how many it has when it is read alone.
        counts = [sum(map(str.isalpha, "".join(self._phonemes(word)))) for word in text.split()]
        if phoneme_ends and any(counts):
            for so_far in accumulate(counts):
                last = max(round(len(phoneme_ends) * so_far / sum(counts)) - 1, 0)
                job.emit(WordEnd(int(phoneme_ends[last]) * 1000 // _RATE))

    def _phonemes(self, text: str) -> list[str]:
        """Of each sentence that has something to say."""
        sentences = []
        for phonemes in map("".join, self._espeak.phonemize(text)):
            for old, new in self._rewrites.items():
                phonemes = phonemes.replace(old, new)
            sentences.append("".join(filter(self._ids.__contains__, phonemes)))
        return [sentence for sentence in sentences if re.search(r"\w", sentence)]

    def _synthesise(
        self, phonemes: str, speed: float
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """The samples from the first sound on, and the one at which each phoneme ends."""
        inputs = {
            "input_ids": np.array([[0, *map(self._ids.get, phonemes), 0]], np.int64),
            "style": self._styles[None, len(phonemes) - 1],
            "speed": np.array([speed], np.float32),
        }
        [samples], [durations] = self._model.run(None, inputs)
        silence = leading_silence(samples, _RATE)
        last_sound = len(samples) - leading_silence(samples[::-1], _RATE)
        ends = (np.cumsum(durations)[1:-1] - _EARLY_FRAMES) * len(samples) / durations.sum()
        return samples[silence:], (ends.clip(silence, last_sound) - silence).astype(np.int64)


def _read_styles(path: Path) -> NDArray[np.float32]:
    if path.stat().st_size != np.prod(_STYLES) * 4:
        raise ProviderError(f"{path} is not a Kokoro voice, which is 510 rows of 256 floats.")
    return np.fromfile(path, "<f4").reshape(_STYLES)
