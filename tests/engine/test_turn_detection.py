"""How long the agent waits, and what it does when it has waited too little or heard nothing."""

import asyncio

import pytest

from stayline.audio.pcm import Audio
from stayline.engine.ops.captions import Cues
from stayline.protocol import commands
from stayline.providers._interfaces.stages import Listen, StreamingListen, Transcript
from stayline.sdk._session.activity import Activity
from stayline.testing import ScriptedThink, babble

LONG = "one two six ten red tan ash elm cat dog owl bee fig gum hat ink"
NOT_HEARD = "Sorry, I didn't catch that. Could you say it again?"


class Says(Listen):
    """Gives each of these in turn, however the audio was cut."""

    def __init__(self, *texts, delay_s=0):
        self.texts, self.heard, self.delay_s = list(texts), [], delay_s

    async def transcribe(self, audio, language):
        self.heard.append(audio)
        await asyncio.sleep(self.delay_s)
        return self.texts.pop(0) if len(self.texts) > 1 else self.texts[0]


async def speak(caller, *pauses_s):
    for pause_s in (*pauses_s, 0):
        await caller.say(babble(600))
        await asyncio.sleep(pause_s)


async def answered(caller, times=1):
    await caller.until(lambda: sum(e.outcome == "ok" for e in caller.seen("turn.ended")) >= times)


@pytest.mark.parametrize(
    ("text", "score", "turn", "wait_ms", "asked"),
    [
        ("I lost my card.", 0.95, {}, 400, True),
        ("I lost my card.", 0.02, {}, 800, True),
        ("I lost my card.", None, {}, 400, True),
        ("I lost my card,", 0.95, {}, 500, True),
        ("I lost my card,", None, {}, 875, True),
        ("I lost my card.", 0.02, {"smart_turn": False}, 400, False),
        ("I lost my card.", 0.02, {"adaptive": False}, 500, False),
        ("Are you open?", 0.02, {}, 400, False),
        ("I lost my.", 0.95, {}, 2_000, False),
        (Transcript("I lost my card.", 0.95), 0.02, {}, 400, False),
    ],
)
async def test_the_sound_decides_what_the_words_leave_open(
    rig, smart_turn, text, score, turn, wait_ms, asked
):
    smart_turn.score = score
    await rig.start(listen=Says(text), turn=turn)
    async with rig.caller() as caller:
        await caller.say(babble(400))
        await caller.next("reply.text")
    assert caller.latencies_ms == [pytest.approx(wait_ms + 40, abs=60)]
    assert len(smart_turn.heard) == asked


async def test_smart_turn_hears_the_same_pause_however_slow_the_recogniser(rig, smart_turn):
    smart_turn.score = 0.02
    for delay_s in (0, 0.6):
        await rig.start(listen=Says("I lost my card.", delay_s=delay_s))
        async with rig.caller() as caller:
            await caller.say(babble(400))
            await caller.next("reply.text")
        assert caller.latencies_ms[0] > 750
    quick, slow = smart_turn.heard
    assert abs(quick.duration_ms - slow.duration_ms) <= 32


@pytest.mark.parametrize(
    ("greeting", "parts"),
    [
        ("", ["It's maria dot lopez.", "at gmail.", "dot com."]),
        ("", ["March 5th.", "1980."]),
        ("What is your phone number?", ["41.", "22.", "68.", "4474."]),
    ],
)
async def test_a_value_that_is_dictated_in_parts_is_one_turn(rig, smart_turn, greeting, parts):
    smart_turn.score = 0.99
    texts = [" ".join(parts[: count + 1]) for count in range(len(parts))]
    await rig.start(listen=Says(*texts), greeting=greeting)
    async with rig.caller() as caller:
        await answered(caller, bool(greeting))
        await speak(caller, *[0.7] * (len(parts) - 1))
        assert not caller.seen("user.said")
        await answered(caller, 1 + bool(greeting))
    assert (await rig.history())[-2:] == [
        ("user", texts[-1]),
        ("assistant", f"You said: {texts[-1]}"),
    ]


@pytest.mark.parametrize(
    ("pause_s", "false_start"), [(0.5, []), (1.0, [("assistant", "one two six")])]
)
async def test_after_a_pause_that_looked_like_an_end_both_parts_are_one_turn(
    rig, pause_s, false_start
):
    think = ScriptedThink({"Brown": "Hello, Pat."}, default=LONG, delay_ms=400)
    await rig.start(listen=Says("Hi.", "My name is Pat Brown."), think=think)
    async with rig.caller() as caller:
        await caller.say(babble(600))
        await asyncio.sleep(pause_s)
        speaking = asyncio.create_task(caller.say(babble(600)))
        await asyncio.sleep(0.2)
        quiet_at_ms = caller.heard.duration_ms
        await speaking
        assert caller.heard.duration_ms == quiet_at_ms
        ended = await caller.next("turn.ended")
    whole = ("user", "Hi. My name is Pat Brown.")
    assert await rig.history() == [*false_start, whole, ("assistant", "Hello, Pat.")]
    assert [(m.role, m.content) for m in think.prompts[-1].messages] == [*false_start, whole]
    assert (ended.turn, ended.outcome, ended.text) == (1, "ok", "Hello, Pat.")
    assert len(await rig.events("turn.started")) == 1


