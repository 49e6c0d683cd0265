"""What Stayline knows of the local models before it imports an adapter."""

from stayline.protocol.options import LocalListenOptions, LocalSpeakOptions, LocalThinkOptions
from stayline.providers._interfaces.manifest import Stage, Vendor

VENDOR = Vendor(
    {
        "listen": Stage(LocalListenOptions, f"{__package__}.listen:LocalListen"),
        "think": Stage(LocalThinkOptions, f"{__package__}.think:LocalThink"),
        "speak": Stage(LocalSpeakOptions, f"{__package__}.speak:LocalSpeak"),
    }
)
