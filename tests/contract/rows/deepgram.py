from stayline.providers._vendors.deepgram import DeepgramListen, DeepgramSpeak
from stayline.testing._deepgram import DeepgramStandIn
from tests.contract.vendors import Vendor

DEEPGRAM = Vendor("deepgram", DeepgramStandIn, {"listen": DeepgramListen, "speak": DeepgramSpeak})
ROWS = [DEEPGRAM]
