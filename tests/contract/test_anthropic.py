"""What the Anthropic adapter sends and reads, and its stand-in as the vendor's client sees it."""

import json

import anthropic
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from pydantic import TypeAdapter

from stayline.protocol.errors import InvalidRequest
from stayline.providers import Prompt, ProviderError, ToolCall
from stayline.testing._stand_in import Rejected, Response
from tests.contract.rows.anthropic import ROWS
from tests.contract.test_openai import assert_fits
from tests.contract.test_think import ASK, CALL, FOREIGN, NESTED, TOOLS, round_of
from tests.contract.vendors import KEY, collect, use

USER = {"role": "user", "content": "Where is it?"}
USE = {"type": "tool_use", "id": "a", "name": "find", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a"}
REQUEST = {
    "model": "claude-haiku-4-5",
    "max_tokens": 9,
    "tools": [{"name": "find", "input_schema": {"type": "object"}}],
}


@pytest.fixture
def vendor():
    return ROWS[0]


def client_of(server, key=KEY):
    http = anthropic.DefaultHttpxClient(trust_env=False)
    client = anthropic.Anthropic(
        base_url=server.base_url, api_key=key, max_retries=0, http_client=http
    )
    assert client.base_url.host == "127.0.0.1"
    return client


def stream(*events, ending):
    events = [*events, {"type": "message_delta", "delta": {"stop_reason": ending}}]
    chunks = [f"data: {json.dumps(event)}\n\n".encode() for event in events]
    return Response(chunks, "text/event-stream", then="drop")


def delta(**fields):
    return {"type": "content_block_delta", "index": 0, "delta": fields}


async def test_request(serve, connect):
    server = serve()
    think = connect("think", server, extra={"metadata": {"user_id": "u"}})
    history = (ASK, *round_of(CALL, FOREIGN), ASK)
    await collect(think.think(Prompt("Be brief.", history, TOOLS)))
    await collect(think.think(Prompt("", history)))
    body, without = (request.body for request in server.requests)
    assert_fits(MessageCreateParamsStreaming, without)
    assert_fits(MessageCreateParamsStreaming, {**body, "tools": without["tools"]})
    assert (body["system"], body["metadata"]) == ("Be brief.", {"user_id": "u"})
    assert body["thinking"] == {"type": "disabled"}
    assert body["tools"][0]["input_schema"] == {**NESTED, "type": "object"}
    assert "anyOf" in body["tools"][2]["description"]
    assert body["messages"][1]["content"][0]["input"] == {"id": 7}
    assert [b.get("content") for b in body["messages"][2]["content"]] == ["Done.", "Done.", None]
    assert "tool_choice" not in body
    assert without["tool_choice"] == {"type": "none"}
    with pytest.raises(InvalidRequest, match="extra cannot set system"):
        connect("think", server, extra={"system": "mine"})


async def test_base_url_may_end_in_the_version_or_the_route(serve, connect):
    server = serve()
    for ending in ("/", "/v1", "/v1/", "/v1/messages"):
        assert await use("think", connect("think", server, base_url=server.base_url + ending))


async def test_what_a_model_refuses_is_left_out_from_then_on(serve, connect):
    def choosy(request):
        for name in {"temperature", "thinking"} & request.body.keys():
            raise Rejected(400, f"This model does not take that {name}.")
        return "Yes."

    server = serve(replies=choosy)
    think = connect("think", server, temperature=0.5, top_p=0.9)
    assert await use("think", think) == await use("think", think) == ["Yes."]
    assert len(server.requests) == 5
    body = server.requests[-1].body
    assert (body["top_p"], body["output_config"]) == (0.9, {"effort": "low"})
    with pytest.raises(ProviderError, match="that thinking"):
        await use("think", connect("think", server, extra={"thinking": {"type": "adaptive"}}))
    assert len(server.requests) == 6


@pytest.mark.parametrize(
    "model", ["claude-haiku-5-5", "us.anthropic.claude-haiku-5-5-20261101-v1:0"]
)
async def test_haiku_5_5_is_left_enough_thinking_to_keep_it_to_itself(serve, connect, model):
    server = serve(replies=ToolCall("find", ref="a"))
    assert await use("think", connect("think", server, model=model)) == [
        ToolCall("find", "{}", "a")
    ]
    [request] = server.requests
    assert request.body["output_config"] == {"effort": "low"}


async def test_thinking_is_not_spoken_and_a_whole_reply_survives_a_drop(serve, connect):
    server = serve()
    thought = delta(type="thinking_delta", thinking="Hm")
    server.fail(stream(thought, delta(type="text_delta", text="Hi."), ending="max_tokens"))
    assert await use("think", connect("think", server)) == ["Hi."]


@pytest.mark.parametrize(
    ("ending", "words"), [("max_tokens", "Raise max_tokens"), ("refusal", "refusal")]
)
async def test_a_call_that_was_cut_short_is_not_run(serve, connect, ending, words):
    server = serve()
    server.fail(stream({"type": "content_block_start", "content_block": USE}, ending=ending))
    with pytest.raises(ProviderError, match=words):
        await use("think", connect("think", server))


def test_the_official_client_reads_the_stand_in(serve):
    server = serve(replies=[["One moment.", ToolCall("find", '{"order": 1234}')]], api_key=KEY)
    with client_of(server) as client:
        raw = client.messages.with_raw_response.create(**REQUEST, messages=[USER])
        whole = Message.model_validate_json(raw.http_response.text, strict=True)
        with client.messages.stream(**REQUEST, messages=[USER]) as events:
            streamed = events.get_final_message()
        kinds = TypeAdapter(RawMessageStreamEvent)
        for event in client.messages.create(**REQUEST, messages=[USER], stream=True):
            kinds.validate_json(event.to_json(), strict=True)
    for message in (whole, streamed):
        text, call = message.content
        assert (text.text, call.input) == ("One moment.", {"order": 1234})
    with client_of(server, "wrong") as client, pytest.raises(anthropic.AuthenticationError):
        client.messages.create(**REQUEST, messages=[USER])


def test_the_stand_in_refuses_malformed_histories(serve):
    calling = {"role": "assistant", "content": [USE]}
    answering = {"role": "user", "content": [RESULT]}
    late = {"role": "user", "content": [{"type": "text", "text": "Hi"}, RESULT]}
    with client_of(serve()) as client:
        client.messages.create(**REQUEST, messages=[USER, calling, answering])
        for messages in (
            [],
            [{"role": "user", "content": " "}],
            [answering],
            [calling, answering],
            [USER, calling, USER],
            [USER, calling, late],
            [USER, calling, answering, calling, answering],
        ):
            with pytest.raises(anthropic.BadRequestError):
                client.messages.create(**REQUEST, messages=messages)
