import asyncio

import numpy as np
import pytest

from stayline.audio.convert import convert
from stayline.audio.pcm import Audio
from stayline.protocol import commands
from stayline.protocol.specs import AudioFormat
from stayline.providers import Speak
from stayline.sdk._channel import Inbox
from stayline.testing import ScriptedListen, ScriptedSpeak, ScriptedThink, babble, tone
from tests.programs import spoken

LONG = "One two six ten. Red tan ash elm. Cat dog owl bee."  # Three sentences of 0.8 s.


async def test_two_spoken_turns_after_a_greeting(rig):
    await rig.start(
        greeting="Hi {{name}}.",
        listen=ScriptedListen(["A table.", "For two."]),
        session={"variables": {"name": "there"}},
    )
    async with rig.caller() as caller:
        await caller.next("turn.ended")
        for _ in range(2):
            await caller.say()
            ended = await caller.next("turn.ended")
    assert await rig.history() == [
        ("assistant", "Hi there."),
        ("user", "A table."),
        ("assistant", "You said: A table."),
        ("user", "For two."),
        ("assistant", "You said: For two."),
    ]
    assert caller.heard.duration_ms == 10 * 200
    assert ended.outcome == "ok" and abs(ended.latency_ms - caller.latencies_ms[-1]) < 100


async def test_work_overlaps_the_silence_wait_and_makes_no_sound_before_it_ends(rig):
    await rig.start(
        listen=ScriptedListen(delay_ms=300),
        think=ScriptedThink(delay_ms=200),
        speak=ScriptedSpeak(delay_ms=100),
        turn={"silence_ms": 800, "adaptive": False},
    )
    async with rig.caller() as caller:
        await caller.say()
        ended = await caller.next("turn.ended")
    assert 780 <= caller.latencies_ms[0] <= 900
    assert (ended.stages_ms["think"], ended.stages_ms["speak"]) == (200, 100)


async def test_the_first_clause_is_heard_while_the_model_is_still_writing(rig):
    await rig.start(think=ScriptedThink(default=["Well, let", {"wait_ms": 5_000}, " me see."]))
    async with rig.caller() as caller:
        await caller.type("Hi")
        await asyncio.sleep(1)
        assert await rig.history() == [("user", "Hi"), ("assistant", "Well,")]
        assert (await caller.next("turn.ended")).text == "Well, let me see."


async def test_a_draft_is_thrown_away_when_the_user_goes_on(rig):
    think = ScriptedThink(default=["Booking.", {"tool": "book"}])
    await rig.start(think=think, tools=[{"name": "book"}], turn={"silence_ms": 1_000})
    async with rig.caller() as caller:
        await caller.say()
        await asyncio.sleep(0.6)
        assert len(think.prompts) == 1
        await caller.say(babble(2_000))
        assert caller.heard.pcm == b"" and await rig.events("turn.started", "tool.started") == []
        await caller.next("tool.started")
    assert len(await rig.events("user.said")) == 1


@pytest.mark.parametrize("reports_playback", [True, False])
async def test_barge_in_stops_the_reply_and_history_keeps_what_was_heard(rig, reports_playback):
    think = ScriptedThink({"first": LONG})
    await rig.start(think=think, listen=ScriptedListen(["Stop."]))
    async with rig.caller(reports_playback=reports_playback) as caller:
        await caller.type("first")
        await asyncio.sleep(1.2)
        await caller.say()
        assert 1_200 < caller.heard.duration_ms < 1_450
        assert (await caller.next("turn.ended")).outcome == "interrupted"
        await caller.next("turn.ended")
    _, cut, *rest = await rig.channel.history(rig.id)
    assert (cut.content, cut.interrupted) == ("One two six ten. Red tan", True)
    assert [m.content for m in rest] == ["Stop.", "You said: Stop."]
    assert [m.content for m in think.prompts[-1].messages] == ["first", cut.content, "Stop."]


