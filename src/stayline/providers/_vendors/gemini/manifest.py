"""What Stayline knows of Gemini before it imports an adapter."""

from stayline.protocol.options import GeminiLiveOptions, GeminiThinkOptions
from stayline.providers._interfaces.manifest import Alias, RequestForm, Stage, Vendor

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
