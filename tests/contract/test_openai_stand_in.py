"""The stand-in, as the vendor's own client and types see it."""

from contextlib import ExitStack

import openai
import pytest
from openai.types.audio import Transcription
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from pydantic import BaseModel

from stayline.audio.files import decode_audio, wav_bytes
from stayline.protocol.errors import InvalidRequest
from stayline.providers import ToolCall
from tests.contract.vendors import KEY, UTTERANCE

ASK = {"role": "user", "content": "Where is it?"}
CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
CALLING = {"role": "assistant", "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "Shipped."}
REPLY = ["One moment.", ToolCall("find", '{"order": 1234}')]


@pytest.fixture
def client_of():
    with ExitStack() as stack:

        def client_of(server, key=KEY):
            http = openai.DefaultHttpxClient(trust_env=False)
            client = openai.OpenAI(
                base_url=server.base_url, api_key=key, max_retries=0, http_client=http
            )
            assert client.base_url.host == "127.0.0.1"
            return stack.enter_context(client)

        yield client_of


def strictly(kind, text):
    """Validates, which the client does not, and refuses fields that the vendor does not have."""

    def check(value):
        if isinstance(value, BaseModel):
            assert not value.model_extra
            value = list(dict(value).values())
        for item in value if isinstance(value, list) else ():
            check(item)

    parsed = kind.model_validate_json(text, strict=True)
    check(parsed)
    return parsed


def test_chat_fits_the_vendors_types(serve, client_of):
    chat = client_of(serve(replies=[REPLY])).chat.completions.with_streaming_response
    usage = {"include_usage": True}
    with chat.create(model="m", messages=[ASK], stream=True, stream_options=usage) as response:
        *events, done = [line.removeprefix("data: ") for line in response.iter_lines() if line]
    chunks = [strictly(ChatCompletionChunk, event) for event in events]
    assert done == "[DONE]"
    assert chunks[-1].usage.total_tokens
    with chat.create(model="m", messages=[ASK]) as response:
        assert strictly(ChatCompletion, response.read()).choices[0].finish_reason == "tool_calls"


def test_the_client_joins_a_streamed_reply(serve, client_of):
    chat = client_of(serve(replies=[REPLY])).chat.completions
    with chat.stream(model="m", messages=[ASK, CALLING, RESULT]) as stream:
        message = stream.get_final_completion().choices[0].message
    assert message.content == "One moment."
    assert message.tool_calls[0].function.arguments == '{"order": 1234}'


def test_a_script_runs_in_order_and_its_last_line_repeats(serve, client_of):
    chat = client_of(serve(replies=["First.", lambda request: request.body["model"]])).chat
    replies = [chat.completions.create(model=model, messages=[ASK]) for model in "abc"]
    assert [reply.choices[0].message.content for reply in replies] == ["First.", "b", "c"]


def test_transcription(serve, client_of):
    server = serve(transcripts="Good day.")
    route = client_of(server).audio.transcriptions
    request = {"model": "m", "file": ("a.wav", wav_bytes(UTTERANCE)), "languages": ["en"]}
    raw = route.with_raw_response.create(**request)
    assert strictly(Transcription, raw.text).text == "Good day."
    assert server.requests[0].body["languages"] == ["en"]
    assert list(route.create(**request, stream=True))[-1].text == "Good day."
    with pytest.raises(openai.BadRequestError, match="not an audio file"):
        route.create(model="m", file=("a.wav", UTTERANCE.pcm))


def test_speech_lasts_as_long_as_its_text(serve, client_of):
    speech = client_of(serve(ms_per_char=50)).audio.speech
    request = {"model": "m", "voice": "alloy", "input": "x" * 20}
    assert len(speech.create(**request, response_format="pcm").content) == 48_000
    mp3 = decode_audio(speech.create(**request).content, "speech")
    assert mp3.duration_ms == pytest.approx(1000, abs=100)


@pytest.mark.parametrize(
    "messages",
    [[], [ASK, CALLING], [CALLING, ASK, RESULT], [ASK, RESULT], [CALLING, RESULT, RESULT], [{}]],
)
def test_a_malformed_history_is_rejected(serve, client_of, messages):
    with pytest.raises(openai.BadRequestError):
        client_of(serve()).chat.completions.create(model="m", messages=messages)


def test_faults_are_the_errors_that_the_client_knows(serve, client_of):
    server = serve(api_key=KEY)
    client = client_of(server)
    with pytest.raises(openai.AuthenticationError):
        client_of(server, "sk-other").chat.completions.create(model="m", messages=[ASK])
    server.fail("rate_limit", role="think")
    assert client.audio.speech.create(model="m", voice="alloy", input="Hi").content
    with pytest.raises(openai.RateLimitError):
        client.chat.completions.create(model="m", messages=[ASK])
    server.recover()
    assert client.chat.completions.create(model="m", messages=[ASK]).choices
    with pytest.raises(InvalidRequest, match="Did you mean 'stall'"):
        server.fail("stal")
