"""What the Gemini adapter sends and reads, and its stand-in as the vendor's client sees it."""

import json

import pytest
from google import genai
from google.genai import errors, types

from stayline.protocol.errors import InvalidRequest
from stayline.providers import Prompt, ProviderError, ToolCall
from stayline.testing._stand_in import Rejected, Response
from tests.contract.rows.gemini import ROWS
from tests.contract.test_think import ASK, CALL, FOREIGN, NESTED, TOOLS, round_of
from tests.contract.vendors import KEY, PROMPT, collect, use

MODEL = "gemini-flash-latest"
REPLY = ["One moment.", ToolCall("find", '{"order": 1234}'), ToolCall("find")]


@pytest.fixture
def vendor():
    return ROWS[0]


def client_of(server, key=KEY):
    options = types.HttpOptions(base_url=server.base_url, client_args={"trust_env": False})
    client = genai.Client(api_key=key, vertexai=False, http_options=options)
    assert client._api_client._http_options.base_url.startswith("http://127.0.0.1:")
    return client


def ending_in(reason, *parts):
    chunk = {"candidates": [{"content": {"parts": parts}, "finishReason": reason}]}
    return Response([f"data: {json.dumps(chunk)}\n\n".encode()], "text/event-stream", then="drop")


async def test_request(serve, connect):
    server = serve()
    think = connect("think", server, temperature=0, extra={"generation_config": {"top_k": 3}})
    history = (ASK, *round_of(CALL, FOREIGN), ASK)
    await collect(think.think(Prompt("Be brief.", history, TOOLS)))
    await collect(think.think(Prompt("", history)))
    body, without = (request.body for request in server.requests)
    for content in (*body["contents"], body["systemInstruction"]):
        types.Content.model_validate_json(json.dumps(content))
    lookup, bare, _ = types.Tool.model_validate(body["tools"][0]).function_declarations
    assert lookup.parameters_json_schema == {**NESTED, "type": "object"}
    assert bare.parameters_json_schema is None
    config = types.GenerationConfig.model_validate(body["generationConfig"])
    assert (config.temperature, config.top_k) == (0, 3)
    assert config.thinking_config.thinking_level == "MINIMAL"
    assert "toolConfig" not in body
    assert types.ToolConfig(**without["toolConfig"]).function_calling_config.mode == "NONE"
    with pytest.raises(InvalidRequest, match="extra cannot set systemInstruction"):
        connect("think", server, extra={"system_instruction": "mine"})


async def test_a_signature_goes_back_only_to_the_model_that_made_it(serve, connect):
    server = serve(replies=[REPLY[1:], "Done."])
    calls = await collect(connect("think", server).think(PROMPT))
    for model in (MODEL, "gemini-pro-latest"):
        await collect(connect("think", server, model=model).think(Prompt("", round_of(*calls))))
    own, other = (request.body["contents"][1]["parts"] for request in server.requests[1:])
    assert other[0]["thoughtSignature"] == "skip_thought_signature_validator"
    assert own[0]["thoughtSignature"] != other[0]["thoughtSignature"]
    assert own[1] == {"functionCall": {"name": "find", "id": "call-2", "args": {}}}


async def test_base_url_may_end_in_the_version_or_the_route(serve, connect):
    server = serve()
    for ending in ("/", "/v1beta", "/v1beta/models/", "/v1/models/x:streamGenerateContent"):
        url = server.base_url + ending
        await use("think", connect("think", server, base_url=url, model="models/mine"))
    paths = [request.path.partition(":")[0] for request in server.requests]
    assert paths == [*["/v1beta/models/mine"] * 3, "/v1/models/mine"]


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({"model": "gemini-2.5-flash"}, {"thinkingLevel": "MINIMAL"}),
        ({"model": "gemini-2.5-pro"}, {"thinkingLevel": "LOW"}),
        ({"model": "gemini-2.5-flash-lite"}, {"thinkingBudget": 0}),
        ({"model": "gemini-2.5-flash-lite", "reasoning_effort": "low"}, {"thinkingBudget": 1024}),
        ({"model": "gemini-2.5-flash-001"}, {"thinkingBudget": 0}),  # The stand-in's is a real 2.5.
        ({"reasoning_effort": "high"}, {"thinkingLevel": "HIGH"}),
        ({"extra": {"generationConfig": {"thinkingConfig": None}}}, None),
        ({"model": "gemini-3.8-flash"}, {"thinkingLevel": "LOW"}),
    ],
)
async def test_the_model_thinks_as_little_as_it_can_unless_asked(serve, connect, options, sent):
    server = serve()
    await use("think", connect("think", server, **options))
    assert server.requests[-1].body["generationConfig"].get("thinkingConfig") == sent


