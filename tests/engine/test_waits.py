"""Filler, reminders, hanging up, and tools that are slow."""

import asyncio

import pytest

from stayline.protocol import commands, events
from stayline.providers._interfaces.stages import Speak
from stayline.sdk._channel import Inbox
from stayline.testing import ScriptedListen, ScriptedRealtime, ScriptedThink, babble

BOOK = [{"name": "book"}]
GOODBYE = "Thank you for calling and have a very good day."  # Two seconds.


async def texts(rig):
    return [content for _, content in await rig.history()]


async def slow_tool(rig, seconds):
    """Runs `book` as a controller would. Returns the calls that it gets."""
    inbox, calls = Inbox(), []
    link = await rig.channel.connect(
        rig.id, commands.Hello(role="controller", tools=["book"]), inbox
    )
    loop, deliver = asyncio.get_running_loop(), inbox.send_event

    def send_event(event):
        if isinstance(event, events.ToolCallRequested):
            calls.append(event)
            result = commands.ToolResult(call_id=event.call_id, result="table 7")
            loop.call_later(seconds, link.send, result)
        deliver(event)

    inbox.send_event = send_event
    return calls


async def stopped_after(rig, caller):
    began = asyncio.get_running_loop().time()
    await caller.next("closed")
    return asyncio.get_running_loop().time() - began, (await rig.channel.info(rig.id)).reason


@pytest.mark.parametrize(("delay_ms", "filler"), [(300, []), (2_000, ["One moment."])])
async def test_filler_covers_a_slow_model_and_is_kept_from_it(rig, delay_ms, filler):
    think = ScriptedThink(default="Yes.", delay_ms=delay_ms)
    await rig.start(think=think, filler={"after_ms": 1_000})
    async with rig.caller() as caller:
        await caller.say()
        ended = await caller.next("turn.ended")
        await caller.type("Again")
        await caller.next("turn.ended")
    assert (ended.text, ended.latency_ms >= delay_ms) == ("Yes.", True)
    assert (await texts(rig))[: len(filler) + 2] == ["Hello.", *filler, "Yes."]
    assert (await texts(rig))[-2] == ("Let me see." if filler else "Again")
    assert [m.content for m in think.prompts[-1].messages] == ["Hello.", "Yes.", "Again"]
    numbers = [event.reply for event in caller.seen("reply.started")]
    assert numbers == sorted(numbers)


async def test_words_during_a_filler_end_the_turn_and_its_reply_is_never_heard(rig):
    think = ScriptedThink({"first": [{"wait_ms": 2_500}, "Stale."]})
    await rig.start(think=think, listen=ScriptedListen(["No."]), filler={"after_ms": 2_200})
    async with rig.caller() as caller:
        await caller.type("first")
        await asyncio.sleep(2.3)
        await caller.say(babble(300))
        await caller.until(lambda: len(caller.seen("turn.ended")) == 2)
    assert "Stale." not in [event.text for event in caller.seen("reply.text")]
    assert (await texts(rig))[-2:] == ["No.", "You said: No."]


@pytest.mark.parametrize("kind", ["think", "model"])
async def test_filler_is_repeated_while_a_tool_runs(rig, kind):
    script = {"replies": {"book": {"tool": "book"}}, "default": "{last}"}
    stage = {kind: (ScriptedThink if kind == "think" else ScriptedRealtime)(**script)}
    filler = {"after_ms": 500, "repeat_ms": 1_000}
    await rig.start(**stage, tools=BOOK, filler=filler, language="es")
    await slow_tool(rig, 3)
    async with rig.caller() as caller:
        await caller.type("book")
        assert (await caller.next("turn.ended")).outcome == "ok"
    assert await texts(rig) == ["book", "table 7", "Un momento.", "Déjeme ver.", "table 7"]


@pytest.mark.parametrize("model_ms", [0, 4_000])
async def test_a_repeated_call_runs_once_but_a_later_one_runs_again(rig, model_ms):
    """The slow model asks again only after the first call has ended, which it has not been told."""
    again = [{"wait_ms": model_ms}, {"tool": "book"}]
    think = ScriptedThink({"table 7": "Done.", "please": {"tool": "book"}, "hello": again})
    await rig.start(think=think, listen=ScriptedListen(["Hello?"]), tools=BOOK)
    calls = await slow_tool(rig, 4)
    async with rig.caller() as caller:
        await caller.type("please")
        await asyncio.sleep(1)
        await caller.say(babble(400))
        await caller.until(lambda: "Done." in [e.text for e in caller.seen("turn.ended")])
        assert len(calls) == 1
        await caller.type("Another, please")
        await caller.until(lambda: len(calls) == 2)


