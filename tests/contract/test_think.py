"""What every think adapter does."""

import asyncio
import json
import socket
from dataclasses import replace
from unittest.mock import ANY

import pytest

from stayline.engine.pipeline.context_limits import ContextLimits
from stayline.protocol.specs import ToolSpec
from stayline.providers import ChatMessage, ContextTooLong, Prompt, ProviderError, ToolCall
from stayline.providers._interfaces.failures import KeyRejected, Outage
from stayline.providers._vendors.groq.manifest import GroqThinkOptions
from stayline.testing._stand_in import Response
from tests.contract.vendors import KEY, OPENAI, PROMPT, collect, serving

CALL = ToolCall("lookup", '{"id": 7}', id="c1")
ASK = ChatMessage("user", "Where is it?")
SAID = ChatMessage("assistant", "Hello. ")
FOREIGN = ToolCall("my.lookup", '{"n": NaN}', "gemini:other?signature=c2ln", "functions.f:0")
NESTED = {"$defs": {"Id": {"type": "integer"}}, "properties": {"id": {"$ref": "#/$defs/Id"}}}
TOOLS = (
    ToolSpec(name="lookup", parameters=NESTED),
    ToolSpec(name="bare", parameters={}),
    ToolSpec(name="either", parameters={"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}),
)


@pytest.fixture(params=serving("think"), ids=lambda vendor: vendor.name)
def vendor(request):
    return request.param


def round_of(*calls):
    results = (ChatMessage("tool", "Done.", answers=call) for call in calls)
    return (ChatMessage("assistant", "", calls), *results)


async def test_text_arrives_intact_with_no_empty_piece(serve, connect):
    text = "Sí, mañana.\u2028Adiós 👋"
    pieces = await collect(connect("think", serve(replies=text)).think(PROMPT))
    assert "".join(pieces) == text
    assert all(pieces)


async def test_a_prompt_refused_as_too_long_is_halved_until_it_fits(serve, connect):
    server, contexts = serve(replies="Fine."), ContextLimits()
    server.context_tokens = 1_000
    think = connect("think", server)
    prompt = Prompt("Be brief.", (ASK, *round_of(CALL), SAID) * 100 + (ASK,))
    with pytest.raises(ContextTooLong):
        await collect(think.think(prompt))
    assert "".join(await collect(contexts.think(think, prompt))) == "Fine."
    asked = len(server.requests)
    await collect(contexts.think(think, prompt))
    await collect(ContextLimits().think(connect("think", server, context_tokens=1_000), prompt))
    assert len(server.requests) == asked + 2


async def test_tool_calls_arrive_whole_and_in_order(vendor, serve, connect):
    calls = [ToolCall("lookup", '{"city": "Málaga"}', "a"), ToolCall("lookup", '{"cut', "b")]
    if vendor.name == "gemini":  # Its arguments are objects.
        calls[1] = replace(calls[1], arguments="{}")
    expected = [replace(call, ref=ANY) for call in calls]
    think = connect("think", serve(replies=[["Checking.", *calls]]))
    assert await collect(think.think(PROMPT)) == ["Checking.", *expected]


async def test_text_streams_and_closing_hangs_up(serve, connect):
    server = serve(replies="One two three four five six.")
    server.fail("stall_midway")
    stream = connect("think", server).think(PROMPT)
    assert await anext(stream) == "One"
    await stream.aclose()
    assert await asyncio.to_thread(server.requests[0].abandoned.wait, 10)


@pytest.mark.parametrize(
    "messages",
    [
        (),
        (ASK, ChatMessage("assistant", ""), ASK),
        (ChatMessage("user", "Half a pair: \ud83d"),),
        (ASK, ChatMessage("assistant", "", (CALL,)), ChatMessage("tool", "", answers=CALL)),
        (ASK, ChatMessage("assistant", "", (CALL,)), ASK),
        (ChatMessage("tool", "Shipped.", answers=CALL), ASK),
        (ASK, ChatMessage("assistant", "", (ToolCall("lookup"), ToolCall("lookup")))),
        (SAID, SAID, ASK, ASK, SAID),
        (ChatMessage("user", " "), SAID, ChatMessage("user", "")),
        (*round_of(CALL), *round_of(CALL), ASK),
        (ASK, SAID, *round_of(FOREIGN, ToolCall("lookup", "[1", id="c2")), ASK),
    ],
    ids=[
        *("empty", "silent", "surrogate", "answered", "unanswered", "orphan", "no-ids"),
        *("same-role", "blank", "call-first", "foreign"),
    ],
)
@pytest.mark.parametrize("tools", [(), TOOLS], ids=["no-tools", "tools"])
async def test_any_history_makes_a_request_that_is_accepted(serve, connect, messages, tools):
    think = connect("think", serve(replies="Yes."))
    assert await collect(think.think(Prompt("", messages, tools))) == ["Yes."]


async def test_a_connection_is_opened_early_without_the_key(serve, connect):
    server = serve(api_key=KEY)
    server.fail("refuse", times=1)
    think = connect("think", server)
    await think.open(PROMPT)
    await think._route._warming
    (warm_up,) = server._warm_ups
    assert KEY not in str(warm_up.headers)
    assert server.requests == []
    with pytest.raises(Outage, match="503"):
        await collect(think.think(PROMPT))
    assert server.requests[0].client_port == warm_up.client_port
    await think.close()


@pytest.mark.parametrize("listening", [True, False], ids=["silent", "down"])
async def test_opening_neither_waits_for_the_server_nor_fails(connect, listening):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listening:
            server.listen()
        think = connect("think", None, base_url=f"http://127.0.0.1:{server.getsockname()[1]}")
        await think.open(PROMPT)
        assert not think._route._warming.done()
        if not listening:
            await think._route._warming
        await think.close()
        assert think._route._warming.done()


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ({"type": "overloaded_error"}, Outage),
        ({"code": 429}, Outage),
        ("out of memory", Outage),
        ({"type": "authentication_error"}, KeyRejected),
        ({"type": "invalid_request_error"}, ProviderError),
        ({"code": 400}, ProviderError),
    ],
)
async def test_an_error_in_the_stream_is_an_outage_unless_it_is_ours(serve, connect, error, kind):
    server = serve()
    event = f"data: {json.dumps({'error': error})}\n\n".encode()
    server.fail(Response([event], "text/event-stream"))
    with pytest.raises(ProviderError) as caught:
        await collect(connect("think", server).think(PROMPT))
    assert type(caught.value) is kind


