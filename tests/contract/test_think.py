"""What every think adapter does."""

import asyncio

import pytest

from stayline.providers import ChatMessage, Prompt, ToolCall
from tests.contract.vendors import PROMPT, collect, serving

pytestmark = pytest.mark.parametrize("vendor", serving("think"), ids=lambda vendor: vendor.name)
CALL = ToolCall("lookup", '{"id": 7}', id="c1")
ASK = ChatMessage("user", "Where is it?")


async def test_text_arrives_intact_with_no_empty_piece(serve, connect):
    text = "Sí, mañana.\u2028Adiós 👋"
    pieces = await collect(connect("think", serve(replies=text)).think(PROMPT))
    assert "".join(pieces) == text
    assert all(pieces)


async def test_tool_calls_arrive_whole_and_in_order(serve, connect):
    calls = [ToolCall("lookup", '{"city": "Málaga"}', "a"), ToolCall("lookup", '{"cut', "b")]
    think = connect("think", serve(replies=[["Checking.", *calls]]))
    assert await collect(think.think(PROMPT)) == ["Checking.", *calls]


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
    ],
    ids=["empty", "silent", "surrogate", "answered", "unanswered", "orphan", "no-ids"],
)
async def test_any_history_makes_a_request_that_is_accepted(serve, connect, messages):
    think = connect("think", serve(replies="Yes."))
    assert await collect(think.think(Prompt("", messages))) == ["Yes."]
