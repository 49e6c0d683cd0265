from stayline.providers._vendors.anthropic.think import AnthropicThink
from stayline.testing._anthropic import AnthropicStandIn
from tests.contract.vendors import Vendor

ROWS = [Vendor("anthropic", AnthropicStandIn, {"think": AnthropicThink})]
