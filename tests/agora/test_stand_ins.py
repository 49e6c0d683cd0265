"""A join that names a recogniser or a voice for which there is no adapter."""

from typing import get_args

import pytest
from agora_agent import Agent, AmazonSTT, MicrosoftSTT, MiniMaxTTS, OpenAI, SarvamSTT
from agora_agent.core.api_error import ApiError
from agora_agent.types.asr import Asr
from agora_agent.types.tts import Tts

from stayline.testing import SimulatedCaller
from tests.agora.projects import PROJECTS, aimed_at, place, said, unique
from tests.servers import SCRIPTED, Server

MINIMAX = MiniMaxTTS(model="speech_2_6_turbo", voice_id="English_captivating_female1")
SERVED = {"ares", "fengming", "cartesia", "deepgram", "elevenlabs", "openai"}


def unserved(union):
    """From the official client's own types, so that a vendor that it gains fails here."""
    kinds = get_args(get_args(union)[0])
    return sorted({kind.model_fields["vendor"].default for kind in kinds} - SERVED)


def stand_ins(stages):
    return {s["role"]: (s["provider"], s["stands_in_for"]) for s in stages if "stands_in_for" in s}


async def test_a_managed_minimax_voice_is_the_servers_own(server, client):
    agent = Agent(client=client).with_llm(OpenAI(model="gpt-4o-mini")).with_tts(MINIMAX)
    session = agent.create_session(**place())
    session.start()
    info = session.get_info()
    async with SimulatedCaller(server.url, session.id, info.caller["token"]) as caller:
        await caller.say()
        await caller.next("turn.ended")
    assert caller.heard.duration_ms
    assert said(session.get_history())[-1] == ("assistant", "Hello from the stand-in.")
    assert stand_ins(info.stages) == {"speak": ("ScriptedSpeak", "minimax")}
    events = server.api.get(f"sessions/{session.id}/events").json()
    (warning,) = [event for event in events if event.get("code") == "stand_in"]
    assert "minimax voice" in warning["message"] and warning["message"] in server.log


@pytest.mark.parametrize(
    ("block", "union", "role", "own"),
    [("asr", Asr, "listen", "ScriptedListen"), ("tts", Tts, "speak", "ScriptedSpeak")],
)
def test_every_other_vendor_has_a_stand_in_and_its_key_is_dropped(
    server, rest, block, union, role, own
):
    assert len(unserved(union)) > 10
    for name in unserved(union):
        properties = {"channel": "any", block: {"vendor": name, "params": {"key": "secret-key"}}}
        joined = rest.post("join", json={"name": unique("name"), "properties": properties}).json()
        assert joined["ignored"] == [f"{block}.params{'.key' * (block == 'asr')}"]
        agent_id = joined["agent_id"]
        assert stand_ins(rest.get(f"agents/{agent_id}").json()["stages"]) == {role: (own, name)}
        rest.post(f"agents/{agent_id}/leave").raise_for_status()
        assert "secret-key" not in server.api.get(f"sessions/{agent_id}").text + server.log


@pytest.mark.parametrize(
    ("recogniser", "language"),
    [
        (MicrosoftSTT(key="k", region="eastus", language="fr-FR"), "fr-FR"),
        (AmazonSTT(access_key="a", secret_key="s", region="eu-west-1", language="de-DE"), "de-DE"),
        (SarvamSTT(api_key="k", language="unknown"), "es"),
    ],
)
def test_the_stand_in_listens_for_the_recognisers_language(server, client, recogniser, language):
    agent = Agent(client=client, pipeline_id="spanish").with_stt(recogniser)
    session = agent.create_session(**place())
    assert server.api.get(f"sessions/{session.start()}").json()["agent"]["language"] == language
    session.stop()


def test_the_operator_can_forbid_it(tmp_path):
    with Server(tmp_path, f"[agora]\nstand_ins = false\n{SCRIPTED}{PROJECTS}") as server:
        agent = Agent(client=aimed_at(server), pipeline_id="default")
        with pytest.raises(ApiError, match=r"minimax voice.*stand_ins = false") as refusal:
            agent.with_tts(MINIMAX).create_session(**place()).start()
        assert refusal.value.status_code == 400
        assert server.api.get("sessions").json()["sessions"] == []
        assert agent.create_session(**place()).start()
