"""The one process that holds the local models for a supervisor's workers."""

import asyncio
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from stayline import Agent, Stayline
from stayline.protocol.errors import Unavailable
from stayline.providers import Audio, ContextTooLong, Prompt, ProviderError, WordEnd
from stayline.providers._interfaces.failures import Outage
from stayline.providers._model_process.proxy import ModelProcess
from stayline.providers._model_process.wire import SOCKET_VARIABLE, private_socket_path
from stayline.providers._vendors.local.think import LocalThink
from stayline.providers._vendors.local.worker import MAX_WAITING
from stayline.testing import SimulatedCaller
from tests.models.echoes import Hum, Keyterms
from tests.models.local_stages import make
from tests.models.steady import clearly_spoken
from tests.servers import KEY, Server, clean_environment
from tests.survival.faults import history, pid_of

MODULE = "stayline.providers._model_process"
SOUND = Audio(bytes(100_000), 16_000)


@contextmanager
def running(path):
    with subprocess.Popen(
        [sys.executable, "-m", MODULE],
        stdin=subprocess.PIPE,
        cwd=Path(__file__).parents[2],
        env=clean_environment(**{SOCKET_VARIABLE: str(path)}),
    ) as process:
        yield process


@pytest.fixture(scope="module")
def host():
    with private_socket_path() as path, running(path):
        asyncio.run(ModelProcess(path).started())
        yield ModelProcess(path)


async def said(speak, text):
    return [item async for item in speak.speak(text, "en")]


async def test_facts_items_and_errors_are_the_adapters_own(host):
    think = host.proxy(local := make(LocalThink, context_size=512))
    for fact in ("model", "timeout", "context_tokens"):
        assert getattr(think, fact) == getattr(local, fact)
    with pytest.raises(ProviderError, match="was trained for"):
        await think.open(Prompt("", language="fi"))
    speak = host.proxy(make(Hum))
    assert await said(speak, "hi") == [WordEnd(100), SOUND]
    with pytest.raises(ContextTooLong):
        await said(speak, "too long")


async def test_a_reader_that_stalls_holds_up_nobody(host):
    stalled = host.proxy(make(Hum)).speak("flood", "en")
    await anext(stalled)
    assert await said(host.proxy(make(Hum)), "hi") == [WordEnd(100), SOUND]
    assert len([item async for item in stalled]) == 50


async def test_all_share_one_bounded_queue_and_hanging_up_frees_the_model(host):
    holding = host.proxy(make(Hum)).speak("hold", "en")
    await anext(holding)
    rest = [asyncio.create_task(said(host.proxy(make(Hum)), "hi")) for _ in range(MAX_WAITING + 1)]
    (refused,), waiting = await asyncio.wait(rest, return_when=asyncio.FIRST_COMPLETED)
    assert "is full" in str(refused.exception())
    await holding.aclose()
    async with asyncio.timeout(60):
        assert await asyncio.gather(*waiting) == [[WordEnd(100), SOUND]] * MAX_WAITING


async def test_its_death_is_an_outage_and_the_next_is_opened_as_it_was(tmp_path, monkeypatch):
    (deep := tmp_path / ("long" * 30)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    with private_socket_path() as path:
        host = ModelProcess(path)
        listen, holding = host.proxy(make(Keyterms)), host.proxy(make(Hum)).speak("hold", "en")
        with running(path) as first:
            await host.started()
            await listen.open(Prompt("", keyterms=("Stayline",)))
            await anext(holding)
            first.kill()
            with pytest.raises(Outage, match="being replaced"):
                [item async for item in holding]
        with running(path) as second:
            await host.started()
            assert await listen.transcribe(SOUND, "en") == "Stayline"
        assert second.returncode == 0 and not path.parent.exists()
        await listen.close()


async def test_a_model_that_never_returns_fails_the_check_and_does_not_keep_the_process():
    with private_socket_path() as path, running(path) as process:
        await (host := ModelProcess(path)).started()
        hanging = host.proxy(make(Hum)).speak("hang", "en")
        await anext(hanging)
        await host.check(60)  # It may be long work, which someone is waiting for.
        await hanging.aclose()
        with pytest.raises(Unavailable, match="stopped answering"):
            for _ in range(100):
                await host.check(60)
        process.stdin.close()
        assert process.wait(30) == 0


async def test_a_folder_that_others_can_enter_is_not_trusted():
    with private_socket_path() as path:
        path.parent.chmod(0o755)
        with pytest.raises(Outage, match="open to other users"):
            await ModelProcess(path).connect(0.01)


@pytest.mark.models
@pytest.mark.timeout(900)
async def test_the_models_load_once_and_outlive_a_worker(tmp_path):
    async def ask(question, word):
        await caller.say(clearly_spoken(question))
        await caller.next("turn.ended", timeout=120)
        (_, heard), (role, reply) = (await history(session))[-2:]
        assert word in heard.lower() and role == "assistant" and reply
        assert not caller.seen("error")  # An apology is a reply too.
        assert server.children("llama_host") == [llama]

    config = """
    [agents.default]
    instructions = "Answer in one word."
    think = { provider = "local", max_tokens = 12, timeout = 100 }
    """
    with Server(tmp_path, config, "--workers", "2") as server:
        (llama,) = server.children("llama_host")
        async with (
            Agent(Stayline(server.url, KEY)).create_async_session() as session,
            SimulatedCaller(session) as caller,
        ):
            await ask("What is the capital of France?", "capital")
            psutil.Process(pid_of(await session.get_info())).kill()
            await caller.until(lambda: len(caller.seen("ready")) > 1)
            await ask("Please tell me the weather in London.", "london")
    assert not psutil.wait_procs([llama], 20)[1] or llama.status() == "zombie"
    assert "Traceback" not in server.log