async def test_a_refusal_that_names_no_field_is_tried_with_more_thinking(serve, connect):
    def terse(request):
        if request.body["generationConfig"]["thinkingConfig"] != {"thinkingBudget": 128}:
            raise Rejected(400, "Request contains an invalid argument.")
        return "Yes."

    think = connect("think", serve(replies=terse), model="gemini-2.5-flash-lite")
    assert await use("think", think) == ["Yes."]


async def test_a_rerouted_model_is_sent_a_signature(serve, connect):
    think = connect("think", serve(replies="Yes."), model="gemini-2.5-flash")
    assert await collect(think.think(Prompt("", (ASK, *round_of(FOREIGN)), TOOLS))) == ["Yes."]


@pytest.mark.parametrize(
    ("model", "warned"),
    [(MODEL, True), ("gemini-2.5-flash", True), ("gemini-3.1-flash-lite", False)],
)
async def test_a_sampling_option_that_is_ignored_is_warned_of(serve, connect, model, warned):
    assert not connect("think", serve(), model=model).warnings
    warnings = connect("think", serve(), model=model, temperature=0).warnings
    assert any("ignores temperature." in warning for warning in warnings) == warned


async def test_thinking_is_not_spoken_and_a_whole_reply_survives_a_drop(serve, connect):
    server = serve()
    server.fail(ending_in("MAX_TOKENS", {"text": "Hm", "thought": True}, {"text": "Hi."}))
    assert await use("think", connect("think", server)) == ["Hi."]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (ending_in("MAX_TOKENS"), "Raise max_tokens"),
        (ending_in("SAFETY"), "SAFETY"),
        (ending_in("MALFORMED_FUNCTION_CALL", {"text": "One moment."}), "MALFORMED"),
        (Response([b'{"promptFeedback": {"blockReason": "OTHER"}}']), "blocked the prompt"),
    ],
)
async def test_a_reply_that_fails_is_not_an_outage(serve, connect, answer, words):
    server = serve()
    server.fail(answer)
    with pytest.raises(ProviderError, match=words) as caught:
        await use("think", connect("think", server))
    assert type(caught.value) is ProviderError


def test_the_official_client_reads_the_stand_in(serve):
    server = serve(replies=[REPLY], api_key=KEY)
    with client_of(server) as client:
        whole = client.models.generate_content(model=MODEL, contents="Where is it?")
        chunks = list(client.models.generate_content_stream(model=MODEL, contents="Where is it?"))
    for response in ([whole], chunks):
        parts = [part for chunk in response for part in chunk.parts]
        assert "".join(part.text or "" for part in parts) == "One moment."
        assert [p.function_call.args for p in parts if p.function_call] == [{"order": 1234}, {}]
    for event in server._answer(server.requests[1]).chunks:  # The client drops unknown fields.
        types.GenerateContentResponse.model_validate_json(event.removeprefix(b"data: "))
    with client_of(server, "wrong") as client, pytest.raises(errors.ClientError, match="API_KEY"):
        client.models.generate_content(model=MODEL, contents="Hello?")


def test_the_stand_in_refuses_malformed_histories(serve):
    user = types.UserContent("Where is it?")
    with client_of(serve(replies=ToolCall("find", ref="a"))) as client:
        calling = client.models.generate_content(model=MODEL, contents=[user]).candidates[0].content
        unsigned = types.ModelContent([types.Part(function_call=calling.parts[0].function_call)])
        result = types.FunctionResponse(id="a", name="find", response={})
        answering = types.UserContent([types.Part(function_response=result)])
        client.models.generate_content(model=MODEL, contents=[user, calling, answering])
        for contents in (
            [answering],
            [calling, answering],
            [user, calling, user],
            [user, unsigned, answering],
        ):
            with pytest.raises(errors.ClientError, match="400"):
                client.models.generate_content(model=MODEL, contents=contents)
