"""The adapter alone, against the stand-in."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from stayline.audio.pcm import Audio
from stayline.net.outbound import Outbound
from stayline.protocol.prompt import ChatMessage, Prompt, ToolCall
from stayline.protocol.specs import ToolSpec
from stayline.providers._interfaces import realtime as model
from stayline.providers._interfaces.failures import KeyRejected, Outage
from stayline.providers._shared.adapter import Endpoint
from stayline.providers._vendors.openai.manifest import OpenAIRealtimeOptions
from stayline.providers._vendors.openai.realtime import OpenAIRealtimeModel
from stayline.testing import tone
from tests.realtime.openai_wire import KEY, checked, items, received

PLAIN = Prompt("Be brief.")


@pytest.fixture
async def connect():
    async def connect(vendor, prompt=PLAIN, key=KEY, extra=None):
        endpoint = Endpoint(Outbound(), vendor.base_url, key, extra or {})
        adapter = OpenAIRealtimeModel(OpenAIRealtimeOptions(), endpoint, prompt.language)
        connection = await adapter.connect(prompt, None)
        exits.push_async_callback(connection.close)
        return connection

    async with AsyncExitStack() as exits:
        yield connect


async def until(connection, kind):
    async with asyncio.timeout(10):
        async for event in connection.events():
            if isinstance(event, kind):
                return event
    raise AssertionError("The events ended without an error.")


async def test_settings_and_seed(connect):
    calls = tuple(ToolCall("find", "{}", "x" * 40 + end) for end in "ab")
    messages = (
        ChatMessage("user", "Find them."),
        ChatMessage("assistant", "Looking.", calls),
        *(ChatMessage("tool", "found", answers=call) for call in calls),
    )
    prompt = Prompt("Be brief.", messages, language="pt-BR", keyterms=("Ada",))
    extra = {"audio": {"input": {"turn_detection": {"silence_duration_ms": 200}}}}
    with checked() as vendor:
        connection = await connect(vendor, prompt, extra=extra)
        connection.respond("one")
        await until(connection, model.ResponseEnded)
    heard = received(vendor, "session.update")[0]["session"]["audio"]["input"]
    assert (heard["transcription"]["languages"], heard["transcription"]["keywords"]) == (
        ["pt"],
        ["Ada"],
    )
    assert heard["turn_detection"]["silence_duration_ms"] == 200
    first, second, *answered = [item["call_id"] for item in items(vendor) if "call_id" in item]
    assert first != second and answered == [first, second] and not vendor._errors


async def test_a_loose_tool_schema_is_accepted(connect):
    loose = {"properties": {"tags": {"type": "array"}}, "anyOf": [{"required": ["tags"]}]}
    with checked() as vendor:
        await connect(vendor, Prompt("", (), (ToolSpec(name="tag", parameters=loose),)))
    assert "anyOf" in received(vendor)[0]["session"]["tools"][0]["description"]


async def test_an_error_that_ends_nothing_is_a_warning(connect, caplog):
    with checked() as vendor:
        connection = await connect(vendor)
        connection.tell([ChatMessage("tool", "7", answers=ToolCall("find", ref="unknown"))])
        connection.respond("one")
        assert await until(connection, model.ResponseEnded) == model.ResponseEnded("one")
    [warning] = [record for record in caplog.records if record.levelname == "WARNING"]
    assert "No call here has this call_id" in warning.message


async def test_the_servers_own_response_wins_a_race_and_ours_follows(connect, caplog):
    with checked(done_delay_s=0.1) as vendor:
        vendor._race_next_request = True
        connection = await connect(vendor)
        connection.respond("ours")
        theirs = await until(connection, model.ResponseBegan)
        assert await until(connection, model.ResponseEnded) == model.ResponseEnded(theirs.response)
        assert await until(connection, model.ResponseEnded) == model.ResponseEnded("ours")
    assert vendor._errors == ["conversation_already_has_active_response"]
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


async def test_a_response_cut_before_it_began_is_cancelled_before_the_next(connect):
    with checked(done_delay_s=0.1) as vendor:
        vendor._stall_after_ms = 50
        connection = await connect(vendor)
        connection.respond("one")
        connection.cut("one", 0)
        connection.respond("two")
        assert (await until(connection, model.ResponseEnded)).interrupted
        assert await until(connection, model.ResponseEnded) == model.ResponseEnded("two")
    assert not vendor._errors


async def test_speech_interrupts_and_a_cut_stays_within_the_audio(connect):
    with checked() as vendor:
        vendor._stall_after_ms = 50
        connection = await connect(vendor)
        connection.respond("one")
        await until(connection, model.ResponsePart)
        connection.hear(tone(200))
        assert await until(connection, model.ResponseEnded) == model.ResponseEnded("one", True)
        connection.cut("one", 2_000)
        connection.hear(Audio(bytes(32 * 100), 16_000))
        connection.hear(Audio(bytes(32 * 400), 16_000))
        assert await until(connection, model.UserWords) == model.UserWords(" Hello.", True)
    assert not vendor._errors


async def test_a_sample_that_spans_two_chunks_is_joined(connect, monkeypatch):
    def speech(item_id, *_):
        where = {"item_id": item_id, "content_index": 0}
        return [{"type": "response.output_audio.delta", **where, "delta": "AQID"}] * 2

    monkeypatch.setattr("stayline.testing._openai_realtime.output.speech", speech)
    with checked() as vendor:
        connection = await connect(vendor)
        connection.respond("one")
        for pcm in (b"\1\2", b"\3\1\2\3"):
            assert (await until(connection, model.ResponsePart)).part.pcm == pcm


async def test_an_early_expiry_is_announced_and_is_an_outage(connect):
    with checked(connection_limit=2) as vendor:
        connection = await connect(vendor)
        assert 0 < (await until(connection, model.ExpiryAnnounced)).in_s <= 2
        with pytest.raises(Outage, match="time limit"):
            await until(connection, model.ResponseBegan)


async def test_a_wrong_key_is_not_quoted(connect):
    with checked() as vendor, pytest.raises(KeyRejected) as raised:
        await connect(vendor, key="sk-wrong-secret")
    assert "secret" not in str(raised.value)
