from stayline.providers._cartesia import CartesiaSpeak
from stayline.testing._cartesia import CartesiaStandIn
from tests.contract.vendors import Vendor

ROWS = [Vendor("cartesia", CartesiaStandIn, {"speak": CartesiaSpeak})]
