from stayline.providers._vendors.gemini.think import GeminiThink
from stayline.testing._gemini import GeminiStandIn
from tests.contract.vendors import Vendor

ROWS = [Vendor("gemini", GeminiStandIn, {"think": GeminiThink})]
