from contextlib import ExitStack

import httpx2
import pytest

from stayline.testing import OpenAIStandIn
from stayline.testing._anthropic import AnthropicStandIn
from stayline.testing._cartesia import CartesiaStandIn
from stayline.testing._deepgram import DeepgramStandIn
from stayline.testing._elevenlabs import ElevenLabsStandIn
from stayline.testing._gemini import GeminiStandIn
from tests.agora.projects import APP, CUSTOMER, aimed_at, config
from tests.servers import Server
from tests.tools import backends


@pytest.fixture(scope="session")
def vendor():
    with OpenAIStandIn(ms_per_char=5) as vendor:
        yield vendor


@pytest.fixture(scope="session")
def others():
    """Every other vendor that a test gives a key for."""
    stand_ins = {
        "anthropic": AnthropicStandIn(),
        "cartesia": CartesiaStandIn(ms_per_char=5),
        "deepgram": DeepgramStandIn(["Where is my order?"], ms_per_char=5),
        "elevenlabs": ElevenLabsStandIn(ms_per_char=5),
        "gemini": GeminiStandIn(),
        "groq": OpenAIStandIn(),
    }
    with ExitStack() as stack:
        yield {name: stack.enter_context(each) for name, each in stand_ins.items()}


@pytest.fixture(scope="session")
def web():
    with backends.web() as web:
        yield web


@pytest.fixture(scope="session")
def shop():
    with backends.mcp_over_http() as url:
        yield url


@pytest.fixture(scope="session")
def server(tmp_path_factory, vendor, others, web, shop):
    text = f"""{config(vendor, others)}
[outbound]
allow = ["{web.host}", "{shop.removeprefix("http://")}"]

[agents.clerk.think]
provider = "stayline.testing:ScriptedThink"
replies.find = {{ tool = "find", arguments = {{ id = 7 }} }}
replies.total = {{ tool = "add", arguments = {{ a = 1, b = 2 }} }}
"""
    with Server(tmp_path_factory.mktemp("agora"), text) as server:
        yield server
    assert "Traceback" not in server.log


@pytest.fixture(scope="session")
def client(server):
    """Has only the certificate, and so signs a token for each call."""
    return aimed_at(server)


@pytest.fixture(scope="session")
def customer(server):
    return aimed_at(server, **CUSTOMER)


@pytest.fixture(scope="session")
def rest(server):
    """For what the official client would not send."""
    url = f"{server.url}/api/conversational-ai-agent/v2/projects/{APP}/"
    with httpx2.Client(
        base_url=url, auth=tuple(CUSTOMER.values()), trust_env=False, timeout=60
    ) as rest:
        yield rest
