"""Each provider's own options: checked by the server, and offered as classes by the SDK."""

from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from stayline.protocol.base import Input
from stayline.protocol.fields import Language, Name, Seconds, SecondsOrOff

ContextTokens = Annotated[int, Field(ge=512, description="The most that a prompt may hold.")]
_CONTEXT_TOKENS = 100_000


class LocalListenOptions(Input):
    model: str | None = Field(
        default=None,
        min_length=1,
        description="If left out, Moonshine for English and Whisper for other languages.",
    )
    threads: int | None = Field(default=None, ge=1, le=256)
    window_seconds: int | None = Field(
        default=None, ge=10, le=30, description="The least audio that Whisper's encoder reads."
    )


class LocalThinkOptions(Input):
    model: str | None = Field(default=None, min_length=1)
    temperature: float = Field(default=0, ge=0, le=2)
    top_p: float = Field(default=0.9, gt=0, le=1)
    max_tokens: int = Field(default=200, ge=1, le=4_096)
    context_size: int = Field(default=4_096, ge=512, le=1_048_576, multiple_of=256)
    tool_confidence: float | None = Field(
        default=None, ge=0, lt=1, description="How sure the model must be to call a tool. 0 is off."
    )
    ask_for_missing: bool | None = Field(
        default=None, description="Ask the user, rather than call with a made-up id or place."
    )
    threads: int | None = Field(default=None, ge=1, le=256)


class LocalSpeakOptions(Input):
    voice: str | None = Field(
        default=None, min_length=1, description='A Piper or Kokoro voice, or "kokoro".'
    )
    model: str | None = Field(default=None, min_length=1, description="For a Kokoro voice.")
    speed: float = Field(default=1.0, ge=0.5, le=2.0)
    threads: int | None = Field(default=None, ge=1, le=256)


class OpenAIListenOptions(Input):
    model: Name = "gpt-transcribe"
    language: Language | None = Field(default=None, description="In place of the agent's.")
    prompt: str | None = Field(default=None, description="Names and terms to expect.")


class OpenAIThinkOptions(Input):
    model: Name = "gpt-6-luna"
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    max_tokens: int | None = Field(default=None, ge=1)
    context_tokens: ContextTokens = _CONTEXT_TOKENS
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = (
        None
    )


class OpenAISpeakOptions(Input):
    model: Name | None = Field(
        default=None,
        description="If left out, a Realtime model at OpenAI, and /audio/speech at another server.",
    )
    voice: Name = "alloy"
    speed: float | None = Field(default=None, ge=0.25, le=4)
    instructions: str | None = Field(default=None, description="How to sound.")
    sample_rate: int = Field(
        default=24_000, ge=8_000, le=48_000, description="The rate of the server's raw samples."
    )


class DeepgramListenOptions(Input):
    model: Name = "nova-3"
    language: Language | Literal["multi"] | None = Field(
        default=None, description="In place of the agent's."
    )
    smart_format: bool | None = None
    punctuate: bool | None = Field(default=None, description="On unless set. Nova only.")
    language_hints: list[Language] | None = Field(default=None, description="Flux only.")
    eot_threshold: float | None = Field(default=None, ge=0.5, le=1, description="Flux only.")
    eager_eot_threshold: float | None = Field(
        default=None, ge=0.3, le=0.9, description="Flux only."
    )
    eot_timeout_ms: int | None = Field(default=None, ge=1, description="Flux only.")


class ElevenLabsSpeakOptions(Input):
    voice_id: Name | None = Field(default=None, description="If left out, one of the account's.")
    model_id: Name = "eleven_flash_v2_5"
    sample_rate: Literal[8_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000] = 24_000
    stability: float | None = Field(default=None, ge=0, le=1)
    similarity_boost: float | None = Field(default=None, ge=0, le=1)
    style: float | None = Field(default=None, ge=0, le=1)
    use_speaker_boost: bool | None = None
    speed: float | None = Field(default=None, ge=0.7, le=1.2)

    @field_validator("model_id")
    @classmethod
    def _served_on_the_socket(cls, model_id: str) -> str:
        if model_id.startswith(("eleven_v3", "eleven_v4")):
            raise ValueError(
                "ElevenLabs does not serve its v3 and v4 models on the socket that Stayline uses. "
                "Choose another, such as eleven_flash_v2_5 or eleven_multilingual_v2"
            )
        return model_id


class GeminiLiveOptions(Input):
    model: Name = "gemini-3.8-live"
    voice: Name | None = None
    temperature: float | None = Field(default=None, ge=0, le=2)
    connection_limit: Seconds = Field(default=600, description="How long a connection may last.")
    handle_lifetime: SecondsOrOff = Field(
        default=7_200, description="How long a resume handle is trusted. 0 asks for none."
    )
    seed_characters: int = Field(default=100_000, ge=1)


class OpenAIRealtimeOptions(Input):
    model: Name = "gpt-realtime-2.1"
    voice: Name = "marin"
    speed: float | None = Field(default=None, ge=0.25, le=1.5)
    transcription_model: Name = "gpt-transcribe"
    connection_limit: Seconds = Field(default=3_600, description="How long a connection may last.")
    seed_characters: int = Field(default=60_000, ge=1)


class ModelOnlyOptions(Input):
    model: Name | None = None


class DeepgramSpeakOptions(Input):
    model: Name | None = Field(
        default=None, description="An Aura or a Flux voice. If left out, one for the language."
    )
    sample_rate: Literal[8_000, 16_000, 24_000, 32_000, 48_000] = 24_000
    speed: float | None = Field(default=None, ge=0.5, le=1.5)

    @field_validator("speed")
    @classmethod
    def _one_that_the_voice_has(cls, speed: float | None, info: ValidationInfo) -> float | None:
        flux = (info.data.get("model") or "").startswith("flux")
        if speed and flux and not round(speed * 20, 6).is_integer():
            raise ValueError("a Flux voice's speed goes in steps of 0.05")
        if speed and not flux and speed < 0.7:
            raise ValueError("an Aura voice's speed is from 0.7 to 1.5")
        return speed


class CartesiaSpeakOptions(Input):
    voice_id: Name = "f786b574-daa5-4673-aa0c-cbe3e8534c02"
    model_id: Name = "sonic-3"
    language: Language | None = Field(default=None, description="In place of the agent's.")
    sample_rate: Literal[8_000, 16_000, 22_050, 24_000, 44_100, 48_000] = 24_000
    speed: float | None = Field(default=None, ge=0.6, le=1.5)
    volume: float | None = Field(default=None, ge=0.5, le=2)
    emotion: Name | None = None


class GroqThinkOptions(OpenAIThinkOptions):
    model: Name = "openai/gpt-oss-120b"


class AnthropicThinkOptions(Input):
    model: Name = "claude-haiku-4-5"
    temperature: float | None = Field(default=None, ge=0, le=1)
    top_p: float | None = Field(default=None, ge=0, le=1)
    max_tokens: int = Field(default=1_024, ge=1)
    context_tokens: ContextTokens = _CONTEXT_TOKENS


class GeminiThinkOptions(Input):
    model: Name = "gemini-flash-latest"
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    max_tokens: int | None = Field(default=None, ge=1)
    context_tokens: ContextTokens = _CONTEXT_TOKENS
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high"] | None = None
