"""A call goes on through the loss of each stage's primary vendor."""

from contextlib import ExitStack

import pytest

from stayline import testing
from stayline.testing import SimulatedCaller
from tests.servers import KEY, Server

CONFIG = """
[agents.default]
turn = { silence_ms = 200 }
listen = [{ provider = "deepgram", timeout = 2 }, { provider = "openai" }]
think = [{ provider = "anthropic", timeout = 2 }, { provider = "gemini" }]
speak = [{ provider = "elevenlabs", timeout = 2 }, { provider = "cartesia" }]
"""


@pytest.mark.parametrize("fault", ["drop", "stall"])
async def test_each_primary_is_lost_in_turn(tmp_path, fault):
    vendors = {
        "deepgram": testing.DeepgramStandIn(transcripts=["Via Deepgram."]),
        "openai": testing.OpenAIStandIn(transcripts=["Via OpenAI."]),
        "anthropic": testing.AnthropicStandIn(replies=["Via Anthropic."]),
        "gemini": testing.GeminiStandIn(replies=["Via Gemini."]),
        "elevenlabs": testing.ElevenLabsStandIn(),
        "cartesia": testing.CartesiaStandIn(),
    }
    with ExitStack() as stack:
        config = CONFIG
        for name, vendor in vendors.items():
            url = stack.enter_context(vendor).base_url
            config += f'[vendors.{name}]\napi_key = "key-for-{name}"\nbase_url = "{url}"\n'
        server = stack.enter_context(Server(tmp_path, config))
        session_id = server.create()
        async with SimulatedCaller(server.url, session_id, KEY) as caller:
            for lost in (None, "deepgram", "anthropic", "elevenlabs"):
                if lost:
                    vendors[lost].fail(fault)
                await caller.say(testing.babble(600))
                assert (await caller.next("turn.ended")).outcome == "ok"
        history = [content.split()[-1] for _, content in server.history(session_id)]

    assert history == [
        *("Deepgram.", "Anthropic."),
        *("OpenAI.", "Anthropic."),
        *("OpenAI.", "Gemini.") * 2,
    ]
    assert [warning.stage for warning in caller.seen("warning")] == ["listen", "think", "speak"]
    assert "Via Gemini." in str(vendors["cartesia"].requests[0].messages)
    assert "key-for" not in server.log + str(caller.events)
