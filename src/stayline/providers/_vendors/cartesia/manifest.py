"""The manifest and options of Cartesia. The SDK imports this, so it imports no adapter."""

from typing import Literal

from pydantic import Field

from stayline.protocol.base import Input
from stayline.protocol.fields import Language, Name
from stayline.providers._interfaces.manifest import Alias, RequestForm, Stage, Vendor


class CartesiaSpeakOptions(Input):
    voice_id: Name = "f786b574-daa5-4673-aa0c-cbe3e8534c02"
    model_id: Name = "sonic-3"
    language: Language | None = Field(default=None, description="In place of the agent's.")
    sample_rate: Literal[8_000, 16_000, 22_050, 24_000, 44_100, 48_000] = 24_000
    speed: float | None = Field(default=None, ge=0.6, le=1.5)
    volume: float | None = Field(default=None, ge=0.5, le=2)
    emotion: Name | None = None


VENDOR = Vendor(
    {
        "speak": Stage(
            CartesiaSpeakOptions,
            f"{__package__}.speak:CartesiaSpeak",
            aliases={
                "agora": Alias(
                    "cartesia",
                    fields={"voice_id": "voice.id", "sample_rate": "output_format.sample_rate"},
                    without=("speed", "volume", "emotion"),
                    implied={"voice.mode": "id", "output_format.container": "raw"},
                ),
                "deepgram": Alias(
                    "cartesia", fields={"voice_id": "voice.id"}, implied={"voice.mode": "id"}
                ),
            },
        )
    },
    "https://api.cartesia.ai",
    "CARTESIA_API_KEY",
    request=RequestForm(path=r"/tts/\w+", key_header="x-api-key", own_headers=["cartesia-version"]),
)
