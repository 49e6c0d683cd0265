"""A speech-to-speech model: it hears the caller, keeps its own context, and starts replies."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass

from stayline.audio.pcm import Audio
from stayline.protocol.prompt import ChatMessage, ToolCall
from stayline.providers._roles import Provider


@dataclass(frozen=True, slots=True)
class UserWords:
    """Part of the user's transcript. If `answered`, the reply to it has already begun."""

    text: str
    answered: bool = False


@dataclass(frozen=True, slots=True)
class ResponseBegan:
    """The model began a response that nobody asked for."""

    response: str


@dataclass(frozen=True, slots=True)
class ResponsePart:
    response: str
    part: Audio | str | ToolCall


@dataclass(frozen=True, slots=True)
class ResponseEnded:
    response: str
    interrupted: bool = False
    error: str | None = None


RealtimeEvent = UserWords | ResponseBegan | ResponsePart | ResponseEnded


class Realtime(Provider, ABC):
    """`open` seeds the model's context from the prompt. The sending methods must not wait."""

    trims_context: bool = False
    """Whether `cut` can remove unheard speech from the model's context."""

    @abstractmethod
    def events(self) -> AsyncGenerator[RealtimeEvent, None]: ...

    @abstractmethod
    def hear(self, audio: Audio) -> None: ...

    @abstractmethod
    def tell(self, messages: Sequence[ChatMessage]) -> None:
        """Adds to the model's context, without asking for a response."""

    @abstractmethod
    def respond(self, response: str, script: str | None = None) -> None:
        """Asks for a response under this name: the script word for word, or the model's own."""

    @abstractmethod
    def cut(self, response: str, heard_ms: int) -> None:
        """Stops the response, and trims it to what was heard if the model can."""
