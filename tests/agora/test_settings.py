"""What a join's settings become, and how those with no effect are reported."""

import pytest
from agora_agent import Agent, DeepgramSTT, OpenAI, OpenAISTT, OpenAITTS
from agora_agent.core.api_error import ApiError

from stayline.testing import SimulatedCaller
from tests.agora.projects import APP, OPERATORS_KEY, aimed_at, config, place, said, typed, unique
from tests.servers import Server

OPENAI = "https://api.openai.com/v1"  # Which the server's config moves to the stand-in.


def stored(server, agent_id):
    return server.api.get(f"sessions/{agent_id}").json()


def warnings(server, agent_id):
    events = server.api.get(f"sessions/{agent_id}/events").json()
    return [event["message"] for event in events if event["type"] == "warning"]


def last(vendor, role):
    return [request for request in vendor.requests if request.role == role][-1]


def caller_of(server, session):
    return SimulatedCaller(server.url, session.id, session.get_info().caller["token"])


def managed(client):
    llm = OpenAI(
        model="gpt-4o-mini", system_messages=[{"role": "system", "content": "Be concise."}]
    )
    return Agent(client=client).with_llm(llm).with_tts(OpenAITTS(voice="alloy"))


async def test_managed_models_use_the_operators_key(server, client, vendor):
    session = managed(client).create_session(**place())
    session.start()
    async with caller_of(server, session) as caller:
        await caller.say()
        await caller.next("turn.ended")
    assert said(session.get_history()) == [
        ("user", "First question."),  # From the default agent's recogniser.
        ("assistant", "Hello from the stand-in."),
    ]
    think, speak = last(vendor, "think"), last(vendor, "speak")
    assert think.headers["authorization"] == f"Bearer {OPERATORS_KEY}"
    assert think.body["model"] == "gpt-6-luna"  # The client turns that name into a preset.
    assert think.body["messages"][0]["content"].startswith("Be concise.")
    assert (speak.body["model"], speak.body["voice"]) == ("tts-1", "alloy")
    assert session.get_info().ignored == warnings(server, session.id) == []


@pytest.mark.models
def test_a_local_model_stands_in_for_a_managed_one(tmp_path, vendor):
    with Server(tmp_path, config(vendor, moved={})) as server:  # Which has no key for Deepgram.
        agent = managed(aimed_at(server)).with_stt(DeepgramSTT(model="nova-3", language="en-US"))
        session = agent.create_session(**place())
        session.start()
        listen = session.get_info().stages[0]
        assert (listen["provider"], listen["stands_in_for"]) == ("local", "deepgram")
        session.stop()


async def test_a_clients_own_keys_and_settings(server, client, vendor):
    llm = OpenAI(
        api_key="secret-think",
        base_url=f"{OPENAI}/chat/completions",
        model="first",
        temperature=0.2,
        params={"seed": 7},
        system_messages=[{"role": "system", "content": "Help {{who}}."}],
        greeting_message="Hello {{who}}.",
        failure_message="Sorry {{who}}.",
        template_variables={"who": "Ada"},
        max_history=1,
    )
    tts = OpenAITTS(api_key="secret-speak", base_url=OPENAI, model="tts-1-hd", voice="nova")
    stt = OpenAISTT(api_key="secret-listen", prompt="Ada", language="en")
    session = Agent(client=client).with_llm(llm).with_tts(tts).with_stt(stt)
    session = session.create_session(**place())
    session.start()
    async with caller_of(server, session) as caller:
        await caller.next("turn.ended")
        await caller.say()
        await caller.next("turn.ended")
        body = last(vendor, "think").body
        assert (body["model"], body["temperature"], body["seed"]) == ("first", 0.2, 7)
        assert [message["content"] for message in body["messages"]] == ["Help Ada.", "Hello."]
        assert last(vendor, "listen").body["prompt"] == "Ada"

        session.update({"token": "new", "llm": {"params": {"model": "second"}}})
        vendor.fail("garbage", role="think")
        try:
            session.think("Again?")
            await caller.next("turn.ended")
        finally:
            vendor.recover()
    body = last(vendor, "think").body
    assert body["model"] == "second" and not {"temperature", "seed"} & body.keys()
    for role in ("listen", "think", "speak"):
        assert last(vendor, role).headers["authorization"] == f"Bearer secret-{role}"
    history, turns = said(session.get_history()), typed(session.get_turns()).turns
    assert (history[0][1], history[-1][1]) == ("Hello Ada.", "Sorry Ada.")
    assert (turns[0].start.type, turns[-1].end.metadata.reason) == ("greeting", "LLM_REQUEST_ERR")
    assert "secret-" not in f"{session.get_info()}{turns}{stored(server, session.id)}{server.log}"


