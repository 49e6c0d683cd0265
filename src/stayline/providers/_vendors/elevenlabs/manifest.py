"""What Stayline knows of ElevenLabs before it imports an adapter."""

from stayline.protocol.options import ElevenLabsSpeakOptions
from stayline.providers._interfaces.manifest import Alias, RequestForm, Stage, Vendor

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
