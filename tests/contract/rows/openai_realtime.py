from stayline.providers._vendors.openai.manifest import OpenAISpeakOptions
from stayline.providers._vendors.openai.speak import OpenAISpeak
from stayline.testing import OpenAIStandIn
from tests.contract.vendors import Vendor


class RealtimeSpeak(OpenAISpeak):
    """As it speaks at OpenAI's own address."""

    class Options(OpenAISpeakOptions):
        model: str = "gpt-realtime-2.1-mini"


ROWS = [Vendor("openai-realtime", OpenAIStandIn, {"speak": RealtimeSpeak})]
