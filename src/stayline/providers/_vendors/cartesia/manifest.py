"""What Stayline knows of Cartesia before it imports an adapter."""

from stayline.protocol.options import CartesiaSpeakOptions
from stayline.providers._interfaces.manifest import Alias, RequestForm, Stage, Vendor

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