async def test_failures_are_of_the_kind_that_fallback_needs(serve, connect):
    server = serve(api_key=KEY)
    server.retry_after = 7
    for fault in ("garbage", "drop", Response([], "text/event-stream"), "rate_limit"):
        server.fail(fault, times=1)
        with pytest.raises(Outage) as caught:
            await collect(connect("think", server).think(PROMPT))
    assert caught.value.retry_after == 7
    for key in ("sk-mistaken", None):
        with pytest.raises(KeyRejected):
            await collect(connect("think", server, api_key=key).think(PROMPT))


@pytest.mark.parametrize("vendor", [OPENAI], ids=["groq"])
@pytest.mark.parametrize(
    ("model", "effort", "sent"),
    [("openai/gpt-oss-20b", None, "low"), ("openai/gpt-oss-20b", "max", "high"), ("m", None, None)],
)
async def test_groq_is_sent_what_it_takes(serve, connect, model, effort, sent):
    server = serve()
    options = GroqThinkOptions(model=model, reasoning_effort=effort, max_tokens=50)
    think = OPENAI.adapters["think"](options, connect("think", server).endpoint, "en")
    await collect(think.think(PROMPT))
    body = server.requests[0].body
    assert body.pop("reasoning_effort", None) == sent
    assert body.keys() == {"model", "messages", "stream", "max_completion_tokens"}
    server.fail(Response([b'data: {"x_groq": {"error": "over capacity"}}'], "text/event-stream"))
    with pytest.raises(Outage, match="over capacity"):
        await collect(think.think(PROMPT))