async def test_three_parts_are_one_turn_too(rig):
    listen = Says("Hi!", "It's Pat!", "I lost my card!")
    await rig.start(listen=listen, think=ScriptedThink(delay_ms=3_000))
    async with rig.caller() as caller:
        await speak(caller, 0.8, 0.8)
        await answered(caller)
    whole = "Hi! It's Pat! I lost my card!"
    assert await rig.history() == [("user", whole), ("assistant", f"You said: {whole}")]


@pytest.mark.parametrize(
    ("reply", "pause_s"),
    [(LONG, 2.0), ("Which day? " + LONG, 1.0), ([{"tool": "look"}, LONG], 1.0)],
    ids=["much was heard", "a question was heard", "a tool has run"],
)
async def test_speech_that_answers_the_reply_is_a_turn_of_its_own(rig, reply, pause_s):
    think = ScriptedThink({"Book": reply}, default="Done.")
    tools = [{"name": "look", "executor": "caller"}]
    await rig.start(listen=Says("Book it!", "Monday!"), think=think, tools=tools)
    async with rig.caller(tools={"look": lambda: "found"}) as caller:
        await speak(caller, pause_s)
        await answered(caller)
    assert [text for role, text in await rig.history() if role == "user"] == ["Book it!", "Monday!"]


async def test_the_first_part_is_kept_if_the_rest_never_becomes_a_turn(rig):
    await rig.start(listen=Says("Hi!", "My name is"), think=ScriptedThink(default=LONG))
    async with rig.caller() as caller:
        await speak(caller, 0.5)
        await asyncio.sleep(0.5)
        await rig.do(commands.Stop())
    assert [text for role, text in await rig.history() if role == "user"] == ["Hi!", "My name is"]


async def test_a_caller_who_was_cut_off_is_given_longer_for_a_while(rig):
    await rig.start(listen=Says("I lost my card."), think=ScriptedThink(default="I see it."))
    async with rig.caller() as caller:
        await speak(caller, 0.7)
        await answered(caller)
        assert len(caller.seen("user.said")) == 2
        await speak(caller, 0.7)
        await answered(caller, 2)
        assert len(caller.seen("user.said")) == 3
        for count in range(3, 13):
            await speak(caller)
            await answered(caller, count)
    assert caller.latencies_ms[-1] == pytest.approx(440, abs=60)


async def test_gaps_between_words_are_not_each_recognised(rig):
    await rig.start(listen=(listen := Says("and", "Are you open?")))
    gap = bytes(2 * 16 * 110)
    async with rig.caller() as caller:
        await caller.say(Audio(gap.join([babble(400).pcm] * 6), 16_000))
        await answered(caller)
    assert len(listen.heard) == 2


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        ({}, NOT_HEARD),
        ({"language": "es"}, "Perdone, no le he entendido. ¿Puede repetirlo?"),
        ({"not_heard_message": "Pardon?"}, "Pardon?"),
    ],
)
async def test_clear_speech_with_no_transcript_is_not_met_with_silence(rig, agent, expected):
    await rig.start(listen=Says(""), think=(think := ScriptedThink()), **agent)
    async with rig.caller() as caller:
        await caller.say(babble(1_200))
        await answered(caller)
    assert await rig.history() == [("assistant", expected)] and not think.prompts


@pytest.mark.parametrize(("text", "length_ms"), [("", 400), ("Umm.", 1_200)])
async def test_a_cough_or_a_hum_gets_no_apology(rig, text, length_ms):
    await rig.start(listen=Says(text))
    async with rig.caller() as caller:
        await caller.say(babble(length_ms))
        await asyncio.sleep(5)
    assert not await rig.events("turn.started")


