import pytest

from stayline.protocol import commands
from stayline.providers import ToolCall
from stayline.sdk._channel import Inbox
from stayline.sdk._channel.remote import RemoteChannel
from stayline.testing import OpenAIStandIn, SimulatedCaller
from tests.servers import KEY, Server

CONFIG = """
[outbound]
allow = ["127.0.0.1"]

[agents.default]
listen = { provider = "stayline.testing:ScriptedListen", lines = ["My code is 4172."] }
speak = { provider = "stayline.testing:ScriptedSpeak", word_ms = 60 }
turn = { silence_ms = 200 }
"""


@pytest.mark.parametrize("ending", ["kill", "stop"])
async def test_a_session_resumes_after_the_server_dies_in_mid_tool(tmp_path, ending):
    replies = [ToolCall("book", '{"code": 4172}'), "It is booked."]
    with (
        OpenAIStandIn(replies=replies, api_key="sk-own") as model,
        Server(tmp_path, CONFIG) as server,
    ):
        think = {"provider": "openai", "base_url": model.base_url, "api_key": "sk-own"}
        session_id = server.create(
            agent={"think": think, "tools": [{"name": "book", "timeout": 120}]}
        )
        token, channel = server.token(session_id), RemoteChannel(server.url, KEY)
        before, after = Inbox(), Inbox()
        await channel.connect(session_id, commands.Hello(role="controller", tools=["book"]), before)
        async with SimulatedCaller(server.url, session_id, token) as caller:
            await caller.say()
            async for call in before:
                if call.type == "tool.call":
                    break
            getattr(server, ending)()

        server.start()
        hello = commands.Hello(role="controller", tools=["book"], after=0)
        link = await channel.connect(session_id, hello, after)
        async with SimulatedCaller(server.url, session_id, token) as caller:
            link.send(commands.ToolResult(call_id=call.call_id, result="ref 42"))
            assert (await caller.next("turn.ended")).outcome == "ok"
        await channel.execute(session_id, commands.Stop())
        events = [event async for event in after]
        await channel.close()

        assert server.history(session_id) == [
            ("user", "My code is 4172."),
            ("tool", "ref 42"),
            ("assistant", "It is booked."),
        ]
    assert caller.heard.duration_ms == 3 * 60
    assert [e.type for e in events if e.type.startswith("tool.")] == [
        "tool.started",
        "tool.finished",
    ]
    asked = model.requests[-1].body["messages"]
    assert [asked[1]["content"], asked[-1]["content"]] == ["My code is 4172.", "ref 42"]
