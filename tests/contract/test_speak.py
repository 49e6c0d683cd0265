"""What every speak adapter does."""

import asyncio

import pytest

from tests.contract.vendors import collect, serving

pytestmark = pytest.mark.parametrize("vendor", serving("speak"), ids=lambda vendor: vendor.name)
TEXT = "Your order left the warehouse this morning."


async def test_audio_arrives_intact_in_whole_samples(serve, connect):
    server = serve()
    pieces = await collect(connect("speak", server).speak(TEXT, "en"))
    expected = server.speech(TEXT)
    assert b"".join(piece.pcm for piece in pieces) == expected.pcm
    assert all(piece.pcm and len(piece.pcm) % 2 == 0 for piece in pieces)
    assert {piece.sample_rate for piece in pieces} == {expected.sample_rate}


async def test_audio_streams_and_closing_hangs_up(serve, connect):
    server = serve()
    server.fail("stall_midway")
    stream = connect("speak", server).speak(TEXT, "en")
    assert (await anext(stream)).pcm
    await stream.aclose()
    assert await asyncio.to_thread(server.requests[0].abandoned.wait, 10)


async def test_blank_text_makes_no_sound(serve, connect):
    assert await collect(connect("speak", serve()).speak(" ", "en")) == []
