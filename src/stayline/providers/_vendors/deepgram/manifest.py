"""The manifest and options of Deepgram. The SDK imports this, so it imports no adapter."""

from typing import Literal

from pydantic import Field, ValidationInfo, field_validator

from stayline.protocol.base import Input
from stayline.protocol.fields import Language, Name
from stayline.providers._interfaces.manifest import Alias, RequestForm, Stage, Vendor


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


FLUX_ONLY = ("language_hints", "eot_threshold", "eager_eot_threshold", "eot_timeout_ms")

VENDOR = Vendor(
    {
        "listen": Stage(
            DeepgramListenOptions,
            f"{__package__}.listen:DeepgramListen",
            aliases={
                "agora": Alias(
                    "deepgram",
                    fields={"api_key": "key", "base_url": "url", "punctuate": "punctuation"},
                    without=FLUX_ONLY,
                ),
                "deepgram": Alias("deepgram"),
            },
        ),
        "speak": Stage(
            DeepgramSpeakOptions,
            f"{__package__}.speak:DeepgramSpeak",
            aliases={"agora": Alias("deepgram", without=["speed"]), "deepgram": Alias("deepgram")},
        ),
    },
    "https://api.deepgram.com",
    "DEEPGRAM_API_KEY",
    request=RequestForm(path=r"/v\d/speak", key_scheme="token"),
)
