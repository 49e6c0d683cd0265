"""What Stayline knows of Anthropic before it imports an adapter."""

from stayline.protocol.options import AnthropicThinkOptions
from stayline.providers._interfaces.manifest import Alias, RequestForm, Stage, Vendor

VENDOR = Vendor(
    {
        "think": Stage(
            AnthropicThinkOptions,
            f"{__package__}.think:AnthropicThink",
            aliases={"deepgram": Alias("anthropic")},
        )
    },
    "https://api.anthropic.com",
    "ANTHROPIC_API_KEY",
    shutdowns={"2027-01-22": "claude-opus-4-5"},  # A test holds this to the pinned SDK.
    request=RequestForm(
        path=r"/v1(/messages)?", key_header="x-api-key", own_headers=["anthropic-version"]
    ),
)
