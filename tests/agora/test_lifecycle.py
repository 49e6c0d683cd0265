"""The official client takes an agent through its life."""

import asyncio
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from agora_agent import Agent, Area, AsyncAgora
from agora_agent.core.api_error import ApiError

from stayline.testing import SimulatedCaller
from tests.agora.projects import APP, CUSTOMER, PROJECTS, aimed_at, place, said, typed, unique
from tests.servers import SCRIPTED, Server, clean_environment


def scripted(client, **where):
    return Agent(client=client, pipeline_id="support").create_session(**place(**where))


def caller_of(server, info, **options):
    return SimulatedCaller(server.url, info.agent_id, info.caller["token"], **options)


@pytest.mark.parametrize("area", [Area.US, Area.CN])
def test_a_sync_session(server, area):
    session, seen = scripted(aimed_at(server, area=area)), []
    for event in ("started", "stopped", "error"):
        session.on(event, seen.append)
    with pytest.raises(RuntimeError, match="Cannot say in idle state"):
        session.say("Hello!")

    agent_id = session.start()
    assert (session.id, session.status, session.app_id) == (agent_id, "running", APP)
    session.say("Hello! How can I help?")
    session.say("Important message", priority="INTERRUPT", interruptable=False)
    session.interrupt()
    session.update({"llm": {"system_messages": [{"role": "system", "content": "Be brief."}]}})
    assert server.api.get(f"sessions/{agent_id}").json()["agent"]["instructions"] == "Be brief."
    spoken = [("assistant", "Hello! How can I help?"), ("assistant", "Important message")]
    assert said(session.get_history()) == spoken
    info = typed(session.get_info())
    assert (info.agent_id, info.status, info.stop_ts) == (agent_id, "RUNNING", None)
    assert info.ignored == []

    session.stop()
    assert seen == [{"agent_id": agent_id}] * 2
    info = typed(session.get_info())
    assert info.status == "STOPPED" and info.stop_ts >= info.start_ts
    assert "caller" not in info.model_dump()
    assert [(item.role, item.content) for item in session.get_history().contents] == spoken

    session.off("started", seen.append)
    assert session.start() != agent_id  # Under the same name.
    session.stop()
    assert len(seen) == 3


async def test_an_async_session_with_a_caller(server):
    agent = Agent(client=aimed_at(server, AsyncAgora), pipeline_id="support")
    session = agent.create_async_session(**place())
    await session.start()
    async with caller_of(server, await session.get_info()) as caller:
        await session.say("Important message", priority="INTERRUPT", interruptable=False)
        await caller.next("turn.ended")
        assert len(caller.heard.pcm) == 2 * 60 * 16 * 2 and any(caller.heard.pcm)  # Two words.

        await caller.say()
        await caller.next("turn.ended")
        reply = typed(await session.think("Typed.", metadata={"from": "test"}))
        assert reply.agent_id == session.id
        await caller.next("turn.ended")
        await session.update({"llm": {"system_messages": [{"content": "Be brief."}]}})
        assert said(await session.get_history()) == [
            ("assistant", "Important message"),
            ("user", "First question."),
            ("assistant", "You said: First question."),
            ("user", "Typed."),
            ("assistant", "You said: Typed."),
        ]

        before = len(caller.heard.pcm)
        await session.say("word " * 400)
        await caller.until(lambda: len(caller.heard.pcm) > before)
        await session.say("Dropped.", priority="IGNORE")
        await session.think("Dropped too, by default.")
        await session.say("Later.", priority="APPEND")
        await session.interrupt()
        await caller.until(lambda: len(caller.seen("turn.ended")) == 5)
    await session.stop()

    turns = typed(await session.get_all_turns(page_size=2)).turns
    assert [(turn.turn_id, turn.start.type, turn.end.type) for turn in turns] == [
        (1, "api_speak", "ok"),
        (2, "voice_input", "ok"),
        (3, "api_think", "ok"),
        (4, "api_speak", "interrupted"),
        (5, "api_speak", "ok"),
    ]
    assert turns[3].end.metadata.caused_by == "api_interrupt"
    assert turns[1].metrics.e_2_e_latency_ms is not None
    segments = {segment.name for segment in turns[1].metrics.segmented_latency_ms}
    assert segments == {"asr_ttlw", "llm_ttft", "llm_ftfs", "tts_ttfb"}


def test_turns_come_in_pages(client):
    session = scripted(client)
    session.start()
    empty = typed(session.get_turns())
    assert (empty.turns, empty.pagination.is_last_page) == ([], True)
    for number in range(3):
        session.say(f"Line {number}.")
    pages = [typed(session.get_turns(page_index=index, page_size=2)) for index in (1, 2, 3)]
    assert [[turn.turn_id for turn in page.turns] for page in pages] == [[1, 2], [3], []]
    assert [page.pagination.is_last_page for page in pages] == [False, True, True]
    assert (pages[0].total_turn_count, pages[0].pagination.total_pages) == (3, 2)


