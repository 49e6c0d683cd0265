"""A grant that is pinned to no agent has only what it brings."""

import json

import pytest

from tests.deepgram.clients import call, session_of
from tests.deepgram.test_access import grant
from tests.servers import Server
from tests.tools import backends

APP = """
from stayline import Agent, tool

@tool
def payroll() -> str:
    return "Private payroll."

agents = {"default": Agent(tools=[payroll]), "spare": Agent()}
"""
CONFIG = """
[agents.default]
instructions = "Private prompt."
greeting = "Private greeting."
failure_message = "Private apology."
reminder = { prompt = "Private reminder." }
keyterms = ["Private"]
sensitive = ["pin"]
workspace = true
mcp_servers = [{ name = "private", command = MCP }]
listen = { provider = "stayline.testing:ScriptedListen" }
speak = { provider = "stayline.testing:ScriptedSpeak", word_ms = 5 }
think = { provider = "stayline.testing:ScriptedThink" }

[agents.billing]
think = { provider = "openai", base_url = "WEB/v1" }
tools = [{ name = "refund", http = { url = "WEB/refund" } }]
"""


@pytest.fixture(scope="module")
def web():
    with backends.web() as web:
        yield web


@pytest.fixture(scope="module")
def server(tmp_path_factory, web):
    folder = tmp_path_factory.mktemp("grants")
    (folder / "private.py").write_text(APP)
    config = CONFIG.replace("WEB", web.url).replace("MCP", json.dumps(backends.MCP_COMMAND))
    with Server(folder, config, "--app", "private:agents") as server:
        yield server


@pytest.fixture
def granted(server):
    return f"Bearer {grant(server).json()['access_token']}"


@pytest.mark.parametrize("name", ["billing", "default", "biling"])
def test_it_names_no_agent_and_learns_no_name(server, granted, name):
    with call(server, name, authorization=granted) as seen:
        assert seen.read()["type"] == "Welcome"
        refusal = seen.read()
    assert refusal.get("code") == "INVALID_SETTINGS"
    assert '"agent": "NAME"' in refusal["description"] and "billing" not in refusal["description"]
    joined = server.api.post("join", json={"agent": name}, headers={"Authorization": granted})
    assert joined.status_code == 403


def test_it_inherits_only_how_the_default_agent_hears_thinks_and_speaks(server, granted):
    with call(server, authorization=granted) as seen:
        seen.until("SettingsApplied")
        for update in ({"think": {}}, {"speak": {}}, {"listen": {}}, {"prompt": "Be brief."}):
            part = next(iter(update)).title()
            seen.send(f"Update{part}", **update)
            seen.until(f"{part}Updated")
        seen.send("InjectUserMessage", content="Hello.")
        assert seen.answer() == "You said: Hello."
    session = session_of(server, seen)
    assert "private" not in json.dumps([session, seen.messages]).lower()
    assert (session["workspace"], session["agent"].get("app")) == (None, None)
    assert (session["agent"]["tools"], session["agent"]["sensitive"]) == ([], ["pin"])


def test_a_session_that_it_joins_has_nothing_of_the_default_agent(server, granted):
    joined = server.api.post("join", headers={"Authorization": granted}).json()
    session = server.api.get(f"sessions/{joined['session_id']}")
    assert "private" not in session.text.lower() and session.json()["agent"]["tools"] == []


@pytest.mark.parametrize("copied", ["tool", "provider"])
def test_a_copy_of_the_operators_own_opens_no_host(server, web, granted, copied):
    think = {
        "tool": {"functions": [{"name": "refund", "endpoint": {"url": f"{web.url}/refund"}}]},
        "provider": {"provider": {"type": "open_ai"}, "endpoint": {"url": f"{web.url}/v1"}},
    }[copied]
    with call(server, {"think": think}, authorization=granted) as seen:
        seen.read()
        assert "[outbound] allow" in seen.read().get("description", "")
    with call(server, authorization=granted) as seen:
        seen.send("UpdateThink", think=think)
        assert "[outbound] allow" in seen.until("Warning")["description"]
    assert not web.seen
