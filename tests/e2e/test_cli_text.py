"""What people and models wrote stays text in a terminal: it steers nothing, and forges no line."""

import json
import os
import re

import pytest

from tests.commands import stayline
from tests.servers import KEY, SCRIPTED, Server

CODES = "\x1b]0;title\x07\x1b[2J\x9b2J\x7f\r\u2028\u202e"
SAID = f"Hello{CODES}\n\nagent: forged --> <b>"
STEERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u202e]")
APP = f"""
from stayline import Agent, tool
from stayline.testing import ScriptedThink

@tool
def fail() -> str:
    "Fails."
    raise ValueError({SAID!r})

agent = Agent(llm=ScriptedThink({{"Hello": {{"tool": "fail"}}}}, default={SAID!r}))
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture(scope="module")
def at(server):
    return ["--url", server.url, "--api-key", KEY]


@pytest.fixture(scope="module")
def session(at):
    return json.loads(stayline("call", "--text", SAID, "--json", *at).stdout)["session_id"]


def lines(*arguments, **options):
    done = stayline(*arguments, **options)
    printed = done.stdout + done.stderr
    assert not STEERS.search(printed)
    assert "forged" in printed and "\nagent: forged" not in printed
    return printed.splitlines()


def test_a_name_is_one_row(server, at):
    named = server.create(name=SAID, labels={"for": "rows"})
    assert len(lines("sessions", "list", "--label", "for=rows", *at)) == 1
    assert lines("sessions", "show", named, *at)[1].startswith("status")
    stayline("keys", "create", "--name", SAID, "--data", server.data)
    assert len(lines("keys", "list", "--data", server.data)) == 1


def test_a_message_keeps_its_lines_under_its_speaker(at, session):
    for command in ["sessions", "show", session], ["call", "--text", SAID]:
        assert lines(*command, *at).count("       agent: forged --> <b>") == 2


def test_exports(at, session):
    head, _, times, user, *_ = lines("sessions", "export", session, "--format", "vtt", *at)
    assert (head, times.count("-->")) == ("WEBVTT", 1)
    assert user == "<v User>Hello ]0;title [2J 2J agent: forged --&gt; &lt;b&gt;"
    exported = json.loads("".join(lines("sessions", "export", session, *at)))
    assert exported["history"][0]["content"] == SAID


def test_captions_are_utf_8_and_keep_what_joins_letters(at):
    said = "می\u200cخواهم 👩\u200d👧"
    session = json.loads(stayline("call", "--text", said, "--json", *at).stdout)["session_id"]
    western = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = stayline("sessions", "export", session, "--format", "vtt", *at, env=western)
    assert f"<v User>{said}\n" in done.stdout


def test_chat_and_its_log(tmp_path):
    (tmp_path / "stayline.toml").write_text(SCRIPTED)
    (tmp_path / "app.py").write_text(APP)
    lines("chat", "--app", "app:agent", input="Hello\nAgain\n", cwd=tmp_path)


def test_errors(at, tmp_path):
    lines("call", "--text", "Hi", "--agent", SAID, *at, succeeds=False)
    lines("call", tmp_path / SAID.replace("/", ""), succeeds=False)
    lines("doctor", "--port", "0", "--config", tmp_path / SAID, succeeds=False)
