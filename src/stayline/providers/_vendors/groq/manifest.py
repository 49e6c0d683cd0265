"""What Stayline knows of Groq before it imports an adapter."""

from stayline.protocol.options import GroqThinkOptions
from stayline.providers._interfaces.manifest import Alias, Stage, Vendor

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
