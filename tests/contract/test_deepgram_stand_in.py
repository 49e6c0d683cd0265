"""The stand-in and the adapters, held to the vendor's own client and typed models."""

from importlib import import_module

import pytest
from deepgram import AsyncDeepgramClient, DeepgramClientEnvironment
from deepgram.speak.v1.types import SpeakV1Text
from deepgram.speak.v2.types import SpeakV2Speak
from pydantic import BaseModel

from stayline.providers._vendors.deepgram import stream
from stayline.testing._stand_in_socket import StandInSocket
from tests.contract.rows.deepgram import DEEPGRAM
from tests.contract.test_deepgram_listen import say, until
from tests.contract.vendors import KEY, UTTERANCE, opened, use

RENAMED = {"SpeakV1Speak": "SpeakV1Text", "ListenV2Error": "ListenV2FatalError"}
LINEAR16 = {"encoding": "linear16", "sample_rate": "16000"}


@pytest.fixture
def vendor():
    return DEEPGRAM


@pytest.fixture
def sent(monkeypatch):
    """All that the stand-in sends."""
    log, send = [], StandInSocket.send

    async def recording(self, *messages):
        log.extend(messages)
        await send(self, *messages)

    monkeypatch.setattr(StandInSocket, "send", recording)
    return log


def unknown_fields(value):
    if isinstance(value, BaseModel):
        return [*value.model_extra, *unknown_fields(list(vars(value).values()))]
    return [n for item in value for n in unknown_fields(item)] if isinstance(value, list) else []


def validated(path, messages):
    """The types of the messages."""
    _, version, role = path.split("/")
    types = import_module(f"deepgram.{role}.{version}.types")
    messages = [message for message in messages if isinstance(message, dict)]
    for message in messages:
        name = f"{role.title()}{version.title()}{message['type']}"
        assert not unknown_fields(getattr(types, RENAMED.get(name, name)).model_validate(message))
    return {message["type"] for message in messages}


def official(server):
    http, ws = server.base_url, server.base_url.replace("http", "ws")
    environment = DeepgramClientEnvironment(base=http, production=ws, agent=ws, agent_rest=http)
    client = AsyncDeepgramClient(api_key=KEY, environment=environment)
    aimed_at = vars(client._client_wrapper.get_environment()).values()
    assert all(url.partition("://")[2].startswith("127.0.0.1:") for url in aimed_at)
    return client


@pytest.mark.parametrize(
    ("role", "model", "kinds"),
    [
        ("listen", "nova-3", {"Finalize", "KeepAlive"}),
        ("listen", "flux-general-en", {"ForceEndTurn"}),
        ("speak", "aura-2-thalia-en", {"Speak", "Flush"}),
        ("speak", "flux-haley-en", {"Speak", "Flush"}),
    ],
)
async def test_both_directions_fit_the_models(
    serve, connect, sent, monkeypatch, role, model, kinds
):
    monkeypatch.setattr(stream, "KEEP_ALIVE_S", 0.01)
    server = serve()
    adapter = await opened(connect(role, server, model=model))
    [request] = server.requests
    if role == "listen":
        await until(lambda: request.messages)
    assert await (say(adapter) if role == "listen" else use(role, adapter))
    assert validated(request.path, request.messages) == kinds
    assert validated(request.path, sent)


async def test_the_official_client_listens_with_nova(serve, sent):
    client = official(serve(api_key=KEY))
    async with client.listen.v1.connect(model="nova-3", **LINEAR16) as socket:
        await socket.send_keep_alive()
        await socket.send_media(UTTERANCE.pcm)
        await socket.send_finalize()
        await socket.send_finalize()
        await socket.send_close_stream()
        result, summary = [message async for message in socket]
    assert result.from_finalize
    assert result.channel.alternatives[0].transcript == "Hello."
    assert summary.duration == 0.2
    assert validated("/v1/listen", sent) == {"Results", "Metadata"}


async def test_the_official_client_gets_interim_results_if_it_asks(serve, sent):
    client = official(serve(transcripts="a b c d e f g h", api_key=KEY))
    async with client.listen.v1.connect(
        model="nova-3", interim_results="true", **LINEAR16
    ) as socket:
        await socket.send_media(UTTERANCE.pcm * 11)
        await socket.send_close_stream()
        *results, _ = [message async for message in socket]
    heard = [(r.start, r.is_final, r.channel.alternatives[0].transcript) for r in results]
    assert heard == [(0, False, "a b c"), (0, False, "a b c d e f"), (0, True, "a b c d e f g h")]
    assert validated("/v1/listen", sent) == {"Results", "Metadata"}


async def test_the_official_client_listens_with_flux(serve, sent):
    client = official(serve(api_key=KEY, idle_s=0.5))
    async with client.listen.v2.connect(model="flux-general-en", **LINEAR16) as socket:
        await socket.send_media(UTTERANCE.pcm)
        await socket.send_force_end_turn()
        await socket.send_force_end_turn()
        *_, end, warning, error = [await socket.recv() for _ in range(6)]
    assert (end.event, end.transcript, end.trigger) == ("EndOfTurn", "Hello.", "manual")
    assert (warning.code, error.code) == ("FORCE_END_TURN_NO_ACTIVE_TURN", "INACTIVE_CLIENT")
    assert validated("/v2/listen", sent) == {"Connected", "TurnInfo", "Warning", "Error"}


async def test_the_official_client_speaks_with_aura(serve, sent):
    server = serve(api_key=KEY, flushes_per_minute=1)
    speak, expected = official(server).speak.v1, server.speech("Hello there.", 16_000).pcm
    async with speak.connect(model="aura-2-thalia-en", **LINEAR16) as socket:
        await socket.send_text(SpeakV1Text(text="Never mind."))
        await socket.send_clear()
        await socket.send_text(SpeakV1Text(text="Hello there."))
        await socket.send_flush()
        await socket.send_flush()
        await socket.send_close()
        assert b"".join([m async for m in socket if isinstance(m, bytes)]) == expected
    assert validated("/v1/speak", sent) == {"Metadata", "Cleared", "Flushed", "Warning"}
    chunks = speak.audio.generate(text="Hello there.", container="none", **LINEAR16)
    assert b"".join([chunk async for chunk in chunks]) == expected


async def test_the_official_client_speaks_with_flux(serve, sent):
    server = serve(api_key=KEY)
    async with official(server).speak.v2.connect(model="flux-haley-en", **LINEAR16) as socket:
        await socket.send_speak(SpeakV2Speak(text="Hello there."))
        await socket.send_flush()
        await socket.send_interrupt()
        await socket.send_close()
        pcm = b"".join([message async for message in socket if isinstance(message, bytes)])
    assert pcm == server.speech("Hello there.", 16_000).pcm
    assert {"SpeechMetadata", "Warning", "SessionMetadata"} < validated("/v2/speak", sent)
