"""Typed settings for the providers that ship. A misspelt option fails as the object is made."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import Field, JsonValue, field_validator

from stayline.protocol import options
from stayline.protocol.base import Input
from stayline.protocol.fields import Seconds
from stayline.protocol.llm_settings import instructions_from
from stayline.protocol.specs import ProviderSpec, Role
from stayline.sdk._checked import checked

_AGENT_SETTINGS = {
    "greeting_message": "greeting",
    "failure_message": "failure_message",
    "max_history": "max_history",
}


class VendorSettings(Input):
    vendor: ClassVar[str]
    role: ClassVar[Role]

    timeout: Seconds | None = None

    if not TYPE_CHECKING:

        def __init__(self, /, **settings: Any) -> None:
            with checked(type(self).__name__):
                super().__init__(**settings)

    def _spec(self) -> ProviderSpec:
        given = {name: getattr(self, name) for name in self.model_fields_set}
        for name in ("system_messages", *_AGENT_SETTINGS):
            given.pop(name, None)
        if key := given.pop("key", None):
            given["api_key"] = key
        return ProviderSpec(
            provider=self.vendor, **{k: v for k, v in given.items() if v is not None}
        )

    def _split(self) -> tuple[Self, dict[str, Any]]:
        """The provider alone, and the agent's settings that were given on it."""
        return self, {}


class _Hosted(VendorSettings):
    """With no key, the operator's is used."""

    api_key: str | None = Field(default=None, repr=False, exclude=True)
    key: str | None = Field(default=None, repr=False, exclude=True, description="Same as api_key.")
    base_url: str | None = None
    headers: dict[str, str] | None = Field(default=None, repr=False, exclude=True)
    extra: dict[str, JsonValue] | None = Field(default=None, description="Passed on unchecked.")


class _Thinker(VendorSettings):
    """These are the agent's settings. Given here, they replace the agent's own."""

    role = "think"

    system_messages: list[dict[str, Any]] | None = None
    greeting_message: str | None = None
    failure_message: str | None = None
    max_history: int | None = Field(default=None, ge=1)

    @field_validator("system_messages")
    @classmethod
    def _readable(cls, messages: list[dict[str, Any]] | None) -> list[dict[str, Any]] | None:
        instructions_from(messages or [])
        return messages

    def _split(self) -> tuple[Self, dict[str, Any]]:
        settings = {theirs: getattr(self, ours) for ours, theirs in _AGENT_SETTINGS.items()}
        if self.system_messages:
            settings["instructions"] = instructions_from(self.system_messages)
        bare = self.model_copy(update=dict.fromkeys(("system_messages", *_AGENT_SETTINGS)))
        return bare, {name: value for name, value in settings.items() if value is not None}


class LocalSTT(VendorSettings, options.LocalListenOptions):
    """Whisper, on this machine."""

    vendor = "local"
    role = "listen"


class LocalLLM(_Thinker, options.LocalThinkOptions):
    """A llama.cpp model, on this machine."""

    vendor = "local"


class LocalTTS(VendorSettings, options.LocalSpeakOptions):
    """Piper, on this machine."""

    vendor = "local"
    role = "speak"


class OpenAISTT(_Hosted, options.OpenAIListenOptions):
    vendor = "openai"
    role = "listen"


class OpenAI(_Hosted, _Thinker, options.OpenAIThinkOptions):
    """OpenAI's chat models, or any server that speaks their API."""

    vendor = "openai"


class OpenAITTS(_Hosted, options.OpenAISpeakOptions):
    vendor = "openai"
    role = "speak"


class DeepgramSTT(_Hosted, options.DeepgramListenOptions):
    vendor = "deepgram"
    role = "listen"


class ElevenLabsTTS(_Hosted, options.ElevenLabsSpeakOptions):
    vendor = "elevenlabs"
    role = "speak"


class CartesiaTTS(_Hosted, options.CartesiaSpeakOptions):
    vendor = "cartesia"
    role = "speak"


class DeepgramTTS(_Hosted, options.DeepgramSpeakOptions):
    vendor = "deepgram"
    role = "speak"


class Anthropic(_Hosted, _Thinker, options.AnthropicThinkOptions):
    vendor = "anthropic"


class Gemini(_Hosted, _Thinker, options.GeminiThinkOptions):
    vendor = "gemini"


class Groq(_Hosted, _Thinker, options.GroqThinkOptions):
    vendor = "groq"


class GeminiLive(_Hosted, options.GeminiLiveOptions):
    vendor = "gemini"
    role = "model"


class OpenAIRealtime(_Hosted, options.OpenAIRealtimeOptions):
    vendor = "openai"
    role = "model"
