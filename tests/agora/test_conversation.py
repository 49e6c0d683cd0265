"""Turns, interruptions, fillers, silence and leaving."""

import pytest
from agora_agent import Agent
from agora_agent.core.api_error import ApiError

from stayline.testing import SimulatedCaller
from tests.agora.projects import place, typed


def started(client, pipeline_id="support", **settings):
    session = Agent(client=client, pipeline_id=pipeline_id, **settings).create_session(**place())
    session.start()
    return session


def stored(server, session):
    return server.api.get(f"sessions/{session.id}").json()


def caller_of(server, session):
    return SimulatedCaller(server.url, session.id, session.get_info().caller["token"])


def start(mode, **config):
    return {"turn_detection": {"config": {"start_of_speech": {"mode": mode, **config}}}}


def end(mode, **config):
    return {"turn_detection": {"config": {"end_of_speech": {"mode": mode, **config}}}}


def silence(**config):
    return {"parameters": {"silence_config": config}}


def farewell(**config):
    return {"parameters": {"farewell_config": config}}


KEYWORDS = {"interrupt_on": "keywords", "keywords": ["stop"], "overlap": "ignore"}
DEAF = {"interrupt_on": "nothing", "overlap": "ignore"}
MANUAL = {"start_of_speech": {"mode": "manual"}, "end_of_speech": {"mode": "manual"}}
TURNS = [
    (end("vad"), {"adaptive": False, "push_to_talk": False}),
    (end("semantic"), {"adaptive": True, "min_silence_ms": 320, "max_silence_ms": 3_000}),
    (
        end("semantic", semantic_config={"silence_duration_ms": 800, "max_wait_ms": -1}),
        {"min_silence_ms": 800, "silence_ms": 800, "max_silence_ms": 10_000},
    ),
    ({"turn_detection": {"type": "semantic_vad"}}, {"adaptive": True, "min_silence_ms": 320}),
    ({"turn_detection": {"config": MANUAL}}, {"push_to_talk": True}),
    ({"interruption": {"enable": True, "mode": "start_of_speech"}}, {"interrupt_on": "words"}),
    ({"interruption": {"enable": False}}, {"interrupt_on": "nothing", "overlap": "answer_later"}),
    ({"interruption": {"enable": False, "disabled_config": {"strategy": "ignore"}}}, DEAF),
    (start("disabled", disabled_config={"strategy": "ignore"}), DEAF),
    ({"turn_detection": {"interrupt_mode": "ignore"}}, DEAF),
    (
        {"interruption": {"mode": "keywords", "keywords_config": {"trigger_keywords": ["stop"]}}},
        KEYWORDS,
    ),
    (start("keywords", keywords_config={"triggered_keywords": ["stop"]}), KEYWORDS),
    ({"turn_detection": {"interrupt_mode": "keyword", "interrupt_keywords": ["stop"]}}, KEYWORDS),
]
FILLER = {
    "enable": True,
    "trigger": {"mode": "fixed_time", "fixed_time_config": {"response_wait_ms": 900}},
    "content": {
        "mode": "static",
        "static_config": {"phrases": ["Hm."], "selection_rule": "round_robin"},
    },
}


@pytest.mark.parametrize(
    ("settings", "field", "wanted"),
    [
        *((settings, "turn", wanted) for settings, wanted in TURNS),
        (
            {"filler_words": FILLER},
            "filler",
            {"after_ms": 900, "phrases": ["Hm."], "order": "in_turn"},
        ),
        ({"filler_words": {"enable": True}}, "filler", {"after_ms": 1_500, "order": "shuffled"}),
        (silence(timeout_ms=4_500, content="Hi?"), "reminder", {"after": 4.5, "say": "Hi?"}),
        (silence(timeout_ms=9_000, action="think", content="Ask."), "reminder", {"prompt": "Ask."}),
    ],
)
def test_a_join_and_an_update_set_the_same(server, client, settings, field, wanted):
    joined, updated = started(client, **settings), started(client)
    updated.update(settings)
    agent = stored(server, joined)["agent"]
    assert wanted.items() <= agent[field].items()
    assert stored(server, updated)["agent"] == agent
    assert joined.get_info().ignored == []
    joined.stop()
    updated.stop()


def test_a_named_agents_filler_and_reminder_stay_unless_turned_off(server, client):
    off = {"filler_words": {"enable": False}, **silence(timeout_ms=0)}
    session, both = started(client, "chatty"), {"filler", "reminder"}
    assert both <= stored(server, session)["agent"].keys()
    session.update(off)
    for each in (session, started(client, "chatty", **off)):
        assert not both & stored(server, each)["agent"].keys()


def test_an_update_changes_how_the_agent_leaves(server, client):
    session = started(client, labels={"team": "a"}, **farewell(graceful_enabled=True))
    for change, seconds in [
        ({"llm": {"system_messages": []}}, "30"),
        (farewell(graceful_timeout_seconds=5), "5"),
        (farewell(graceful_enabled=False), None),
    ]:
        session.update(change)
        labels = stored(server, session)["labels"]
        assert (labels.get("agora.farewell_seconds"), labels["team"]) == (seconds, "a")


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        (end("psychic"), "end_of_speech.mode"),
        (end("semantic", semantic_config={"max_wait_ms": 200}), "above max_wait_ms"),
        (end("semantic", semantic_config={"max_wait_ms": 99_000}), "semantic_config.max_wait_ms"),
        ({"interruption": {"mode": "keywords"}}, "trigger_keywords is required"),
        (start("keywords", keywords_config={"triggered_keywords": [""]}), "triggered_keywords"),
        (silence(timeout_ms=-1, content="Hi?"), "silence_config.timeout_ms"),
        (silence(timeout_ms=900, action="think"), "silence_config.content is required"),
        (farewell(graceful_enabled=True, graceful_timeout_seconds=601), "graceful_timeout_seconds"),
    ],
)
def test_a_bad_setting_is_refused_under_its_own_name(client, settings, named):
    with pytest.raises(ApiError, match=named) as refused:
        started(client, **settings)
    assert refused.value.status_code == 400


@pytest.mark.parametrize(
    ("action", "words"), [("speak", "Hello?"), ("think", "You said: [Hello?]")]
)
async def test_a_silence_prompt_repeats(server, client, action, words):
    session = started(client, **silence(timeout_ms=200, action=action, content="Hello?"))
    async with caller_of(server, session) as caller:
        for _ in range(3):  # Once more than a reminder's default.
            await caller.next("turn.ended")
    session.stop()
    assert server.history(session.id).count(("assistant", words)) >= 3
    first = typed(session.get_turns()).turns[0].start
    assert (first.type, first.metadata.action) == ("silence_timeout", action)


async def test_a_graceful_leave_lets_the_agent_finish(server, client):
    session, text = (
        started(client, **farewell(graceful_enabled=True)),
        "Thank you and " * 8 + "bye.",
    )
    async with caller_of(server, session) as caller:
        session.say(text)
        await caller.next("reply.text")
        session.stop()
        assert (await caller.next("turn.ended")).outcome == "ok"
        await caller.until(lambda: session.get_info().status == "STOPPED" or None)
    assert server.history(session.id) == [("assistant", text)]
