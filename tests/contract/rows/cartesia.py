from stayline.providers._vendors.cartesia.speak import CartesiaSpeak
from stayline.testing._cartesia import CartesiaStandIn
from tests.contract.vendors import Vendor

ROWS = [Vendor("cartesia", CartesiaStandIn, {"speak": CartesiaSpeak})]
