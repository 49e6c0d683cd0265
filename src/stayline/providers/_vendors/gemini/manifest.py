"""The manifest and options of Gemini. The SDK imports this, so it imports no adapter."""

from typing import Literal

from pydantic import Field

from stayline.protocol.base import Input
from stayline.protocol.fields import Name, Seconds, SecondsOrOff
from stayline.providers._interfaces.manifest import Alias, ContextTokens, RequestForm, Stage, Vendor


class GeminiLiveOptions(Input):
    model: Name = "gemini-3.8-live"
    voice: Name | None = None
    temperature: float | None = Field(default=None, ge=0, le=2)
    connection_limit: Seconds = Field(default=600, description="How long a connection may last.")
    handle_lifetime: SecondsOrOff = Field(
        default=7_200, description="How long a resume handle is trusted. 0 asks for none."
    )
    seed_characters: int = Field(default=100_000, ge=1)


class GeminiThinkOptions(Input):
    model: Name = "gemini-flash-latest"
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    max_tokens: int | None = Field(default=None, ge=1)
    context_tokens: ContextTokens = 100_000
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high"] | None = None


VENDOR = Vendor(
    {
        "think": Stage(
            GeminiThinkOptions,
            f"{__package__}.think:GeminiThink",
            aliases={"deepgram": Alias("google")},
        ),
        "model": Stage(GeminiLiveOptions, f"{__package__}.live:GeminiLiveModel"),
    },
    "https://generativelanguage.googleapis.com",
    "GEMINI_API_KEY",
    request=RequestForm(
        path=r"/v1(beta|alpha)?(/models/(?P<model>[^/:]+)(:\w+)?)?",
        key_header="x-goog-api-key",
        key_parameter="key",
        own_parameters=["alt"],
    ),
)
