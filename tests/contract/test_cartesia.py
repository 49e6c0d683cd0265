"""What the Cartesia adapter sends, and that its stand-in serves the vendor's own client."""

import asyncio

import pytest
from cartesia import AsyncCartesia, types

from stayline import CartesiaTTS
from stayline.protocol.errors import InvalidRequest, ProviderError
from stayline.providers._interfaces.failures import Outage
from tests.contract.rows.cartesia import ROWS
from tests.contract.vendors import KEY, opened, parsed, said, until

TEXT = "Your parcel is on its way."


@pytest.fixture
def vendor():
    return ROWS[0]


@pytest.mark.parametrize(("options", "language"), [({}, "es"), ({"language": "PT_br"}, "pt")])
async def test_the_request(serve, connect, options, language):
    server = serve()
    extra = {"generation_config": {"volume": 1.5}, "pronunciation_dict_id": "names"}
    await said(connect("speak", server, speed=1.2, extra=extra, **options), TEXT, "es-MX")
    (message,) = server.requests[0].messages
    request = parsed(types.GenerationRequest, message)
    assert (request.transcript, request.language) == (TEXT, language)
    assert (request.max_buffer_delay_ms, request.continue_) == (0, False)
    assert request.pronunciation_dict_id == "names"
    assert message["generation_config"] == {"speed": 1.2, "volume": 1.5}


@pytest.mark.parametrize(("name", "least", "most"), [("speed", 0.6, 1.5), ("volume", 0.5, 2)])
async def test_only_values_that_the_vendor_takes_are_accepted(serve, connect, name, least, most):
    server = serve()
    for value in (least, most):
        await said(connect("speak", server, **{name: value}), TEXT)
    for value in (least - 0.1, most + 0.1):
        with pytest.raises(InvalidRequest, match=name):
            CartesiaTTS(**{name: value})
        with pytest.raises(ProviderError, match=f"{name} must be"):
            await said(connect("speak", server, extra={"generation_config": {name: value}}), TEXT)


async def test_a_cancellation_is_sent_and_a_full_plan_is_an_outage(serve, connect):
    server = serve(latency_s=60, max_contexts=1)
    speak = await opened(connect("speak", server))
    speak.stall_s, messages = 60, server.requests[0].messages
    task = asyncio.create_task(said(speak, TEXT))
    await until(lambda: messages)
    task.cancel()
    await until(lambda: len(messages) == 2)
    assert parsed(types.WebsocketClientEvent, messages[1]).context_id == messages[0]["context_id"]
    with pytest.raises(Outage, match=r"429.*concurrent.*fallback"):
        await said(speak, TEXT)


async def test_a_refused_clause_leaves_the_socket_in_use(serve, connect):
    server = serve()
    speak = connect("speak", server)
    with pytest.raises(ProviderError, match=r"language is not.*Check voice_id") as caught:
        await said(speak, TEXT, "klingon")
    assert not isinstance(caught.value, Outage)
    assert (await said(speak, TEXT))[0]
    assert len(server.requests) == 1


async def test_the_official_client(serve):
    server = serve(api_key=KEY)
    url = server.base_url.replace("http", "ws")
    request = {
        "context_id": "c",
        "model_id": "sonic-3",
        "voice": {"mode": "id", "id": "v"},
        "output_format": {"container": "raw", "encoding": "pcm_s16le", "sample_rate": 24_000},
        "add_timestamps": True,
    }
    async with AsyncCartesia(api_key=KEY, base_url=server.base_url, websocket_base_url=url) as api:
        manager = api.tts.websocket_connect(websocket_connection_options={"proxy": None})
        assert manager._prepare_url().host == api.base_url.host == "127.0.0.1"
        async with manager as socket:
            await socket.send({**request, "transcript": "Hello ", "continue": True})
            await socket.send({**request, "transcript": "there.", "continue": True, "flush": True})
            await socket.send({**request, "transcript": "", "continue": False})
            events = [await socket.recv()]
            while not events[-1].done:
                events.append(await socket.recv())
            await socket.send({**request, "transcript": "Hi.", "max_buffer_delay_ms": 9_000})
            events.append(await socket.recv())
    for event in events:
        parsed(types.WebsocketResponse, event.to_dict())
    *chunks, timestamps, flushed, done, error = events
    assert b"".join(chunk.audio for chunk in chunks) == server.speech("Hello there.").pcm
    assert timestamps.word_timestamps.end == [0.1, 0.24]
    assert (flushed.type, done.type, error.status_code) == ("flush_done", "done", 400)
