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
            "listen": Served(options.LocalListenOptions, "local:LocalListen"),
            "think": Served(options.LocalThinkOptions, "local:LocalThink"),
            "speak": Served(options.LocalSpeakOptions, "local:LocalSpeak"),
        }
    ),
    "openai": Vendor(
        {
            "listen": Served(options.OpenAIListenOptions, "openai:OpenAIListen"),
            "think": Served(options.OpenAIThinkOptions, "openai:OpenAIThink"),
            "speak": Served(options.OpenAISpeakOptions, "openai:OpenAISpeak"),
            "model": Served(options.OpenAIRealtimeOptions, "openai.realtime:OpenAIRealtimeModel"),
        },
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
    ),
    "deepgram": Vendor(
        {
            "listen": Served(options.DeepgramListenOptions, "deepgram:DeepgramListen"),
            "speak": Served(options.DeepgramSpeakOptions, "deepgram:DeepgramSpeak"),
        },
        "https://api.deepgram.com",
        "DEEPGRAM_API_KEY",
    ),
    "elevenlabs": Vendor(
        {"speak": Served(options.ElevenLabsSpeakOptions, "elevenlabs:ElevenLabsSpeak")},
        "https://api.elevenlabs.io/v1",
        "ELEVENLABS_API_KEY",
    ),
    "gemini": Vendor(
        {
            "think": Served(options.GeminiThinkOptions, "gemini:GeminiThink"),
            "model": Served(options.GeminiLiveOptions, "gemini.live:GeminiLiveModel"),
        },
        "https://generativelanguage.googleapis.com",
        "GEMINI_API_KEY",
    ),
    "cartesia": Vendor(
        {"speak": Served(options.CartesiaSpeakOptions, "cartesia.speak:CartesiaSpeak")},
        "https://api.cartesia.ai",
        "CARTESIA_API_KEY",
    ),
    "anthropic": Vendor(
        {"think": Served(options.AnthropicThinkOptions, "anthropic:AnthropicThink")},
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
    ),
    "groq": Vendor(
        {"think": Served(options.GroqThinkOptions, "openai:OpenAIThink")},
        "https://api.groq.com/openai/v1",
        "GROQ_API_KEY",
    ),
    "minimax": Vendor(
        {"speak": Served(options.ModelOnlyOptions)}, "https://api.minimax.io", "MINIMAX_API_KEY"
    ),
}
