"""`stayline doctor --live`, as a user runs it, against stand-ins."""

import re

import pytest

from stayline.config.settings import Config
from stayline.protocol.errors import Unavailable
from stayline.providers import ToolCall
from stayline.testing import TwilioStandIn
from stayline.testing._live import check_providers, trial
from tests.commands import stayline
from tests.live.stand_ins import ANSWER, QUESTION, stand_in
from tests.servers import clean_environment
from tests.tools.backends import MCP_COMMAND, web

pytestmark = pytest.mark.slow

KEY = "sk-test-0123456789abcdef"
APP = """
from pathlib import Path
from stayline import Agent, tool
from stayline.providers import Think
from stayline.testing import ScriptedThink

class Careless(Think):
    def __init__(self, api_key):
        self.key = api_key

    async def think(self, prompt):
        raise RuntimeError(f"no luck with {self.key}")
        yield

@tool
def refund() -> str:
    Path("refunded").touch()

eager = ScriptedThink({"weather": {"tool": "refund"}})
agent = Agent(text_only=True, tools=[refund], llm=eager)
"""


def doctor(folder, config, *options, succeeds=True):
    (folder / "stayline.toml").write_text(f"{config}\n[workspace]\nenabled = false\n")
    command = ["doctor", "--data", folder / "data", "--port", 0, *options]
    done = stayline(*command, cwd=folder, env=clean_environment(), succeeds=succeeds)
    assert KEY not in done.stdout + done.stderr
    return done.stdout


def verdicts(printed):
    return re.findall(r"^(\w+) .*  (listen|think|speak|model)  +(\w+)", printed, re.MULTILINE)


def at(vendor, server, key=KEY):
    return f'{{ provider = "{vendor}", base_url = "{server.base_url}", api_key = "{key}" }}'


def test_each_provider_is_tried_once_and_a_broken_fallback_fails_the_run(tmp_path):
    with (
        stand_in("cartesia", "speak", KEY) as voice,
        stand_in("deepgram", "listen", KEY) as stt,
        stand_in("anthropic", "think", KEY) as first,
        stand_in("gemini", "think", "another") as second,
        web() as hooks,
    ):
        config = f"""
            [[webhooks]]
            url = "{hooks.url}"
            secret = "whsec_{"a" * 32}"
            [agents.default]
            greeting = "Hello {{{{name}}}}"
            speak = {at("cartesia", voice)}
            listen = {at("deepgram", stt)}
            think = [{at("anthropic", first)}, {at("gemini", second)}, "openai"]
            [agents.twin]
            instructions = "Be brief."
        """
        doctor(tmp_path, config.replace(', "openai"', ""))
        assert not (voice.requests or stt.requests or first.requests or second.requests)
        printed = doctor(tmp_path, config, "--live", succeeds=False)
    assert verdicts(printed) == [
        ("ok", "speak", "cartesia"),
        ("ok", "listen", "deepgram"),
        ("ok", "think", "anthropic"),
        ("FAIL", "think", "gemini"),
        ("FAIL", "think", "openai"),
    ]
    assert re.search(r"default, twin +think +anthropic .* \d+ ms +\d+ ms", printed)
    assert f'Heard "{QUESTION}"' in printed and ANSWER in printed and "OPENAI_API_KEY" in printed
    assert len(first.requests) == 2 and "Hello." in str(first.requests[0].body)
    assert not hooks.seen and not (tmp_path / "data" / "stayline.db").exists()


def test_an_apps_tools_are_not_run_and_its_classes_show_no_key(tmp_path):
    (tmp_path / "desk.py").write_text(APP)
    careless = f'{{ provider = "desk:Careless", api_key = "{KEY}" }}'
    config = f"[agents.other]\ntext_only = true\ntools = []\nthink = {careless}"
    printed = doctor(tmp_path, config, "--live", "--app", "desk:agent", succeeds=False)
    assert verdicts(printed) == [("FAIL", "think", "Careless"), ("warn", "think", "ScriptedThink")]
    assert "no luck with [hidden]" in printed and "Called refund" in printed
    assert not (tmp_path / "refunded").exists()


