from stayline.providers._vendors.deepgram.listen import DeepgramListen
from stayline.providers._vendors.deepgram.speak import DeepgramSpeak
from stayline.testing._deepgram import DeepgramStandIn
from tests.contract.vendors import Vendor

DEEPGRAM = Vendor("deepgram", DeepgramStandIn, {"listen": DeepgramListen, "speak": DeepgramSpeak})
ROWS = [DEEPGRAM]
