"""The official SDKs, unmodified, and the .NET SDK's frames."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from deepgram.agent.v1 import types

from stayline.testing import babble
from tests.deepgram.clients import LOOKUP, PCM_16K, aimed_at, bare, sdk_call, validated
from tests.models.steady import clearly_spoken
from tests.programs import need
from tests.servers import KEY, Server

JS = Path(__file__).with_name("js")
SPEECH = babble().pcm + bytes(16_000)
OWN_MODEL = {"type": "open_ai", "model": "local"}


@pytest.fixture(scope="session")
def node():
    node = need("node")
    wanted, installed = JS / "package-lock.json", JS / "node_modules" / ".package-lock.json"
    if not installed.exists() or installed.stat().st_mtime < wanted.stat().st_mtime:
        install = [need("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run(install, cwd=JS, check=True)
    return node


def test_python_holds_a_typed_and_a_spoken_turn_with_functions(server):
    agent = {"greeting": "Hi there.", "think": {"provider": OWN_MODEL, "functions": [LOOKUP]}}
    settings = {"audio": {"input": PCM_16K}, "agent": agent, "experimental": True}
    with sdk_call(aimed_at(server), **settings) as (socket, seen):

        def answer(content):
            call = seen.call()
            assert (json.loads(call["arguments"]), call["client_side"]) == ({"id": 7}, True)
            socket.send_function_call_response(
                types.AgentV1SendFunctionCallResponse(
                    id=call["id"], name=call["name"], content=content
                )
            )
            assert seen.answer() == f"You said: {content}"
            return seen.until("LatencyReport")

        assert seen.answer() == "Hi there."
        socket.send_keep_alive()
        socket.send_inject_user_message(types.AgentV1InjectUserMessage(content="Open my ticket."))
        answer("Open.")
        seen.messages.clear()
        for at in range(0, len(SPEECH), 255):
            socket.send_media(SPEECH[at : at + 255])
        report = answer("Closed.")

    assert {"stt_latency", "ttt_token_latency", "tts_latency", "total_latency"} <= report.keys()
    steps = [(m["type"], m.get("role")) for m in seen.messages if m["type"] != "AgentThinking"]
    assert steps[:5] == [
        ("UserStartedSpeaking", None),
        ("ConversationText", "user"),
        ("History", "user"),
        ("FunctionCallRequest", None),
        ("History", None),
    ]
    assert set(steps[5:-3]) == {("ConversationText", "assistant"), ("AgentStartedSpeaking", None)}
    assert [kind for kind, _ in steps[-3:]] == ["History", "AgentAudioDone", "LatencyReport"]
    assert len(seen.audio) == pytest.approx(8 * 20 * 48, rel=0.05)  # Words, ms each, bytes per ms.


@pytest.mark.parametrize("credential", ["key", "token"])
def test_javascript_holds_a_typed_and_a_spoken_turn_with_functions(
    server, node, tmp_path, credential
):
    (tmp_path / "speech.raw").write_bytes(SPEECH)
    command = [node, "converse.js", server.url, KEY, credential, tmp_path / "speech.raw"]
    done = subprocess.run(command, cwd=JS, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    printed = json.loads(done.stdout)
    messages = map(validated, printed["messages"])
    assert [m["content"] for m in messages if m["type"] == "History" and "role" in m] == [
        "Open my ticket.",
        "You said: Answer 1.",
        "Find my ticket.",
        "You said: Answer 2.",
    ]
    assert printed["audioBytes"] > 0


def test_the_lock_file_names_no_registry():
    assert "://" not in (JS / "package-lock.json").read_text()


def dotnet_settings(rate, agent, **more):
    side = {"encoding": "linear16", "sample_rate": rate}
    audio = {"input": side, "output": side | {"container": "none"}}
    return {"mip_opt_out": False, "audio": audio, "agent": {"language": "en", **agent}, **more}


def test_dotnet_frames_with_a_greeting_and_every_stage_named(server, deepgram):
    agent = {
        "greeting": "Hello! How can I help?",
        "listen": {"provider": {"type": "deepgram", "model": "nova-3", "keyterms": ["Oslo"]}},
        "think": {"provider": {"type": "open_ai", "model": "gpt-4o-mini"}},
        "speak": {"provider": {"type": "deepgram", "model": "aura-2-thalia-en"}},
    }
    with bare(server, f"token {KEY}") as seen:
        seen.send("Settings", **dotnet_settings(16_000, agent))
        seen.send("InjectUserMessage", content="Summarize today's support queue.")
        seen.until("History", content="Relayed.")
        seen.send("InjectAgentMessage", content="Anything else?", behavior="queue")
        assert seen.answer() == "Anything else?"
        seen.socket.send(SPEECH)
        seen.until("ConversationText", role="user", content="Heard by Nova.")
        seen.until("LatencyReport")
        seen.socket.send(b"\0")
        seen.closes()
    asked = {request.role: request.body for request in deepgram.requests}
    assert (asked["listen"]["model"], asked["listen"]["keyterm"]) == (["nova-3"], ["Oslo"])
    assert asked["speak"]["model"] == ["aura-2-thalia-en"]
    assert not seen.of("Warning")


def test_dotnet_frames_with_a_bare_function_and_a_response_without_an_id(server):
    agent = {"think": {"provider": OWN_MODEL, "functions": [LOOKUP]}}
    settings = dotnet_settings(24_000, agent, experimental=True, tags=["support-bot", "dotnet"])
    with bare(server, f"token {KEY}") as seen:
        seen.send("Settings", **settings)
        seen.send("InjectUserMessage", content="Open my ticket.")
        seen.call()
        seen.send("FunctionCallResponse", function_call_id=None, output='{"status":"open"}')
        assert '"status":"open"' in seen.answer()
        seen.until("LatencyReport")
        seen.send("Close")
        seen.closes()
    assert not seen.of("Warning")


def test_the_manuals_example(server):
    page = (Path(__file__).parents[2] / "docs/moving/deepgram.md").read_text()
    (code,) = re.findall(r"(?ms)^```python\n(.*?)^```", page)
    assert "http://127.0.0.1:8470" in code
    done = subprocess.run(
        [sys.executable, "-c", code.replace("http://127.0.0.1:8470", server.url)],
        env=os.environ | {"STAYLINE_API_KEY": KEY},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.stdout.startswith("user: What can you do?\nassistant: You said"), done.stderr


@pytest.mark.models
def test_local_models_stand_in_for_the_vendors_that_have_no_key(tmp_path):
    speech = clearly_spoken("What is the capital of France?").pcm + bytes(48_000)
    agent = {
        "listen": {"provider": {"type": "deepgram", "model": "nova-3", "keyterms": ["France"]}},
        "think": {"provider": {"type": "open_ai", "model": "gpt-4o-mini"}},
        "speak": {"provider": {"type": "deepgram", "model": "aura-2-thalia-en"}},
    }
    with (
        Server(tmp_path, "") as server,
        sdk_call(aimed_at(server), audio={"input": PCM_16K}, agent=agent) as (socket, seen),
    ):
        socket.send_media(speech)
        assert "france" in seen.until("ConversationText", role="user")["content"].lower()
        assert "Paris" in seen.answer()
    assert seen.audio and seen.warned("STAND_IN")
