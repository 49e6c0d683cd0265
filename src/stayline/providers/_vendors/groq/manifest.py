"""The manifest and options of Groq. The SDK imports this, so it imports no adapter."""

from stayline.protocol.fields import Name
from stayline.providers._interfaces.manifest import Alias, Stage, Vendor
from stayline.providers._vendors.openai.manifest import OpenAIThinkOptions


class GroqThinkOptions(OpenAIThinkOptions):
    model: Name = "openai/gpt-oss-120b"


VENDOR = Vendor(
    {
        "think": Stage(
            GroqThinkOptions,
            "stayline.providers._vendors.openai.think:OpenAIThink",
            aliases={"deepgram": Alias("groq")},
        )
    },
    "https://api.groq.com/openai/v1",
    "GROQ_API_KEY",
)