async def test_a_cough_pauses_the_reply_and_it_goes_on_from_the_same_place(rig):
    await rig.start(think=ScriptedThink(default=LONG), listen=ScriptedListen([""]))
    async with rig.caller() as caller:
        await caller.type("Hi")
        await asyncio.sleep(0.5)
        await caller.say(babble(400))
        ended = await caller.next("turn.ended")
    assert caller.seen("audio.clear") and (ended.outcome, ended.text) == ("ok", LONG)
    assert caller.heard.pcm == tone(800).pcm * 3


async def test_silence_and_noise_make_no_turn(rig):
    await rig.start()
    noise = Audio.from_floats(np.random.default_rng(1).normal(0, 0.1, 48_000), 16_000)
    async with rig.caller() as caller:
        for sound in (Audio(bytes(64_000), 16_000), noise):
            await caller.say(sound)
        await asyncio.sleep(2)
    assert await rig.history() == []


async def test_a_voice_that_ignores_cancellation_is_never_heard(rig):
    class Stubborn(Speak):
        async def speak(self, text, language):
            yield tone(200)
            try:
                await asyncio.sleep(5)
            except asyncio.CancelledError:
                yield tone(3_000)

    await rig.start(speak=Stubborn())
    async with rig.caller() as caller:
        await rig.do(commands.Say(text="Hello."))
        await asyncio.sleep(1)
        await rig.do(commands.Interrupt())
        await asyncio.sleep(5)
    assert caller.heard.duration_ms == 200


@pytest.mark.parametrize("encoding", ["pcm16", "float32", "mulaw", "alaw"])
@pytest.mark.parametrize("sample_rate", [8_000, 22_050, 48_000])
async def test_every_format_works_both_ways(rig, encoding, sample_rate):
    await rig.start()
    async with rig.caller(audio=AudioFormat(encoding=encoding, sample_rate=sample_rate)) as caller:
        await caller.say()
        assert (await caller.next("turn.ended")).text == "You said: Hello."
    heard = caller.heard.floats()
    loudest_hz = np.abs(np.fft.rfft(heard)).argmax() * sample_rate / len(heard)
    assert caller.heard.duration_ms == pytest.approx(600, abs=2)
    assert loudest_hz == pytest.approx(400, abs=5)


@pytest.mark.parametrize("size", [1, 333, 9_999, 10**6])
async def test_chunks_of_any_size_give_one_turn_even_if_the_audio_then_stops(rig, size):
    await rig.start()
    source = AudioFormat(sample_rate=24_000)
    speech = convert(babble(1_500).pcm, AudioFormat(), source)
    link = await rig.channel.connect(rig.id, commands.Hello(audio_in=source), Inbox())
    for start in range(0, len(speech), size):
        link.send(speech[start : start + size])
        if start % 4_800 < size:
            await asyncio.sleep(max(size, 4_800) / 48_000)
    await asyncio.sleep(5)
    assert await rig.history() == [("user", "Hello."), ("assistant", "You said: Hello.")]


async def test_output_is_paced_and_synthesis_does_not_run_far_ahead(rig):
    speak = ScriptedSpeak()
    await rig.start(think=ScriptedThink(default="One two three four five. " * 60), speak=speak)
    inbox, chunks = Inbox(), []
    inbox.send_audio = chunks.append
    await rig.channel.connect(rig.id, commands.Hello(audio_out=AudioFormat()), inbox)
    await rig.do(commands.Think(text="Hi"))
    await asyncio.sleep(2)
    assert [chunk.offset_ms for chunk in chunks] == list(range(0, 100 * len(chunks), 100))
    assert 21 <= len(chunks) <= 23 and len(speak.texts) < 15


async def test_a_long_turn_is_recognised_in_parts(rig):
    lengths = []

    class Counting(ScriptedListen):
        async def transcribe(self, audio, language):
            lengths.append(audio.duration_ms)
            return "part"

    await rig.start(listen=Counting())
    async with rig.caller() as caller:
        await caller.say(spoken("I would like a table for two, by the window, " * 8))
        said = await caller.next("user.said")
    assert said.text.count("part") > 1 and max(lengths) < 11_000


