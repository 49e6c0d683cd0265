"""The OpenAI-compatible adapter against llama.cpp's own HTTP server."""

import json
import sys
from dataclasses import replace
from subprocess import PIPE, Popen

import pytest

from stayline.net.outbound import Outbound
from stayline.protocol.specs import ToolSpec
from stayline.providers import ChatMessage, ContextTooLong
from stayline.providers._interfaces.failures import KeyRejected
from stayline.providers._shared.adapter import Endpoint
from stayline.providers._vendors.local.think import LocalThink
from stayline.providers._vendors.openai.think import OpenAIThink
from tests.models.local_stages import answer, asking, make

pytestmark = pytest.mark.models

KEY = "a-key-for-this-test"
WEATHER = ToolSpec(
    name="get_weather",
    description="Get the current weather in a city.",
    parameters={"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)
SERVER = """
import os, sys, xllamacpp

output = os.dup(1)
os.dup2(2, 1)
params = xllamacpp.CommonParams()
params.model.path, params.api_keys = sys.argv[1], [sys.argv[2]]
params.hostnames, params.port = ["127.0.0.1"], 0
params.n_ctx, params.n_parallel = 1024, 1
params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
params.ui = params.fit_params = False
params.verbosity = -1
params.chat_template = sys.argv[3]
server = xllamacpp.Server(params)
os.write(output, f"{server.listening_address}\\n".encode())
sys.stdin.read()
"""
# Like Gemma's and Mistral's, it refuses a history in which the two sides do not take turns.
STRICT_TEMPLATE = """
{%- set ns = namespace(users_turn=true) %}
{%- for message in messages %}
    {%- if message.role != 'system' %}
        {%- if (message.role == 'user') != ns.users_turn %}
            {{- raise_exception('Conversation roles must alternate.') }}
        {%- endif %}
        {%- set ns.users_turn = not ns.users_turn %}
    {%- endif %}
    {{- '<|start_of_role|>' + message.role + '<|end_of_role|>' }}
    {{- message.content + '<|end_of_text|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|start_of_role|>assistant<|end_of_role|>' }}{% endif %}
"""


@pytest.fixture(scope="module")
def base_url(request):
    local = make(LocalThink)
    local.fetch()
    command = [sys.executable, "-c", SERVER, str(local._files.path()), KEY]
    command.append(getattr(request, "param", ""))
    with Popen(command, stdin=PIPE, stdout=PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            yield f"{address}/v1"
        finally:
            server.kill()


@pytest.fixture
async def connect(base_url):
    outbound = Outbound()
    options = OpenAIThink.Options(model="any", temperature=0, max_tokens=48)
    yield lambda key=KEY: OpenAIThink(options, Endpoint(outbound, base_url, key), "en")
    await outbound.close()


async def test_text_streams_for_several_requests_in_a_row(connect):
    think = connect()
    await think.open(asking("Hello?"))
    for country, capital in (("France", "Paris"), ("Italy", "Rome"), ("Japan", "Tokyo")):
        pieces = [p async for p in think.think(asking(f"What is the capital of {country}?"))]
        assert len(pieces) > 1
        assert capital in "".join(pieces)
    await think.close()


async def test_a_tool_is_called_and_its_result_is_said(connect):
    think, prompt = connect(), asking("What is the weather in Paris?", WEATHER)
    [call] = [piece async for piece in think.think(prompt)]
    assert (call.name, json.loads(call.arguments)) == ("get_weather", {"city": "Paris"})
    result = ChatMessage("tool", '{"temperature_c": 18, "sky": "sunny"}', answers=call)
    messages = (*prompt.messages, ChatMessage("assistant", "", (call,)), result)
    assert "18" in await answer(think, replace(prompt, messages=messages))


async def test_a_wrong_key_and_a_long_prompt_are_not_mistaken_for_each_other(connect):
    with pytest.raises(KeyRejected):
        await answer(connect("another-key"), asking("Hello?"))
    with pytest.raises(ContextTooLong):
        await answer(connect(), asking("Hello? " * 2_000))


@pytest.mark.parametrize("base_url", [STRICT_TEMPLATE], ids=["strict"], indirect=True)
async def test_a_greeting_and_a_question_get_an_answer_from_a_strict_template(connect):
    prompt = asking("What is the capital of France?")
    greeted = replace(prompt, messages=(ChatMessage("assistant", "Hello!"), *prompt.messages))
    think = connect()
    assert "Paris" in await answer(think, greeted)
    assert "ALTERNATING_ROLES" in think.endpoint.learnt
