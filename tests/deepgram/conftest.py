import pytest

from stayline.testing import OpenAIStandIn
from stayline.testing._deepgram import DeepgramStandIn
from tests.servers import Server

CONFIG = """
[outbound]
allow = ["127.0.0.1"]

[vendors.openai]
api_key = "operators-key"
base_url = "VENDOR"

[vendors.deepgram]
api_key = "operators-key"
base_url = "DEEPGRAM"

[agents.default]
listen = { provider = "stayline.testing:ScriptedListen", lines = ["Find my ticket."] }
speak = { provider = "stayline.testing:ScriptedSpeak", word_ms = 20 }
turn = { silence_ms = 200 }

[agents.default.think]
provider = "stayline.testing:ScriptedThink"

[agents.default.think.replies]
"my ticket" = { tool = "lookup_ticket", arguments = { id = 7 } }
"both" = [{ tool = "lookup_ticket" }, { tool = "weather", arguments = { city = "Oslo" } }]

[agents.support]
greeting = "Support here."
tools = [{ name = "lookup_ticket", executor = "caller" }]

[agents.impatient]
tools = [{ name = "lookup_ticket", executor = "caller", timeout = 0.1 }]

[agents.slow]
speak = { provider = "stayline.testing:ScriptedSpeak", word_ms = 500 }
turn = { silence_ms = 10000 }
"""


def _reply(request):
    return "Relayed." if request.body["model"] != "mute" else ""


@pytest.fixture(scope="session")
def vendor():
    with OpenAIStandIn(_reply, ms_per_char=2) as vendor:
        yield vendor


@pytest.fixture(scope="session")
def deepgram():
    with DeepgramStandIn("Heard by Nova.", api_key="operators-key", ms_per_char=2) as deepgram:
        yield deepgram


@pytest.fixture(scope="session")
def server(tmp_path_factory, vendor, deepgram):
    config = CONFIG.replace("VENDOR", vendor.base_url).replace("DEEPGRAM", deepgram.base_url)
    with Server(tmp_path_factory.mktemp("deepgram"), config) as server:
        yield server
    assert "Traceback" not in server.log


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
