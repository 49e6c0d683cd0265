"""Phone calls, through Twilio's webhooks and Media Streams."""

from stayline.server.telephony.twilio.carrier import Twilio
from stayline.server.telephony.twilio.routes import accept_overflow, router
from stayline.server.telephony.twilio.stream import Stream
from stayline.server.telephony.twilio.urls import STREAM_PATH

__all__ = ["STREAM_PATH", "Stream", "Twilio", "accept_overflow", "router"]
