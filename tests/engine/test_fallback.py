"""Outages: who takes over, what is remembered, and how a provider comes back."""

import asyncio

import pytest

from stayline.protocol import commands
from stayline.providers import Speak, WordEnd
from stayline.providers._interfaces.failures import KeyRejected, Outage, Slip
from stayline.providers._interfaces.stages import StreamingListen
from stayline.testing import ScriptedListen, ScriptedSpeak, ScriptedThink, babble, tone


class Flaky(ScriptedThink):
    def __init__(self, error, times=10**6):
        super().__init__(default="Primary.")
        self.error, self.times, self.asked_at = error, times, []

    async def think(self, prompt):
        self.asked_at.append(asyncio.get_running_loop().time())
        if len(self.asked_at) <= self.times:
            raise self.error
        async for part in super().think(prompt):
            yield part


async def answer(rig, pause=1):
    await rig.do(commands.Think(text="Hi"))
    await asyncio.sleep(pause)
    return (await rig.history())[-1][1]


async def test_an_outage_is_remembered_across_sessions_and_a_probe_ends_it(rig):
    primary = Flaky(Outage("down"))
    think = [primary, ScriptedThink(default="Backup.")]
    for _ in range(2):
        await rig.start(think=think)
        assert await answer(rig) == "Backup."
    assert len(primary.asked_at) == 1 and await rig.events("warning") == []

    primary.times = 0
    await asyncio.sleep(5)
    assert [await answer(rig), await answer(rig)] == ["Backup.", "Primary."]


async def test_one_sessions_bad_request_is_not_held_against_the_provider(rig):
    await rig.start(
        think=[Flaky(ValueError("bad prompt"), times=1), ScriptedThink(default="Backup.")]
    )
    assert [await answer(rig), await answer(rig)] == ["Backup.", "Primary."]


async def test_a_slip_is_asked_again_and_is_no_outage(rig):
    await rig.start(think=Flaky(Slip("bad call"), times=1))
    assert await answer(rig) == "Primary."
    await rig.start(think=[Flaky(Slip("bad call"), times=1), ScriptedThink(default="Backup.")])
    assert [await answer(rig), await answer(rig)] == ["Backup.", "Primary."]


@pytest.mark.parametrize("nothing", ["", " \n", "<think>Hm.</think>"])
async def test_a_model_that_ends_with_nothing_gives_way_to_the_fallback(rig, nothing):
    await rig.start(think=[ScriptedThink(default=nothing), ScriptedThink(default="Backup.")])
    assert await answer(rig) == "Backup."
    (warning,) = await rig.events("warning", "error")
    assert "no words" in warning.message


async def test_a_model_that_has_spoken_may_leave_it_at_that(rig):
    first = ScriptedThink({"Hi": ["Noted.", {"tool": "unknown"}]}, default="")
    await rig.start(think=[first, backup := ScriptedThink(default="Backup.")])
    await answer(rig)
    (ended,) = await rig.events("turn.ended")
    assert (len(first.prompts), len(backup.prompts), ended.outcome) == (2, 0, "passed")


async def test_the_text_of_a_providers_own_exception_stays_in_the_log(rig, caplog):
    await rig.start(think=Flaky(ValueError("password hunter2")))
    await answer(rig)
    (error,) = await rig.events("error")
    assert "ValueError" in error.message and "hunter2" not in error.message
    assert "hunter2" in caplog.text


async def test_a_short_retry_after_is_waited_out(rig):
    await rig.start(think=(only := Flaky(Outage("busy", retry_after=1), times=1)))
    assert await answer(rig, pause=2) == "Primary."
    assert only.asked_at[1] - only.asked_at[0] == pytest.approx(1)


async def test_a_long_retry_after_is_respected_and_the_caller_is_told(rig):
    await rig.start(think=(only := Flaky(Outage("busy", retry_after=30), times=1)))
    assert all("Sorry" in said for said in [await answer(rig), await answer(rig, pause=30)])
    assert len(only.asked_at) == 1 and await answer(rig) == "Primary."