def test_a_start_that_fails_frees_the_name(server, customer):
    """The adapter refuses these params as it opens, before it connects anywhere."""
    llm = OpenAI(
        api_key="secret-think",
        base_url=f"{OPENAI}/chat/completions",
        model="gpt-4o-mini",
        params={"messages": []},
    )
    agent, where = Agent(client=customer, pipeline_id="support").with_llm(llm), place()
    with pytest.raises(ApiError, match="cannot set messages") as refused:
        agent.create_session(**where).start()
    assert refused.value.body["reason"] == "ResourceAllocationFailed"

    (failed,) = customer.agents.list(APP, channel=where["channel"])
    info = typed(customer.agents.get(APP, failed.agent_id))
    assert info.status == "FAILED" and "cannot set" in info.message and info.ignored == []
    assert (
        "secret-" not in f"{refused.value.body}{info}{stored(server, failed.agent_id)}{server.log}"
    )
    Agent(client=customer, pipeline_id="support").create_session(**where).start()


@pytest.mark.parametrize(
    "detection",
    [
        {"threshold": 0.7, "interrupt_duration_ms": 160, "silence_duration_ms": 640},
        {
            "mode": "default",
            "config": {
                "speech_threshold": 0.7,
                "start_of_speech": {"mode": "vad", "vad_config": {"interrupt_duration_ms": 160}},
                "end_of_speech": {"mode": "vad", "vad_config": {"silence_duration_ms": 640}},
            },
        },
    ],
)
def test_session_settings(server, client, detection):
    agent = Agent(
        client=client, pipeline_id="support", labels={"team": "a"}, turn_detection=detection
    )
    session = agent.create_session(**place(idle_timeout=0))
    info = stored(server, session.start())
    wanted = {"threshold": 0.7, "min_speech_ms": 160, "silence_ms": 640, "adaptive": False}
    assert wanted.items() <= info["agent"]["turn"].items()
    assert info["agent"]["instructions"] == "Help."
    assert info["labels"] == {"team": "a", "agora.app_id": APP}
    assert (info["agent_uid"], info["remote_uids"]) == ("1", ["100"])
    assert (info["idle_timeout"], info["max_duration"]) == (0, 72 * 3600)
    assert session.get_info().ignored == []


@pytest.mark.parametrize(
    ("detection", "language"), [(None, "es"), ({"language": "de-DE"}, "de-DE")]
)
def test_only_a_chosen_language_overrides_the_named_agents(server, client, detection, language):
    agent = Agent(client=client, pipeline_id="spanish", turn_detection=detection)
    assert stored(server, agent.create_session(**place()).start())["agent"]["language"] == language


def test_what_has_no_effect_is_reported_by_name(server, rest):
    properties = {
        "channel": "ignored",
        "token": "anything",
        "geofence": {"area": "GLOBAL"},
        "interruption": {"enable": False, "mode": "keywords"},
        "filler_words": {"enable": True, "content": {"mode": "generated"}},
        "avatar": None,
        "advanced_features": {"enable_rtm": True},
        "parameters": {
            "audio_scenario": "chorus",
            "silence_config": {"content": "With no timeout."},
            "farewell_config": {"graceful_timeout_seconds": 5},
        },
        "turn_detection": {"config": {"start_of_speech": {"mode": "manual"}}, "eagerness": "low"},
        "asr": {"vendor": "ares", "keywords": ["Ada"]},
        "llm": {
            "headers": {"x-key": "secret-header"},
            "tools": [{"type": "function"}],
            "mcp_servers": [{"name": "files"}],
            "params": {"temperature": 1},
            "gretting_message": "Hi",
        },
        "tts": {"vendor": "openai", "params": {"pitch": 2}, "skip_patterns": [3]},
    }
    body = {"name": unique("name"), "pipeline_id": "support", "properties": properties, "new": 1}
    joined = rest.post("join", json=body).json()
    assert joined["ignored"] == [
        "advanced_features.enable_rtm",
        "asr.keywords",
        "filler_words.content.mode",
        "geofence",
        "interruption.mode",
        "llm.gretting_message",
        "llm.headers",
        "llm.mcp_servers",
        "llm.params",
        "llm.tools",
        "new",
        "parameters.audio_scenario",
        "parameters.farewell_config.graceful_timeout_seconds",
        "parameters.silence_config.content",
        "tts.params.pitch",
        "tts.skip_patterns",
        "turn_detection.config.start_of_speech.mode",
        "turn_detection.eagerness",
    ]
    agent_id = joined["agent_id"]
    assert rest.get(f"agents/{agent_id}").json()["ignored"] == joined["ignored"]
    (warning,) = warnings(server, agent_id)
    assert ", ".join(joined["ignored"]) in warning
    assert "secret-header" not in f"{stored(server, agent_id)}{server.log}"

    change = {"properties": {"token": "new", "llm": {"max_history": 3}}}
    updated = rest.post(f"agents/{agent_id}/update", json=change)
    assert updated.json()["ignored"] == ["llm.max_history"]


def test_a_join_that_lacks_a_variable_is_refused(customer):
    llm = OpenAI(api_key="k", base_url=OPENAI, model="m", greeting_message="Come at {{time}}.")
    with pytest.raises(ApiError, match="time}} in greeting") as refused:
        Agent(client=customer, pipeline_id="support").with_llm(llm).create_session(
            **place()
        ).start()
    assert refused.value.status_code == 400
