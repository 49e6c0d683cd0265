"""Whole sessions on OpenAI Realtime."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from stayline import Agent, OpenAIRealtime, Stayline, tool
from stayline.protocol.prompt import ToolCall
from stayline.testing import SimulatedCaller, babble
from tests.realtime.openai_wire import KEY, checked, items, received, texts


@pytest.fixture
def call(tmp_path):
    config = tmp_path / "stayline.toml"
    config.write_text("")

    @asynccontextmanager
    async def call(vendor, options=None, **settings):
        model = OpenAIRealtime(base_url=vendor.base_url, api_key=KEY, **options or {})
        agent = Agent(client, model=model, **settings)
        async with (
            asyncio.timeout(60),
            agent.create_async_session() as session,
            SimulatedCaller(session) as caller,
        ):
            yield session, caller

    with Stayline(config=config, data=tmp_path / "data") as client:
        yield call


async def said(session):
    history = await session.get_history()
    return [m.content.strip() for m in history if m.role in ("user", "assistant") and m.content]


async def turn(caller, text):
    await caller.type(text)
    await caller.next("turn.ended")


@tool
async def lookup(order: int):
    await asyncio.sleep(order * 0.05)
    return f"order {order} shipped"


async def test_a_spoken_turn_with_a_tool(call):
    with checked(["Where is it?"], [ToolCall("lookup", '{"order": 1}'), "It shipped."]) as vendor:
        async with call(vendor, tools=[lookup]) as (session, caller):
            await caller.say(babble(600))
            await caller.next("turn.ended")
            await caller.next("user.said")  # The transcript may come after the reply.
            assert await said(session) == ["Where is it?", "It shipped."]
            assert (await session.get_history())[0].content == "Where is it?"
            assert caller.heard.duration_ms > 0
    usage = (await session.get_info()).usage
    counts = [e["response"]["usage"] for e in vendor._sent if e["type"] == "response.done"]
    assert usage.input_tokens == sum(count["input_tokens"] for count in counts) > 0
    assert usage.output_tokens == sum(count["output_tokens"] for count in counts) > 0
    [output] = items(vendor)
    assert "order 1 shipped" in output["output"] and not vendor._errors


async def test_an_image(call):
    with checked() as vendor:
        async with call(vendor) as (session, caller):
            await session.show(b"png", "image/png")
            await turn(caller, "What is this?")
    assert items(vendor)[0]["content"][0]["image_url"] == "data:image/png;base64,cG5n"


async def test_session_cap(call):
    with checked(replies=["One.", "Two."], connection_limit=3) as vendor:
        settings = {"greeting": "Hi.", "instructions": "Be brief."}
        async with call(vendor, {"connection_limit": 1.5}, **settings) as (session, caller):
            await caller.next("turn.ended")
            for text in ("First?", "Second?"):
                await turn(caller, text)
                seen = len(caller.seen("connection.restarted"))
                await caller.until(lambda n=seen: caller.seen("connection.restarted")[n:])
            await turn(caller, "Third?")
            history = await said(session)
    assert history == ["Hi.", "First?", "One.", "Second?", "Two.", "Third?", "Two."]
    assert {(e.reason, e.route) for e in caller.seen("connection.restarted")} == {
        ("time_limit", "history")
    }
    assert any(texts(vendor, n)[:5] == history[:5] for n in range(len(vendor.requests)))
    updates = received(vendor, "session.update")
    assert len(updates) >= 3 and all("Be brief." in u["session"]["instructions"] for u in updates)
    assert not vendor._errors


async def test_poisoned_session(call):
    with checked(replies=["One.", "Two."]) as vendor:
        async with call(vendor) as (session, caller):
            await turn(caller, "First?")
            vendor._poison()
            await turn(caller, "Second?")
            assert await said(session) == ["First?", "One.", "Second?", "Two."]
    assert [event.reason for event in caller.seen("connection.restarting")] == ["failures"]
    assert len(received(vendor, "response.create", 0)) == 3
    assert texts(vendor, 1)[:3] == ["First?", "One.", "Second?"]


async def test_response_race(call):
    calls = [ToolCall("lookup", f'{{"order": {order}}}') for order in (1, 2)]
    with checked(replies=[["Let me look.", *calls], "Both shipped."], done_delay_s=0.2) as vendor:
        async with call(vendor, tools=[lookup]) as (session, caller):
            await turn(caller, "Where are they?")
            assert (await said(session))[-1] == "Both shipped."
    assert [item["type"] for item in items(vendor)[1:]] == ["function_call_output"] * 2
    assert len(received(vendor, "response.create")) == 2 and not vendor._errors


async def test_truncate_overshoot(call):
    with checked(replies=["Hello good long day.", "Yes."], ms_per_char=50) as vendor:
        vendor._stall_after_ms = 500
        async with call(vendor) as (session, caller):
            await caller.type("Talk.")
            await caller.until(lambda: caller.heard.duration_ms >= 300)
            await asyncio.sleep(0.6)
            await session.interrupt()
            await caller.next("turn.ended")
            await turn(caller, "Still there?")
    [cut] = received(vendor, "conversation.item.truncate")
    audible = next(e for e in vendor._sent if e["type"] == "response.output_audio.delta")
    assert cut["item_id"] == audible["item_id"] and 0 < cut["audio_end_ms"] <= 500
    assert not vendor._errors
