"""What the OpenAI adapters send, and the habits of compatible servers that they put up with."""

import io
import json
import traceback

import numpy as np
import pytest
import soundfile
from openai.types.audio import SpeechCreateParams
from openai.types.audio.transcription_create_params import TranscriptionCreateParamsNonStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from pydantic import ConfigDict, TypeAdapter

from stayline.audio.files import decode_audio
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import ToolSpec
from stayline.providers import ChatMessage, Prompt, ProviderError, ToolCall
from stayline.testing._stand_in import Response
from tests.contract.vendors import KEY, ROLES, UTTERANCE, collect, use

DONE = b"data: [DONE]\n\n"


def assert_fits(kind, body):
    """The SDK's types drop unknown keys and check iterables lazily, so compare all of a copy."""

    def unfold(value):
        if isinstance(value, dict):
            return {key: unfold(item) for key, item in value.items()}
        if isinstance(value, str | bytes) or not hasattr(value, "__iter__"):
            return value
        return [unfold(item) for item in value]

    adapter = TypeAdapter(list[kind], config=ConfigDict(arbitrary_types_allowed=True))
    assert unfold(adapter.validate_python([body])) == [body]


def event(finish=None, **delta):
    chunk = {"choices": [{"delta": delta, "finish_reason": finish}]}
    return f"data: {json.dumps(chunk)}\n\n".encode()


def fragment(name=None, arguments=None, **fields):
    return event(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.fixture
def answered(serve, connect):
    async def answered(role, chunks, media_type="text/event-stream", then="end", **options):
        server = serve()
        server.fail(Response(chunks, media_type, then=then))
        return await use(role, connect(role, server, **options))

    return answered


async def test_chat_request(serve, connect):
    server = serve()
    good, bad = ToolCall("find", '{"id": 7}', "theirs", "c1"), ToolCall("find", '{"id', id="c2")
    history = (
        ChatMessage("user", "Where is it?"),
        ChatMessage("assistant", "", (good, bad)),
        ChatMessage("tool", "Shipped.", answers=good),
        ChatMessage("tool", "Bad arguments.", answers=bad),
    )
    think = connect("think", server, temperature=0, top_p=0.5)
    await collect(think.think(Prompt("Be brief.", history, (ToolSpec(name="find"),))))
    body = server.requests[0].body
    assert_fits(CompletionCreateParamsStreaming, body)
    assert (body["model"], body["temperature"], body["top_p"]) == ("gpt-6-luna", 0, 0.5)
    system, _, assistant, *results = body["messages"]
    assert system == {"role": "system", "content": "Be brief."}
    calls = [(call["id"], call["function"]["arguments"]) for call in assistant["tool_calls"]]
    assert calls == [("c1", '{"id": 7}'), ("c2", "{}")]
    assert [(r["tool_call_id"], r["content"]) for r in results] == [
        ("c1", "Shipped."),
        ("c2", "Bad arguments."),
    ]


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("qwen3:4b", "max_tokens"),
        ("gpt-oss:20b", "max_tokens"),
        ("gpt-5-mini", "max_completion_tokens"),
        ("o4-mini", "max_completion_tokens"),
    ],
)
async def test_the_token_limit_has_the_name_that_the_model_knows(serve, connect, model, name):
    server = serve()
    await use("think", connect("think", server, model=model, max_tokens=50))
    body = server.requests[0].body
    assert {key: value for key, value in body.items() if key.startswith("max")} == {name: 50}


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({}, {"languages": ["es"]}),
        ({"model": "whisper-large-v3"}, {"language": "es"}),
        ({"model": "whisper-large-v3", "language": "PT_br"}, {"language": "pt"}),
        ({"extra": {"languages": ["es", "en"]}}, {"languages": ["es", "en"]}),
    ],
)
async def test_transcription_request(serve, connect, options, hint):
    server = serve()
    await connect("listen", server, prompt="Acme", **options).transcribe(UTTERANCE, "es-MX")
    (request,) = server.requests
    assert_fits(TranscriptionCreateParamsNonStreaming, {**request.body, **request.files})
    model = options.get("model", "gpt-transcribe")
    assert request.body == {"model": model, "prompt": "Acme", "response_format": "json", **hint}
    assert decode_audio(request.files["file"], "upload") == UTTERANCE


@pytest.mark.parametrize(
    ("options", "model"), [({"speed": 1.5}, "tts-1"), ({"instructions": "Calm"}, "gpt-4o-mini-tts")]
)
async def test_speech_request(serve, connect, options, model):
    server = serve()
    pieces = await collect(
        connect("speak", server, sample_rate=22_050, **options).speak("Hi", "en")
    )
    body = server.requests[0].body
    assert_fits(SpeechCreateParams, body)
    assert body == dict(model=model, input="Hi", voice="alloy", response_format="pcm", **options)
    assert pieces[0].sample_rate == 22_050


