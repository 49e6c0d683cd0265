"""The manifest and options of the local models. The SDK imports this, so it imports no adapter."""

from pydantic import Field

from stayline.protocol.base import Input
from stayline.providers._interfaces.manifest import Stage, Vendor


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


VENDOR = Vendor(
    {
        "listen": Stage(LocalListenOptions, f"{__package__}.listen:LocalListen"),
        "think": Stage(LocalThinkOptions, f"{__package__}.think:LocalThink"),
        "speak": Stage(LocalSpeakOptions, f"{__package__}.speak:LocalSpeak"),
    }
)