async def test_markup_is_kept_in_the_history_and_not_spoken(rig):
    speak = ScriptedSpeak()
    await rig.start(think=ScriptedThink(default=["**Tot", "al** for order_id"]), speak=speak)
    async with rig.caller() as caller:
        await caller.type("Hi")
        assert (await caller.next("turn.ended")).text == "**Total** for order_id"
    assert list(speak.texts) == ["Total for order_id"]


async def test_a_text_only_session_opens_no_speech_provider(rig):
    unusable = {"provider": "local", "model": "/no/such/model"}
    await rig.start(text_only=True, listen=unusable, greeting="Hello.")
    await asyncio.sleep(1)
    await rig.do(commands.Think(text="Hi"))
    await asyncio.sleep(1)
    assert await rig.history() == [
        ("assistant", "Hello."),
        ("user", "Hi"),
        ("assistant", "You said: Hi"),
    ]
    assert [stage.role for stage in (await rig.channel.info(rig.id)).stages] == ["think"]


async def test_text_that_is_sent_before_the_greeting_is_heard_waits_for_it(rig):
    await rig.start(greeting=LONG, speak=ScriptedSpeak(delay_ms=500))
    async with rig.caller() as caller:
        await caller.type("Hi")
        for _ in range(2):
            await caller.next("turn.ended")
    assert await rig.history() == [
        ("assistant", LONG),
        ("user", "Hi"),
        ("assistant", "You said: Hi"),
    ]


async def test_text_interrupts_a_greeting_that_is_being_heard(rig):
    await rig.start(greeting=LONG)
    async with rig.caller() as caller:
        await asyncio.sleep(1)
        await caller.type("Hi")
        assert (await caller.next("turn.ended")).outcome == "interrupted"


async def test_a_caller_who_comes_back_hears_the_rest(rig):
    await rig.start(think=ScriptedThink(default=LONG))
    async with rig.caller() as first:
        await first.type("Hi")
        await asyncio.sleep(1)
    await asyncio.sleep(5)
    async with rig.caller(audio=AudioFormat(encoding="mulaw", sample_rate=8_000)) as second:
        assert (await second.next("turn.ended")).text == LONG
    assert first.heard.duration_ms + second.heard.duration_ms == pytest.approx(2_400, abs=20)


async def test_a_second_caller_displaces_the_first(rig):
    await rig.start()
    async with rig.caller() as first, rig.caller() as second:
        assert (await first.next("closed")).reason == "displaced"
        await second.say()
        assert (await second.next("turn.ended")).outcome == "ok"


async def test_a_caller_who_comes_back_much_later_is_still_answered(rig):
    await rig.start(think=ScriptedThink(delay_ms=1_000))
    async with rig.caller() as first:
        await first.type("Hi")
    await asyncio.sleep(60)
    async with rig.caller() as second:
        assert (await second.next("turn.ended")).text == "You said: Hi"


async def test_a_user_who_talks_on_over_an_announcement_interrupts_it(rig):
    await rig.start()
    async with rig.caller() as caller:
        speaking = asyncio.create_task(caller.say(babble(2_000)))
        await asyncio.sleep(0.6)
        await rig.do(commands.Say(text=LONG * 5))
        await speaking
        assert (await caller.next("turn.ended")).outcome == "interrupted"


async def test_end_turn_does_not_wait_for_silence_and_loses_no_audio(rig):
    await rig.start(turn={"silence_ms": 10_000})
    link = await rig.channel.connect(rig.id, commands.Hello(audio_in=AudioFormat()), Inbox())
    link.send(babble(2_000).pcm)
    link.send(commands.EndTurn())
    await asyncio.sleep(1)
    assert await rig.history() == [("user", "Hello."), ("assistant", "You said: Hello.")]


async def test_words_heard_from_a_clause_that_is_still_being_made_are_kept(rig):
    class Slow(Speak):
        async def speak(self, text, language):
            for _ in text.split():
                yield tone(300)
                await asyncio.sleep(0.3)

    await rig.start(speak=Slow())
    async with rig.caller():
        await rig.do(commands.Say(text="one two six ten red tan ash elm"))
        await asyncio.sleep(1.05)
        await rig.do(commands.Interrupt())
    assert await rig.history() == [("assistant", "one two six")]
