import asyncio

import pytest

from stayline.protocol import commands
from stayline.protocol.errors import NotFound
from stayline.sdk._channel import Inbox
from stayline.testing import ScriptedThink

BOOK = {"tool": "book", "arguments": {"seats": 2}}
TOOLS = [{"name": "book", "timeout": 10}]


async def executor(rig):
    """A controller that offers the tool. Returns a function that waits for its next call."""
    inbox = Inbox()
    await rig.channel.connect(rig.id, commands.Hello(role="controller", tools=["book"]), inbox)

    async def next_call():
        async with asyncio.timeout(60):
            return await anext(event async for event in inbox if event.type == "tool.call")

    return next_call


async def test_the_start_is_stored_before_dispatch_and_the_result_is_spoken(rig):
    think = ScriptedThink({"table": ["One moment.", BOOK]}, "Done: {last}")
    await rig.start(think=think, tools=TOOLS)
    next_call = await executor(rig)
    async with rig.caller() as caller:
        await caller.type("A table")
        call = await next_call()
        assert [e.call_id for e in await rig.events("tool.started")] == [call.call_id]
        assert call.arguments == {"seats": 2}
        await rig.do(commands.ToolResult(call_id=call.call_id, result={"ref": 42}))
        assert (await caller.next("turn.ended")).text == 'One moment. Done: {"ref": 42}'
    _, asked, answered = think.prompts[-1].messages
    assert asked.content == "One moment." and asked.tool_calls == (answered.answers,)


async def test_an_interruption_neither_repeats_the_tool_nor_loses_its_result(rig):
    think = ScriptedThink({"table": BOOK, "hello": BOOK}, "Done: {last}")
    await rig.start(think=think, tools=TOOLS)
    next_call = await executor(rig)
    async with rig.caller() as caller:
        await caller.type("A table")
        call = await next_call()
        await caller.say()
        await asyncio.sleep(2)
        await rig.do(commands.ToolResult(call_id=call.call_id, result="ref 42"))
        assert (await caller.next("turn.ended")).outcome == "interrupted"
        assert "ref 42" in (await caller.next("turn.ended")).text
        assert len(await rig.events("tool.started")) == 1

        await caller.type("Another table")
        assert (await next_call()).call_id != call.call_id


async def test_a_time_out_is_unknown_and_a_later_result_is_added(rig):
    await rig.start(think=ScriptedThink({"table": BOOK}, "{last}"), tools=TOOLS)
    next_call = await executor(rig)
    await rig.do(commands.Think(text="A table"))
    call = await next_call()
    await asyncio.sleep(11)
    for _ in range(2):
        await rig.do(commands.ToolResult(call_id=call.call_id, result="ref 42"))
    await asyncio.sleep(1)
    assert [event.outcome for event in await rig.events("tool.finished")] == ["unknown", "ok"]
    first, second = await rig.events("turn.ended")
    assert "unknown" in first.text and "ref 42" in second.text


@pytest.mark.parametrize(
    ("call", "told"),
    [
        ({"tool": "bock"}, "Did you mean 'book'?"),
        ({"tool": "book", "arguments": [1]}, "not a JSON object"),
        ({"tool": "book", "arguments": {"a": "\ud83d"}}, "not a JSON object"),
        (BOOK, "did not run"),
    ],
)
async def test_a_call_that_cannot_run_goes_back_to_the_model(rig, call, told):
    await rig.start(think=ScriptedThink({"table": call}, "{last}"), tools=TOOLS)
    await rig.do(commands.Think(text="A table"))
    await asyncio.sleep(1)
    assert told in (await rig.history())[-1][1]


async def test_a_model_that_only_calls_tools_is_stopped(rig):
    think = ScriptedThink(default=BOOK)
    await rig.start(think=think, tools=TOOLS)
    await rig.do(commands.Think(text="Hi"))
    await asyncio.sleep(1)
    assert len(await rig.events("tool.started")) == 5 and think.prompts[-1].tools == ()
    assert (await rig.events("turn.ended"))[0].outcome == "error"


async def test_a_result_for_no_call_is_refused(rig):
    await rig.start()
    with pytest.raises(NotFound, match="call_nope"):
        await rig.do(commands.ToolResult(call_id="call_nope"))


async def test_speech_during_the_tool_of_a_turn_that_cannot_be_cut_is_answered_after_it(rig):
    await rig.start(think=ScriptedThink({"table": BOOK}), tools=TOOLS)
    next_call = await executor(rig)
    async with rig.caller() as caller:
        await rig.do(commands.Think(text="A table", interruptable=False))
        call = await next_call()
        await caller.say()
        await rig.do(commands.ToolResult(call_id=call.call_id, result="booked"))
        said = [(await caller.next("turn.ended")).text for _ in range(2)]
    assert said == ["You said: booked", "You said: Hello."]


async def test_a_result_that_comes_hundreds_of_turns_late_takes_its_place_in_the_history(rig):
    think = ScriptedThink({"use it": {"tool": "slow"}}, default="Yes.")
    await rig.start(text_only=True, think=think, tools=[{"name": "slow", "timeout": 1}])
    hello = commands.Hello(role="controller", tools=["slow"])
    await rig.engine.connect(rig.channel._who, rig.id, hello, Inbox())
    for text in ("use it", *map(str, range(200))):
        await rig.do(commands.Think(text=text))
        await asyncio.sleep(2 if text == "use it" else 0.01)
    started = (await rig.events("tool.started"))[0]
    await rig.do(commands.ToolResult(call_id=started.call_id, result="at last"))
    history = await rig.history()
    assert history[:2] == [("user", "use it"), ("tool", "at last")]
    assert [text for role, text in history if role == "user"][1:] == list(map(str, range(200)))
    assert [turn.turn for turn in await rig.channel.turns(rig.id)][:201] == list(range(1, 202))