@pytest.mark.parametrize("role", ROLES)
async def test_base_url_may_end_in_a_slash_or_a_route(serve, connect, role):
    server = serve()
    for ending in ("/", "/chat/completions", "/audio/speech/", "/audio/transcriptions"):
        assert await use(role, connect(role, server, base_url=server.base_url + ending))


@pytest.mark.parametrize("role", ROLES)
async def test_extra_adds_fields_but_cannot_replace_ours(serve, connect, role):
    server = serve()
    await use(role, connect(role, server, extra={"tuning": {"fast": True}}))
    added = ("tuning[fast]", "true") if role == "listen" else ("tuning", {"fast": True})
    assert added in server.requests[0].body.items()
    for name in ("messages", "input", "file", "stream", "tools", "response_format"):
        with pytest.raises(InvalidRequest, match=f"extra cannot set {name}"):
            connect(role, server, extra={name: "mine"})


@pytest.mark.parametrize("role", ROLES)
async def test_an_error_sent_with_200_is_named_and_not_retried(serve, connect, role):
    server = serve()
    adapter = connect(role, server)
    server.fail(Response([b'{"error": "no model loaded"}']), times=1)
    with pytest.raises(ProviderError, match="no model loaded"):
        await use(role, adapter)
    assert len(server.requests) == 1
    assert await use(role, adapter)


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("padding", [0, 285])
async def test_a_key_echoed_with_200_is_never_shown(answered, role, padding):
    body = json.dumps({"error": {"message": "." * padding + KEY}})
    with pytest.raises(ProviderError, match=r"\[key\]") as caught:
        await answered(role, [body.encode()], "application/json")
    assert KEY[:8] not in "".join(traceback.format_exception(caught.value))


STREAMS = {
    "no DONE": [event(content="Hi."), event("stop")],
    "no finish_reason": [event(content="Hi."), b"data:[DONE]"],
    "refusal": [event(refusal="Hi."), DONE],
    "cut short": [event("length", content="Hi."), DONE],
    "usage": [event("stop", content="Hi."), b'data: {"choices": [], "usage": {}}\n\n', DONE],
    "comments and CRLF": [b": wait\r\n\r\n", event(content="Hi.").replace(b"\n", b"\r\n"), DONE],
    "byte by byte": [bytes([byte]) for byte in event(content="Hi.") + DONE],
    "reasoning field": [
        event(reasoning_content="Hm", reasoning="Hm"),
        event("stop", content="Hi."),
    ],
    "parts": [
        event(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]),
        event(content=[{"type": "text", "text": "H"}, {"type": "reference"}, "i"]),
        event("stop", content={"type": "text", "text": "."}),
    ],
    "a gateway's notes": [b"data: {}\n\n", event(content="Hi."), b'data: {"cost": 1}\n\n', DONE],
}


@pytest.mark.parametrize("name", STREAMS)
async def test_only_the_reply_is_spoken(answered, name):
    pieces = await answered("think", STREAMS[name])
    assert "".join(pieces) == "Hi."
    assert all(pieces)


@pytest.mark.parametrize(("ending", "then"), [(event("stop"), "drop"), (DONE, "stall")])
async def test_a_whole_reply_survives_a_bad_goodbye(answered, ending, then):
    assert await answered("think", [event(content="Hi."), ending], then=then) == ["Hi."]


async def test_a_server_that_does_not_stream(answered):
    body = json.dumps({"choices": [{"message": {"content": "Hi."}}]}).encode()
    assert await answered("think", [body], "application/json") == ["Hi."]


async def test_a_last_chunk_with_the_whole_message_is_not_said_again(answered):
    whole = event("stop", content="Hi.").replace(b'"delta"', b'"message"')
    assert await answered("think", [event(content="Hi."), whole, DONE]) == ["Hi."]


CALLS = {
    "interleaved": [
        fragment("f", '{"a"', index=0),
        fragment("f", "", index=1),
        fragment(None, ": 1}", index=0),
    ],
    "no index": [fragment("f", '{"a"', id="x"), fragment(None, ": 1}"), fragment("f", id="y")],
    "no index or id": [fragment("f", '{"a"'), fragment(None, ": 1}"), fragment("f", "{}")],
    "always index 0": [fragment("f", '{"a": 1}', index=0, id="x"), fragment("f", index=0, id="y")],
    "name repeated": [
        fragment("f", '{"a"', index=0, id="x"),
        fragment("f", ": 1}", index=0, id="x"),
        fragment("f", index=1, id="y"),
    ],
    "index 0 and no ids": [fragment("f", '{"a": 1}', index=0), fragment("f", "{}", index=0)],
    "index 0 and no ids, in pieces": [
        *(fragment("f", "", index=0), fragment(None, '{"a": 1}', index=0)),
        *(fragment("f", "", index=0), fragment(None, "{", index=0), fragment(None, "}", index=0)),
    ],
    "one id for both": [fragment("f", '{"a": 1}', index=0, id="x"), fragment("f", index=1, id="x")],
    "sent again at the end": [*[fragment("f", '{"a": 1}', id="x")] * 2, fragment("f", id="y")],
    "begun as empty": [fragment("f", "{}", id=1), fragment(None, '{"a": 1}'), fragment("f", id=2)],
    "encoded twice": [fragment("f", json.dumps('{"a": 1}'), index=0), fragment("f", index=1)],
    "with no function": [event(tool_calls=[{"name": "f", "arguments": a} for a in ({"a": 1}, {})])],
    "function_call": [event(function_call={"name": "f", "arguments": a}) for a in ({"a": 1}, {})],
    "not in a list": [event(tool_calls={"name": "f", "arguments": a}) for a in ({"a": 1}, {})],
    "an index for each piece": [
        fragment(name, text, index=index)
        for index, (name, text) in enumerate([("f", ""), ("", '{"a"'), ("", ": 1}"), ("f", "")])
    ],
    "objects": [fragment("f", {"a": 1}, index=0), fragment("f", {}, index=1)],
}


