"""The voice gets text fit to speak. The history keeps what was written, as far as it was heard."""

import asyncio

import pytest

from stayline.protocol import commands
from stayline.providers import Speak, WordEnd
from stayline.testing import ScriptedSpeak, ScriptedThink, tone


class Timed(Speak):
    async def speak(self, text, language):
        count = len(text.split())
        yield tone(500 * count)
        for word in range(count):
            yield WordEnd(500 * (word + 1))


async def heard_of(rig, text, seconds):
    async with rig.caller():
        await rig.do(commands.Say(text=text))
        await asyncio.sleep(seconds)
        await rig.do(commands.Interrupt())
    (message,) = await rig.channel.history(rig.id)
    assert message.interrupted
    return message.content


@pytest.mark.parametrize(
    ("language", "chunks", "spoken"),
    [
        ("en", ["**Tot", "al** for order_id"], ["Total for order_id"]),
        ("es", ["Son 2", "1 €."], ["Son veintiún euros."]),
    ],
)
async def test_the_transcript_keeps_the_original(rig, language, chunks, spoken):
    voice = ScriptedSpeak()
    await rig.start(think=ScriptedThink(default=chunks), speak=voice, language=language)
    async with rig.caller() as caller:
        await caller.type("Hi")
        await caller.next("turn.ended")
    assert list(voice.texts) == spoken
    assert (await rig.history())[-1] == ("assistant", "".join(chunks))


@pytest.mark.parametrize("voice", [Timed, lambda: ScriptedSpeak(word_ms=500)])
@pytest.mark.parametrize(("seconds", "kept"), [(2.8, "Pay"), (3.4, "Pay $3.50")])
async def test_a_price_is_heard_only_once_all_of_its_words_are(rig, voice, seconds, kept):
    await rig.start(speak=voice())
    assert await heard_of(rig, "Pay $3.50 before Friday.", seconds) == kept


async def test_so_it_is_while_the_voice_is_still_making_the_clause(rig):
    class Slow(Speak):
        async def speak(self, text, language):
            for _ in text.split():
                yield tone(500)
                await asyncio.sleep(0.5)

    await rig.start(speak=Slow())
    assert await heard_of(rig, "Pay $3.50 before Friday.", 2) == "Pay"


async def test_sentences_that_were_made_but_not_played_are_not_kept(rig):
    await rig.start(speak=Timed())
    text = "One two six ten. Red tan sky sea. Cat dog hen owl."
    assert await heard_of(rig, text, 2.7) == "One two six ten. Red"


async def test_a_model_that_dies_while_reasoning_does_not_silence_the_next(rig):
    dying = ScriptedThink(default=["<think>Let me see. The price", {"error": "gone"}])
    voice = ScriptedSpeak()
    await rig.start(think=[dying, ScriptedThink(default="It costs ten.")], speak=voice)
    async with rig.caller() as caller:
        await caller.type("Hi")
        await caller.next("turn.ended")
    assert list(voice.texts) == ["It costs ten."]
