"""A speech-to-speech model: it hears the caller, keeps its own context, and starts replies."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass

from stayline.audio.pcm import Audio
from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import ChatMessage, Prompt, ToolCall
from stayline.providers._interfaces.stages import Provider


@dataclass(frozen=True, slots=True)
class Profile:
    """What a model can do. The engine asks this, never who the vendor is."""

    trims_context: bool = False
    """Whether `cut` can remove unheard speech from the model's context."""
    connection_s: float | None = None
    """How long a connection may last."""
    handle_s: float = 0
    """How long a resume handle is good for. 0 if there are none."""
    seed_characters: int = 100_000
    """The most history that a new connection can be given."""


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
    """A tool call carries the vendor's id for it in `ref`."""

    response: str
    part: Audio | str | ToolCall


@dataclass(frozen=True, slots=True)
class ResponseEnded:
    """A response ends with its tool calls. What follows their results is a new one."""

    response: str
    interrupted: bool = False
    error: str | None = None
    soundless: bool = False
    """It came as words alone, though speech was asked for."""


@dataclass(frozen=True, slots=True)
class TokensUsed:
    """The vendor's own count, for one response. A cut one is counted too."""

    input_tokens: int
    output_tokens: int


@dataclass(frozen=True, slots=True)
class HandleIssued:
    """A way to resume the context as it is now."""

    handle: str


@dataclass(frozen=True, slots=True)
class ExpiryAnnounced:
    """The vendor will end this connection."""

    in_s: float


RealtimeEvent = (
    UserWords
    | ResponseBegan
    | ResponsePart
    | ResponseEnded
    | TokensUsed
    | HandleIssued
    | ExpiryAnnounced
)


class HandleRefused(ProviderError):
    """The handle will not work, though a new connection may."""


class RealtimeConnection(ABC):
    """The sending methods neither wait nor raise, and take effect in order.

    Any of them may be called while the model is responding. It is for the connection to hold back
    what its vendor cannot take just then.
    """

    @abstractmethod
    def events(self) -> AsyncGenerator[RealtimeEvent, None]:
        """Raises a `ProviderError` when the connection ends."""

    @abstractmethod
    def hear(self, audio: Audio) -> None:
        """All of the caller's audio, at 8 or 16 kHz. After a restart it comes in a burst."""

    @abstractmethod
    def see(self, image: bytes, media_type: str) -> None: ...

    @abstractmethod
    def tell(self, messages: Sequence[ChatMessage]) -> None:
        """Adds user text and tool results to the context, without asking for a response.

        A result always `answers` a call that was made on this connection, by its `ref`.
        """

    @abstractmethod
    def respond(self, response: str, script: str | None = None) -> None:
        """Asks for a response under this name: the script word for word, or the model's own."""

    @abstractmethod
    def cut(self, response: str, heard_ms: int) -> None:
        """Stops the response, which may have ended, and trims it to what was heard if it can."""

    @abstractmethod
    async def close(self) -> None: ...


class Realtime(Provider, ABC):
    profile = Profile()

    @abstractmethod
    async def connect(self, prompt: Prompt, handle: str | None) -> RealtimeConnection:
        """Resumes by the handle, or else seeds `prompt.messages`. The model waits to be asked."""
