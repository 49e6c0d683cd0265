"""Typed settings for the providers that ship. A misspelt option fails as the object is made."""

from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field, JsonValue, field_validator

from stayline.protocol.base import Input
from stayline.protocol.fields import Seconds
from stayline.protocol.llm_settings import instructions_from
from stayline.protocol.specs import ProviderSpec
from stayline.providers._vendors.anthropic import manifest as anthropic
from stayline.providers._vendors.cartesia import manifest as cartesia
from stayline.providers._vendors.deepgram import manifest as deepgram
from stayline.providers._vendors.elevenlabs import manifest as elevenlabs
from stayline.providers._vendors.gemini import manifest as gemini
from stayline.providers._vendors.groq import manifest as groq
from stayline.providers._vendors.local import manifest as local
from stayline.providers._vendors.openai import manifest as openai
from stayline.sdk._checked import checked

_AGENT_SETTINGS = {
    "greeting_message": "greeting",
    "failure_message": "failure_message",
    "max_history": "max_history",
}


class VendorSettings(Input):
    _vendor: ClassVar[str]

    timeout: Seconds | None = None

    if not TYPE_CHECKING:

        def __init__(self, /, **settings: Any) -> None:
            with checked(type(self).__name__):
                super().__init__(**settings)


class _Hosted(VendorSettings):
    """With no key, the operator's is used."""

    api_key: str | None = Field(default=None, repr=False, exclude=True)
    key: str | None = Field(default=None, repr=False, exclude=True, description="Same as api_key.")
    base_url: str | None = None
    headers: dict[str, str] | None = Field(default=None, repr=False, exclude=True)
    extra: dict[str, JsonValue] | None = Field(default=None, description="Passed on unchecked.")


class SttSettings(VendorSettings):
    pass


class TtsSettings(VendorSettings):
    pass


class ModelSettings(VendorSettings):
    pass


class LlmSettings(VendorSettings):
    """These are the agent's settings. Given here, they replace the agent's own."""

    system_messages: list[dict[str, Any]] | None = None
    greeting_message: str | None = None
    failure_message: str | None = None
    max_history: int | None = Field(default=None, ge=1)

    @field_validator("system_messages")
    @classmethod
    def _readable(cls, messages: list[dict[str, Any]] | None) -> list[dict[str, Any]] | None:
        instructions_from(messages or [])
        return messages


def provider_spec(settings: VendorSettings) -> ProviderSpec:
    given = {name: getattr(settings, name) for name in settings.model_fields_set}
    for name in ("system_messages", *_AGENT_SETTINGS):
        given.pop(name, None)
    if key := given.pop("key", None):
        given["api_key"] = key
    return ProviderSpec(
        provider=settings._vendor,  # noqa: SLF001
        **{k: v for k, v in given.items() if v is not None},
    )


def split_settings(llm: LlmSettings) -> tuple[LlmSettings, dict[str, Any]]:
    """The provider alone, and the agent's settings that were given on it."""
    settings = {theirs: getattr(llm, ours) for ours, theirs in _AGENT_SETTINGS.items()}
    if llm.system_messages:
        settings["instructions"] = instructions_from(llm.system_messages)
    bare = llm.model_copy(update=dict.fromkeys(("system_messages", *_AGENT_SETTINGS)))
    return bare, {name: value for name, value in settings.items() if value is not None}


class LocalSTT(SttSettings, local.LocalListenOptions):
    """Moonshine or Whisper, on this machine."""

    _vendor: ClassVar = "local"


class LocalLLM(LlmSettings, local.LocalThinkOptions):
    """A llama.cpp model, on this machine."""

    _vendor: ClassVar = "local"


class LocalTTS(TtsSettings, local.LocalSpeakOptions):
    """Piper or Kokoro, on this machine."""

    _vendor: ClassVar = "local"


class OpenAISTT(_Hosted, SttSettings, openai.OpenAIListenOptions):
    _vendor: ClassVar = "openai"


class OpenAI(_Hosted, LlmSettings, openai.OpenAIThinkOptions):
    """OpenAI's chat models, or any server that speaks their API."""

    _vendor: ClassVar = "openai"


class OpenAITTS(_Hosted, TtsSettings, openai.OpenAISpeakOptions):
    _vendor: ClassVar = "openai"


class DeepgramSTT(_Hosted, SttSettings, deepgram.DeepgramListenOptions):
    _vendor: ClassVar = "deepgram"


class ElevenLabsTTS(_Hosted, TtsSettings, elevenlabs.ElevenLabsSpeakOptions):
    _vendor: ClassVar = "elevenlabs"


class CartesiaTTS(_Hosted, TtsSettings, cartesia.CartesiaSpeakOptions):
    _vendor: ClassVar = "cartesia"


class DeepgramTTS(_Hosted, TtsSettings, deepgram.DeepgramSpeakOptions):
    _vendor: ClassVar = "deepgram"


class Anthropic(_Hosted, LlmSettings, anthropic.AnthropicThinkOptions):
    _vendor: ClassVar = "anthropic"


class Gemini(_Hosted, LlmSettings, gemini.GeminiThinkOptions):
    _vendor: ClassVar = "gemini"


class Groq(_Hosted, LlmSettings, groq.GroqThinkOptions):
    _vendor: ClassVar = "groq"


class GeminiLive(_Hosted, ModelSettings, gemini.GeminiLiveOptions):
    _vendor: ClassVar = "gemini"


class OpenAIRealtime(_Hosted, ModelSettings, openai.OpenAIRealtimeOptions):
    _vendor: ClassVar = "openai"
