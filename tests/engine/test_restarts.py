"""A model's connection is replaced, and the caller does not notice."""

import asyncio
import gc
import tracemalloc

import pytest

from stayline.core.turns.agent_turn import _rest_of
from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest
from stayline.testing import ScriptedListen, ScriptedRealtime, ScriptedSpeak, ScriptedThink, babble
from tests.engine.test_tools import BOOK, TOOLS, executor

LONG = "one two six ten red tan ash elm cat dog owl bee"


async def restarts(rig):
    return [(event.reason, event.route) for event in await rig.events("connection.restarted")]


async def contents(rig):
    return [content for _, content in await rig.history()]


@pytest.mark.parametrize(
    ("handle_lifetime", "route"), [(60, "handle"), (0, "history"), (1, "history")]
)
async def test_a_planned_restart_keeps_the_context_and_does_not_greet_again(
    rig, handle_lifetime, route
):
    model = ScriptedRealtime(["One.", "Two."], connection_limit=10, handle_lifetime=handle_lifetime)
    await rig.start(model=model, greeting="Hello.")
    async with rig.caller() as caller:
        await caller.next("turn.ended")
        await caller.say()
        await caller.next("connection.restarted")
        assert "One." in [message.content for message in model.context]
        await caller.say()
        await asyncio.sleep(2)
    assert await restarts(rig) == [("time_limit", route)]
    assert await contents(rig) == ["Hello.", "One.", "You said: One.", "Two.", "You said: Two."]


async def test_a_warning_lets_the_reply_finish_first(rig):
    await rig.start(model=(model := ScriptedRealtime(default=LONG)))
    async with rig.caller() as caller:
        await caller.type("count")
        await asyncio.sleep(1)
        model.warn(50)
        restarted = await caller.next("connection.restarted", timeout=2)
        assert caller.seen("turn.ended")[0].seq < restarted.seq
    assert (restarted.reason, restarted.error) == ("vendor_warning", None)


async def test_with_no_gap_the_swap_comes_before_the_deadline_and_the_reply_goes_on(rig):
    slow = ["one two", *[{"wait_ms": 2_000}, " more"] * 20]
    await rig.start(model=(model := ScriptedRealtime(replies={"count": slow}, default="and done")))
    async with rig.caller() as caller:
        await caller.type("count")
        model.warn(5)
        ended = await caller.next("turn.ended")
    assert (ended.outcome, ended.text) == ("ok", "one two more more and done")
    assert await restarts(rig) == [("vendor_warning", "history")]


@pytest.mark.parametrize("connect_ms", [800, 6_000])
async def test_speech_across_a_dropped_connection_gets_one_reply(rig, connect_ms):
    await rig.start(model=(model := ScriptedRealtime(["One.", "Two."], connect_ms=connect_ms)))
    async with rig.caller() as caller:
        asyncio.get_running_loop().call_later(0.9, model.drop)
        await caller.say()
        await asyncio.sleep(15)
    assert await contents(rig) == ["One.", "You said: One."]
    (before,), (after,) = caller.seen("connection.restarting"), caller.seen("connection.restarted")
    assert "closed the connection" in before.error and after.gap_ms == connect_ms


async def test_a_stalled_response_is_asked_for_again_on_a_new_connection(rig):
    model = ScriptedRealtime(replies={"count": ["one", {"wait_ms": 10**6}]}, default="two")
    await rig.start(model=model)
    async with rig.caller() as caller:
        await caller.type("count")
        assert (await caller.next("turn.ended")).text == "one two"
    assert await restarts(rig) == [("stalled", "history")]


async def test_speech_that_draws_nothing_at_all_is_a_stall(rig):
    await rig.start(model=ScriptedRealtime(["", "Anyone there?"]))
    async with rig.caller() as caller:
        await caller.say(babble(1_500))
        await asyncio.sleep(15)
    assert await restarts(rig) == [("stalled", "history")]
    assert await contents(rig) == ["Anyone there?", "You said: Anyone there?"]


