"""Whole calls through a real server, with OpenAI and with a server that imitates it."""

from datetime import date

import pytest

from stayline.protocol import commands
from stayline.providers import ToolCall
from stayline.sdk._channel import Inbox
from stayline.sdk._channel.remote import RemoteChannel
from stayline.testing import OpenAIStandIn, SimulatedCaller
from stayline.testing._stand_in import Response
from tests.commands import stayline
from tests.contract.test_openai import DONE, event, fragment
from tests.servers import KEY, Server

CONFIG = """
[vendors.openai]
base_url = "{url}"
api_key = "sk-only"

[agents.default]
listen = "openai"
think = "openai"
speak = "openai"
turn = {{ silence_ms = 200 }}
tools = [{{ name = "book", timeout = 120 }}]
"""


async def booked(server, *, between=lambda: None, **session):
    """A caller asks, the model calls `book`, and it is answered after `between`."""
    session_id = server.create(**session)
    token, channel = server.token(session_id), RemoteChannel(server.url, KEY)
    hello, events = commands.Hello(role="controller", tools=["book"]), Inbox()
    await channel.connect(session_id, hello, events)
    async with SimulatedCaller(server.url, session_id, token) as caller:
        await caller.say()
        async for call in events:
            if call.type == "tool.call":
                break
        between()
    link = await channel.connect(session_id, hello, Inbox())
    async with SimulatedCaller(server.url, session_id, token) as caller:
        link.send(commands.ToolResult(call_id=call.call_id, result="ref 42"))
        assert (await caller.next("turn.ended")).outcome == "ok"
    await channel.close()
    assert server.history(session_id)[-1] == ("assistant", "It is booked.")
    assert caller.heard.duration_ms >= 200


@pytest.mark.parametrize("day", [date(2027, 1, 2), date(2027, 6, 1)], ids=str)
async def test_one_key_gives_a_whole_agent(tmp_path, day):
    replies = [ToolCall("book"), "It is booked."] * 2
    with (
        OpenAIStandIn(replies, api_key="sk-only", as_of=day) as vendor,
        Server(tmp_path, CONFIG.format(url=vendor.base_url)) as server,
    ):
        await booked(server)
        await booked(server, preset="openai_gpt_5_mini,openai_tts_1")


async def test_a_calls_reasoning_goes_back_after_a_crash(tmp_path):
    def crash():
        server.kill()
        server.start()

    with (
        OpenAIStandIn("It is booked.") as vendor,
        Server(tmp_path, CONFIG.format(url=vendor.base_url)) as server,
    ):
        events = [event(reasoning_content="Book it."), fragment("book", id="theirs"), DONE]
        vendor.fail(Response(events, "text/event-stream"), role="think", times=1)
        await booked(server, between=crash)
    *_, asked, result = [r for r in vendor.requests if r.role == "think"][-1].body["messages"]
    assert (asked["reasoning_content"], result["tool_call_id"]) == ("Book it.", "theirs")


def test_doctor_warns_about_a_retired_model(tmp_path):
    config = CONFIG.format(url="http://127.0.0.1:1/v1")
    retired = 'think = { provider = "openai", model = "gpt-5-mini" }'
    (tmp_path / "stayline.toml").write_text(config.replace('think = "openai"', retired))
    said = stayline("doctor", "--port", 0, "--data", tmp_path / "data", cwd=tmp_path).stdout
    assert "warn  agent default: think: gpt-5-mini was shut down by openai on 2026-12-11" in said