def test_agents_are_listed_in_pages(customer):
    channel = unique("channel")
    sessions = [scripted(customer, channel=channel) for _ in range(5)]
    ids = [session.start() for session in sessions][::-1]
    raw = sessions[0].raw

    def listed(**wanted):
        return [item.agent_id for item in raw.list(APP, channel=channel, **wanted)]

    assert [item.agent_id for item in raw.list(sessions[0].app_id)][:5] == ids
    assert listed(limit=2) == ids
    first = raw.list(APP, channel=channel, state="2", limit=2)
    page = typed(first.response)
    assert (page.data.count, page.meta.total, page.meta.cursor) == (2, 5, ids[2])

    sessions[2].stop()  # The one that the cursor names.
    assert [item.agent_id for item in first.next_page().items] == ids[3:]
    assert (listed(state="4"), listed(state="2,4")) == ([ids[2]], ids)
    newest = page.data.list_[0].start_ts
    assert listed(from_time=newest + 1) == listed(to_time=newest - 3600) == []
    assert listed(from_time=0, to_time=newest) == ids


def test_stopping_an_agent_that_has_gone_succeeds(client):
    session = scripted(client)
    client.stop_agent(session.start())
    with pytest.raises(ApiError) as refused:
        session.say("Anyone?")
    assert (refused.value.status_code, refused.value.body["reason"]) == (404, "TaskNotFound")
    session.stop()
    assert session.status == "stopped"


def test_a_name_in_use_is_a_conflict(client):
    name, errors = unique("name"), []
    first, second = scripted(client, name=name), scripted(client, name=name)
    second.on("error", errors.append)
    first.start()
    with pytest.raises(ApiError) as refused:
        second.start()
    body = refused.value.body
    assert (refused.value.status_code, body["reason"]) == (409, "TaskConflict")
    assert body["agent_id"] == first.id
    assert (second.status, errors) == ("error", [refused.value])
    first.stop()
    second.start()


def test_one_of_several_joins_at_once_gets_the_name(server, rest):
    body = {"name": unique("name"), "properties": {"channel": "race"}}
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: rest.post("join", json=body), range(8)))
    assert sorted(reply.status_code for reply in replies) == [200] + [409] * 7
    stored = server.api.get("sessions", params={"name": body["name"]}).json()["sessions"]
    assert {reply.json()["agent_id"] for reply in replies} == {each["id"] for each in stored}
    assert len(stored) == 1


def test_a_caller_is_found_and_admitted_natively_too(server, client):
    where = place()
    session = scripted(client, **where)
    session.start()
    found = server.api.get("sessions", params={"channel": where["channel"]}).json()["sessions"]
    assert [each["id"] for each in found] == [session.id]
    assert server.token(session.id)

    caller = session.get_info().caller
    assert caller["socket_url"] == f"ws{server.url[4:]}/api/v1/sessions/{session.id}/socket"
    assert caller["page_url"] == f"{server.url}/#token={caller['token']}"
    as_page = {"Authorization": f"Bearer {caller['token']}"}
    assert server.api.post("join", headers=as_page).json()["session_id"] == session.id
    assert server.api.get(f"sessions/{session.id}", headers=as_page).status_code == 403


async def test_an_agent_outlives_its_server(tmp_path):
    config = f'public_url = "https://voice.example.com"\n{SCRIPTED}{PROJECTS}'
    with Server(tmp_path, config) as server:
        agent = Agent(
            client=aimed_at(server, AsyncAgora, **CUSTOMER),
            pipeline_id="default",
            geofence={"area": "GLOBAL"},
        )
        where = place()
        session = agent.create_async_session(**where)
        await session.start()
        server.kill()
        await asyncio.to_thread(server.start)

        with pytest.raises(ApiError, match="TaskConflict"):
            await agent.create_async_session(**where).start()
        info = await session.get_info()
        assert info.ignored == ["geofence"]
        assert info.caller["socket_url"].startswith("wss://voice.example.com/api/v1/")
        assert info.caller["page_url"].startswith("https://voice.example.com/#token=")
        async with caller_of(server, info) as caller:
            await session.say("Still here.")
            assert (await caller.next("agent.said")).text.strip() == "Still here."


def test_the_example_in_the_manual(server):
    page = (Path(__file__).parents[2] / "docs/moving/agora.md").read_text()
    (code,) = re.findall(r"(?ms)^```python\n(.*?)^```", page)
    code = code.replace("http://127.0.0.1:8470", server.url)
    assert f'os.environ["AGORA_AGENTS_API_BASE_URL"] = "{server.url}"' in code
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=clean_environment(no_proxy="*"),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert f"{server.url}/#token=" in done.stdout and "Your order has shipped." in done.stdout
