"""What a client can do in mid-call, and how a call ends."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from websockets.sync.client import connect

from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.embed import embedded_engine, load_config
from stayline.protocol import events
from stayline.protocol.principal import Principal
from stayline.server.dialects.deepgram import agent_socket, settings
from stayline.server.dialects.deepgram.reports import Reports
from stayline.testing import OpenAIStandIn, babble
from stayline.testing._stand_in import Response
from tests.deepgram.clients import LOOKUP, PCM_16K, call, session_of, validated
from tests.servers import KEY, SCRIPTED, Server

GPT = {"type": "open_ai", "model": "gpt-4o-mini"}
LONG = "word " * 100


def test_injection_while_the_agent_speaks(server):
    with call(server, "slow") as seen:
        seen.send("InjectAgentMessage", message=LONG)
        seen.until("audio")
        seen.send("InjectAgentMessage", message="Refused.")
        seen.until("InjectionRefused")
        seen.until("Warning", code="INJECT_AGENT_MESSAGE_DURING_AGENT_SPEECH")
        seen.send("InjectAgentMessage", message="Queued.", behavior="queue")
        seen.send("InjectAgentMessage", message="Urgent.", behavior="interrupt")
        seen.until("History", content="Urgent.")
        assert seen.answer() == "Queued."


@pytest.mark.parametrize("after", [None, "SettingsApplied", "audio"])
def test_the_greeting_is_spoken_whole_before_injected_text_is_answered(server, after):
    greeting = "word " * 30 + "end."
    with call(server, {"greeting": greeting}) as seen:
        if after:
            seen.until(after)
        seen.send("InjectUserMessage", content="Hi.")
        assert seen.answer() == greeting
        assert "Hi." in seen.answer()
    assert [entry["role"] for entry in seen.of("History")] == ["assistant", "user", "assistant"]


def test_injected_text_interrupts_any_other_reply(server):
    with call(server, "slow") as seen:
        seen.send("InjectAgentMessage", message=LONG)
        seen.until("audio")
        seen.send("InjectUserMessage", content="Stop.")
        seen.until("History", role="user")
    assert all(len(entry["content"]) < len(LONG.strip()) for entry in seen.of("History"))


def test_injection_while_the_user_speaks_and_a_forced_end_of_turn(server):
    with call(server, "slow", audio={"input": PCM_16K}) as seen:
        seen.send("ForceEndTurn")
        seen.socket.send(babble().pcm)
        seen.until("UserStartedSpeaking")
        for behavior in ("default", "queue"):
            seen.send("InjectAgentMessage", message="Refused.", behavior=behavior)
            seen.until("InjectionRefused")
            seen.until("Warning", code="INJECT_AGENT_MESSAGE_DURING_USER_SPEECH")
        seen.send("ForceEndTurn")
        seen.until("ConversationText", role="user", content="Find my ticket.")


def test_a_barge_in_leaves_only_what_was_played_in_the_history(server):
    with call(server, "slow", audio={"input": PCM_16K}) as seen:
        seen.send("InjectAgentMessage", message=LONG)
        seen.until("audio")
        seen.socket.send(babble().pcm + bytes(16_000))
        seen.until("UserStartedSpeaking")
        played = len(seen.audio)
        seen.until("AgentAudioDone")
    assert len(seen.audio) == played
    assert len("".join(entry["content"] for entry in seen.of("History"))) < len(LONG) / 2


def test_updates_apply_in_order(server, vendor):
    with call(server, {"think": {"prompt": "Old.", "functions": [LOOKUP]}}) as seen:
        seen.send("UpdateThink", think={"provider": GPT, "prompt": "New."})
        seen.send("UpdatePrompt", prompt="More.")
        seen.send("UpdateSpeak", speak={"provider": {"type": "open_ai", "voice": "echo"}})
        seen.send("UpdateListen", listen={"provider": {"model": "local", "type": "deepgram"}})
        seen.send("UpdateListen", listen={"provider": {"type": "deepgram", "keyterms": ["Oslo"]}})
        seen.send("InjectUserMessage", content="Hello.")
        assert seen.answer() == "Relayed."
        thought, spoken = list(vendor.requests)[-2:]
        assert "New.\nMore." in thought.body["messages"][0]["content"]
        assert "tools" not in thought.body and spoken.body["voice"] == "echo"
        assert session_of(server, seen)["agent"]["keyterms"] == ["Oslo"]

        seen.send("UpdateThink", think={"provider": {"type": "aws_bedrock"}})
        seen.until("Warning", code="INVALID_SETTINGS")
        seen.send("UpdateThink", think={"provider": {"type": "open_ai", "model": "local"}})
        seen.send("InjectUserMessage", content="Hello.")
        assert seen.answer() == "You said: Hello."
    updated = [m["type"].removesuffix("Updated") for m in seen.messages if "Updated" in m["type"]]
    assert updated == ["Think", "Prompt", "Speak", "Listen", "Listen", "Think"]


def test_what_is_refused_in_mid_call_does_not_end_it(server):
    with call(server) as seen:
        for kind in ("UpdateThink_Live", "__customToThinkProvider", "InjectUserMessage"):
            seen.send(kind, content=" ")
            assert kind in seen.until("Warning", code="MESSAGE_REFUSED")["description"]
        seen.send("InjectAgentMessage", is_dynamic=True)
        seen.until("InjectionRefused")
        seen.send("FunctionCallResponse", id="made-up", name="x", content="")
        seen.until("Warning", code="FUNCTION_CALL_FAILED")
        seen.send("InjectUserMessage", content="Still there?")
        assert seen.answer() == "You said: Still there?"


def test_parallel_calls_are_answered_in_any_order(server):
    with call(server, {"think": {"functions": [LOOKUP, {"name": "weather"}]}}) as seen:
        seen.send("InjectUserMessage", content="Do both.")
        assert [seen.call()["name"], seen.call()["name"]] == ["lookup_ticket", "weather"]
        seen.send("FunctionCallResponse", name="weather", content="Snow.")
        seen.send("FunctionCallResponse", output="Open.")
        seen.answer()
    calls = [each for entry in seen.of("History") for each in entry.get("function_calls", [])]
    assert {c["name"]: c["response"] for c in calls} == {
        "weather": "Snow.",
        "lookup_ticket": "Open.",
    }


def test_a_server_side_function_runs_beside_a_client_side_one(server):
    with OpenAIStandIn() as service:
        service.fail(Response([b"Snow."], "text/plain"))
        endpoint = {"url": f"{service.base_url}/weather", "method": "post", "headers": {"x-k": "1"}}
        functions = [LOOKUP, {"name": "weather", "endpoint": endpoint}]
        with call(server, {"think": {"functions": functions}}) as seen:
            seen.send("InjectUserMessage", content="Do both.")
            assert seen.until("FunctionCallResponse", name="weather")["content"] == "Snow."
            seen.send("FunctionCallResponse", name="lookup_ticket", content="Open.")
            seen.answer()
    sides = {
        f["name"]: f["client_side"] for m in seen.of("FunctionCallRequest") for f in m["functions"]
    }
    assert sides == {"lookup_ticket": True, "weather": False}
    (request,) = service.requests
    assert (request.body, request.headers["x-k"]) == ({"city": "Oslo"}, "1")


def test_an_unanswered_call_is_cancelled_and_a_late_answer_is_kept(server):
    with call(server, "impatient") as seen:
        seen.send("InjectUserMessage", content="Open my ticket.")
        asked = {"id": seen.call()["id"], "name": "lookup_ticket"}
        seen.until("FunctionCallCancelled", functions=[asked])
        assert "unknown" in seen.answer()
        seen.send("FunctionCallResponse", **asked, content="Found at last.")
        assert "Found at last." in seen.answer()


@pytest.fixture
def broken():
    """The `think` block of a vendor that is down."""
    with OpenAIStandIn() as vendor:
        vendor.fail("refuse")
        yield {"provider": GPT, "endpoint": {"url": vendor.base_url}}


def test_a_fallback_is_a_warning(server, broken):
    with call(server, {"think": [broken, {"provider": {}}]}) as seen:
        seen.send("InjectUserMessage", content="Hello.")
        assert seen.answer() == "You said: Hello."
    assert seen.warned("THINK_REQUEST_FAILED")


def test_the_last_failure_is_spoken_and_then_ends_the_call(server, broken):
    with call(server, {"think": broken}) as seen:
        seen.send("InjectUserMessage", content="Hello.")
        assert "sorry" in seen.answer().lower()
        seen.until("AgentAudioDone")
        assert seen.error()["code"] == "FAILED_TO_THINK"


def test_an_empty_reply_does_not_end_the_call(server):
    with call(server, {"think": {"provider": GPT | {"model": "mute"}}}) as seen:
        seen.send("InjectUserMessage", content="Hello.")
        seen.until("Warning", code="THINK_REQUEST_FAILED")
        seen.send("InjectAgentMessage", message="Still here.", behavior="queue")
        seen.until("History", content="Still here.")


def test_hanging_up_stops_the_session(server):
    with call(server) as seen:
        seen.until("SettingsApplied")
        url = f"{server.url.replace('http', 'ws', 1)}/api/v1/sessions/"
        url += f"{session_of(server, seen)['id']}/socket"
        with connect(url, subprotocols=["bearer", KEY], proxy=None) as observer:
            observer.send('{"type": "hello", "role": "observer"}')
            observer.recv()
            seen.socket.close()
            assert "hang_up" in [json.loads(frame).get("reason") for frame in observer]


def test_a_call_that_outlasts_the_drain_is_told_of_the_shutdown(tmp_path):
    with (
        Server(tmp_path, f"{SCRIPTED}\n[server]\ndrain_timeout = 0.2") as server,
        call(server) as seen,
    ):
        seen.until("SettingsApplied")
        server.process.terminate()
        assert seen.error()["code"] == "SERVER_GOING_AWAY"


class RecordedSocket:
    def __init__(self):
        self.messages, self.closed = [], asyncio.Event()
        self.close = self.closed.set

    def send_text(self, data):
        self.messages.append(validated(json.loads(data)))

    def send_binary(self, data):
        pass


async def left_alone(folder, *frames):
    """What a client is sent that says no more. In process, so that the limits can be shortened."""
    (folder / "stayline.toml").write_text(SCRIPTED)
    engine = embedded_engine(load_config(folder / "stayline.toml"), folder / "data")
    socket, tasks = RecordedSocket(), BackgroundTasks()
    handler = agent_socket.AgentSocket(engine, Principal("client"), socket, tasks)
    for frame in frames:
        handler.on_text(json.dumps(frame).encode())
    await socket.closed.wait()
    await tasks.close(grace=5)
    await engine.close(stop_sessions=True)
    return [message.get("code", message["type"]) for message in socket.messages]


async def test_a_silent_client_is_timed_out_but_not_while_the_agent_speaks(tmp_path, monkeypatch):
    monkeypatch.setattr(agent_socket, "SILENCE_S", 0.4)
    told = await left_alone(tmp_path, {"type": "Settings", "agent": {"greeting": "word " * 30}})
    assert "AgentAudioDone" in told and told[-1] == "CLIENT_MESSAGE_TIMEOUT"
    assert await left_alone(tmp_path) == ["Welcome", "CLIENT_MESSAGE_TIMEOUT"]


async def test_the_longest_call_ends_after_a_warning(tmp_path, monkeypatch):
    for module in (settings, agent_socket):
        monkeypatch.setattr(module, "MAX_DURATION_S", 0.2)
    told = await left_alone(tmp_path, {"type": "Settings"})
    assert "MAXIMUM_SESSION_LENGTH_APPROACHING" in told
    assert told[-1] == "MAXIMUM_SESSION_LENGTH_REACHED"


async def test_a_flood_before_the_start_is_bounded(tmp_path):
    told = await left_alone(tmp_path, {"type": "Settings"}, *[{"type": "KeepAlive"}] * 2_000)
    assert "TOO_MANY_MESSAGES" in told


def test_braces_in_a_prompt_are_text_and_in_a_greeting_are_refused(server, vendor):
    with call(server, {"think": {"provider": GPT, "prompt": "Say {{a}}."}}) as seen:
        seen.send("UpdatePrompt", prompt="Or {{b|c}}.")
        seen.send("InjectUserMessage", content="Hello.")
        seen.answer()
    thought = [request for request in vendor.requests if request.role == "think"][-1]
    assert "Say {{a}}.\nOr {{b|c}}." in thought.body["messages"][0]["content"]
    with call(server, {"greeting": "Hi {{name}}."}) as seen:
        error = seen.error()
    assert error["code"] == "INVALID_SETTINGS" and "{{name}}" in error["description"]


def test_the_second_part_of_a_turn_is_a_message_with_no_leading_space():
    sent = []
    wire = SimpleNamespace(send=lambda kind, **fields: sent.append((kind, fields["content"])))
    reports = Reports(wire, SimpleNamespace(sends_history=True), print)
    reports.tell(events.UserSaid(seq=9, at_ms=3, turn=1, text=" It's Pat.", spoke_from_ms=1))
    assert sent == [("ConversationText", "It's Pat."), ("History", "It's Pat.")]