@pytest.mark.parametrize(
    ("is_trial", "token", "said"),
    [(False, KEY, "is upgraded"), (True, KEY, "Upgrade it"), (False, "wrong", "auth_token")],
)
def test_the_phone_account_is_asked_about(tmp_path, is_trial, token, said):
    with TwilioStandIn("AC1", KEY, trial=is_trial) as carrier:
        config = f"""
            public_url = "https://voice.example.com"
            twilio = {{ account_sid = "AC1", auth_token = "{token}", base_url = "{carrier.base_url}" }}
            agents.default = {{ text_only = true, think = "stayline.testing:ScriptedThink" }}
        """  # noqa: E501
        printed = doctor(tmp_path, config, "--live", succeeds=said == "is upgraded")
    assert "a trial cannot stream" in printed and said in printed


async def checked(vendor, role, script, **agent):
    with stand_in(vendor, role, KEY, **script) as server:
        agent[role] = {"provider": vendor, "base_url": server.base_url, "api_key": KEY}
        rows = await check_providers(Config.model_validate({"agents": {"a": agent}}), only=role)
    return rows[-1], server


@pytest.mark.parametrize(
    ("replies", "agent", "verdict"),
    [
        (["I cannot say."], {}, "warn"),
        (["I cannot say."], {"end_call": True}, "FAIL"),
        ([ToolCall("get_weather", "{}"), "Where?"], {}, "warn"),
        ([ToolCall("get_weather", "{}"), "Where?"], {"end_call": True}, "FAIL"),
    ],
)
async def test_a_model_must_use_tools_if_its_agent_has_any(replies, agent, verdict):
    row, _ = await checked("anthropic", "think", {"replies": replies}, **agent)
    assert row.verdict == verdict and "did not call" in str([row.failure, row.warnings])


async def test_the_model_is_offered_the_agents_own_tools():
    servers = [{"name": "shop", "command": MCP_COMMAND, "allowed_tools": ["add"]}]
    row, server = await checked(
        "anthropic", "think", {}, tools=[{"name": "book"}], mcp_servers=servers
    )
    offered = [tool["name"] for tool in server.requests[0].body["tools"]]
    assert row.verdict == "ok" and offered == ["get_weather", "book", "add"]


@pytest.mark.parametrize(("heard", "verdict"), [("", "FAIL"), ("Cancel my order.", "warn")])
async def test_a_recogniser_must_hear_the_sentence(heard, verdict):
    row, _ = await checked("openai", "listen", {"transcripts": [heard]})
    assert row.verdict == verdict and QUESTION in str([row.failure, row.warnings])


async def test_a_model_that_is_slow_to_end_the_callers_turn_is_waited_for():
    row, _ = await checked("openai", "model", {"silence_ms": 4_000})
    assert row.verdict == "ok" and ANSWER in row.seen


async def test_with_no_voice_at_all_a_recognisers_key_is_still_tried(monkeypatch):
    async def no_voice(*_):
        raise Unavailable("There is no voice.")

    monkeypatch.setattr(trial, "real_speech", no_voice)
    row, server = await checked("openai", "listen", {"transcripts": [""]})
    assert server.requests and row.verdict == "warn" and "espeak-ng" in row.warnings[0]


@pytest.mark.models
async def test_the_agents_own_voice_speaks_to_its_recogniser(monkeypatch):
    monkeypatch.setattr(trial, "real_speech", None)
    config = Config.model_validate({"agents": {"a": {"think": "stayline.testing:ScriptedThink"}}})
    speak, listen, _ = await check_providers(config)
    assert speak.verdict == listen.verdict == "ok" and "Paris" in listen.seen