@pytest.mark.parametrize("asks_again", [False, True])
@pytest.mark.parametrize("result_at", ["in the gap", "afterwards"])
async def test_a_tool_that_spans_a_restart_runs_once_and_is_spoken_once(rig, asks_again, result_at):
    replies = {"table": BOOK, "earlier book": BOOK if asks_again else "Booked."}
    model = ScriptedRealtime(
        replies=replies, default="Booked.", connect_ms=1_000, handle_lifetime=60
    )
    await rig.start(model=model, tools=TOOLS)
    next_call = await executor(rig)
    await rig.do(commands.Think(text="A table"))
    call = await next_call()
    model.drop()
    await asyncio.sleep(0.5 if result_at == "in the gap" else 2)
    await rig.do(commands.ToolResult(call_id=call.call_id, result="ref 42"))
    await asyncio.sleep(3)
    assert await contents(rig) == ["A table", "ref 42", "Booked."]
    assert "ref 42" in str(model.context)

    await rig.do(commands.Think(text="Another table"))
    assert (await next_call()).call_id != call.call_id


async def test_the_call_falls_back_from_model_to_model_to_the_cascade(rig):
    first, second, think = ScriptedRealtime(["One."]), ScriptedRealtime(["Two."]), ScriptedThink()
    await rig.start(
        model=[first, second, {"provider": "cascade"}],
        listen=ScriptedListen(["Three."]),
        think=think,
        speak=ScriptedSpeak(),
    )
    async with rig.caller() as caller:
        for lost in (None, first, second):
            if lost:
                lost.down = True
                asyncio.get_running_loop().call_later(0.5, lost.drop)
            await caller.say()
            assert (await caller.next("turn.ended")).outcome == "ok"
            await asyncio.sleep(1)
    heard = [content for role, content in await rig.history() if role == "user"]
    assert heard == ["One.", "Two.", "Three."] and len(think.prompts[-1].messages) == 5
    assert second.context[0].content == "One."
    assert caller.seen("connection.restarted")[-1].provider == "cascade"
    assert [s.role for s in (await rig.channel.info(rig.id)).stages] == ["listen", "think", "speak"]


async def test_with_nothing_to_fall_back_on_the_session_fails_after_bounded_tries(rig):
    await rig.start(model=(model := ScriptedRealtime()))
    model.down = True
    model.drop()
    await asyncio.sleep(5)
    info = await rig.channel.info(rig.id)
    assert info.status == "error" and "it is down" in info.reason


async def test_another_worker_resumes_by_the_handle_in_the_journal(rig):
    rig.new_engine()
    await rig.start(model=(model := ScriptedRealtime(handle_lifetime=60)))
    await rig.do(commands.Think(text="Hi"))
    await asyncio.sleep(1)
    await rig.engine.let_go(stop_sessions=False)
    rig.new_engine()
    await rig.do(commands.KeepAlive())
    await asyncio.sleep(1)
    assert [message.content for message in model.context] == ["Hi"]  # A seed would have two.
    assert "handle_" not in str(await rig.events())


async def test_a_cascade_hears_what_the_lost_model_was_answering_and_what_came_after(rig):
    class Lengths(ScriptedListen):
        async def transcribe(self, audio, language):
            return "Both." if audio.duration_ms > 3_000 else "The second."

    model = ScriptedRealtime(default={"wait_ms": 9_000}, transcript_delay_ms=9_000, connect_ms=50)
    stages = {"listen": Lengths(), "think": ScriptedThink(), "speak": ScriptedSpeak()}
    await rig.start(model=[model, {"provider": "cascade"}], **stages)
    async with rig.caller() as caller:
        await caller.say()
        await caller.next("turn.started")
        await asyncio.sleep(0.5)
        model.down = True
        model.drop()
        await caller.say()
        await asyncio.sleep(10)
    assert await contents(rig) == ["Both.", "You said: Both."]


async def test_an_image_reaches_the_model_also_after_a_restart_and_a_cascade_refuses_it(rig):
    await rig.start(model=(model := ScriptedRealtime()))
    await rig.do(commands.Show(image="AAAA"))
    model.drop()
    await asyncio.sleep(1)
    assert model.context[-1].content == "[image/jpeg, 3 bytes]"
    await rig.start()
    with pytest.raises(InvalidRequest, match="speech-to-speech"):
        await rig.do(commands.Show(image="AAAA"))


