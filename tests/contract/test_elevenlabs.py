"""What the ElevenLabs adapter sends, and that its stand-in speaks the vendor's protocol."""

import json
from urllib.parse import urlsplit

import pytest
from elevenlabs import types
from websockets.asyncio.client import connect as dial

from stayline import ElevenLabsTTS
from stayline.protocol.errors import InvalidRequest, ProviderError
from stayline.providers._interfaces.failures import KeyRejected, Outage
from stayline.providers._vendors.elevenlabs.speak import ElevenLabsSpeak
from tests.contract.rows.elevenlabs import ROWS
from tests.contract.vendors import KEY, opened, parsed, said, until

TEXT = "Your parcel is on its way."


@pytest.fixture
def vendor():
    return ROWS[0]


def raw(server):
    base = server.base_url.replace("http", "ws")
    return dial(f"{base}/text-to-speech/v/multi-stream-input?output_format=pcm_16000", proxy=None)


async def test_the_request(serve, connect):
    server = serve()
    extra = {"voice_settings": {"style": 0.1}, "enable_logging": False, "auto_mode": None}
    await said(connect("speak", server, stability=0, speed=1.1, extra=extra), TEXT, "es-MX")
    (request,) = server.requests
    assert request.headers["xi-api-key"] == KEY
    assert request.body == {
        "model_id": ["eleven_flash_v2_5"],
        "output_format": ["pcm_24000"],
        "language_code": ["es"],
        "inactivity_timeout": ["180"],
        "sync_alignment": ["true"],
        "enable_logging": ["false"],
    }
    opening, text, closing = request.messages
    parsed(types.InitializeConnectionMulti, opening)
    assert opening["voice_settings"] == {"stability": 0, "speed": 1.1, "style": 0.1}
    assert parsed(types.SendTextMulti, text).text == f"{TEXT} "
    assert parsed(types.CloseContext, closing).context_id == opening["context_id"]


@pytest.mark.parametrize(
    ("model", "codes"),
    [("eleven_turbo_v2_5", [["en"], ["fr"]]), ("eleven_multilingual_v2", [None])],
)
async def test_the_language_goes_to_models_that_take_one(serve, connect, model, codes):
    server = serve()
    await said(await opened(connect("speak", server, model_id=model)), TEXT, "fr")
    assert [request.body.get("language_code") for request in server.requests] == codes


async def test_ids_stay_text(serve, connect):
    server = serve()
    speak = connect("speak", server, voice_id="a/../b?c=1#d", model_id="m&output_format=mp3")
    await said(speak, TEXT)
    assert urlsplit(speak._route.url).path.count("/") == 4
    (request,) = server.requests
    assert request.path == "/v1/text-to-speech/a/../b?c=1#d/multi-stream-input"
    assert request.body["model_id"] == ["m&output_format=mp3"]
    with pytest.raises(InvalidRequest, match="voice_id"):
        connect("speak", server, voice_id="..")


CLONE = {"voice_id": "the-boss", "category": "cloned"}
LEGACY = {"voice_id": "old", "category": "premade", "is_legacy": True}
LIBRARY = {"voice_id": "library", "category": "professional", "sharing": {"status": "copied"}}
DESIGNED = {"voice_id": "designed", "category": "generated"}


@pytest.mark.parametrize(
    ("voices", "picked"),
    [([CLONE, LEGACY, LIBRARY, DESIGNED], "designed"), ([CLONE, LEGACY, LIBRARY], "library")],
)
async def test_with_no_voice_id_one_of_the_accounts_voices_speaks(serve, connect, voices, picked):
    parsed(types.GetVoicesV2Response, {"voices": voices, "has_more": False, "total_count": 4})
    server = serve(api_key=KEY)
    server._voices = voices
    pcm, _ = await said(connect("speak", server), TEXT)
    assert pcm and server.requests[0].path.split("/")[3] == picked


async def test_with_no_voice_to_pick_the_error_says_what_to_set(serve, connect):
    server = serve(api_key=KEY)
    server._voices = [CLONE, LEGACY]
    with pytest.raises(ProviderError, match="Add one to My Voices at ElevenLabs, or set voice_id"):
        await opened(connect("speak", server))
    with pytest.raises(KeyRejected, match="may not list voices, set voice_id"):
        await opened(connect("speak", server, api_key="another"))
    await opened(connect("speak", server, voice_id="the-boss"))
    assert server._listings == 2


@pytest.mark.parametrize("model", ["eleven_v3", "eleven_v4_turbo"])
def test_a_model_that_the_socket_does_not_serve_is_refused_by_name(model):
    with pytest.raises(InvalidRequest, match=r"model_id.*eleven_flash_v2_5"):
        ElevenLabsTTS(model_id=model)


async def test_times_that_restart_in_each_message(serve, connect):
    _, ends = await said(connect("speak", serve(), extra={"sync_alignment": False}), TEXT)
    assert ends == [80, 220, 280, 340, 420, 520]


async def test_an_idle_socket_is_kept_alive(serve, connect, monkeypatch):
    monkeypatch.setattr(ElevenLabsSpeak, "keep_alive_s", 0.005)
    server = serve()
    await opened(connect("speak", server))
    await until(lambda: len(server.requests[0].messages) > 2)
    opening, *later = server.requests[0].messages
    context = parsed(types.InitializeConnectionMulti, opening).context_id
    assert {parsed(types.KeepContextAlive, message).context_id for message in later} == {context}


@pytest.mark.parametrize(
    ("error", "kind", "words"),
    [
        ("invalid_api_key", KeyRejected, "Check api_key"),
        ("system_busy", Outage, "system_busy.*fallback"),
        ("voice_id_does_not_exist", ProviderError, r"No \[key\].*Check voice_id"),
    ],
)
async def test_an_error_on_the_socket(serve, connect, error, kind, words):
    async def refuse(socket):
        await socket.send({"error": error, "message": f"No {KEY}", "code": 1008})
        await socket.close(1008)

    server = serve()
    server._converse = lambda request: refuse
    with pytest.raises(ProviderError, match=words) as caught:
        await said(connect("speak", server), TEXT)
    assert type(caught.value) is kind
    assert KEY not in str(caught.value)


async def test_the_stand_in_answers_in_the_vendors_types(serve):
    async with raw(serve()) as socket:
        for message in ({"text": "Hello there "}, {"flush": True}, {"close_context": True}):
            await socket.send(json.dumps({**message, "context_id": "c"}))
        *chunks, final = [json.loads(await socket.recv()) for _ in range(3)]
    alignments = [parsed(types.AudioOutputMulti, chunk).alignment for chunk in chunks]
    assert "".join(char for each in alignments for char in each.chars) == "Hello there"
    assert parsed(types.FinalOutputMulti, final).context_id == "c"


async def test_the_stand_in_refuses_a_sixth_context(serve):
    async with raw(serve()) as socket:
        for name in "abcdef":
            await socket.send(json.dumps({"text": " ", "context_id": name}))
        assert json.loads(await socket.recv())["error"] == "max_active_conversations"
        await socket.wait_closed()
    assert socket.close_code == 1008
