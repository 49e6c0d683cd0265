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
            "model": Served(options.OpenAIRealtimeOptions, "_openai_realtime:OpenAIRealtimeModel"),
        },
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
    ),
    "deepgram": Vendor(
        {
            "listen": Served(options.DeepgramListenOptions, "_deepgram:DeepgramListen"),
            "speak": Served(options.DeepgramSpeakOptions, "_deepgram:DeepgramSpeak"),
        },
        "https://api.deepgram.com",
        "DEEPGRAM_API_KEY",
    ),
    "elevenlabs": Vendor(
        {"speak": Served(options.ElevenLabsSpeakOptions, "_elevenlabs:ElevenLabsSpeak")},
        "https://api.elevenlabs.io/v1",
        "ELEVENLABS_API_KEY",
    ),
    "gemini": Vendor(
        {
            "think": Served(options.GeminiThinkOptions, "_gemini:GeminiThink"),
            "model": Served(options.GeminiLiveOptions, "_gemini_live:GeminiLiveModel"),
        },
        "https://generativelanguage.googleapis.com",
        "GEMINI_API_KEY",
    ),
    "cartesia": Vendor(
        {"speak": Served(options.CartesiaSpeakOptions, "_cartesia:CartesiaSpeak")},
        "https://api.cartesia.ai",
        "CARTESIA_API_KEY",
    ),
    "anthropic": Vendor(
        {"think": Served(options.AnthropicThinkOptions, "_anthropic:AnthropicThink")},
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
    ),
    "groq": Vendor(
        {"think": Served(options.GroqThinkOptions, "_openai:OpenAIThink")},
        "https://api.groq.com/openai/v1",
        "GROQ_API_KEY",
    ),
    "minimax": Vendor(
        {"speak": Served(options.ModelOnlyOptions)}, "https://api.minimax.io", "MINIMAX_API_KEY"
    ),
}
