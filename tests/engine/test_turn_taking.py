"""When the agent answers, and what stops it: for a cascade and for a speech-to-speech model."""

import asyncio

import numpy as np
import pytest

from stayline.audio.pcm import Audio
from stayline.protocol import commands
from stayline.protocol.specs import AudioFormat
from stayline.providers._interfaces.stages import Listen, Speak, Transcript
from stayline.testing import ScriptedListen, ScriptedRealtime, ScriptedThink, babble
from tests.programs import spoken

LONG = "one two six ten red tan ash elm cat dog owl bee fig gum hat ink"
KINDS = pytest.mark.parametrize("kind", ["cascade", "speech to speech"])


class Says(Listen):
    """Gives each of these in turn, however the audio was cut."""

    def __init__(self, *texts):
        self.texts, self.heard = list(texts), []

    async def transcribe(self, audio, language):
        self.heard.append(audio)
        return self.texts.pop(0) if len(self.texts) > 1 else self.texts[0]


def stages(kind, lines, long=LONG):
    if kind == "cascade":
        return {"listen": ScriptedListen(lines), "think": ScriptedThink({"count": long})}
    return {"model": ScriptedRealtime(lines, {"count": long})}


async def texts(rig):
    return [content for _, content in await rig.history()]


def noise(duration_ms, rate=16_000):
    samples = np.random.default_rng(0).normal(0, 0.1, duration_ms * rate // 1000)
    return Audio.from_floats(samples, rate)


@pytest.mark.parametrize(
    ("text", "turn", "wait_ms"),
    [
        ("What time is it?", {}, 400),
        ("what time is it", {}, 500),
        ("It is 4172.", {}, 650),
        ("My number is.", {}, 2_000),
        ("I think, um", {"max_silence_ms": 1_000}, 1_000),
        ("My number is.", {"adaptive": False}, 500),
        (Transcript("what time is it", 0.9), {}, 400),
        (Transcript("what time is it", 0.1), {}, 1_250),
    ],
)
async def test_the_wait_depends_on_the_words(rig, text, turn, wait_ms):
    await rig.start(listen=Says(text), turn=turn)
    async with rig.caller() as caller:
        await caller.say(babble(400))
        await caller.next("reply.text")
    assert caller.latencies_ms == [pytest.approx(wait_ms + 40, abs=60)]


@pytest.mark.parametrize(
    ("language", "first", "pause_s"),
    [("en", "My order number is", 0.7), ("es", "Mi número de pedido es", 1.4)],
)
async def test_a_pause_in_mid_sentence_is_waited_out(rig, language, first, pause_s):
    think = ScriptedThink({first: {"tool": "look"}}, default="Done.")
    tools = [{"name": "look", "executor": "caller"}]
    await rig.start(
        listen=Says(first, f"{first} 551."), think=think, tools=tools, language=language
    )
    async with rig.caller(tools={"look": lambda: "found"}) as caller:
        await caller.say(babble(600))
        await asyncio.sleep(pause_s)
        assert think.prompts and not caller.heard.pcm and not await rig.events("tool.started")
        await caller.say(babble(600))
        await caller.next("turn.ended")
    assert await texts(rig) == [f"{first} 551.", "found", "Done."]


@KINDS
async def test_after_an_early_cut_in_both_parts_are_answered(rig, kind):
    await rig.start(
        **stages(kind, ["My order number is", "five five one"]), turn={"adaptive": False}
    )
    async with rig.caller() as caller:
        await caller.say(babble(600))
        await asyncio.sleep(0.7)
        await caller.say(babble(600))
        await caller.until(lambda: any(e.outcome == "ok" for e in caller.seen("turn.ended")))
    said = [content for role, content in await rig.history() if role == "user"]
    assert " ".join(said) == "My order number is five five one"
    assert (await texts(rig))[-1] == f"You said: {said[-1]}" and caller.heard.duration_ms >= 1_000


async def test_a_models_answer_to_half_a_sentence_is_held_back(rig):
    await rig.start(model=ScriptedRealtime(["My number is", " 551."], transcript_delay_ms=-1))
    async with rig.caller() as caller:
        await caller.say(babble(600))
        await asyncio.sleep(1.2)
        assert not caller.heard.pcm
        await caller.say(babble(600))
        await caller.next("turn.ended")
    assert await texts(rig) == ["My number is 551.", "You said:  551."]


@pytest.mark.parametrize(("heard", "turns"), [("Yes", ["Yes"]), ("Thank you for watching.", [])])
async def test_a_short_answer_that_the_detector_misses(rig, heard, turns):
    await rig.start(listen=(listen := Says(heard)))
    async with rig.caller(audio=AudioFormat(encoding="mulaw", sample_rate=8_000)) as caller:
        await asyncio.sleep(0.3)
        await caller.say(noise(150))
        await asyncio.sleep(0.55)
        assert [event.text for event in caller.seen("user.said")] == turns
    assert listen.heard and not caller.seen("user.speaking")


@KINDS
@pytest.mark.parametrize("sound", ["Mm-hmm.", "Yeah, okay.", "", "[coughs]"])
async def test_a_listening_noise_or_a_cough_only_pauses_the_reply(rig, kind, sound):
    await rig.start(**stages(kind, [sound]))
    async with rig.caller() as caller:
        await caller.type("count")
        await asyncio.sleep(0.5)
        await caller.say(babble(400))
        paused_at = caller.heard.duration_ms
        assert caller.seen("audio.clear") and paused_at <= 800
        await caller.until(lambda: caller.heard.duration_ms > paused_at, timeout=2)
        assert (await caller.next("turn.ended")).text == LONG
    assert await texts(rig) == ["count", LONG]
    assert caller.heard.duration_ms == pytest.approx(3_200, abs=25)


@KINDS
@pytest.mark.parametrize(
    ("reply", "sound"), [(LONG, "Mm, stop."), (LONG, "No."), (f"Shall I go on? {LONG}", "Yeah.")]
)
async def test_words_or_an_answer_end_the_reply(rig, kind, reply, sound):
    await rig.start(**stages(kind, [sound], reply))
    async with rig.caller() as caller:
        await caller.type("count")
        await asyncio.sleep(0.7)
        await caller.say(babble(300))
        assert (await caller.next("turn.ended")).outcome == "interrupted"
        await caller.next("turn.ended")
    assert (await texts(rig))[2:] == [sound, f"You said: {sound}"]


@KINDS
async def test_yeah_is_a_turn_while_the_agent_is_silent(rig, kind):
    await rig.start(**stages(kind, ["Yeah."]))
    async with rig.caller() as caller:
        await caller.say(babble(300))
        assert (await caller.next("turn.ended")).text == "You said: Yeah."


async def test_a_noise_that_never_stops_holds_the_reply_only_briefly(rig):
    await rig.start(**stages("cascade", [""]))
    async with rig.caller() as caller:
        await caller.type("count")
        await asyncio.sleep(0.3)
        din = asyncio.create_task(caller.say(babble(8_000)))
        assert (await caller.next("turn.ended", timeout=5.5)).text == LONG
        din.cancel()


@KINDS
@pytest.mark.parametrize(
    ("turn", "sound", "outcome", "answered"),
    [
        (
            {"interrupt_on": "keywords", "keywords": ["hold on"]},
            "Oh, hold on!",
            "interrupted",
            True,
        ),
        ({"interrupt_on": "keywords", "keywords": ["hold on"]}, "Household one.", "ok", True),
        ({"interrupt_on": "nothing"}, "Stop.", "ok", True),
        ({"interrupt_on": "nothing", "overlap": "ignore"}, "Stop.", "ok", False),
        ({"interrupt_on": "any_sound"}, "Yeah.", "interrupted", True),
    ],
)
async def test_modes_of_interruption(rig, kind, turn, sound, outcome, answered):
    await rig.start(**stages(kind, [sound]), turn=turn)
    async with rig.caller() as caller:
        await caller.type("count")
        await asyncio.sleep(0.3)
        await caller.say(babble(500))
        assert (await caller.next("turn.ended")).outcome == outcome
        assert bool(caller.seen("audio.clear")) == (outcome == "interrupted")
        await asyncio.sleep(2.5)
    assert (await texts(rig))[2:] == ([sound, f"You said: {sound}"] if answered else [])


@KINDS
async def test_push_to_talk(rig, kind):
    await rig.start(**stages(kind, ["Done."]), turn={"push_to_talk": True})
    async with rig.caller() as caller:
        await caller.type("count")
        await asyncio.sleep(0.3)
        await caller.start_turn()
        assert (await caller.next("turn.ended")).outcome == "interrupted"
        await caller.say(babble(400))
        await asyncio.sleep(3)
        assert len(caller.seen("turn.started")) == 1
        await caller.end_turn()
        assert (await caller.next("turn.ended", timeout=1)).text == "You said: Done."


class Voice(Speak):
    async def speak(self, text, language):
        yield spoken(text)


@pytest.mark.parametrize("kind", ["line", "room"])
async def test_its_own_echo_makes_no_turn_but_a_word_over_it_does(rig, kind):
    reply = "The quick brown fox jumps over the lazy dog and then it runs back to its home again."
    await rig.start(listen=(listen := Says("Wait.")), speak=Voice())
    response = np.zeros(1_920 + (3_200 if kind == "room" else 1))
    response[1_920:] = np.random.default_rng(0).normal(0, 0.03, len(response) - 1_920)
    response[1_920:] *= np.exp(-np.arange(len(response) - 1_920) / 700)
    response[1_920] = 1
    response *= 10 ** (-15 / 20) / np.linalg.norm(response)
    echo = np.convolve(spoken(reply).floats(), response)
    word = spoken("wait").floats()
    with_word = echo[: 32_000 + len(word)].copy()
    with_word[32_000:] += word

    async with rig.caller() as caller:
        await rig.do(commands.Say(text=reply))
        await caller.say(Audio.from_floats(echo, 16_000))
        assert (await caller.next("turn.ended")).outcome == "ok"
        assert not caller.seen("audio.clear") and not listen.heard
        await rig.do(commands.Say(text=reply))
        await caller.say(Audio.from_floats(with_word, 16_000))
        assert (await caller.next("turn.ended")).outcome == "interrupted"


async def test_words_held_back_by_a_protected_reply_are_answered_after_its_tool(rig):
    think = ScriptedThink({"count": [LONG, {"tool": "look"}]})
    tools, turn = [{"name": "look", "executor": "caller"}], {"interrupt_on": "nothing"}
    await rig.start(listen=Says("Stop."), think=think, tools=tools, turn=turn)
    async with rig.caller(tools={"look": lambda: "found"}) as caller:
        await caller.type("count")
        await asyncio.sleep(0.3)
        await caller.say(babble(400))
        await caller.until(lambda: len(caller.seen("turn.ended")) == 2, timeout=10)
    assert (await texts(rig))[-1] == "You said: Stop."


@pytest.mark.parametrize("push_to_talk", [False, True])
async def test_a_faint_yes_is_heard_right_after_the_question(rig, push_to_talk):
    await rig.start(listen=Says("Yes"), greeting="Shall I?", turn={"push_to_talk": push_to_talk})
    async with rig.caller() as caller:
        await caller.next("turn.ended")
        await asyncio.sleep(0.3)
        await caller.say(noise(150))
        await asyncio.sleep(0.2)
        await caller.end_turn()
        assert (await caller.next("turn.ended")).text == "You said: Yes"
