"""Nova and Flux as streams. What `transcribe` shares with other vendors is tested with them."""

import asyncio
import gc

import pytest

from stayline import Agent, DeepgramSTT, DeepgramTTS
from stayline.protocol.errors import InvalidRequest, ProviderError
from stayline.providers import Audio, Prompt
from stayline.providers._vendors.deepgram import stream
from stayline.testing import ScriptedThink, SimulatedCaller, babble
from tests.contract.rows.deepgram import DEEPGRAM
from tests.contract.vendors import KEY, OPENAI, UTTERANCE, opened

FLUX = "flux-general-en"
both = pytest.mark.parametrize("model", ["nova-3", FLUX])


@pytest.fixture
def vendor():
    return DEEPGRAM


def audio_in(request):
    return b"".join(message for message in request.messages if isinstance(message, bytes))


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


def say(listen, *parts):
    for part in parts or [UTTERANCE]:
        listen.hear(part)
    return listen.flush()


@both
async def test_overlapping_flushes_each_get_their_own_words(serve, connect, model):
    server = serve(transcripts=["One.", "Two.", "", "Four."])
    listen = await opened(connect("listen", server, model=model))
    one, two, nothing, cough, four = (
        say(listen),
        say(listen),
        listen.flush(),
        say(listen),
        say(listen),
    )
    two.cancel()
    quiet = say(listen, Audio(bytes(64), 16_000))
    assert await asyncio.gather(one, nothing, cough, four, quiet) == ["One.", "", "", "Four.", ""]
    [request] = server.requests
    assert audio_in(request).count(UTTERANCE.pcm) == 4


@both
@pytest.mark.parametrize("pause_ms", [0, 100, 120, 600])
async def test_what_the_vendor_ends_by_itself_is_kept(serve, connect, model, pause_ms):
    server = serve(transcripts=["One,", "two.", "Three.", "Four."], endpointing_ms=100)
    listen = await opened(connect("listen", server, model=model))
    gap, pause = (Audio(bytes(32 * ms), 16_000) for ms in (200, pause_ms))
    flushes = say(listen, UTTERANCE, gap, UTTERANCE, pause), say(listen), say(listen)
    assert await asyncio.gather(*flushes) == ["One, two.", "Three.", "Four."]


async def test_flux_says_how_sure_it_was_before_the_end_was_forced(serve, connect):
    server = serve(transcripts=["My number is", "That is all.", "And"])
    listen = await opened(connect("listen", server, model=FLUX))
    heard = [await say(listen), await say(listen), await listen.transcribe(UTTERANCE, "en")]
    assert [words.finished for words in heard] == [0.1, 0.9, 0.1]


async def test_an_end_that_flux_found_itself_counts_and_nova_claims_nothing(serve, connect):
    server = serve(transcripts="So", endpointing_ms=100)
    assert (await say(await opened(connect("listen", server, model=FLUX)))).finished == 1
    assert type(await say(await opened(connect("listen", server)))) is str


@both
async def test_telephone_audio_is_sent_as_it_is(serve, connect, model):
    server, audio = serve(), UTTERANCE.resampled(8_000)
    assert await say(await opened(connect("listen", server, model=model)), audio) == "Hello."
    assert server.requests[-1].body["sample_rate"] == ["8000"]
    assert audio_in(server.requests[-1]).startswith(audio.pcm)


@both
async def test_a_flush_fails_if_some_of_its_audio_was_lost(serve, connect, model):
    server = serve()
    listen = await opened(connect("listen", server, model=model))
    listen.hear(UTTERANCE)
    await until(lambda: audio_in(server.requests[0]))
    server.disconnect()
    await until(lambda: len(server.requests) == 2)
    with pytest.raises(ProviderError, match="closed the connection"):
        await say(listen)
    assert await say(listen) == "Hello."
    assert audio_in(server.requests[1]).count(UTTERANCE.pcm) == 1


@both
async def test_a_stall_costs_the_connection_even_if_nobody_waits(
    serve, connect, model, monkeypatch
):
    monkeypatch.setattr(stream, "STALL_S", 0.5)
    server = serve(transcripts=["Lost.", "Found."])
    listen = await opened(connect("listen", server, model=model))
    server.fail("stall", times=1)
    say(listen).cancel()
    assert await say(listen) == "Found."
    assert len(server.requests) == 2


async def test_failures_that_nobody_awaits_are_not_logged(serve, connect, caplog):
    server = serve()
    server.fail("refuse", times=1)
    listen = connect("listen", server)
    say(listen)
    await say(listen)
    unanswered = say(listen)
    await listen.close()
    assert unanswered.done()
    del unanswered
    gc.collect()
    assert "never retrieved" not in caplog.text


@both
async def test_an_idle_connection_is_kept_alive(serve, connect, model, monkeypatch):
    monkeypatch.setattr(stream, "KEEP_ALIVE_S", 0.01)
    server = serve()
    listen = await opened(connect("listen", server, model=model))
    [request] = server.requests
    await until(lambda: len(request.messages) > 2)
    # Nova is sent one frame first, since a socket that has had no audio may be closed regardless.
    alive = [bytes(2_560)] if model == FLUX else [bytes(640), *[{"type": "KeepAlive"}] * 2]
    assert request.messages[: len(alive)] == alive
    assert await say(listen) == "Hello."


