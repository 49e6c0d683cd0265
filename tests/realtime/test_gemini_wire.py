"""The Gemini Live adapter and stand-in, each against Google's own SDK."""

import asyncio
import json
from contextlib import aclosing

import pytest
from google import genai
from google.genai import errors, types
from websockets.asyncio.client import connect as dial

from stayline.audio.pcm import Audio
from stayline.net.outbound import Outbound
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.prompt import ChatMessage, Prompt, ToolCall
from stayline.protocol.specs import ToolSpec
from stayline.providers._interfaces import realtime as model
from stayline.providers._interfaces.failures import KeyRejected, Outage
from stayline.providers._shared.adapter import Endpoint
from stayline.providers._vendors.gemini.live import GeminiLiveModel
from stayline.providers._vendors.gemini.live.dialogue import Dialogue
from stayline.providers._vendors.gemini.live.wire import ServerMessage
from stayline.providers._vendors.gemini.manifest import GeminiLiveOptions
from stayline.testing import tone
from stayline.testing._gemini_live import GeminiLiveStandIn
from stayline.testing._stand_in_socket import StandInSocket
from tests.realtime.gemini_tls import tls_front

KEY = "test-key-0123456789"
pytestmark = pytest.mark.timeout(60)


def adapter(vendor, extra=None, **options):
    endpoint = Endpoint(Outbound(), vendor.base_url, KEY, extra or {})
    return GeminiLiveModel(GeminiLiveOptions(**options), endpoint, "en")


async def response(connection):
    seen = []
    async with aclosing(connection.events()) as events:
        async for event in events:
            if not isinstance(event, model.HandleIssued | model.ExpiryAnnounced | model.TokensUsed):
                seen.append(event)
            if isinstance(event, model.ResponseEnded):
                break
    return seen


def said(events):
    parts = [(e.response, e.part) for e in events if isinstance(e, model.ResponsePart)]
    return [(name, part) for name, part in parts if isinstance(part, str)]


async def test_both_directions_fit_the_typed_models(monkeypatch):
    sent, send = [], StandInSocket.send
    monkeypatch.setattr(StandInSocket, "send", lambda s, *m: sent.extend(m) or send(s, *m))
    past = (ChatMessage("user", "Hi."), ChatMessage("assistant", "Hello."))
    prompt = Prompt("Be brief.", past, (ToolSpec(name="book"),), "fr")
    with GeminiLiveStandIn(replies=[ToolCall("book"), "Booked."], url_safe=True) as vendor:
        extra = {"generation_config": {"top_k": 3}}
        connection = await adapter(vendor, extra, voice="Kore").connect(prompt, None)
        connection.see(b"\xff\xd8", "image/jpeg")
        connection.hear(tone(200, 8_000))
        for _ in range(4):
            connection.hear(Audio(bytes(3_200), 8_000))
        *_, began, asked, _ = await response(connection)
        assert isinstance(began, model.ResponseBegan)
        connection.tell([ChatMessage("tool", "7", answers=asked.part), ChatMessage("user", "So?")])
        connection.respond("mine")
        vendor.go_away()
        assert said(await response(connection)) == [("mine", "Booked.")]
        await connection.close()
    received = vendor.requests[0].messages
    setup, *_ = [types.LiveClientMessage.model_validate_json(json.dumps(m)) for m in received]
    assert all(types.LiveServerMessage.model_validate_json(m).model_fields_set for m in sent)
    config = setup.setup.generation_config
    assert config.top_k == 3
    assert config.speech_config.voice_config.prebuilt_voice_config.voice_name == "Kore"
    assert vendor.context[:2] == [("user", "Hi."), ("model", "Hello.")]
    assert "So?" in vendor.context[-2][1]


async def test_a_tell_waits_for_the_response_and_a_cut_one_is_dropped():
    with GeminiLiveStandIn(replies=["A b c.", "Long " * 50, "Next."], word_gap_s=0.02) as vendor:
        connection = await adapter(vendor, handle_lifetime=0).connect(Prompt(""), None)
        connection.respond("first")
        await asyncio.sleep(0.02)
        connection.tell([ChatMessage("user", "Aside.")])
        assert (await response(connection))[-1] == model.ResponseEnded("first")
        connection.respond("second")
        await asyncio.sleep(0.02)
        connection.cut("second", 0)
        connection.respond("third")
        assert await response(connection) == [model.ResponseEnded("second", interrupted=True)]
        assert said(await response(connection)) == [("third", "Next.")]
        await connection.close()
    assert ("user", "Aside.") in vendor.context
    assert "sessionResumption" not in vendor.requests[0].messages[0]["setup"]


async def test_a_turn_that_closes_in_silence_is_an_error(monkeypatch):
    monkeypatch.setattr("stayline.providers._vendors.gemini.live.connection._SILENT_TURN_S", 0.05)
    with GeminiLiveStandIn(replies="") as vendor:
        connection = await adapter(vendor).connect(Prompt(""), None)
        connection.respond("mine")
        (ended,) = await response(connection)
        await connection.close()
    assert ended.response == "mine" and ended.error


