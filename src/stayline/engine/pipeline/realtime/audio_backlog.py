"""The caller's audio that a model has not answered yet, kept for the connection that follows."""

from collections import deque
from collections.abc import Iterator

from stayline.audio.pcm import Audio

_LEAD_IN_MS = 700
_MOST_MS = 60_000
_REAL_SPEECH_MS = 1_200  # With the silence that ends it. A model may rightly ignore less.
_FORGET_MS = 15_000


class AudioBacklog:
    def __init__(self) -> None:
        self.speaking = False
        self.ignored_since: float | None = None  # Real speech ended then, and drew nothing at all.
        self._audio: deque[Audio] = deque()
        self._kept_ms = self._speech_ms = self._quiet_ms = 0
        self._noticed = self._has_words = False
        self._untranscribed: list[Audio] = []  # Being answered, with no words in the history yet.

    def __iter__(self) -> Iterator[Audio]:
        return iter(self._audio)

    def add(self, audio: Audio, speaking: bool, now: float, *, connected: bool) -> None:
        if (
            self.speaking
            and not speaking
            and self._speech_ms >= _REAL_SPEECH_MS
            and not self._noticed
        ):
            self.ignored_since = self.ignored_since or now
        self.speaking = speaking
        self._audio.append(audio)
        self._kept_ms += audio.duration_ms
        self._speech_ms += audio.duration_ms * speaking
        self._quiet_ms = 0 if speaking else self._quiet_ms + audio.duration_ms
        if connected and self._quiet_ms > _FORGET_MS and not self.ignored_since:
            self._speech_ms, self._noticed = 0, False
        self._keep(_MOST_MS if self._speech_ms else _LEAD_IN_MS)

    def noticed(self) -> None:
        """The model has shown that it is listening, or has been given the audio afresh."""
        self.ignored_since, self._noticed = None, bool(self._speech_ms)

    @property
    def finished_speech(self) -> list[Audio]:
        return list(self._audio) if self._speech_ms and not self.speaking else []

    def transcribed(self, *, answered: bool) -> None:
        if answered:
            self._untranscribed = []
        else:
            self._has_words = True

    def take_back(self) -> bool:
        """If the words of the turn being answered never came, its audio is unanswered again."""
        audio, self._untranscribed, self._has_words = self._untranscribed, [], False
        self._audio.extendleft(reversed(audio))
        taken_ms = sum(each.duration_ms for each in audio)
        self._kept_ms, self._speech_ms = self._kept_ms + taken_ms, self._speech_ms + taken_ms
        return bool(audio)

    def answered(self) -> None:
        wordless = self._speech_ms and not self._has_words
        self._untranscribed, self._has_words = list(self._audio) if wordless else [], False
        self._audio.clear()
        self._kept_ms = self._speech_ms = 0
        self.ignored_since, self._noticed = None, False
        self.speaking = False

    def _keep(self, most_ms: int) -> None:
        while self._kept_ms > most_ms or len(self._audio) > most_ms:
            self._kept_ms -= self._audio.popleft().duration_ms