@pytest.mark.parametrize("name", CALLS)
async def test_tool_call_fragments_are_joined(answered, name):
    calls = await answered("think", [*CALLS[name], event("tool_calls"), DONE])
    assert [(call.name, call.arguments) for call in calls] == [("f", '{"a": 1}'), ("f", "{}")]


async def test_a_name_that_comes_in_pieces(serve, connect):
    server = serve()
    pieces = [fragment(name, index=0) for name in ("get_", "time", "get_time_zone")]
    server.fail(Response([*pieces, DONE], "text/event-stream"))
    tools = (ToolSpec(name="get_time"), ToolSpec(name="get_time_zone"))
    calls = await collect(connect("think", server).think(Prompt("", (), tools)))
    assert [call.name for call in calls] == ["get_time", "get_time_zone"]


BROKEN = {
    "out of memory": [event(content="Hi"), b'data: {"error": {"message": "out of memory"}}\n\n'],
    "context is full": [b'event: error\ndata: {"message": "context is full"}\n\n', DONE],
    "engine died": [b'data: {"object": "error", "message": "engine died"}\n\n', DONE],
    "other than a reply.*oops": [b"data: {oops\n\n", DONE],
    "other than a reply.*Busy": [b'data: {"detail": "Busy"}\n\n', DONE],
    "other than a reply.*7": [event(content=7), DONE],
    "before the reply was whole": [event(content="Hi"), fragment("f", "{}")],
    "gave up": [event("abort", content="Hi"), DONE],
    "Raise max_tokens": [event("length", reasoning_content="Hm"), DONE],
    "out of tokens": [event(content="Hi"), fragment("f"), event("length"), DONE],
    "content filter": [event("content_filter"), DONE],
    "no name": [fragment(None, "{}"), DONE],
    "event of more than": [b"data: " + b"x" * 2_000_000],
    "without end": [fragment("f", "x" * 900_000, index=0)] * 5,
}


@pytest.mark.parametrize("words", BROKEN)
async def test_a_broken_stream_is_an_error(answered, words):
    with pytest.raises(ProviderError, match=words):
        await answered("think", BROKEN[words])


@pytest.mark.parametrize(
    ("encoding", "media_type", "rate"),
    [
        ("wav", "audio/pcm", 22_050),
        ("wav", "audio/wav", 96_000),
        ("mp3", "audio/mpeg", 24_000),
        ("mp3", "application/octet-stream", 44_100),
        ("ogg", "audio/ogg", 16_000),
    ],
)
async def test_a_file_in_place_of_raw_samples_is_decoded(answered, encoding, media_type, rate):
    file = io.BytesIO()
    soundfile.write(file, 0.3 * np.sin(np.arange(rate) / rate * 2765), rate, format=encoding)
    data = file.getvalue()
    (audio,) = await answered("speak", [data[:3], data[3:]], media_type)
    assert audio.sample_rate == min(rate, 48_000)
    assert audio.duration_ms == pytest.approx(1000, abs=100)
    assert audio.floats().std() == pytest.approx(0.21, abs=0.02)


@pytest.mark.parametrize("start", [b"\xff\xff", b"\xff\xfb"])
async def test_raw_samples_that_start_like_an_mp3_are_played(answered, start):
    pieces = await answered("speak", [start + UTTERANCE.pcm], "audio/pcm")
    assert b"".join(piece.pcm for piece in pieces) == start + UTTERANCE.pcm


@pytest.mark.parametrize(
    ("data", "media_type"),
    [(b"", "audio/pcm"), (b"RIFF" + bytes(99), "audio/pcm"), (b"\xff\xf1" * 99, "audio/aac")],
    ids=["empty", "damaged", "aac"],
)
async def test_what_cannot_be_played_is_an_error(answered, data, media_type):
    with pytest.raises(ProviderError, match="audio"):
        await answered("speak", [data], media_type)
