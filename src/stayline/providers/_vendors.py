"""Every vendor that can be named, and what it serves."""

from collections.abc import Mapping
from dataclasses import dataclass

from stayline.protocol import options
from stayline.protocol.base import Input
from stayline.protocol.specs import Role


@dataclass(frozen=True, slots=True)
class Served:
    """The adapter is named, not imported, so that only those in use are loaded.

    With none, the vendor can be named only where a local model may stand in for it.
    """

    options: type[Input]
    adapter: str | None = None


@dataclass(frozen=True, slots=True)
class Vendor:
    roles: Mapping[Role, Served]
    base_url: str = ""
    key_variable: str = ""


VENDORS = {
    "local": Vendor(
        {
            "listen": Served(options.LocalListenOptions, "_local:LocalListen"),
            "think": Served(options.LocalThinkOptions, "_local:LocalThink"),
            "speak": Served(options.LocalSpeakOptions, "_local:LocalSpeak"),
        }
    ),
    "openai": Vendor(
        {
            "listen": Served(options.OpenAIListenOptions, "_openai:OpenAIListen"),
            "think": Served(options.OpenAIThinkOptions, "_openai:OpenAIThink"),
            "speak": Served(options.OpenAISpeakOptions, "_openai:OpenAISpeak"),
        },
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
    ),
    "deepgram": Vendor(
        {"listen": Served(options.DeepgramListenOptions)},
        "https://api.deepgram.com",
        "DEEPGRAM_API_KEY",
    ),
    "elevenlabs": Vendor(
        {"speak": Served(options.ElevenLabsSpeakOptions)},
        "https://api.elevenlabs.io/v1",
        "ELEVENLABS_API_KEY",
    ),
    "gemini": Vendor(
        {"model": Served(options.GeminiLiveOptions)},
        "https://generativelanguage.googleapis.com",
        "GEMINI_API_KEY",
    ),
    "minimax": Vendor(
        {"speak": Served(options.ModelOnlyOptions)}, "https://api.minimax.io", "MINIMAX_API_KEY"
    ),
}
