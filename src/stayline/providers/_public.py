"""What `stayline.providers` exports."""

from stayline.audio.pcm import Audio
from stayline.protocol.base import Input as Options
from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import ChatMessage, Image, Prompt, ToolCall
from stayline.providers._interfaces.failures import ContextTooLong, KeyRejected, Outage
from stayline.providers._interfaces.manifest import Alias, RequestForm, Stage, Vendor
from stayline.providers._interfaces.realtime import (
    ExpiryAnnounced,
    HandleIssued,
    HandleRefused,
    Profile,
    Realtime,
    RealtimeConnection,
    RealtimeEvent,
    ResponseBegan,
    ResponseEnded,
    ResponsePart,
    TokensUsed,
    UserWords,
)
from stayline.providers._interfaces.stages import (
    Listen,
    Speak,
    StreamingListen,
    Think,
    Transcript,
    WordEnd,
)
from stayline.providers._shared.adapter import Adapter, Endpoint
from stayline.providers._shared.http import Route
from stayline.providers._shared.socket import VendorSocket

__all__ = [
    "Adapter",
    "Alias",
    "Audio",
    "ChatMessage",
    "ContextTooLong",
    "Endpoint",
    "ExpiryAnnounced",
    "HandleIssued",
    "HandleRefused",
    "Image",
    "KeyRejected",
    "Listen",
    "Options",
    "Outage",
    "Profile",
    "Prompt",
    "ProviderError",
    "Realtime",
    "RealtimeConnection",
    "RealtimeEvent",
    "RequestForm",
    "ResponseBegan",
    "ResponseEnded",
    "ResponsePart",
    "Route",
    "Speak",
    "Stage",
    "StreamingListen",
    "Think",
    "TokensUsed",
    "ToolCall",
    "Transcript",
    "UserWords",
    "Vendor",
    "VendorSocket",
    "WordEnd",
]
