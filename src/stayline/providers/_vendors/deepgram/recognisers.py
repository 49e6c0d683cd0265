"""One connection to a recogniser: how each version is kept alive, and made to give up its words.

Both report how far into the audio they have got. That, and no timer, says when words are whole.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from stayline.protocol.errors import ProviderError
from stayline.providers._interfaces.stages import Transcript
from stayline.providers._shared.socket import VendorSocket

_ROUNDING_S = 0.005
_MOST_LAG_S = 1.5  # Nova reports after each second of audio, and Flux after each quarter.

Interim = Callable[[str, bool], None]
"""Takes the utterance's words so far, and whether the vendor has ended the turn."""


class Recogniser(ABC):
    """Takes one utterance at a time: `send` as often as needed, then `finish`."""

    def __init__(self, socket: VendorSocket, sample_rate: int, interim: Interim) -> None:
        self.socket, self.sample_rate, self._interim = socket, sample_rate, interim
        self._sent_bytes = 0
        self._reached_s = 0.0
        self._guessed_s = 0.0  # How far any result has got, final or not.
        self._finished_s = 0.0  # Where the utterance before this one ended.
        self._phrases: list[str] = []
        self._answered = False
        self._error: ProviderError | None = None
        self._changed = asyncio.Event()

    @property
    def keeps_up(self) -> bool:
        behind_s = self._sent_s - max(self._guessed_s, self._finished_s)
        return not self._error and behind_s < _MOST_LAG_S

    async def send(self, pcm: bytes) -> None:
        self._check()
        self._sent_bytes += len(pcm)
        await self.socket.send(pcm)

    async def finish(self) -> str:
        await self._conclude()
        self._finished_s = self._sent_s
        phrases, self._phrases = self._phrases, []
        return " ".join(filter(None, phrases))

    def receive(self, message: dict[str, Any]) -> None:
        self._read(message)
        self._changed.set()

    def lose(self, error: ProviderError) -> None:
        self._error = error
        self._changed.set()

    @abstractmethod
    async def keep_alive(self) -> None: ...

    @abstractmethod
    async def _conclude(self) -> None:
        """Returns once every word that was sent is in `_phrases`."""

    @abstractmethod
    def _read(self, message: dict[str, Any]) -> None: ...

    @property
    def _sent_s(self) -> float:
        return self._sent_bytes / 2 / self.sample_rate

    def _is_current(self, end_s: float) -> bool:
        """Whether a result that ends here is about this utterance."""
        return end_s > self._finished_s + _ROUNDING_S

    def _guess(self, words: str, end_s: float, *, end_of_turn: bool = False) -> None:
        """`words` follow the phrases that are final. An end that is long past is not passed on."""
        self._guessed_s = end_s
        if text := " ".join(filter(None, [*self._phrases, words])):
            self._interim(text, end_of_turn and self.keeps_up)

    async def _send_silence(self, duration_ms: int) -> None:
        await self.send(bytes(self.sample_rate * duration_ms // 1000 * 2))

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._check()
            self._changed.clear()
            await self._changed.wait()

    def _check(self) -> None:
        if self._error:
            raise self._error


class Nova(Recogniser):
    async def keep_alive(self) -> None:
        if not self._sent_bytes:  # KeepAlive alone may not hold a socket that has had no audio.
            await self._send_silence(20)
        await self.socket.send({"type": "KeepAlive"})

    async def _conclude(self) -> None:
        end_s = self._sent_s - _ROUNDING_S
        if self._reached_s < end_s:
            # Finalize goes unanswered when little audio is pending. With this silence added,
            # either there is enough, or a result has already gone past the end of the speech.
            await self._send_silence(300)
            self._answered = False
            await self.socket.send({"type": "Finalize"})
            await self._until(lambda: self._answered or self._reached_s >= end_s)

    def _read(self, message: dict[str, Any]) -> None:
        if message.get("type") != "Results":
            return
        end_s = float(message["start"]) + float(message["duration"])
        if not self._is_current(end_s):  # It answers an earlier Finalize.
            return
        # Each interim result replaces the last, until a final one covers the same audio.
        # `speech_final` is no end of a turn: by default, 10 ms of silence sets it.
        words = message["channel"]["alternatives"][0]["transcript"].strip()
        if final := message.get("is_final"):
            self._phrases.append(words)
            self._reached_s = end_s
            self._answered |= bool(message.get("from_finalize"))
        self._guess("" if final else words, end_s)


class Flux(Recogniser):
    _bytes_at_last_check = 0
    _confidence: float | None = None  # That the latest words ended the turn.
    _forced = False

    async def finish(self) -> str:
        text = await super().finish()
        confidence, self._confidence, self._forced = self._confidence, None, False
        return Transcript(text, confidence) if text and confidence is not None else text

    async def keep_alive(self) -> None:
        """Only audio counts as a sign of life. It must not land in the middle of a word."""
        if self._sent_bytes == self._bytes_at_last_check:
            await self._send_silence(80)
        self._bytes_at_last_check = self._sent_bytes

    async def _conclude(self) -> None:
        # ForceEndTurn decodes nothing more, and decoding moves in steps of about 250 ms. Silence
        # carries it past the last word first.
        past_s = self._sent_s + 0.16
        await self._send_silence(480)
        await self._until(lambda: self._reached_s >= past_s)
        self._answered, self._forced = False, True
        await self.socket.send({"type": "ForceEndTurn"})
        await self._until(lambda: self._answered)

    def _read(self, message: dict[str, Any]) -> None:
        if message.get("type") == "TurnInfo":
            self._reached_s = float(message["audio_window_end"])
            self._note_confidence(message)
            # Every event holds all the words of Flux's turn so far.
            words, ended = message["transcript"].strip(), message["event"] == "EndOfTurn"
            if ended:
                self._phrases.append(words)
                self._answered |= message.get("trigger") == "manual"
            if self._is_current(self._reached_s):
                over = ended and bool(words)
                self._guess("" if ended else words, self._reached_s, end_of_turn=over)
        elif message.get("code") == "FORCE_END_TURN_NO_ACTIVE_TURN":
            self._answered = True

    def _note_confidence(self, info: dict[str, Any]) -> None:
        """An end that we forced says nothing of the speaker, and nor does silence between turns."""
        confidence = info.get("end_of_turn_confidence")
        counts = info.get("trigger") == "model" or not self._forced
        if counts and info.get("transcript") and isinstance(confidence, int | float):
            self._confidence = min(1.0, max(0.0, confidence))
