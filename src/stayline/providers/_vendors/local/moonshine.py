"""A loaded Moonshine model. It knows only English, and its cost follows the audio's length."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stayline.audio.mel import SAMPLE_RATE
from stayline.audio.pcm import Audio
from stayline.protocol.errors import ProviderError
from stayline.protocol.fields import base_language
from stayline.providers._vendors.local.checkpoint import read_json
from stayline.providers._vendors.local.onnx_model import OnnxModel
from stayline.providers._vendors.local.runtimes import import_runtime
from stayline.providers._vendors.local.utterance import audible_pieces, usable_terms, without_loop
from stayline.providers._vendors.local.worker import Job
from stayline.text.echo import confirmed

ENCODER, DECODER = "encoder_model.onnx", "decoder_model_merged_quantized.onnx"

_START, _END = 1, 2
_LONGEST_SECONDS = 28
_SHORTEST_SAMPLES = SAMPLE_RATE // 10  # The encoder fails on less than about half of this.
# The chance that the text ends before it begins. That was the likeliest first token for one clear
# turn in sixty, at up to 0.64. For hums, coughs and hiss it was 0.95 or more.
_NO_SPEECH = 0.8
# In log probability: how much less likely a key term may be than the token that it displaces.
_TERM_BONUS = 7.0
_TERMS_TRIED = 3  # At each word. Each costs a step of the decoder, or a few.
_RESPELLING_CHARS = 8  # The most that key terms may shorten a text by.
_MAX_KEYTERMS = 1_000
_ENGLISH_TOKEN = re.compile(r"(?!<.+>)[▁ !#-ɏ’€]+")
_FIGURE_TOKEN = re.compile(r"\d|▁?[$£€#]|▁")  # The space before a figure is a token of its own.
_DATED = re.compile(r"\b(to)-(day|night|morrow)\b", re.IGNORECASE)  # From old books.

_Terms = dict[int, "_Terms"]  # A trie of tokens, in which `_END` marks a whole term.


@dataclass(frozen=True, slots=True)
class _Draft:
    """A text that is being written. Scores are log probabilities."""

    tokens: tuple[int, ...]
    score: float
    next: NDArray[np.float32]  # The score of each token that could follow.
    memory: dict[str, Any]  # The decoder's inputs.


@dataclass(frozen=True, slots=True)
class _Heard:
    text: str
    score: float
    before_terms: _Draft | None  # As it stood before its first key term, if it has one.
    before_figures: _Draft | None


class Moonshine:
    def __init__(self, name: str, folder: Path, threads: int) -> None:
        self._name = name
        if (kind := read_json(folder / "config.json").get("model_type")) != "moonshine":
            raise ProviderError(f"'{name}' is a {kind} model. In ONNX files, only Moonshine runs.")
        weights = folder if (folder / ENCODER).exists() else folder / "onnx"
        self._encoder = OnnxModel(weights / ENCODER, threads)
        self._decoder = OnnxModel(weights / DECODER, threads)
        self._no_past = {
            name: np.zeros((1, shape[1], 0, shape[3]), np.float32)
            for name, shape in self._decoder.input_shapes.items()
            if name.startswith("past_key_values")
        }
        tokenizers = import_runtime("tokenizers")
        self._tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        vocabulary = [
            self._tokenizer.id_to_token(n) for n in range(self._tokenizer.get_vocab_size())
        ]
        # Its vocabulary is Llama's, and it strays into other scripts when it is unsure.
        self._english = np.array([bool(_ENGLISH_TOKEN.fullmatch(token)) for token in vocabulary])
        self._english[_END] = True
        self._figures = np.array([bool(_FIGURE_TOKEN.fullmatch(token)) for token in vocabulary])
        self._ends_a_word = self._english & [not token[0].isalnum() for token in vocabulary]
        # The first run pays for allocations, so it must not be a caller's.
        self._begin(np.zeros(SAMPLE_RATE, np.float32))

    def check_language(self, language: str) -> None:
        if base_language(language) != "en":
            raise ProviderError(
                f"'{self._name}' cannot recognise the language '{language}'. "
                "Leave out listen's `model`, or name a Whisper model."
            )

    def transcribe(
        self, audio: Audio, language: str, job: Job[str], keyterms: Sequence[str] = ()
    ) -> None:
        """Emits the words of each piece of the audio that has any."""
        self.check_language(language)
        terms = self._spellings(keyterms)
        for piece in audible_pieces(audio, _LONGEST_SECONDS):
            if len(piece) >= _SHORTEST_SAMPLES:
                text = _DATED.sub(r"\1\2", self._hear(piece, terms, job))
                if any(map(str.isalnum, text)):
                    job.emit(text)

    def _spellings(self, keyterms: Sequence[str]) -> _Terms:
        root: _Terms = {}
        for term in usable_terms(keyterms[:_MAX_KEYTERMS]):
            for text in {term, term[0].upper() + term[1:]}:
                node = root
                for token in [*self._tokenizer.encode(text, add_special_tokens=False).ids, _END]:
                    node = node.setdefault(token, {})
        return root

    def _hear(self, samples: NDArray[np.float32], terms: _Terms, job: Job[str]) -> str:
        self._encoder.serve(job)
        draft = self._begin(samples)
        if np.exp(draft.next[_END]) > _NO_SPEECH:
            return ""
        draft.next[_END] = -np.inf
        # A digit is a token, and so is the comma or the space after it.
        cap = min(224, 12 + len(samples) * 10 // SAMPLE_RATE)
        heard = self._finished(draft, self._english, terms, cap, job)
        if heard.before_terms:
            # Led to a term that was not said there, it can lose its place and skip what was.
            plain = self._finished(heard.before_terms, self._english, {}, cap, job)
            skips = len(heard.text) < len(plain.text) - _RESPELLING_CHARS
            if skips or confirmed(heard.text, plain.text, "en") != heard.text:
                heard = plain
        if heard.before_figures:
            # Having written "412-", it makes up the rest of a phone number. Words have no pattern.
            fork, allowed = heard.before_figures, self._english & ~self._figures
            in_words = self._finished(fork, allowed, terms, cap, job, to_beat=heard.score)
            if in_words.score > heard.score and _letters(in_words.text) > _letters(heard.text):
                heard = in_words
        return heard.text

    def _finished(
        self,
        draft: _Draft,
        allowed: NDArray[np.bool_],
        terms: _Terms,
        cap: int,
        job: Job[str],
        to_beat: float = -np.inf,
    ) -> _Heard:
        """Takes the likeliest token that is allowed, or a key term, until the text ends."""
        before_terms = before_figures = None
        while (token := int(np.where(allowed, draft.next, -np.inf).argmax())) != _END:
            if len(draft.tokens) > cap or draft.score < to_beat or job.cancelled:
                break
            if with_a_term := self._with_a_term(draft, token, terms):
                before_terms = before_terms or draft
            elif self._figures[token]:
                before_figures = before_figures or draft
            draft = with_a_term or self._extended(draft, token)
        text = self._tokenizer.decode(draft.tokens).strip()
        text = text if token == _END else without_loop(text)
        return _Heard(text, draft.score + draft.next[_END], before_terms, before_figures)

    def _with_a_term(self, draft: _Draft, rival: int, terms: _Terms) -> _Draft | None:
        """The draft with the key term that is said next, if one is nearly as likely as `rival`.

        Moonshine takes no prompt. A term is judged whole, so one that merely begins like the word
        that was said is not written in its place.
        """
        if not self._ends_a_word[rival]:
            return None
        found, least = None, draft.next[rival] - _TERM_BONUS
        for token in sorted(terms, key=lambda first: -draft.next[first])[:_TERMS_TRIED]:
            trial, node, score = draft, terms, 0.0
            while (score := score + trial.next[token]) > least:
                trial, node = self._extended(trial, token), node[token]
                after = np.where(self._ends_a_word, trial.next, -np.inf)
                if _END in node and (whole := score + np.logaddexp.reduce(after)) > least:
                    found, least = replace(trial, next=after), whole
                if not (more := node.keys() - {_END}):
                    break
                token = max(more, key=trial.next.__getitem__)
        return found

    def _begin(self, samples: NDArray[np.float32]) -> _Draft:
        [encoded] = self._encoder.run(None, {"input_values": samples[None]})
        memory = {"encoder_hidden_states": encoded, **self._no_past}
        return self._extended(_Draft((), 0, np.zeros(_START + 1, np.float32), memory), _START)

    def _extended(self, draft: _Draft, token: int) -> _Draft:
        begun = bool(draft.tokens)
        step = {"input_ids": np.array([[token]], np.int64), "use_cache_branch": np.array([begun])}
        logits, *presents = self._decoder.run(None, draft.memory | step)
        # What it has worked out from the audio comes back from the first step only.
        memory = draft.memory | {
            name: present
            for name, present in zip(self._no_past, presents, strict=True)
            if not begun or ".decoder." in name
        }
        scores = logits[0, -1] - logits.max()
        scores -= np.log(np.exp(scores).sum())
        return _Draft((*draft.tokens, token), draft.score + draft.next[token], scores, memory)


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))
