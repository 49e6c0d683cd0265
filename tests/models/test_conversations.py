"""Whole conversations on the real local models."""

import asyncio
import difflib
import json
import re

import numpy as np
import pytest

from stayline.audio.files import read_audio, wav_bytes
from stayline.audio.pcm import Audio
from stayline.config.settings import Config
from stayline.net.outbound import Outbound
from stayline.protocol.prompt import Prompt
from stayline.protocol.specs import AgentSpec
from stayline.providers._registry.catalog import Catalog
from stayline.testing import SimulatedCaller, tone
from tests.commands import stayline
from tests.models.steady import clearly_spoken
from tests.programs import human_speech, need
from tests.servers import Server
from tests.workspace.waiting import eventually

pytestmark = [pytest.mark.models, pytest.mark.timeout(900)]


def words(text):
    return re.findall(r"[a-z0-9']+", text.lower())


def likeness(heard, said):
    """By letters, so that "France's" for "France is" costs little. Unrelated text is near 0.3."""
    texts = (" ".join(words(text.replace("10", "ten"))) for text in (heard, said))
    return difflib.SequenceMatcher(None, *texts, autojunk=False).ratio()


async def transcribe(audio):
    catalog = Catalog(Config(), Outbound(), local_stands_in=False)
    whisper = catalog.choose(AgentSpec())["listen"][0].provider
    await whisper.open(Prompt(""))
    return await whisper.transcribe(audio.resampled(16_000), "en")


async def prompt_is_read(server):
    """A session reads its tools as it starts, which on a slow machine outlasts a reply's wait."""
    (llama,) = server.children("llama_host")
    await asyncio.to_thread(eventually, lambda: llama.cpu_percent(interval=1) == 0, 600)


async def test_the_reply_to_human_speech_transcribes_back_to_the_history(tmp_path):
    speech = Audio(human_speech("goforward.raw").read_bytes(), 16_000)
    (tmp_path / "in.wav").write_bytes(wav_bytes(speech))
    done = stayline("call", "in.wav", "--out", "reply.wav", "--json", cwd=tmp_path)
    user, agent = json.loads(done.stdout)["history"]
    assert words(user["content"])[:2] == ["go", "forward"]
    heard = await transcribe(read_audio(tmp_path / "reply.wav"))
    assert likeness(heard, agent["content"]) > 0.85


def test_silence_noise_and_a_tone_make_no_turn(tmp_path):
    noise = Audio.from_floats(np.random.default_rng(1).normal(0, 0.1, 24_000), 16_000)
    sounds = Audio(bytes(16_000) + noise.pcm + tone(1_500).pcm, 16_000)
    (tmp_path / "in.wav").write_bytes(wav_bytes(sounds))
    report = json.loads(stayline("call", "in.wav", "--json", cwd=tmp_path).stdout)
    assert report["history"] == report["turns"] == []


async def test_a_spoken_request_runs_a_command_in_the_workspace(tmp_path):
    need("bwrap")
    instructions = "You run commands on a Linux computer, and tell the user their output."
    with Server(tmp_path, "") as server:
        session_id = server.create(
            agent={"instructions": instructions, "keyterms": ["echo"]},
            workspace={"tools": ["shell"]},
        )
        async with SimulatedCaller(server.url, session_id, server.token(session_id)) as caller:
            await prompt_is_read(server)
            await caller.say(clearly_spoken("Run the command echo good morning."))
            await caller.next("turn.ended", timeout=120)
        history = [(role, words(text)) for role, text in server.history(session_id)]
        assert ("tool", ["good", "morning"]) in history
        server.api.delete(f"sessions/{session_id}")
    assert "good morning" in " ".join(words(await transcribe(caller.heard)))


async def test_a_spoken_request_calls_a_tool_and_its_result_is_spoken(tmp_path):
    cities = []
    tool = {
        "name": "get_weather",
        "description": "Get the current weather in a city.",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string"}},
            "required": ["city"],
        },
        "executor": "caller",
    }

    def get_weather(city):
        cities.append(city)
        return {"conditions": "heavy snow"}

    with Server(tmp_path, "") as server:
        session_id = server.create(agent={"tools": [tool]})
        token, tools = server.token(session_id), {"get_weather": get_weather}
        async with SimulatedCaller(server.url, session_id, token, tools=tools) as caller:
            await prompt_is_read(server)
            await caller.say(clearly_spoken("Please tell me the weather in London."))
            await caller.next("turn.ended", timeout=120)
    assert cities == ["London"]
    assert "snow" in (await transcribe(caller.heard)).lower()