@pytest.mark.parametrize(
    ("model", "term", "kept"),
    [
        ("nova-3", "{}", 200),
        ("nova-3", "SKU-{:05}", 150),
        (FLUX, "{:0255}", 5),
        ("nova-2", "{}", 100),
    ],
)
async def test_keyterms_past_the_limit_are_left_out_with_a_warning(
    serve, caplog, model, term, kept
):
    server, terms = serve(), [term.format(n) for n in range(200)]
    where = {"base_url": server.base_url, "api_key": KEY}
    stages = {"stt": DeepgramSTT(model=model, **where), "tts": DeepgramTTS(**where)}
    agent = Agent(llm=ScriptedThink(), keyterms=terms, **stages)
    async with agent.create_async_session() as session, SimulatedCaller(session) as caller:
        await caller.say(babble(400))
        assert (await caller.next("turn.ended")).text == "You said: Hello."
    query = [request for request in server.requests if request.role == "listen"][-1].body
    assert (query.get("keyterm") or query["keywords"]) == terms[:kept]
    assert (f"first {kept} of the agent's 200 keyterms" in caplog.text) == (kept < 200)


@both
async def test_a_connection_closed_for_idling_is_replaced(serve, connect, model):
    server = serve(idle_s=0.02)
    await opened(connect("listen", server, model=model))
    await until(lambda: len(server.requests) > 1)


@pytest.mark.parametrize(
    ("options", "language", "expected"),
    [
        ({}, "es-MX", {"language": ["es"], "punctuate": ["true"], "keyterm": ["A&b=c"]}),
        ({"smart_format": True}, "en-gb", {"language": ["en-GB"], "smart_format": ["true"]}),
        ({"model": "nova-2", "language": "multi"}, "en", {"language": ["multi"], "keyterm": None}),
        ({"model": FLUX, "eot_threshold": 1}, "en", {"eot_threshold": ["1.0"], "language": None}),
        ({"model": "flux-general-multi"}, "fr-CA", {"language_hint": ["fr"], "keyterm": ["A&b=c"]}),
        (
            {"extra": {"tag": ["a b", 7], "numerals": True, "punctuate": None}},
            "en",
            {"tag": ["a b", "7"], "numerals": ["true"], "punctuate": None},
        ),
    ],
)
async def test_the_query(serve, connect, options, language, expected):
    server = serve()
    listen = connect("listen", server, base_url=f"{server.base_url}/v1/", **options)
    await listen.open(Prompt("", language=language, keyterms=("A&b=c",)))
    assert {name: server.requests[0].body.get(name) for name in expected} == expected


async def test_what_a_model_cannot_do_is_refused_by_name(serve, connect):
    server = serve()
    for name, options in {
        "eot_timeout_ms": {"eot_timeout_ms": 500},
        "smart_format": {"model": FLUX, "smart_format": True},
        "language_hints": {"model": FLUX, "language_hints": ["fr"]},
        "encoding": {"extra": {"encoding": "opus"}},
    }.items():
        with pytest.raises(InvalidRequest, match=name):
            connect("listen", server, **options)
    with pytest.raises(ProviderError, match="flux-general-multi"):
        await connect("listen", server, model=FLUX).open(Prompt("", language="fr"))
    assert server.requests == []


@pytest.mark.parametrize("vendor", [OPENAI])
async def test_a_model_without_keywords_gets_keyterms_in_its_prompt(serve, connect):
    server = serve()
    listen = connect("listen", server, model="whisper-1", prompt="A bank.")
    await listen.open(Prompt("", keyterms=("IBAN", "Zoë")))
    await listen.transcribe(UTTERANCE, "en")
    assert server.requests[0].body["prompt"] == "A bank. IBAN, Zoë."
    assert "keywords" not in server.requests[0].body


@pytest.mark.parametrize(
    ("model", "voice"), [("nova-3", "aura-2-luna-en"), (FLUX, "flux-haley-en")]
)
async def test_a_call_loses_no_audio_when_its_connection_is_cut(serve, model, voice):
    server = serve(transcripts=["Hi.", "Still here."], api_key=KEY, ms_per_char=5)
    where = {"base_url": server.base_url, "api_key": KEY}
    agent = Agent(
        stt=DeepgramSTT(model=model, **where),
        llm=ScriptedThink(),
        tts=DeepgramTTS(model=voice, **where),
    )
    async with agent.create_async_session() as session, SimulatedCaller(session) as caller:
        await caller.say(babble(600))
        assert (await caller.next("turn.ended")).text == "You said: Hi."
        assert caller.heard.duration_ms > 0
        [first] = [request for request in server.requests if request.role == "listen"]
        before = len(audio_in(first))

        speaking = asyncio.create_task(caller.say(babble(1_000)))
        await until(lambda: len(audio_in(first)) > before + 6_400)
        server.disconnect()
        await speaking
        assert (await caller.next("turn.ended")).text == "You said: Still here."
    again = max((audio_in(each) for each in server.requests if each is not first), key=len)
    assert audio_in(first)[before : before + 6_400] in again
    assert len(again.strip(b"\0")) > 0.9 * len(babble(1_000).pcm)
