"""Phone calls, through Twilio's webhooks and Media Streams."""

from stayline.server.telephony.twilio.ringing import Ringing
from stayline.server.telephony.twilio.routes import calls_router, router, take_overflow
from stayline.server.telephony.twilio.stream import Stream
from stayline.server.telephony.twilio.urls import STREAM_PATH, voice_url

__all__ = [
    "STREAM_PATH",
    "Ringing",
    "Stream",
    "calls_router",
    "router",
    "take_overflow",
    "voice_url",
]