class Interims(StreamingListen):
    """Reports a word for each 300 ms that it hears."""

    gives_interims = True

    def __init__(self, text, ends_after=None):
        self.words, self.ends_after, self.heard_ms, self.flushes = text.split(), ends_after, 0, 0

    @property
    def text(self):
        return " ".join(self.words[: self.heard_ms // 300])

    def hear(self, audio):
        self.heard_ms += audio.duration_ms
        over = self.text == self.ends_after
        asyncio.get_running_loop().call_soon(lambda: self.interim(self.text, end_of_turn=over))

    def flush(self):
        (words := asyncio.Future()).set_result(self.text)
        self.flushes += bool(self.heard_ms)
        self.words, self.heard_ms = self.words[self.heard_ms // 300 :], 0
        return words

    async def transcribe(self, audio, language):
        raise AssertionError("the stream did not fail")


async def test_interim_words_are_captions_and_interrupt_before_any_pause(rig):
    listen = Interims("Yeah wait that is wrong")
    await rig.start(listen=listen, think=ScriptedThink({"count": LONG}))
    async with rig.caller() as caller:
        await caller.type("count")
        await asyncio.sleep(1.5)
        speaking = asyncio.create_task(caller.say(babble(2_500)))
        await asyncio.sleep(0.8)
        assert [event.outcome for event in caller.seen("turn.ended")] == ["interrupted"]
        assert [event.text for event in caller.seen("user.partial")][:2] == ["Yeah", "Yeah wait"]
        await speaking
        await answered(caller)
    assert (await rig.history())[-2] == ("user", "Yeah wait that is wrong") and listen.flushes == 1


async def test_a_long_noise_is_told_from_words_with_no_flush(rig):
    await rig.start(listen=(listen := Interims("")), think=ScriptedThink({"count": LONG}))
    async with rig.caller() as caller:
        await caller.type("count")
        await asyncio.sleep(0.5)
        noise = asyncio.create_task(caller.say(babble(2_500)))
        await asyncio.sleep(1)
        paused_at_ms = caller.heard.duration_ms
        await asyncio.sleep(1.2)
        assert caller.heard.duration_ms > paused_at_ms and not listen.flushes
        await noise


async def test_a_recognisers_own_end_of_turn_ends_the_wait(rig):
    await rig.start(listen=Interims("send it to", ends_after="send it to"))
    async with rig.caller() as caller:
        await caller.say(babble(860))
        await caller.next("reply.text")
    assert caller.latencies_ms[0] < 400


def at_rest_after(events):
    activity = Activity()
    return [activity.notice(event) or activity.at_rest for event in events]


async def test_a_turn_in_two_parts_comes_to_rest_and_each_part_has_its_own_caption(rig):
    think = ScriptedThink({"Brown": "Hello, Pat."}, default=LONG)
    await rig.start(listen=Says("Hi!", "It's Pat Brown!"), think=think)
    async with rig.caller() as caller:
        await speak(caller, 1.0)
        await answered(caller)
    assert at_rest_after(caller.events)[-1]
    cues = Cues()
    for event in await rig.events():
        cues.add(event)
    _, *lines = await cues.as_web_vtt([])
    assert [(line[7:11], line.split(">")[-1].strip()) for line in lines] == [
        ("00.1", "Hi!"),
        ("01.0", "one two six"),
        ("01.7", "It's Pat Brown!"),
        ("02.6", "Hello, Pat."),
    ]


@pytest.mark.parametrize(("stop", "pause_s"), [(".", 1.3), ("?", 1.3), ("!", 1.0)])
async def test_a_card_number_in_two_parts_is_masked_once_it_is_one(rig, stop, pause_s):
    listen = Says(f"4242 4242{stop}", "4242 4242.")
    await rig.start(listen=listen, think=ScriptedThink(default=LONG))
    async with rig.caller() as caller:
        await speak(caller, pause_s)
        await answered(caller)
    assert (await rig.history())[-2] == ("user", f"4242 4242{stop} [masked].")


async def test_a_call_is_not_at_rest_before_its_apology(rig):
    await rig.start(listen=Says(""))
    async with rig.caller() as caller:
        await caller.say(babble(1_200))
        await answered(caller)
    types = [event.type for event in caller.events]
    assert not any(at_rest_after(caller.events)[types.index("user.speaking") : -1])
    (started,) = await rig.events("turn.started")
    assert started.spoke_until_ms - started.spoke_from_ms == pytest.approx(1_150, abs=100)


async def test_a_television_gets_three_apologies_and_words_start_the_count_again(rig):
    await rig.start(listen=(listen := Says("")), think=ScriptedThink(default="Hello."))
    async with rig.caller() as caller:
        for text in ("", "", "", "", "", "Hi!", ""):
            listen.texts = [text]
            await caller.say(babble(1_200))
            await asyncio.sleep(4)
    said = [text for _, text in await rig.history()]
    assert said == [*[NOT_HEARD] * 3, "Hi!", "Hello.", NOT_HEARD]


async def test_an_apology_does_not_start_the_reminders_again(rig):
    await rig.start(listen=Says(""), reminder={"after": 3, "times": 1})
    async with rig.caller() as caller:
        await answered(caller)
        await caller.say(babble(1_200))
        await asyncio.sleep(12)
    assert [turn.cause for turn in await rig.events("turn.started")] == ["silence", "voice"]


@pytest.mark.parametrize("between", ["apology", "reminder"])
async def test_a_question_still_stands_after_an_apology_or_a_reminder(rig, between):
    listen, greeting = Says(""), "What is your phone number?"
    await rig.start(listen=listen, greeting=greeting, reminder={"after": 3})
    async with rig.caller() as caller:
        await answered(caller)
        if between == "apology":
            await caller.say(babble(1_200))
        await answered(caller, 2)
        listen.texts = ["41."]
        await speak(caller)
        await answered(caller, 3)
    assert caller.seen("turn.ended")[-1].latency_ms > 1_500


async def test_interim_words_that_follow_a_long_noise_are_heard_to_their_end(rig):
    listen = Interims("")
    listen.words = [""] * 6 + LONG.split()
    await rig.start(listen=listen, think=ScriptedThink({"count": f"{LONG} {LONG}"}))
    async with rig.caller() as caller:
        await caller.type("count")
        await asyncio.sleep(1.5)
        await caller.say(babble(6_000))
        assert [event.speaking for event in caller.seen("user.speaking")] == [True]
