"""The three stages of a cascade."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass

from stayline.audio.pcm import Audio
from stayline.protocol.prompt import Prompt, ToolCall


class Provider:
    """Any method may raise, or be cancelled. None may block the event loop."""

    model: str | None = None
    """Shown in the session's info."""

    timeout: float = 10.0
    """Seconds allowed for the first content, and between one content and the next."""

    async def open(self, prompt: Prompt) -> None:
        """Called as a session starts. Raise here if its language, say, cannot be served."""

    async def close(self) -> None:
        """Called as a session ends."""


class Transcript(str):
    """Words, with the recogniser's own belief, from 0 to 1, that the speaker has finished."""

    finished: float

    def __new__(cls, text: str, finished: float) -> "Transcript":
        transcript = super().__new__(cls, text)
        transcript.finished = finished
        return transcript


class Listen(Provider, ABC):
    @abstractmethod
    async def transcribe(self, audio: Audio, language: str) -> str:
        """The words in one utterance, or "" if there are none. The audio is 8 or 16 kHz.

        A recogniser that can tell whether the speaker has finished returns a `Transcript`.
        """


class StreamingListen(Listen, ABC):
    """Hears an utterance while it is spoken, so its words are ready soon after it ends.

    It is sent speech only, not the silence between turns. If the stream fails, the same audio is
    given to `transcribe`.
    """

    gives_interims: bool = False
    """Whether it calls `interim`. If not, it is flushed to find out if a long sound is words.

    Set it to False for as long as the stream is down or behind.
    """

    _on_interim: Callable[[str, bool], None] | None = None

    def interim(self, text: str, *, end_of_turn: bool = False) -> None:
        """Call this, on the event loop, with the best guess at the words since the last flush.

        They are shown as captions, and may interrupt the agent. With `end_of_turn`, Stayline waits
        for no more silence, and flushes.
        """
        if self._on_interim:
            self._on_interim(text, end_of_turn)

    def send_interims_to(self, receiver: Callable[[str, bool], None] | None) -> None:
        """Stayline calls this."""
        self._on_interim = receiver

    @abstractmethod
    def hear(self, audio: Audio) -> None:
        """Takes the next 100 ms or so. Must neither wait nor raise."""

    @abstractmethod
    def flush(self) -> asyncio.Future[str]:
        """The words in what was heard since the last flush. Must neither wait nor raise.

        The future fails with a `ProviderError` if any of that audio may not have been recognised.
        It may be cancelled, or never awaited.
        """


@dataclass(frozen=True, slots=True)
class WordEnd:
    """The next word of the clause ends this far into the clause's audio."""

    at_ms: int


class Think(Provider, ABC):
    context_tokens: int | None = None
    """The most that a prompt may hold, if that is known. A longer one is cut to fit."""

    sees: bool = False
    """Whether it passes a message's `images` on to its model."""

    vets_calls: bool = False
    """Whether it drops calls that it doubts. If so, one that is written as text is never run."""

    @abstractmethod
    def think(self, prompt: Prompt) -> AsyncGenerator[str | ToolCall, None]:
        """Yields the reply's text as it is written, and each whole tool call."""


class PrefillingThink(Think, ABC):
    """Reads a prompt slowly enough that it gains by reading ahead."""

    @abstractmethod
    async def prefill(self, prompt: Prompt) -> None:
        """Reads the conversation so far, so that only the user's next words are left."""


class Speak(Provider, ABC):
    @abstractmethod
    def speak(self, text: str, language: str) -> AsyncGenerator[Audio | WordEnd, None]:
        """Yields one clause's audio, at 8 to 48 kHz, and each word's end if it is known."""
