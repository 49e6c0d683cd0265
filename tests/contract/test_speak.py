"""What every speak adapter does."""

import asyncio
import re

import pytest

from stayline.providers import Prompt, WordEnd
from tests.contract.vendors import collect, opened, serving

pytestmark = pytest.mark.parametrize("vendor", serving("speak"), ids=lambda vendor: vendor.name)
TEXT = "Your order left the warehouse this morning."


async def test_audio_arrives_intact_in_whole_samples(serve, connect):
    server = serve()
    speak = await opened(connect("speak", server))
    items = await collect(speak.speak(TEXT, "en"))
    pieces = [item for item in items if not isinstance(item, WordEnd)]
    expected = server.speech(TEXT)
    if ends := [item.at_ms for item in items if isinstance(item, WordEnd)]:
        assert len(ends) == len(TEXT.split())
        assert ends == sorted(set(ends))
        assert ends[-1] <= expected.duration_ms
    assert b"".join(piece.pcm for piece in pieces) == expected.pcm
    assert all(piece.pcm and len(piece.pcm) % 2 == 0 for piece in pieces)
    assert {piece.sample_rate for piece in pieces} == {expected.sample_rate}


async def test_audio_streams_and_closing_hangs_up(serve, connect, vendor):
    server = serve()
    server.fail("stall_midway")
    speak = await opened(connect("speak", server))
    stream = speak.speak(TEXT, "en")
    assert await anext(item.pcm async for item in stream if not isinstance(item, WordEnd))
    await stream.aclose()
    if vendor.keeps_socket("speak"):
        await speak.close()
    assert await asyncio.to_thread(server.requests[0].abandoned.wait, 10)


async def test_an_abandoned_clause_does_not_leak_into_the_next(serve, connect):
    server = serve()
    speak = await opened(connect("speak", server))
    stream = speak.speak(TEXT * 5, "en")
    await anext(stream)
    await stream.aclose()
    items = await collect(speak.speak("Go on.", "en"))
    pcm = b"".join(item.pcm for item in items if not isinstance(item, WordEnd))
    assert pcm == server.speech("Go on.").pcm


async def test_blank_text_makes_no_sound(serve, connect):
    speak = await opened(connect("speak", serve()))
    assert await collect(speak.speak(" ", "en")) == []


async def test_the_language_reaches_the_vendor(serve, connect, vendor):
    server = serve()
    speak = connect("speak", server, spoken="es-MX")
    await speak.open(Prompt("", language="es-MX"))
    assert await collect(speak.speak("Buenos días.", "es-MX"))
    [request] = server.requests
    # OpenAI has no such field, and goes by the text.
    assert "openai" in vendor.name or re.search(r"['-]es'", f"{request.body}{request.messages}")
