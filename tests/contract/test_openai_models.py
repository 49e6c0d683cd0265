"""What OpenAI's own language models take, and how the adapter finds that out."""

import json
from datetime import date

import pytest
from openai.types.responses import ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

from stayline import tool
from stayline.protocol.specs import ToolSpec
from stayline.providers import ChatMessage, Image, Prompt, ProviderError, ToolCall
from stayline.providers._interfaces.failures import Outage
from stayline.providers._shared.schemas import offered
from stayline.testing._openai import responses
from stayline.testing._stand_in import Response
from tests.contract.test_openai import assert_fits
from tests.contract.test_think import ASK
from tests.contract.vendors import PROMPT, collect

FIND = ToolSpec(name="find")
WITH_TOOL = Prompt("Be brief.", (ASK,), (FIND,))
AFTER_THE_SHUTDOWNS = date(2027, 1, 14)


def effort(request):
    return request.body.get("reasoning_effort") or request.body.get("reasoning", {}).get("effort")


def route(request):
    return request.path.rpartition("/")[2]


async def test_the_default_model_takes_tools_at_the_first_request(serve, connect):
    server = serve(replies="Yes.", as_of=AFTER_THE_SHUTDOWNS)
    think = connect("think", server, temperature=0.3, max_tokens=50)
    assert await collect(think.think(WITH_TOOL)) == ["Yes."]
    (request,) = server.requests
    assert (effort(request), request.body["temperature"]) == ("none", 0.3)


@pytest.mark.parametrize(
    ("options", "prompt", "settled_on"),
    [
        ({"model": "gpt-6-astra"}, PROMPT, ("completions", "low")),
        ({"model": "gpt-6-astra"}, WITH_TOOL, ("responses", "low")),
        ({"model": "gpt-6.2-sol", "reasoning_effort": "none"}, WITH_TOOL, ("responses", "low")),
        ({"reasoning_effort": "high"}, WITH_TOOL, ("responses", "high")),
        ({"reasoning_effort": "high"}, PROMPT, ("completions", "high")),
        ({"reasoning_effort": "max"}, PROMPT, ("responses", "max")),
        ({"reasoning_effort": "minimal"}, WITH_TOOL, ("completions", "none")),
        ({"model": "llama3.2"}, WITH_TOOL, ("completions", None)),
    ],
)
async def test_every_model_answers_and_is_then_asked_only_once(
    serve, connect, options, prompt, settled_on
):
    server = serve(replies="Yes.")
    think = connect("think", server, temperature=0.3, top_p=0.5, max_tokens=50, **options)
    assert await collect(think.think(prompt)) == ["Yes."]
    server.requests.clear()
    in_next_session = type(think)(think.options, think.endpoint, "en")
    assert await collect(in_next_session.think(prompt)) == ["Yes."]
    assert [(route(each), effort(each)) for each in server.requests] == [settled_on]


async def test_an_option_that_is_left_out_is_named_once(serve, connect, caplog):
    think = connect("think", serve(), model="gpt-6-astra", temperature=0.3)
    for _ in range(2):
        await collect(think.think(PROMPT))
    assert caplog.text.count("refuses temperature") == 1


async def test_a_tool_round_by_the_responses_api(serve, connect):
    server = serve(replies=[["One moment.", ToolCall("find", '{"id": 7}', "call_a")], "Shipped."])
    url = f"{server.base_url}/responses"
    think = connect("think", server, base_url=url, model="gpt-6-astra", max_tokens=50)
    *words, call = await collect(think.think(WITH_TOOL))
    assert ("".join(words), call.name, call.arguments) == ("One moment.", "find", '{"id": 7}')
    result = ChatMessage("tool", "Sent.", answers=call, images=(Image("image/png", b"png"),))
    history = (ASK, ChatMessage("assistant", "One moment.", (call,)), result)
    assert await collect(think.think(Prompt("Be brief.", history, (FIND,)))) == ["Shipped."]

    body = server.requests[-1].body
    _, reasoning, said, asked, answered, seen = body["input"]
    assert reasoning == {"type": "reasoning", "summary": [], "encrypted_content": "sealed-1"}
    assert said["phase"] == "commentary"
    assert asked["call_id"] == answered["call_id"] == "call_a"
    assert seen["content"][0]["type"] == "input_image"
    assert (body["store"], body["max_output_tokens"]) == (False, 50)
    reasoning["id"] = "rs_1"  # The SDK's type asks for one, though the API does without.
    assert_fits(ResponseCreateParamsStreaming, body)