async def test_a_wrong_key_gives_one_error_and_no_retry(rig):
    await rig.start(think=(only := Flaky(KeyRejected("check api_key"))))
    await answer(rig)
    (problem,) = await rig.events("warning", "error")
    assert (problem.type, problem.stage, len(only.asked_at)) == ("error", "think", 1)


async def test_a_reply_that_dies_midway_is_continued_by_the_next_model(rig):
    dying = ScriptedThink(default=["We are open. The price is", {"error": "gone"}])
    backup = ScriptedThink(default="It costs ten.")
    await rig.start(think=[dying, backup])
    assert await answer(rig) == "We are open. It costs ten."
    assert backup.prompts[0].messages[-2].content == "We are open."


async def test_a_voice_that_dies_midway_is_taken_over(rig):
    class Dying(Speak):
        async def speak(self, text, language):
            yield tone(100)
            raise Outage("gone")

    await rig.start(speak=[Dying(), ScriptedSpeak()])
    async with rig.caller() as caller:
        await caller.type("Hi")
        assert (await caller.next("turn.ended")).outcome == "ok"
    assert caller.heard.duration_ms == 100 + 3 * 200


async def test_word_timings_decide_where_history_is_cut(rig):
    class Uneven(Speak):
        async def speak(self, text, language):
            yield tone(4_000)
            for at_ms in (100, 200, 300, 4_000):
                yield WordEnd(at_ms)

    await rig.start(speak=Uneven())
    async with rig.caller():
        await rig.do(commands.Say(text="one two six ten"))
        await asyncio.sleep(0.6)
        await rig.do(commands.Interrupt())
    assert await rig.history() == [("assistant", "one two six")]


class Streaming(StreamingListen):
    def __init__(self, outcome):
        self.outcome, self.streamed_ms, self.whole_ms = outcome, [], 0

    def hear(self, audio):
        self.streamed_ms.append(audio.duration_ms)

    def flush(self):
        future = asyncio.get_running_loop().create_future()
        if self.outcome == "works":
            future.set_result("Streamed.")
        elif self.outcome == "breaks":
            future.set_exception(Outage("gone"))
        return future

    async def transcribe(self, audio, language):
        self.whole_ms = audio.duration_ms
        return "Sent again."


@pytest.mark.parametrize(
    ("outcome", "heard"), [("works", "Streamed."), ("breaks", "Sent again."), ("stalls", "Backup.")]
)
async def test_a_stream_hears_speech_as_it_comes_and_loses_none_if_it_fails(rig, outcome, heard):
    await rig.start(listen=[listen := Streaming(outcome), ScriptedListen(["Backup."])])
    async with rig.caller() as caller:
        await asyncio.sleep(5)
        await caller.say(babble(1_500))
        assert len(listen.streamed_ms) > 10
        assert (await caller.next("user.said")).text == heard
    assert 1_500 <= sum(listen.streamed_ms) < 2_200
    assert listen.whole_ms == (sum(listen.streamed_ms) if outcome == "breaks" else 0)


@pytest.mark.parametrize("error", [Outage("busy", retry_after=60), KeyRejected("check api_key")])
async def test_the_backup_gets_its_second_try_while_the_primary_is_out(rig, error):
    primary, backup = Flaky(error), Flaky(Outage("hiccup"), times=0)
    await rig.start(think=[primary, backup])
    await answer(rig)
    backup.times = 2
    assert await answer(rig) == "Primary." and len(primary.asked_at) == 1


async def test_a_hiccup_as_the_session_starts_does_not_refuse_the_call(rig):
    class Hiccup(ScriptedThink):
        opened = 0

        async def open(self, prompt):
            self.opened += 1
            if self.opened == 1:
                raise Outage("try again")

    await rig.start(think=Hiccup())
    assert await answer(rig) == "You said: Hi"
