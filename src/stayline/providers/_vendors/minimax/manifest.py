"""The manifest and options of MiniMax. The SDK imports this, so it imports no adapter."""

from stayline.protocol.base import Input
from stayline.protocol.fields import Name
from stayline.providers._interfaces.manifest import Stage, Vendor


class MiniMaxSpeakOptions(Input):
    model: Name | None = None


VENDOR = Vendor(
    {"speak": Stage(MiniMaxSpeakOptions, None)}, "https://api.minimax.io", "MINIMAX_API_KEY"
)
