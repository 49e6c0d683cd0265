"""The manifest and options of OpenAI. The SDK imports this, so it imports no adapter."""

from typing import Literal

from pydantic import Field

from stayline.protocol.base import Input
from stayline.protocol.fields import Language, Name, Seconds
from stayline.providers._interfaces.manifest import Alias, ContextTokens, Stage, Vendor
from stayline.providers._vendors.openai.retired import SHUTDOWNS


class OpenAIListenOptions(Input):
    model: Name = "gpt-transcribe"
    language: Language | None = Field(default=None, description="In place of the agent's.")
    prompt: str | None = Field(default=None, description="Names and terms to expect.")


class OpenAIThinkOptions(Input):
    model: Name = "gpt-6-luna"
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    max_tokens: int | None = Field(default=None, ge=1)
    context_tokens: ContextTokens = 100_000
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


class OpenAIRealtimeOptions(Input):
    model: Name = "gpt-realtime-2.1"
    voice: Name = "marin"
    speed: float | None = Field(default=None, ge=0.25, le=1.5)
    transcription_model: Name = "gpt-transcribe"
    connection_limit: Seconds = Field(default=3_600, description="How long a connection may last.")
    seed_characters: int = Field(default=60_000, ge=1)


_TRANSCRIPTION = {
    key: f"input_audio_transcription.{key}" for key in ("model", "prompt", "language")
}

VENDOR = Vendor(
    {
        "listen": Stage(
            OpenAIListenOptions,
            f"{__package__}.listen:OpenAIListen",
            aliases={"agora": Alias("openai", fields=_TRANSCRIPTION)},
            takes_api_version=True,
        ),
        "think": Stage(
            OpenAIThinkOptions,
            f"{__package__}.think:OpenAIThink",
            aliases={"deepgram": Alias("open_ai")},
            takes_api_version=True,
        ),
        "speak": Stage(
            OpenAISpeakOptions,
            f"{__package__}.speak:OpenAISpeak",
            aliases={
                "agora": Alias("openai", without=["sample_rate"]),
                "deepgram": Alias("open_ai"),
            },
            takes_api_version=True,
        ),
        "model": Stage(OpenAIRealtimeOptions, f"{__package__}.realtime:OpenAIRealtimeModel"),
    },
    "https://api.openai.com/v1",
    "OPENAI_API_KEY",
    shutdowns=SHUTDOWNS,
)
