"""What Stayline knows of MiniMax before it imports an adapter."""

from stayline.protocol.options import ModelOnlyOptions
from stayline.providers._interfaces.manifest import Stage, Vendor

VENDOR = Vendor(
    {"speak": Stage(ModelOnlyOptions, None)}, "https://api.minimax.io", "MINIMAX_API_KEY"
)
