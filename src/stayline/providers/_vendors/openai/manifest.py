"""What Stayline knows of OpenAI before it imports an adapter."""

from stayline.protocol.options import (
    OpenAIListenOptions,
    OpenAIRealtimeOptions,
    OpenAISpeakOptions,
    OpenAIThinkOptions,
)
from stayline.providers._interfaces.manifest import Alias, Stage, Vendor
from stayline.providers._vendors.openai.retired import SHUTDOWNS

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