async def test_a_25_hour_conversation_loses_no_turn_and_its_memory_is_flat(rig):
    model = ScriptedRealtime(connection_limit=600, handle_lifetime=7_200)
    await rig.start(model=model, max_history=20, session={"idle_timeout": 0})
    sizes, asked = {}, []
    tracemalloc.start()
    for hour in range(25):
        for minute in range(0, 60, 3):
            if not 10 <= hour < 13:  # Three quiet hours outlast the handle.
                asked.append(f"At {hour}:{minute}")
                await rig.do(commands.Think(id=asked[-1], text=asked[-1]))
            await asyncio.sleep(180)
        gc.collect()
        sizes[hour] = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()

    assert await contents(rig) == [text for each in asked for text in (each, f"You said: {each}")]
    events = []
    while page := await rig.channel.events(rig.id, events[-1].seq if events else 0):
        events += page
    routes = [event.route for event in events if event.type == "connection.restarted"]
    assert len(routes) > 150 and set(routes) == {"handle", "history"}
    assert routes[-1] == "handle"
    # Were the history kept in memory, these twelve hours would add over 500 kB.
    assert sizes[24] - sizes[9] < 150_000


async def test_a_turn_whose_transcript_was_lost_with_the_connection_is_heard_again(rig):
    model = ScriptedRealtime(["Code 4172."], default=["Noted", {"wait_ms": 1_000}, " now."])
    await rig.start(model=model)
    async with rig.caller() as caller:
        await caller.say()
        await caller.next("turn.started")
        model.drop()
        await asyncio.sleep(5)
    assert await contents(rig) == ["Code 4172.", "Noted now."]


@pytest.mark.parametrize("stays_down", [False, True])
async def test_an_update_overtakes_a_restart(rig, stays_down):
    await rig.start(model=(model := ScriptedRealtime(connect_ms=1_000)))
    stages = {"listen": ScriptedListen(), "think": ScriptedThink(), "speak": ScriptedSpeak()}
    async with rig.caller() as caller:
        model.down = stays_down
        model.drop()
        await caller.type("Hi")
        await rig.do(commands.Update(agent={role: rig.spec(p) for role, p in stages.items()}))
        await asyncio.sleep(15)
        await caller.say()
        await asyncio.sleep(3)
    assert await contents(rig) == ["Hi", "You said: Hi", "Hello.", "You said: Hello."]
    assert len(await restarts(rig)) == 1


@pytest.mark.parametrize("from_cascade", [False, True])
async def test_a_model_that_an_update_brings_hears_the_turn_that_was_under_way(rig, from_cascade):
    await rig.start(**({} if from_cascade else {"model": ScriptedRealtime(["Wrong."])}))
    async with rig.caller() as caller:
        await caller.say()
        await asyncio.sleep(0.1)
        await rig.do(commands.Update(agent={"model": rig.spec(ScriptedRealtime(["Hi."]))}))
        await asyncio.sleep(5)
    assert await contents(rig) == ["Hi.", "You said: Hi."]


async def test_text_that_is_overtaken_in_the_gap_still_reaches_the_model(rig):
    await rig.start(model=(model := ScriptedRealtime(connect_ms=1_000)))
    model.drop()
    await asyncio.sleep(0.1)
    for text in ("One", "Two"):
        await rig.do(commands.Think(text=text))
    await asyncio.sleep(2)
    assert [message.content for message in model.context] == ["One", "Two"]


async def test_the_new_connection_learns_the_rest_of_a_reply_that_was_still_playing(rig):
    await rig.start(model=(model := ScriptedRealtime(default=LONG)))
    async with rig.caller() as caller:
        await caller.type("count")
        await asyncio.sleep(0.5)
        model.drop()
        assert (await caller.next("turn.ended")).text == LONG
    assert LONG in model.context[-1].content


def test_a_script_goes_on_from_what_was_said_however_that_was_spelt():
    assert _rest_of("Hello! Welcome to Acme.", "Hello, welcome to") == " Acme."


async def test_a_vendor_that_ends_every_connection_at_once_is_given_up_on(rig):
    await rig.start(model=ScriptedRealtime(connection_limit=0.01))
    await asyncio.sleep(10)
    assert (await rig.channel.info(rig.id)).status == "error" and len(await restarts(rig)) < 6