async def test_the_agent_talks_while_a_tool_runs_and_then_reports_it(rig):
    think = ScriptedThink({"table 7": "It is booked.", "please": {"tool": "book"}})
    await rig.start(think=think, listen=ScriptedListen(["Is it raining?"]), tools=BOOK)
    await slow_tool(rig, 4)
    async with rig.caller() as caller:
        await caller.type("please")
        await caller.say()
        await caller.until(lambda: len(caller.seen("turn.ended")) == 3)
    assert (await texts(rig))[-2:] == ["You said: Is it raining?", "It is booked."]


async def test_silence_counts_from_the_end_of_playback_and_a_cough_starts_it_again(rig):
    reminder = {"after": 2, "times": 2, "hang_up": True}
    await rig.start(
        listen=ScriptedListen([""]),
        greeting="word " * 20,
        reminder=reminder,
        session={"idle_timeout": 1},
    )
    async with rig.caller() as caller:
        await caller.next("turn.ended")
        await asyncio.sleep(1.5)
        await caller.say(babble(400))
        assert (await stopped_after(rig, caller))[1] == "silence"
    greeting, first, second, _ = await rig.channel.turns(rig.id)
    assert 3_900 <= first.started_at_ms - greeting.ended_at_ms <= 4_600
    assert second.started_at_ms - first.ended_at_ms == 2_000
    assert (await texts(rig))[1:] == ["Are you still there?", "Are you still there?", "Goodbye."]


async def test_a_reminder_can_prompt_the_model_and_an_answer_resets_the_count(rig):
    think = ScriptedThink({"offer help": "Need help?"}, default="OK.")
    await rig.start(think=think, reminder={"after": 1, "times": 1, "prompt": "Offer help."})
    async with rig.caller() as caller:
        await asyncio.sleep(4)
        await caller.type("No")
        await asyncio.sleep(4)
    assert await texts(rig) == ["Need help?", "No", "OK.", "Need help?"]


@pytest.mark.parametrize("kind", ["think", "model"])
@pytest.mark.parametrize(("words", "said"), [(GOODBYE, GOODBYE), ("", "Bye, Sam.")])
async def test_end_call_stops_once_the_goodbye_is_heard(rig, kind, words, said):
    provider = (ScriptedThink if kind == "think" else ScriptedRealtime)(
        default=[words, {"tool": "end_call"}]
    )
    session = {"variables": {"name": "Sam"}}
    await rig.start(**{kind: provider}, end_call=True, goodbye="Bye, {{name}}.", session=session)
    async with rig.caller() as caller:
        await caller.type("That is all")
        await asyncio.sleep(0.1)
        await caller.say(babble(200))
        seconds, reason = await stopped_after(rig, caller)
    assert (reason, seconds < 2) == ("end_call", True)
    assert [text for role, text in await rig.history() if role == "assistant"] == [said]
    assert caller.heard.duration_ms == pytest.approx(200 * len(said.split()), abs=25)


class Stuck(Speak):
    async def speak(self, text, language):
        yield await asyncio.Future()


@pytest.mark.parametrize("fault", ["no confirmation", "stuck voice"])
async def test_a_goodbye_that_stalls_still_ends_the_call(rig, fault):
    voice = {"speak": Stuck()} if fault == "stuck voice" else {}
    await rig.start(
        think=ScriptedThink(default=[GOODBYE, {"tool": "end_call"}]), end_call=True, **voice
    )
    async with rig.caller() as caller:
        caller._report = lambda: None
        await caller.type("That is all")
        seconds, reason = await stopped_after(rig, caller)
    assert (reason, seconds < 5) == ("end_call", True)
    assert (await rig.history())[0] == ("user", "That is all")


async def test_hang_up_lets_the_agent_finish_and_survives_a_crash(rig):
    await rig.start()
    async with rig.caller() as caller:
        await rig.do(commands.Say(text=GOODBYE))
        await rig.do(commands.HangUp(goodbye="Bye."))
        assert (await stopped_after(rig, caller))[1] == "requested"
    assert await texts(rig) == [GOODBYE, "Bye."]

    await rig.do(commands.Start())
    async with rig.caller():
        await rig.do(commands.HangUp(goodbye=GOODBYE))
        rig.new_engine()
        await rig.do(commands.Update(labels={}))
        assert (await rig.channel.info(rig.id)).status == "stopped"


async def test_a_call_that_runs_out_of_time_says_its_goodbye(rig):
    await rig.start(greeting="word " * 50, goodbye="Time is up.", session={"max_duration": 1})
    async with rig.caller() as caller:
        assert (await stopped_after(rig, caller))[1] == "max_duration"
    assert (await texts(rig))[-1] == "Time is up."
