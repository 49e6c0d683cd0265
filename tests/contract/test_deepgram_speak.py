"""Aura's limits, and clauses that share a connection."""

import asyncio

import pytest

from stayline import DeepgramTTS
from stayline.protocol.errors import InvalidRequest
from stayline.providers import Prompt, ProviderError
from stayline.providers._vendors.deepgram import voice
from stayline.providers._vendors.deepgram.allowance import Allowance
from tests.contract.rows.deepgram import DEEPGRAM
from tests.contract.test_deepgram_listen import until
from tests.contract.vendors import KEY, opened

both = pytest.mark.parametrize("model", ["aura-2-thalia-en", "flux-haley-en"])


@pytest.fixture
def vendor():
    return DEEPGRAM


async def said(speak, text):
    return b"".join([audio.pcm async for audio in speak.speak(text, "en")])


@pytest.mark.parametrize(
    ("model", "taken", "refused"),
    [(None, (0.7, 1.13, 1.5), (0.6, 2)), ("flux-haley-en", (0.5, 1.15, 1.5), (0.45, 1.13, 2))],
)
async def test_only_a_speed_that_the_voice_has_is_accepted(serve, connect, model, taken, refused):
    server = serve()
    for speed in taken:
        assert await said(connect("speak", server, model=model, speed=speed), "Hi.")
    for speed in refused:
        with pytest.raises(InvalidRequest, match="speed"):
            DeepgramTTS(model=model, speed=speed)
        with pytest.raises(ProviderError, match="SPEED_"):
            await opened(connect("speak", server, model=model, extra={"speed": speed}))


@pytest.mark.parametrize(("language", "model"), [("es", "flux-haley-en"), ("fi", None)])
async def test_an_english_voice_refuses_another_language(serve, connect, language, model):
    speak = connect("speak", serve(), spoken=language, model=model)
    with pytest.raises(ProviderError, match=f"speaks English, not '{language}'"):
        await speak.open(Prompt("", language=language))


@both
async def test_clauses_at_once_share_a_connection_and_do_not_mix(serve, connect, model):
    server = serve()
    speak = await opened(connect("speak", server, model=model, sample_rate=8_000, speed=1.2))
    texts = ["Yes.", "That is a longer clause. " * 3 + "Done.", "No, thanks."]
    expected = [server.speech(text, 8_000).pcm for text in texts]
    assert await asyncio.gather(*(said(speak, text) for text in texts)) == expected
    [request] = server.requests
    assert request.body["speed"] == ["1.2"]


@both
async def test_a_stalled_clause_does_not_hold_up_the_next(serve, connect, model):
    server = serve()
    speak = await opened(connect("speak", server, model=model))
    server.fail("stall_midway", times=1)
    stream = speak.speak("This one is never finished.", "en")
    await anext(stream)
    await stream.aclose()
    assert await said(speak, "Go on.") == server.speech("Go on.").pcm


@pytest.mark.parametrize(("limit", "flushes"), [(20, 20), (3, 4)])
async def test_speech_goes_on_past_the_limit_on_flushes(serve, connect, limit, flushes):
    server = serve(flushes_per_minute=limit, api_key=KEY)
    speak = await opened(connect("speak", server, sample_rate=16_000))
    for _ in range(23):
        assert await said(speak, "Yes.") == server.speech("Yes.", 16_000).pcm
    assert sum(each.messages.count({"type": "Flush"}) for each in server.requests) == flushes


def test_the_allowance_comes_back():
    allowance = Allowance()
    assert allowance.take(2_000, now=0)
    assert not allowance.take(500, now=59)
    assert allowance.take(500, now=70)


async def test_a_long_text_is_split_between_words(serve, connect):
    server = serve(ms_per_char=1)
    assert await said(await opened(connect("speak", server)), "A word. " * 600)
    messages = [m for each in server.requests for m in each.messages or [each.body]]
    words = " ".join(message.get("text", "") for message in messages).split()
    assert sorted(words) == sorted(["A", "word."] * 600)


async def test_an_old_connection_is_replaced_between_clauses(serve, connect, monkeypatch):
    monkeypatch.setattr(voice, "RENEW_AFTER_S", 0)
    monkeypatch.setattr(voice, "AGE_CHECK_S", 0.01)
    server = serve()
    speak = await opened(connect("speak", server))
    await until(lambda: len(server.requests) > 1)
    assert await said(speak, "Hello.") == server.speech("Hello.").pcm
