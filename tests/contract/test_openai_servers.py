"""What compatible servers want back, what they demand of a history, and Azure's addresses."""

import json
import re
from dataclasses import replace
from urllib.parse import urlsplit

import openai
import pytest

from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import AgentSpec
from stayline.providers import ChatMessage, Image, Prompt, ProviderError
from stayline.providers._interfaces.failures import Slip
from stayline.providers._registry.validation import mistakes
from stayline.providers._shared.adapter import BEGINS_IN_REASONING
from stayline.providers._vendors.openai.manifest import VENDOR
from stayline.server.dialects.deepgram.endpoints import access
from stayline.server.dialects.fields import Fields
from stayline.testing import OpenAIStandIn
from stayline.testing._stand_in import Rejected, Response
from tests.contract.test_openai import DONE, event, fragment
from tests.contract.test_openai_models import FIND, WITH_TOOL
from tests.contract.test_think import ASK, CALL, SAID, round_of
from tests.contract.vendors import KEY, PROMPT, ROLES, collect, use


def alternating(status):
    """Mistral's templates, which count neither tool calls nor their results."""

    def reply(request):
        counted = (m for m in request.body["messages"] if not m.get("tool_calls"))
        roles = "".join(m["role"][0] for m in counted if m["role"] in ("user", "assistant"))
        if not re.fullmatch("u(au)*", roles):
            raise Rejected(status, "Jinja Exception: conversation roles must alternate.")
        return "Yes."

    return reply


SEEN = ChatMessage("tool", "A page.", answers=CALL, images=(Image("image/png", b"png"),))
HISTORIES = {
    "greeting": (SAID, ASK),
    "two questions": (ASK, ASK),
    "two replies": (ASK, SAID, SAID, ASK),
    "words during a tool": (ASK, *round_of(CALL), ASK),
    "a call after the greeting": (SAID, *round_of(CALL)),
    "an image": (ASK, round_of(CALL)[0], SEEN),
}


@pytest.mark.parametrize("status", [400, 500])
@pytest.mark.parametrize("name", HISTORIES)
async def test_a_template_that_needs_alternating_roles_answers(serve, connect, name, status):
    server = serve(replies=alternating(status))
    think, prompt = connect("think", server), Prompt("Be brief.", HISTORIES[name])
    for _ in range(2):
        assert await collect(think.think(prompt)) == ["Yes."]
    refused, accepted, again = (each.body for each in server.requests)
    assert refused != accepted == again
    for words in {message.content.strip() for message in prompt.messages}:
        said = sum(words == message.content.strip() for message in prompt.messages)
        assert not words or json.dumps(accepted).count(words) == said


def no_system(request):
    first = request.body["messages"][0]
    if first["role"] == "system":
        raise Rejected(400, "System role not supported")
    return "Yes." if first["content"].startswith("Be brief.") else "No instructions."


def short_ids(request):
    for call_id in re.findall(r'id": "(.*?)"', json.dumps(request.body["messages"])):
        if not re.fullmatch("[a-zA-Z0-9]{9}", call_id):
            raise Rejected(400, f"Tool call id was {call_id} but must have a length of 9.")
    return "Yes."


def reasoning_always(request):
    said = [m for m in request.body["messages"] if m["role"] == "assistant"]
    if not all(message.get("reasoning_content") for message in said):
        raise Rejected(400, "The `reasoning_content` in thinking mode must be passed back.")
    return "Yes."


def all_of_them(request):
    for rule in (short_ids, reasoning_always, alternating(400)):
        rule(request)
    return no_system(request)


@pytest.mark.parametrize("rule", [no_system, short_ids, reasoning_always, all_of_them])
async def test_a_strict_server_takes_over_another_models_history(serve, connect, rule):
    prompt = Prompt("Be brief.", (SAID, ASK, *round_of(CALL, replace(CALL, id="c2"))))
    assert await collect(connect("think", serve(replies=rule)).think(prompt)) == ["Yes."]


async def test_a_demand_that_cannot_be_met_is_reported_and_not_remembered(serve, connect):
    server = serve()
    server.fail(Response([b'{"error": "The template is broken."}'], status=400), times=2)
    think, prompt = connect("think", server), Prompt("", (SAID, ASK))
    with pytest.raises(ProviderError, match="template is broken"):
        await collect(think.think(prompt))
    await collect(think.think(prompt))
    assert server.requests[2].body == server.requests[0].body != server.requests[1].body


