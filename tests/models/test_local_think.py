import asyncio
import json
import os
import re
import signal
import sys
import urllib.error
import urllib.request
from contextlib import suppress
from dataclasses import replace
from subprocess import PIPE, Popen

import jsonschema
import psutil
import pytest

from stayline.engine.pipeline.context_limits import ContextLimits
from stayline.engine.pipeline.context_window import estimate
from stayline.process import watchdog
from stayline.protocol.errors import Unavailable
from stayline.protocol.specs import ToolSpec
from stayline.providers import ChatMessage, ContextTooLong, Prompt, ProviderError, ToolCall
from stayline.providers._interfaces.failures import Outage
from stayline.providers._vendors.local import cores
from stayline.providers._vendors.local.chat import chat_request
from stayline.providers._vendors.local.listen import LocalListen
from stayline.providers._vendors.local.speak import LocalSpeak
from stayline.providers._vendors.local.think import LocalThink
from stayline.providers._vendors.local.worker import Job, check_models
from tests.models.local_stages import SMALL_LLAMA, answer, asking, fetched, make
from tests.workspace.waiting import eventually

pytestmark = pytest.mark.models

WEATHER = ToolSpec(
    name="get_weather",
    description="Get the current weather in a city.",
    parameters={"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)
CAPITAL = asking("What is the capital of France?")


@pytest.fixture
async def small():
    return await fetched(LocalThink, model=SMALL_LLAMA, context_size=512, max_tokens=24)


async def child_of(think):
    return psutil.Process((await think._worker().loaded())._process._process.pid)


async def test_a_tool_is_called_and_its_result_is_said():
    think, prompt = await fetched(LocalThink), asking("What is the weather in Paris?", WEATHER)
    await think.open(replace(prompt, messages=()))
    [call] = [piece async for piece in think.think(prompt)]
    assert (call.name, call.arguments) == ("get_weather", '{"city": "Paris"}')
    result = ChatMessage("tool", '{"temperature_c": 18, "sky": "sunny"}', answers=call)
    messages = (*prompt.messages, ChatMessage("assistant", "", (call,)), result)
    assert "18" in await answer(think, replace(prompt, messages=messages))


async def test_a_doubtful_call_becomes_words():
    prompt = asking("Who wrote Dracula?", WEATHER)
    eager = await fetched(LocalThink, tool_confidence=0, ask_for_missing=False)
    assert [type(piece) async for piece in eager.think(prompt)] == [ToolCall]
    wary = make(LocalThink, tool_confidence=0.99, ask_for_missing=False, max_tokens=8)
    said = await answer(wary, prompt)
    assert re.search(r"\w", said) and not re.search(r"[{<]|get_weather", said)


async def test_a_missing_argument_is_asked_for():
    think = await fetched(LocalThink, tool_confidence=0, max_tokens=24)
    assert re.search("city|location", await answer(think, asking("How's the weather?", WEATHER)))


BOOK = ToolSpec(
    name="book_table",
    description="Book a table.",
    parameters={
        "type": "object",
        "properties": {"people": {"type": "integer"}, "area": {"enum": ["inside", "terrace"]}},
        "required": ["people", "area"],
    },
)


async def test_a_template_without_tools_still_calls_one_under_its_schema():
    think = await fetched(LocalThink, model=SMALL_LLAMA, context_size=512, max_tokens=48)
    prompt = asking("Book a table for 4.", BOOK, WEATHER)
    [call] = [piece async for piece in think.think(prompt)]
    assert call.name == "book_table"
    jsonschema.validate(json.loads(call.arguments), BOOK.parameters)
    result = ChatMessage("tool", "Booked.", answers=call)
    messages = (*prompt.messages, ChatMessage("assistant", "", (call,)), result)
    said = await answer(think, replace(prompt, messages=messages))
    assert said and not re.search(r"[{<]|book_table", said)


async def test_a_prefill_leaves_only_the_users_words_to_read(small, monkeypatch):
    process, unread = (await small._worker().loaded())._process, []
    chat = process.chat

    def counting(request, take):
        def peek(data):
            if found := re.search(r'"total":(\d+),"cache":(\d+),"processed":\2,', data):
                unread.append(int(found[1]) - int(found[2]))
            return take(data)

        chat(request, peek)

    greeting = ChatMessage("assistant", "Good morning, and welcome to the Olive Tree. " * 3)
    before = Prompt("Answer the phone.", (greeting,), (WEATHER,))
    await small.prefill(before)
    await answer(small, CAPITAL)  # Another session's turn.
    monkeypatch.setattr(process, "chat", counting)
    prompt = replace(before, messages=(greeting, ChatMessage("user", "Hi.")))
    assert [piece async for piece in small.think(prompt)]
    assert unread[0] < 12 and len(unread) > 1 and unread[1] < 50


def test_the_default_model_goes_by_the_language(monkeypatch):
    monkeypatch.delenv("STAYLINE_LOCAL_LLM")
    assert make(LocalThink, "en-GB").model == "HuggingFaceTB/SmolLM2-1.7B-Instruct"
    assert make(LocalThink, "es").model == "ibm-granite/granite-4.0-350m"
    monkeypatch.setenv("STAYLINE_LOCAL_LLM", "us/other")
    assert make(LocalThink).model == "us/other"
    assert make(LocalThink, model="us/named").model == "us/named"


async def test_a_converted_llama_streams_its_answer(small):
    pieces = [piece async for piece in small.think(CAPITAL)]
    assert len(pieces) > 1
    assert "Paris" in "".join(pieces)


async def test_an_untidy_history_is_accepted(small):
    call = ToolCall("get_weather", '{"city": ', id="1")
    messages = (
        ChatMessage("assistant", "Hello!", (call,)),
        ChatMessage("tool", "Bad arguments.", answers=call),
        ChatMessage("user", "Never mind \ud83d."),
        *CAPITAL.messages,
    )
    assert await answer(small, replace(CAPITAL, messages=messages))


async def test_a_prompt_longer_than_the_context_is_cut_to_fit(small):
    old = (ChatMessage("user", "Remember this. " * 60), ChatMessage("assistant", "I will.")) * 20
    long = replace(CAPITAL, messages=(*old, *CAPITAL.messages))
    with pytest.raises(ContextTooLong, match="raise `context_size`"):
        await answer(small, long)
    assert await answer(small, ContextLimits().fit(small, long))


@pytest.mark.parametrize(
    "text",
    [
        "Could you tell me where my order is? ",
        "¿Podría decirme dónde está mi envío, por favor? ",
        "Где мой заказ? ",
        "注文はどこですか。",
        "ትዕዛዜ የት ነው? 🙂",
        '{"id": 4417, "items": [1, 2.5]}',
    ],
)
async def test_the_estimate_of_tokens_errs_high_in_any_script(small, text):
    process, chunks = (await small._worker().loaded())._process, []
    prompt = asking(text * 200)  # Too long, so the server counts it and reads none of it.
    await small._worker().run(lambda *_: process.chat(chat_request(prompt), chunks.append))
    assert int(re.search(r'"n_prompt_tokens":\s*(\d+)', chunks[0])[1]) <= estimate(prompt)


async def test_cancelling_stops_the_reply_and_leaves_the_model_usable(small):
    pieces = []

    def work(llama, outer):
        job = Job(lambda piece: (pieces.append(piece), job.cancel()))
        llama.reply(asking("Tell me a long story."), {"max_tokens": 200}, job)

    await small._worker().run(work)
    assert len(pieces) == 1
    assert "Paris" in await answer(small, CAPITAL)


async def test_the_model_is_paused_while_speech_needs_the_cores(small, monkeypatch):
    process = (await small._worker().loaded())._process._process
    monkeypatch.setattr(cores, "available", lambda: 1)
    cores.give_way_to_speech(process, 1)
    with cores.for_speech():
        stop = await asyncio.to_thread(os.waitid, os.P_PID, process.pid, os.WSTOPPED)
    assert stop.si_status == signal.SIGSTOP
    assert "Paris" in await answer(small, CAPITAL)


async def test_the_servers_port_is_loopback_and_needs_a_key(small):
    [port] = [c.laddr for c in (await child_of(small)).net_connections() if c.status == "LISTEN"]
    assert port.ip == "127.0.0.1"
    with pytest.raises(urllib.error.HTTPError, match="401") as refusal:
        await asyncio.to_thread(
            urllib.request.urlopen, f"http://127.0.0.1:{port.port}/v1/chat/completions", b"{}"
        )
    refusal.value.close()


async def test_a_crashed_model_is_started_again(small):
    child = await child_of(small)
    child.kill()
    await asyncio.to_thread(os.waitid, os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    assert "Paris" in await answer(small, CAPITAL)


@pytest.fixture
def quick_looks(monkeypatch):
    monkeypatch.setattr(watchdog, "LOOK_S", 0.2)


def is_ready():
    with suppress(Unavailable):
        check_models()
        return True


async def test_a_model_that_freezes_in_a_reply_is_an_outage_and_is_replaced(small, quick_looks):
    child = await child_of(small)
    child.suspend()
    with pytest.raises(Outage, match="froze"):
        await answer(small, CAPITAL)
    assert "Paris" in await answer(small, CAPITAL)
    assert not child.is_running()


async def test_a_model_that_freezes_while_idle_is_reported_and_replaced(small, quick_looks):
    child = await child_of(small)
    child.suspend()
    eventually(lambda: not is_ready())
    eventually(lambda: small._worker()._model._process._process.pid != child.pid)
    assert is_ready() and not child.is_running()


async def test_a_model_that_is_paused_for_speech_is_not_frozen(small, quick_looks):
    child = await child_of(small)
    cores.give_way_to_speech((await small._worker().loaded())._process._process, cores.available())
    with cores.for_speech():
        answering = asyncio.create_task(answer(small, CAPITAL))
        await asyncio.sleep(20 * watchdog.LOOK_S)
        assert is_ready()
    assert "Paris" in await answering and await child_of(small) == child


async def test_a_language_that_the_default_model_lacks_is_refused():
    with pytest.raises(ProviderError, match="not 'fi'"):
        await make(LocalThink, "fi").open(Prompt("", language="fi"))


OFFLINE_AND_BUSY = f"""
import asyncio, sys
from stayline.providers._vendors.local.listen import LocalListen
from stayline.providers._vendors.local.speak import LocalSpeak
from stayline.providers._vendors.local.think import LocalThink
from tests.models.local_stages import answer, asking, make, voiced

def refuse_network(event, args):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print("used the network", file=sys.stderr)
        raise OSError("offline")

async def main():
    sys.addaudithook(refuse_network)
    stages = make(LocalListen), make(LocalThink, model="{SMALL_LLAMA}"), make(LocalSpeak)
    listen, think, speak = stages
    for stage in stages:
        assert stage.missing() is None
        stage.fetch()
    prompt = asking("Tell me a long story.")
    await asyncio.gather(*(stage.open(prompt) for stage in stages))
    audio = (await voiced(speak, "Good morning.")).resampled(16_000)
    reply = think.think(prompt)
    await anext(reply)
    work = asyncio.gather(listen.transcribe(audio, "en"), voiced(speak, "And so on. " * 500))
    await asyncio.sleep(0)
    print("busy", flush=True)
    await work

try:
    asyncio.run(main())
except KeyboardInterrupt:
    pass
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_an_offline_process_ended_in_mid_work_leaves_nothing_behind(ending, pytestconfig):
    for adapter in make(LocalListen), make(LocalSpeak), make(LocalThink, model=SMALL_LLAMA):
        adapter.fetch()
    command = [sys.executable, "-c", OFFLINE_AND_BUSY]
    with Popen(command, stdout=PIPE, stderr=PIPE, cwd=pytestconfig.rootpath) as process:
        assert process.stdout.readline() == b"busy\n", process.stderr.read()
        [child] = psutil.Process(process.pid).children()
        process.send_signal(ending)
        assert process.communicate() == (b"", b"")
    assert process.returncode == (0 if ending == signal.SIGINT else -ending)
    _, lingering = psutil.wait_procs([child], timeout=5)
    assert all(orphan.status() == psutil.STATUS_ZOMBIE for orphan in lingering)
