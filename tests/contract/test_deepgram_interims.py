"""Nova's and Flux's words while they are spoken, and what a call does with them."""

import asyncio

import pytest

from stayline import Agent, DeepgramSTT
from stayline.providers import Audio
from stayline.testing import ScriptedSpeak, ScriptedThink, SimulatedCaller, babble
from tests.contract.rows.deepgram import DEEPGRAM
from tests.contract.vendors import KEY, UTTERANCE, opened, until

FLUX = "flux-general-en"
both = pytest.mark.parametrize("model", ["nova-3", FLUX])
SPEECH = Audio(UTTERANCE.pcm * 6, 16_000)  # 1.2 s, which is three words.
GAP = Audio(bytes(32 * 200), 16_000)
SAID = "wait that is not what I asked you for at all"


@pytest.fixture
def vendor():
    return DEEPGRAM


@pytest.fixture
def listening(connect):
    async def listening(server, model):
        listen, interims = await opened(connect("listen", server, model=model)), []
        listen.send_interims_to(lambda *interim: interims.append(interim))
        return listen, interims

    return listening


def flushes(server):
    sent = (each for request in server.requests for each in request.messages)
    return sum(each in ({"type": "Finalize"}, {"type": "ForceEndTurn"}) for each in sent)


@both
async def test_interims_hold_all_the_words_since_the_last_flush(serve, listening, model):
    server = serve(transcripts=["One.", "a b c d e"], endpointing_ms=100)
    listen, interims = await listening(server, model)
    for audio in (UTTERANCE, GAP, SPEECH):
        listen.hear(audio)
    await until(lambda: any(text.startswith("One. a b") for text, _ in interims))
    assert await listen.flush() == "One. a b c d e"
    assert all("One. a b c d e".startswith(text) for text, _ in interims)


@both
async def test_interims_for_audio_that_was_flushed_are_dropped(serve, listening, model):
    listen, interims = await listening(serve(transcripts=["old old old", "new new new"]), model)
    listen.hear(SPEECH)
    earlier = listen.flush()
    listen.hear(SPEECH)
    await until(lambda: interims)
    assert (await earlier, await listen.flush()) == ("old old old", "new new new")
    assert {word for text, _ in interims for word in text.split()} == {"new"}
    assert not any(over for _, over in interims)


@both
async def test_only_flux_ends_a_turn(serve, listening, model):
    listen, interims = await listening(serve(endpointing_ms=100), model)
    listen.hear(UTTERANCE)
    listen.hear(GAP)
    await until(lambda: ("Hello.", model == FLUX) in interims)
    assert await listen.flush() == "Hello."
    assert sum(over for _, over in interims) == (model == FLUX)


async def test_an_end_that_the_caller_has_long_spoken_past_ends_nothing(serve, listening):
    listen, interims = await listening(
        serve(transcripts=["One.", "Two."], endpointing_ms=100), FLUX
    )
    listen.hear(Audio(UTTERANCE.pcm + GAP.pcm + SPEECH.pcm * 2, 16_000))
    await until(lambda: ("One. Two.", False) in interims)
    assert not any(over for _, over in interims)


async def talk_over(server, model, meanwhile=lambda: None):
    """The captions, and the number of flushes, by the time that the agent has given way."""
    stt = DeepgramSTT(model=model, base_url=server.base_url, api_key=KEY)
    agent = Agent(stt=stt, llm=ScriptedThink(), tts=ScriptedSpeak(), greeting="and so on " * 30)
    async with agent.create_async_session() as session, SimulatedCaller(session) as caller:
        await until(lambda: caller.heard.duration_ms > 1_200)  # Any sooner is no barge-in.
        speaking = asyncio.create_task(caller.say(babble(3_400)))
        await until(lambda: len(server.requests[0].messages) > 3)
        meanwhile()
        assert (await caller.next("turn.ended")).outcome == "interrupted"
        assert not speaking.done()
        flushed = flushes(server)
        await speaking
        captions = [event.text for event in caller.seen("user.partial")]
        assert (await caller.next("user.said")).text.startswith(SAID)
    return captions, flushed


@both
async def test_a_caller_is_captioned_and_interrupts_with_no_flush(serve, model):
    captions, flushed = await talk_over(server := serve(transcripts=SAID), model)
    assert len(set(captions)) >= 3 and all(map(SAID.startswith, captions))
    assert (flushed, flushes(server)) == (0, 1)


async def test_a_caller_can_still_interrupt_when_the_stream_is_lost(serve):
    server = serve(transcripts=SAID)
    await talk_over(server, "nova-3", server.disconnect)
