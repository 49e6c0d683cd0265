"""The manifest and options of Anthropic. The SDK imports this, so it imports no adapter."""

from pydantic import Field

from stayline.protocol.base import Input
from stayline.protocol.fields import Name
from stayline.providers._interfaces.manifest import Alias, ContextTokens, RequestForm, Stage, Vendor


class AnthropicThinkOptions(Input):
    model: Name = "claude-haiku-4-5"
    temperature: float | None = Field(default=None, ge=0, le=1)
    top_p: float | None = Field(default=None, ge=0, le=1)
    max_tokens: int = Field(default=1_024, ge=1)
    context_tokens: ContextTokens = 100_000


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