def test_the_stand_ins_response_events_fit_the_vendors_types():
    body = {"model": "m", "input": "Hi", "include": ["reasoning.encrypted_content"]}
    for at, event in enumerate(responses.events(body, 1, "One moment.", [ToolCall("find")])):
        TypeAdapter(ResponseStreamEvent).validate_python({**event, "sequence_number": at})


@pytest.mark.parametrize(
    ("last", "kind", "words"),
    [
        ({"type": "response.created"}, Outage, "before the reply was whole"),
        ({"type": "error", "code": "server_error", "message": "Oops"}, Outage, "Oops"),
        ({"type": "response.failed", "response": {"error": {"message": "Oops"}}}, Outage, "Oops"),
        (
            {
                "type": "response.incomplete",
                "response": {"incomplete_details": {"reason": "max_output_tokens"}},
            },
            ProviderError,
            "Raise max_tokens",
        ),
    ],
)
async def test_a_response_that_does_not_complete_runs_no_tool(serve, connect, last, kind, words):
    server, item = serve(), {"type": "function_call", "name": "find", "arguments": "{}"}
    events = [{"type": "response.output_item.done", "item": item}, last]
    chunks = [f"data: {json.dumps(event)}\n\n".encode() for event in events]
    server.fail(Response(chunks, "text/event-stream"))
    with pytest.raises(ProviderError, match=words) as caught:
        await anext(connect("think", server, reasoning_effort="max").think(WITH_TOOL))
    assert type(caught.value) is kind


async def test_a_model_that_a_preset_once_named_is_succeeded(serve, connect, caplog):
    server = serve(replies="Yes.", as_of=AFTER_THE_SHUTDOWNS)
    for model in ("gpt-4o-mini", "gpt-4.1-mini", "gpt-5-mini", "gpt-5-nano"):
        assert await collect(connect("think", server, model=model).think(WITH_TOOL)) == ["Yes."]
        assert f"{model} is not served, so gpt-6-luna is asked" in caplog.text
    with pytest.raises(ProviderError, match=r"gpt-4o.*deprecated.*Check model"):
        await collect(connect("think", server, model="gpt-4o").think(WITH_TOOL))


@tool
def move(to: tuple[int, int], tags: list) -> None: ...


@pytest.mark.parametrize("model", ["gpt-6-luna", "gpt-6-astra"])
async def test_a_loose_schema_does_not_fail_the_request(serve, connect, model):
    loose = {
        "properties": {"a": {"anyOf": [{"type": "array"}]}, "b": {"$ref": "#/$defs/Pair"}},
        "$defs": {"Pair": {"type": "array", "items": [{"type": "array"}, {"type": "string"}]}},
        "oneOf": [{"required": ["a"]}, {"required": ["b"]}],
    }
    tools = (ToolSpec(name="loose", parameters=loose), move.spec)
    think = connect("think", serve(replies="Yes."), model=model)
    assert await collect(think.think(Prompt("", (ASK,), tools))) == ["Yes."]


def test_tidying_a_schema_keeps_its_meaning():
    example = {"type": "array"}
    properties = {"items": {"type": ["array", "null"], "default": example}, "type": example}
    spec = ToolSpec(name="f", parameters={"properties": properties, "not": {"required": ["x"]}})
    before = spec.model_dump()
    assert offered(spec) == {
        "name": "f",
        "description": 'The input must also fit: {"not": {"required": ["x"]}}',
        "parameters": {
            "type": "object",
            "properties": {
                "items": {"type": ["array", "null"], "default": example, "items": {}},
                "type": {"type": "array", "items": {}},
            },
        },
    }
    assert spec.model_dump() == before
