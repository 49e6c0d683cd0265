"""The three stages of a cascade."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator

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


class Listen(Provider, ABC):
    @abstractmethod
    async def transcribe(self, audio: Audio, language: str) -> str:
        """The words in one utterance, or "" if there are none. The audio is 8 or 16 kHz."""


class Think(Provider, ABC):
    @abstractmethod
    def think(self, prompt: Prompt) -> AsyncGenerator[str | ToolCall, None]:
        """Yields the reply's text as it is written, and each whole tool call."""


class Speak(Provider, ABC):
    @abstractmethod
    def speak(self, text: str, language: str) -> AsyncGenerator[Audio, None]:
        """Yields one clause's audio, all at one sample rate between 8 and 48 kHz."""
