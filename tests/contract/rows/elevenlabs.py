from stayline.providers._vendors.elevenlabs.speak import ElevenLabsSpeak
from stayline.testing._elevenlabs import ElevenLabsStandIn
from tests.contract.vendors import Vendor

ROWS = [Vendor("elevenlabs", ElevenLabsStandIn, {"speak": ElevenLabsSpeak})]