def detail(**fields):
    return {"type": "reasoning.text", "index": 0, **fields}


def thinking(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


SEALED = [{"type": "reasoning.encrypted", "index": 0, "data": data} for data in ("AA", "BB")]
SIGNED = {"google": {"thought_signature": "c2ln"}}
GIVEN = {
    "reasoning_content": (
        [event(reasoning_content=piece) for piece in ("Look ", "it up: ", "¿7?", None)],
        {"reasoning_content": "Look it up: ¿7?"},
    ),
    "reasoning, in a channel": (
        [event(reasoning=piece, channel="analysis") for piece in ("Look", " up")],
        {"reasoning": "Look up"},
    ),
    "reasoning_details": (
        [
            event(reasoning_details=details)
            for details in (
                [detail(text="", signature="")],
                [detail(text="Look")],
                [detail(text=" up")],
                [detail(signature="c2ln")],
                SEALED,
                [],
            )
        ],
        {"reasoning_details": [detail(text="Look up", signature="c2ln"), *SEALED]},
    ),
    "thinking parts": (
        [event(content=[thinking(piece)]) for piece in ("Look", " up")],
        {"content": [thinking("Look up")]},
    ),
}


async def after_a_call(think, server, events):
    """The prompt that follows a reply of these events and a call."""
    call = fragment("find", "{}", index=0, id="functions.find:0", extra_content=SIGNED)
    server.fail(Response([*events, call, DONE], "text/event-stream"), times=1)
    (asked,) = await collect(think.think(WITH_TOOL))
    return Prompt("", (ASK, *round_of(replace(asked, id="call_1"))), (FIND,))


@pytest.mark.parametrize("name", GIVEN)
async def test_what_came_with_a_call_goes_back_as_it_came(serve, connect, name):
    server, (events, fields) = serve(), GIVEN[name]
    prompt = await after_a_call(connect("think", server), server, events)
    await collect(connect("think", server).think(prompt))
    _, message, result = server.requests[-1].body["messages"]
    call = {"id": "functions.find:0", "type": "function", "extra_content": SIGNED}
    calls = [{**call, "function": {"name": "find", "arguments": "{}"}}]
    assert message == {"role": "assistant", "content": None, "tool_calls": calls, **fields}
    assert result["tool_call_id"] == "functions.find:0"


async def test_reasoning_that_comes_apart_is_not_looked_for_in_the_text(serve, connect):
    think = connect("think", server := serve())
    await after_a_call(think, server, GIVEN["reasoning_content"][0])
    assert think.endpoint.learnt[BEGINS_IN_REASONING] is False


async def test_it_goes_to_no_other_server_or_model(serve, connect):
    first, second = serve(), serve()
    prompt = await after_a_call(connect("think", first), first, GIVEN["reasoning_content"][0])
    for server, options in ((second, {}), (first, {"model": "other"})):
        await collect(connect("think", server, **options).think(prompt))
        assert not re.search("Look|c2ln|functions", json.dumps(server.requests[-1].body))


async def test_a_server_that_refuses_its_own_reasoning_is_not_sent_it(serve, connect):
    def reply(request):
        if "reasoning_content" in request.body["messages"][1]:
            raise Rejected(400, "'messages.1': property 'reasoning_content' is unsupported")
        return "Yes."

    think = connect("think", server := serve(replies=reply))
    prompt = await after_a_call(think, server, GIVEN["reasoning_content"][0])
    assert await collect(think.think(prompt)) == ["Yes."]


@pytest.mark.parametrize("forged", ['{"on_message": 7}', '{"other": 1}', "[1]", "{"])
async def test_a_ref_that_a_client_made_up_is_ignored(serve, connect, forged):
    think = connect("think", server := serve(replies="Yes."))
    (call,) = (await after_a_call(think, server, [])).messages[1].tool_calls
    call = replace(call, ref=call.ref.partition("{")[0] + forged)
    assert await collect(think.think(Prompt("", (ASK, *round_of(call))))) == ["Yes."]


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_call_that_groq_found_wrong_is_a_slip(serve, connect, streamed):
    server = serve()
    error = {"message": "Bad call", "type": "invalid_request_error", "code": "tool_use_failed"}
    body = json.dumps({"error": error})
    event = Response([f"event: error\ndata: {body}\n\n".encode()], "text/event-stream")
    server.fail(event if streamed else Response([body.encode()], status=400))
    with pytest.raises(Slip, match="Bad call"):
        await collect(connect("think", server).think(WITH_TOOL))


async def test_an_account_with_no_credit_is_not_told_to_check_its_options(serve, connect):
    server = serve()
    error = {"message": "Your credit balance is too low.", "type": "invalid_request_error"}
    server.fail(Response([json.dumps({"error": error}).encode()], status=400))
    with pytest.raises(ProviderError, match="Check the account's billing"):
        await collect(connect("think", server).think(PROMPT))


class Azure(OpenAIStandIn):
    """Finds the model in the path, and needs the API's version and the key in its own header."""

    _base_path = ""

    def _role(self, path):
        found = re.fullmatch("/openai(?:/deployments/[^/]+(/.*)|(/responses)|/v1(/realtime))", path)
        return self._roles.get(found[found.lastindex]) if found else None

    def _admit(self, request, body):
        if request.headers.get("api-key") != KEY:
            raise Rejected(401, "Access denied.")
        if "/v1/" not in request.path and request.query != {"api-version": ["2025-04-01-preview"]}:
            raise Rejected(404, "Resource not found")


VERSION = "?api-version=2025-04-01-preview"
PATHS = {"listen": "/audio/transcriptions", "think": "/chat/completions", "speak": "/audio/speech"}


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(
    ("path", "model"),
    [
        ("/", "mine"),
        ("/openai", "mine"),
        ("/openai/deployments/mine/", "other"),
        ("/openai/deployments/mine{route}", "other"),
    ],
)
async def test_azures_address_is_asked_as_its_own_client_asks(connect, role, path, model):
    with Azure() as server:
        url = server.base_url + path.format(route=PATHS[role]) + VERSION
        assert await use(role, connect(role, server, base_url=url, model=model))
        client = openai.AzureOpenAI(
            azure_endpoint=server.base_url,
            azure_deployment="mine",
            api_version="2025-04-01-preview",
            api_key=KEY,
        )
    assert server.requests[0].path == urlsplit(str(client.base_url)).path[:-1] + PATHS[role]
    assert "authorization" not in server.requests[0].headers


async def test_azures_other_routes_name_the_deployment_in_the_request(connect):
    with Azure(replies="Yes.") as server:
        url = f"{server.base_url}/openai/deployments/mine{VERSION}"
        think = connect("think", server, base_url=url, reasoning_effort="high")
        assert await collect(think.think(WITH_TOOL)) == ["Yes."]
        assert await use("speak", connect("speak", server, base_url=url, model="gpt-realtime-2.1"))
    assert [(each.path, each.body["model"]) for each in server.requests[1:]] == [
        ("/openai/responses", "mine"),
        ("/openai/v1/realtime", ["mine"]),
    ]


async def test_a_deployment_whose_name_hides_a_reasoning_model(serve, connect):
    def reply(request):
        if "max_tokens" in request.body:
            raise Rejected(400, "Use 'max_completion_tokens' instead.")
        if request.body.get("reasoning_effort") != "none":
            raise Rejected(400, "Use /v1/responses or set reasoning_effort to 'none'.")
        return "Yes."

    think = connect("think", serve(replies=reply), model="mine", max_tokens=50)
    assert await collect(think.think(PROMPT)) == ["Yes."]


@pytest.mark.parametrize("query", ["?key=1", f"{VERSION}&key=1", "?api-version=1/../x", "?"])
def test_no_other_query_is_taken(connect, query):
    with pytest.raises(InvalidRequest, match="api-version"):
        connect("think", None, base_url=f"http://127.0.0.1:1/openai{query}")


def test_a_deepgram_clients_endpoint_keeps_azures_query():
    url = f"https://example.test/openai/deployments/mine/chat/completions{VERSION}"
    endpoint = Fields({"url": url, "headers": {"api-key": KEY}}, "endpoint")
    assert access(VENDOR, "think", endpoint, ignored := []) == {"base_url": url, "api_key": KEY}
    assert ignored == []


def test_only_openais_three_stages_take_azures_query():
    url = f"https://example.test/openai{VERSION}"
    stages = {role: {"provider": "openai", "base_url": url} for role in (*ROLES, "model")}
    assert [path for path, _ in mistakes(AgentSpec(**stages))] == [("model", "base_url")]
    assert list(mistakes(AgentSpec(think={"provider": "anthropic", "base_url": url})))
