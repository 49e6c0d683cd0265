"""The manifest and options of ElevenLabs. The SDK imports this, so it imports no adapter."""

from typing import Literal

from pydantic import Field, field_validator

from stayline.protocol.base import Input
from stayline.protocol.fields import Name
from stayline.providers._interfaces.manifest import Alias, RequestForm, Stage, Vendor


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


VENDOR = Vendor(
    {
        "speak": Stage(
            ElevenLabsSpeakOptions,
            f"{__package__}.speak:ElevenLabsSpeak",
            aliases={
                "agora": Alias("elevenlabs", fields={"api_key": "key"}),
                "deepgram": Alias("eleven_labs"),
            },
        )
    },
    "https://api.elevenlabs.io/v1",
    "ELEVENLABS_API_KEY",
    request=RequestForm(
        path=r"/text-to-speech/(?P<voice_id>[^/]+)(/[\w/-]+)?", key_header="xi-api-key"
    ),
)
