"""`--app`: Python tools and hooks with no SDK process running."""

import json
import subprocess
import sys

import pytest

from stayline import Agent, Stayline, Unavailable
from stayline.config.settings import Config
from stayline.engine.app import with_app
from stayline.sdk._app import App
from stayline.testing import SimulatedCaller
from tests.commands import stayline
from tests.sdk.conftest import CONFIG
from tests.servers import KEY, Server

APP = """
import time
from pathlib import Path

from stayline import Agent, ToolContext, tool
from stayline.events import IncomingCall, TurnEnded
from stayline.testing import ScriptedThink


@tool
def lookup(ticket_id: int, ctx: ToolContext):
    with Path("runs").open("a") as runs:
        print(ctx.idempotency_key, file=runs)
    if ctx.metadata.get("hang"):
        ctx.session.say("Working.", priority="APPEND")
        time.sleep(60)
    return f"ticket {ticket_id} of customer {ctx.metadata['customer']}"


class CallHooks:
    def register_hooks(self, registry):
        registry.add_callback(IncomingCall, self.admit)
        registry.add_callback(TurnEnded, lambda event: Path("last_turn").write_text(event.text))

    def admit(self, call):
        if call.labels.get("who") == "blocked":
            call.refuse("Not today.")
        if call.labels.get("who") == "buyer":
            call.agent = "sales"
        call.variables["title"] = "friend"
        call.metadata["customer"] = 42 if call.labels.get("who") != "bug" else 1 / 0


think = ScriptedThink({"lookup": {"tool": "lookup", "arguments": {"ticket_id": 7}}}, "{last}")
support = Agent(greeting="Hello {{title}}.", tools=[lookup], hooks=[CallHooks()], llm=think)
agents = {"default": support, "sales": Agent(greeting="Buy now, {{title|all}}.")}
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "desk.py").write_text(APP)
    (tmp_path / "stayline.toml").write_text(CONFIG)
    return tmp_path


async def test_a_page_reaches_python_tools_and_a_hook_decides(folder):
    with Server(folder, CONFIG, "--app", "desk:agents") as server:
        joined = server.api.post("join").json()
        async with SimulatedCaller(server.url, joined["session_id"], joined["token"]) as caller:
            assert (await caller.next("turn.ended")).text == "Hello friend."
            await caller.type("lookup")
            assert (await caller.next("turn.ended")).text == "ticket 7 of customer 42"
        assert not caller.seen("tool.started")

        def lookup(ticket_id: int):
            return "the client's own"

        async with Agent(Stayline(server.url, KEY), tools=[lookup]).create_async_session() as own:
            assert (await (await own.think("lookup"))).text == "the client's own"
        await Stayline(server.url, KEY).async_sessions.delete(own.id)

        buyer = server.create(labels={"who": "buyer"})
        async with SimulatedCaller(server.url, buyer, KEY) as caller:
            assert (await caller.next("turn.ended")).text == "Buy now, friend."
        refused = server.api.post("sessions", json={"labels": {"who": "blocked"}})
        assert (refused.status_code, refused.json()["error"]["message"]) == (403, "Not today.")
        assert server.api.post("sessions", json={"labels": {"who": "bug"}}).status_code == 503
        assert server.api.post("sessions", json={"agent": {"app": "sales"}}).status_code == 403
        assert len(server.api.get("sessions").json()["sessions"]) == 2
    assert (folder / "last_turn").read_text() == "the client's own"


async def test_a_tool_that_dies_with_the_server_is_unknown_and_not_run_again(folder):
    with Server(folder, CONFIG, "--app", "desk:support") as server:
        session_id = server.create(agent={"text_only": True}, metadata={"hang": True})
        async with SimulatedCaller(server.url, session_id, KEY) as caller:
            await caller.type("lookup")
            await caller.until(lambda: len(caller.seen("request.queued")) == 2)
            server.kill()
        server.start()
        async with SimulatedCaller(server.url, session_id, KEY) as caller:
            assert "outcome is unknown" in (await caller.next("turn.ended")).text
            assert (await caller.next("turn.ended")).text == "Working."
    assert len((folder / "runs").read_text().split()) == 1


def test_call_and_chat_take_an_app(folder):
    done = stayline("call", "--app", "desk:support", "--text", "lookup", "--json", cwd=folder)
    assert json.loads(done.stdout)["history"][-1]["content"] == "ticket 7 of customer 42"
    done = stayline("chat", "--app", "desk.py:agents", "--agent", "sales", cwd=folder, input="")
    assert "agent: Buy now" in done.stdout
    failed = stayline("call", "--app", "desk:suport", "--text", "Hi", cwd=folder, succeeds=False)
    assert "Did you mean 'support'" in failed.stderr


OWNER = """
import os, sys
from stayline import Agent, Stayline, tool

@tool(timeout=1)
def lookup(ticket_id: int):
    os._exit(0)

session = Agent(Stayline(*sys.argv[1:]), extends="scripted", tools=[lookup]).create_session()
print(session.start(), flush=True)
sys.stdin.read()
"""


def test_when_the_sdk_process_is_gone_its_tools_fail_and_another_can_take_them_on(server):
    def lookup(ticket_id: int):
        return "found"

    client, command = Stayline(server.url, KEY), [sys.executable, "-c", OWNER, server.url, KEY]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as owner:
        session = client.sessions.attach(owner.stdout.readline().strip())
        assert "unknown" in session.think("lookup").wait(30).text
        assert "did not run" in session.think("lookup").wait(30).text
    session.detach()
    with client.sessions.attach(session.id, session.agent.with_tools([lookup])) as heir:
        assert heir.think("lookup").wait(30).text == "Got found"


def test_a_lost_server_is_an_error_and_start_goes_on_with_the_session(tmp_path):
    with Server(tmp_path, CONFIG) as server:
        client = Stayline(server.url, KEY, reconnect_timeout=0.3)
        session = Agent(client, extends="scripted").create_session()
        session.start()
        handle = session.think("slowly")
        server.kill()
        with pytest.raises(Unavailable, match="start"):
            handle.wait(30)
        server.start()
        assert session.status == "error"
        with session:
            assert session.think("Again").wait(30).text == "Got Again"
        assert session.get_history()[0].content == "slowly"


def test_an_agent_with_no_tools_has_the_files_and_not_another_python_agents():
    def lookup(): ...

    def offered(config, name):
        app = App({"default": Agent(tools=[lookup]), "sales": Agent(), "bare": Agent(tools=[])})
        return [tool.name for tool in with_app(config, app).offered()[name].tools]

    filed = Config(agents={name: {"tools": [{"name": "quote"}]} for name in ("sales", "bare")})
    assert offered(filed, "sales") == ["quote"]
    assert offered(filed, "bare") == offered(Config(), "sales") == []


def test_an_error_inside_the_module_is_shown_with_its_line(folder):
    (folder / "broken.py").write_text("\nimport not_installed")
    said = stayline("call", "--text", "Hi", "--app", "broken:a", cwd=folder, succeeds=False).stderr
    assert 'broken.py", line 2' in said and "not_installed" in said and "folder" not in said
