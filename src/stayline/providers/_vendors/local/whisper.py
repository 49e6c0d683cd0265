"""A loaded Whisper model."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stayline.audio.mel import HOP, SAMPLE_RATE, log_mel
from stayline.audio.pcm import Audio
from stayline.protocol.errors import ProviderError
from stayline.protocol.fields import base_language
from stayline.providers._vendors.local.runtimes import import_runtime
from stayline.providers._vendors.local.utterance import audible_pieces, usable_terms, without_loop
from stayline.providers._vendors.local.worker import Job
from stayline.text.echo import confirmed, may_be_echo

FULL_WINDOW_SECONDS = 30
_SHORT_WINDOW_SECONDS = 10
_TRAILING_SILENCE_SECONDS = 2  # With less, the model is unsure that the speech has ended.
_NO_SPEECH = 0.6
# Of a text's mean log probability. With whisper-base, spoken key terms scored above -1, and those
# that it wrote for a hum below -1.6.
_UNSURE, _SURE = -1.3, -0.4
_MAX_KEYTERM_TOKENS = 96  # Each one slows every utterance.
_ALIASES = {"nb": "no", "fil": "tl", "jv": "jw", "cmn": "zh"}


class _Decoded(NamedTuple):
    text: str = ""
    capped: bool = False  # Whether the cap on tokens cut it short.
    score: float = 0


_NOTHING = _Decoded()


class Whisper:
    def __init__(self, name: str, folder: Path, threads: int, window_seconds: int | None) -> None:
        self._name, self._window_seconds = name, window_seconds or _SHORT_WINDOW_SECONDS
        self._runtime = import_runtime("ctranslate2")
        self._decoder = import_runtime("tokenizers.decoders").ByteLevel()
        self._model = self._runtime.models.Whisper(
            str(folder), compute_type="int8", intra_threads=threads
        )
        self._multilingual = self._model.is_multilingual
        self._splitter = import_runtime("tokenizers.pre_tokenizers").ByteLevel()
        self._ranks = {token: rank for rank, token in enumerate(_vocabulary(folder))}
        self._languages = _languages(self._ranks) if self._multilingual else {"en"}
        # The first run pays for allocations, so it must not be a caller's.
        self._decode(self._encode(np.zeros(HOP, np.float32), 10), self._start_tokens("en"), 1)

    def check_language(self, language: str) -> None:
        self._start_tokens(language)

    def _start_tokens(self, language: str) -> list[str]:
        """What tells the decoder to transcribe this language. Raises if it cannot."""
        code = _ALIASES.get(base_language(language), base_language(language))
        if code not in self._languages:
            fix = "Use a hosted provider" if self._multilingual else "Use 'openai/whisper-base'"
            raise ProviderError(
                f"'{self._name}' cannot recognise the language '{language}'. "
                f"{fix} to listen, or change the agent's `language`."
            )
        task = [f"<|{code}|>", "<|transcribe|>"] if self._multilingual else []
        return ["<|startoftranscript|>", *task, "<|notimestamps|>"]

    def transcribe(
        self, audio: Audio, language: str, job: Job[str], keyterms: Sequence[str] = ()
    ) -> None:
        """Emits the words of each piece of the audio that has any."""
        for piece in audible_pieces(audio, FULL_WINDOW_SECONDS - _TRAILING_SILENCE_SECONDS):
            seconds = len(piece) / SAMPLE_RATE
            window = min(
                max(self._window_seconds, seconds + _TRAILING_SILENCE_SECONDS), FULL_WINDOW_SECONDS
            )
            # Fast English runs to 6 tokens a second. Other scripts take several for each word.
            cap = min(224, 12 + int(seconds * (8 if base_language(language) == "en" else 20)))
            hear = partial(self._hear, piece, language, keyterms, cap, job)
            text, capped, _ = hear(window)
            # Whisper was trained on the full window, and sometimes loops on a shorter one.
            if window < FULL_WINDOW_SECONDS and (capped or repeats(text)):
                text, capped, _ = hear(FULL_WINDOW_SECONDS)
            if capped:
                text = without_loop(text)
            if any(map(str.isalnum, text)):
                job.emit(text)

    def _as_earlier_text(self, keyterms: Sequence[str]) -> list[str]:
        """Whisper keeps to the spellings of what came before. Terms past the cap are left out."""
        tokens: list[str] = []
        for term in usable_terms(keyterms):
            words = self._splitter.pre_tokenize_str(f" {term},")
            more = [token for word, _ in words for token in _tokens_of(word, self._ranks)]
            if len(tokens) + len(more) > _MAX_KEYTERM_TOKENS:
                break
            tokens += more
        return ["<|startofprev|>", *tokens[:-1], "."] if tokens else []

    def _hear(
        self,
        samples: NDArray[np.float32],
        language: str,
        keyterms: Sequence[str],
        cap: int,
        job: Job[str],
        window: float,
    ) -> _Decoded:
        encoded = None if job.cancelled else self._encode(samples, window)
        if job.cancelled:
            return _NOTHING
        start, earlier = self._start_tokens(language), self._as_earlier_text(keyterms)
        if not earlier:
            return self._decode(encoded, start, cap)
        # Earlier text makes the model take noise for speech, so it is first asked without.
        if self._decode(encoded, start, 1) is _NOTHING:
            return _NOTHING
        prompted = self._decode(encoded, earlier + start, cap)
        echoes = may_be_echo(prompted.text, " ".join(keyterms))
        is_a_sure_term = prompted.score > _SURE and len(prompted.text.split()) <= 2
        if not echoes or is_a_sure_term:
            return prompted
        plain = self._decode(encoded, start, cap)
        text = confirmed(prompted.text, plain.text, language)
        if text == prompted.text and prompted.score > _UNSURE:
            return prompted
        return plain if text and plain.score > _UNSURE else _NOTHING

    def _encode(self, samples: NDArray[np.float32], window: float) -> Any:
        features = log_mel(samples, self._model.n_mels, int(window * SAMPLE_RATE / HOP) // 2 * 2)
        return self._model.encode(self._runtime.StorageView.from_array(features))

    def _decode(self, encoded: Any, start: list[str], cap: int) -> _Decoded:
        [result] = self._model.generate(
            encoded,
            [start],
            beam_size=1,
            max_length=max(2 * cap, cap + len(start)),  # CTranslate2 writes half of this at most.
            return_scores=True,
            return_no_speech_prob=True,
        )
        if start[0] == "<|startoftranscript|>" and result.no_speech_prob > _NO_SPEECH:
            return _NOTHING
        tokens = result.sequences[0]
        text = self._decoder.decode([token for token in tokens if not token.startswith("<|")])
        return _Decoded(text.strip(), len(tokens) >= cap, result.scores[0])


def repeats(text: str) -> bool:
    """Whether the text is one phrase said twice, or has a longer loop. "Bye bye" is neither."""
    words = "".join(f"{word} " for word in re.findall(r"\w+", text.lower()))
    return bool(
        re.fullmatch(r"((?:\w+ ){2,})\1+", words)
        or re.search(r"\b((?:\w+ ){3,})\1|\b((?:\w+ ){1,2})\2{3}", words)
    )


def _tokens_of(word: str, ranks: Mapping[str, int]) -> list[str]:
    """Byte-pair encoding. The vocabulary lists tokens in the order that they merge in."""
    parts = list(word)
    while merges := [
        (ranks[left + right], at)
        for at, (left, right) in enumerate(pairwise(parts))
        if left + right in ranks
    ]:
        _, at = min(merges)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts


def _vocabulary(folder: Path) -> list[str]:
    if (path := folder / "vocabulary.json").exists():
        return list(json.loads(path.read_bytes()))
    return (folder / "vocabulary.txt").read_text("utf-8").split("\n")


def _languages(tokens: Iterable[str]) -> set[str]:
    return {token[2:-2] for token in tokens if token.startswith("<|") and len(token) in (6, 7)}
