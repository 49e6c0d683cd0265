"""What the adapters that put many clauses on one socket have in common."""

import asyncio
from base64 import b64encode

import pytest

from stayline.protocol.errors import InvalidRequest, ProviderError
from stayline.providers._interfaces.stages import WordEnd
from tests.contract.rows import cartesia, elevenlabs
from tests.contract.vendors import opened, said, until

pytestmark = pytest.mark.parametrize(
    "vendor", [*elevenlabs.ROWS, *cartesia.ROWS], ids=lambda vendor: vendor.name
)
TEXT = "Your parcel is on its way."


async def interrupt(speak, server, text):
    """Cancels a clause once the vendor has it."""
    task = asyncio.create_task(said(speak, text))
    await until(lambda: task.done() or text in str(server.requests[-1].messages))
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_clauses_share_the_socket_that_open_made(serve, connect):
    server = serve()
    speak = await opened(connect("speak", server))
    assert len(server.requests) == 1
    texts = ["word " * count + "end" for count in range(20)]
    results = await asyncio.gather(*(said(speak, text) for text in texts))
    assert [pcm for pcm, _ in results] == [server.speech(text).pcm for text in texts]
    assert len(server.requests) == 1


async def test_word_ends_and_the_sample_rate(serve, connect):
    server = serve()
    pcm, ends = await said(connect("speak", server, sample_rate=22_050), TEXT)
    assert pcm == server.speech(TEXT, 22_050).pcm
    assert ends == [80, 220, 280, 340, 420, 520]


async def test_late_audio_is_dropped(serve, connect):
    server = serve(latency_s=0.2)
    speak = await opened(connect("speak", server))
    speak.stall_s = 60
    await interrupt(speak, server, TEXT)
    assert await said(speak, "Go on.") == (server.speech("Go on.").pcm, [40, 120])
    assert len(server.requests) == 1


async def test_any_number_of_clauses_can_be_cancelled(serve, connect):
    server = serve(latency_s=60)
    speak = await opened(connect("speak", server))
    for number in range(20):
        await interrupt(speak, server, f"Clause {number}.")
    server.latency_s = 0
    assert (await said(speak, TEXT))[0] == server.speech(TEXT).pcm
    assert getattr(server, "_peak_contexts", 0) <= 5


async def test_a_stalled_socket_is_replaced(serve, connect):
    server = serve()
    speak = await opened(connect("speak", server))
    speak.stall_s = 0.05
    server.fail("stall_midway", times=1)
    stream = speak.speak(TEXT, "en")
    await anext(stream)
    await stream.aclose()
    assert await asyncio.to_thread(server.requests[0].abandoned.wait, 10)
    assert (await said(speak, TEXT))[0] == server.speech(TEXT).pcm


@pytest.mark.parametrize("cause", ["idle", "deploy"])
async def test_a_lost_socket_is_replaced_before_it_is_needed(serve, connect, cause):
    server = serve(time_scale=0.0002 if cause == "idle" else 1)
    await opened(connect("speak", server))
    if cause == "deploy":
        server.disconnect()
    await until(lambda: len(server.requests) > 1)


async def test_closing_fails_a_waiting_clause(serve, connect):
    server = serve(latency_s=60)
    speak = await opened(connect("speak", server))
    task = asyncio.create_task(said(speak, TEXT))
    await until(lambda: server.requests[0].messages)
    await speak.close()
    with pytest.raises(ProviderError, match="session has ended"):
        await task


async def test_a_websocket_base_url(serve, connect):
    server = serve()
    speak = connect("speak", server, base_url=server.base_url.replace("http", "ws") + "/")
    assert (await said(speak, TEXT))[0]


async def test_extra_cannot_replace_ours(serve, connect):
    for name in ("context_id", "output_format"):
        with pytest.raises(InvalidRequest, match=f"extra cannot set {name}"):
            connect("speak", serve(), extra={name: "mine"})


def answering(server, *pieces):
    """Has the stand-in answer with these pieces of audio, in both vendors' spellings."""

    async def converse(socket):
        context = (await socket.receive())["context_id"]
        for piece in pieces:
            await socket.send(
                {"type": "chunk", "context_id": context, "data": piece, "audio": piece}
            )
        await socket.send({"type": "done", "context_id": context, "is_final": True})
        while True:
            await socket.receive()

    server._converse = lambda request: converse
    return server


async def test_a_sample_may_span_two_messages(serve, connect):
    server = answering(serve(), *(b64encode(piece).decode() for piece in (b"a", b"bc", b"def")))
    items = [item async for item in connect("speak", server).speak(TEXT, "en")]
    assert [item.pcm for item in items if not isinstance(item, WordEnd)] == [b"ab", b"cdef"]


@pytest.mark.parametrize("audio", ["not base64!", 7])
async def test_unreadable_audio_is_an_error(serve, connect, audio):
    with pytest.raises(ProviderError, match=r"cannot be read.*base_url"):
        await said(connect("speak", answering(serve(), audio)), TEXT)