@pytest.mark.parametrize(
    ("name", "level", "behavior", "sent_level"),
    [
        ("gemini-2.5-flash-native-audio-latest", None, None, None),
        ("gemini-3.1-flash-live-preview", None, None, None),
        ("gemini-3.8-live", None, "BLOCKING", None),
        ("gemini-3.8-live-extended-thinking", None, None, "LOW"),
        ("gemini-3.8-live-extended-thinking", "HIGH", None, "HIGH"),
        ("models/gemini-4-live", "MINIMAL", "BLOCKING", "MINIMAL"),
        ("gemini-4-live", "low", None, "low"),
    ],
)
async def test_tools_block_wherever_the_model_can_wait(name, level, behavior, sent_level):
    extra = level and {"generation_config": {"thinking_config": {"thinking_level": level}}}
    with GeminiLiveStandIn() as vendor:
        prompt = Prompt("", (), (ToolSpec(name="book"),))
        await (await adapter(vendor, extra, model=name).connect(prompt, None)).close()
    setup = vendor.requests[0].messages[0]["setup"]
    assert setup["tools"][0]["functionDeclarations"][0].get("behavior") == behavior
    thinking = setup["generationConfig"].get("thinkingConfig")
    assert thinking == (sent_level and {"thinkingLevel": sent_level})


def test_a_turn_that_closes_while_the_model_still_reasons_is_not_given_up():
    def receive(**message):
        return list(dialogue.receive(ServerMessage.model_validate(message)))

    dialogue = Dialogue(resumable=False)
    _, asked, _ = receive(toolCall={"functionCalls": [{"id": "a", "name": "book"}]})
    dialogue.tell([ChatMessage("tool", "7", answers=asked.part)])
    dialogue.respond("answer", None)
    assert "toolResponse" in dialogue.due()
    receive(serverContent={"turnComplete": True, "interactionStatus": "IN_PROGRESS"})
    assert not dialogue.unanswered
    receive(serverContent={"turnComplete": True, "turnCompleteReason": "MALFORMED_FUNCTION_CALL"})
    assert dialogue.unanswered and "MALFORMED" in next(dialogue.give_up()).error


def test_a_sample_that_spans_two_chunks_is_joined():
    parts = [{"inlineData": {"data": data}} for data in ("AQID", "BAUG")]
    message = ServerMessage.model_validate({"serverContent": {"modelTurn": {"parts": parts}}})
    _, *events = Dialogue(resumable=False).receive(message)
    assert [event.part.pcm for event in events] == [b"\1\2", b"\3\4\5\6"]


def test_thoughts_count_as_output():
    usage = {"promptTokenCount": 900, "responseTokenCount": 30, "thoughtsTokenCount": 20}
    message = {"serverContent": {"turnComplete": True}, "usageMetadata": usage}
    events = Dialogue(resumable=False).receive(ServerMessage.model_validate(message))
    assert list(events) == [model.TokensUsed(900, 50)]


async def test_refusals():
    with GeminiLiveStandIn(api_key="another") as vendor:
        with pytest.raises(KeyRejected) as rejected:
            await adapter(vendor).connect(Prompt(""), "handle")
        assert KEY not in str(rejected.value)
        vendor.api_key = KEY
        first = await adapter(vendor).connect(Prompt(""), None)
        async with aclosing(first.events()) as events:
            issued = await anext(events)
        for handle, code in (("unknown", "1007"), (issued.handle, "1011")):
            with pytest.raises(model.HandleRefused, match=code):
                await adapter(vendor).connect(Prompt(""), handle)
        await first.close()
        vendor.fail("refuse")
        with pytest.raises(Outage):
            await adapter(vendor).connect(Prompt(""), None)
        with pytest.raises(InvalidRequest, match="sessionResumption"):
            adapter(vendor, {"session_resumption": {}})


async def test_a_slow_pong_holds_nothing_else_up():
    with GeminiLiveStandIn(pong_delay_s=25) as vendor:
        async with dial(adapter(vendor)._url.replace("http", "ws"), proxy=None) as socket:
            await socket.send('{"setup": {"model": "models/any"}}')
            await socket.recv()
            pong = await socket.ping()
            await socket.send('{"realtimeInput": {"text": "Hi."}}')
            while b"modelTurn" not in await socket.recv():
                pass
            assert not pong.done()


async def test_the_official_client(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with GeminiLiveStandIn("Book it.", [ToolCall("book"), "Booked."], api_key=KEY) as vendor:
        async with tls_front(vendor.base_url, tmp_path) as (url, trust):
            options = {"base_url": url, "async_client_args": {"ssl": trust}}
            client = genai.Client(vertexai=False, api_key=KEY, http_options=options)
            assert client._api_client._websocket_base_url().startswith("wss://127.0.0.1:")
            config = {"session_resumption": {}, "output_audio_transcription": {}}
            async with client.aio.live.connect(model="gemini-3.8-live", config=config) as live:
                audio = {"data": tone(100).pcm, "mime_type": "audio/pcm;rate=16000"}
                await live.send_realtime_input(audio=audio)
                await live.send_realtime_input(audio_stream_end=True)
                pcm = b""
                async for message in live.receive():
                    for call in message.tool_call.function_calls if message.tool_call else ():
                        result = {"id": call.id, "name": call.name, "response": {"output": 7}}
                        await live.send_tool_response(function_responses=result)
                    if message.server_content and message.server_content.model_turn:
                        pcm += message.data
                assert pcm == tone(100, 24_000).pcm
                vendor.drop(1011)
                with pytest.raises(errors.APIError, match="1011"):
                    async for _ in live.receive():
                        pass
            await client.aio.aclose()
    assert vendor.context == [("user", "Book it."), ("tool", '{"output": 7}'), ("model", "Booked.")]
