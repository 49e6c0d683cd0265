"""What Stayline knows of Deepgram before it imports an adapter."""

from stayline.protocol.options import DeepgramListenOptions, DeepgramSpeakOptions
from stayline.providers._interfaces.manifest import Alias, RequestForm, Stage, Vendor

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
