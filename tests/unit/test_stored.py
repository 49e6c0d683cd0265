"""What a release stored opens in every later one. Never regenerate a dump: add another."""

import base64
import hashlib
import json
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from stayline import Stayline
from stayline.core.journal import records
from stayline.store.database import Database
from stayline.store.migrations import MIGRATIONS
from stayline.store.sessions import KeyValue
from stayline.store.sqlite import SqliteStore
from stayline.testing import OpenAIStandIn
from tests.ops.receiver import receiver
from tests.servers import KEY, SCRIPTED, Server
from tests.workspace.waiting import eventually

SECRET = "the fixed secret of the stored tests"


def dump(version):
    return (Path(__file__).with_name("stored") / f"version_{version}.sql").read_text()


def load(folder, *scripts):
    folder.mkdir(exist_ok=True)
    with closing(sqlite3.connect(folder / "stayline.db")) as db:
        for script in scripts:
            db.executescript(script)


def test_a_version_1_database_opens_whole(tmp_path):
    load(tmp_path, dump(1))
    sessions = Stayline(data=tmp_path).sessions
    (found,) = sessions.list(labels={"team": "a"})
    session = sessions.attach(found.id)
    info, history = session.get_info(), session.get_history()

    assert (info.name, info.status, info.metadata) == ("kept", "stopped", {"customer": 7})
    assert len(session.raw.events(session.app_id, found.id)) == info.last_seq
    assert [message.content for message in history[1:4]] == [
        "A table.",
        "ref 42",
        "You said: ref 42",
    ]
    assert history[4].interrupted and history[-1].content == "You said: Bye"
    assert [turn.outcome for turn in session.get_all_turns()] == [
        "ok",
        "ok",
        "interrupted",
        "error",
        "ok",
    ]


def test_a_session_whose_replies_list_the_calls_that_they_report_opens(tmp_path):
    load(tmp_path, dump("1_early"))
    sessions = Stayline(data=tmp_path).sessions
    session = sessions.attach(sessions.list()[0].id)
    said = [message.content for message in session.get_history()]
    assert said == ["A table.", "ref 42", "You said: ref 42", "Bye", "You said: Bye"]
    session.delete()
    assert not sessions.list()


async def test_an_erasure_that_version_2_kept_as_a_session_becomes_a_note(tmp_path):
    erasure = """
        INSERT INTO sessions VALUES (2, 'ses_note', 'to erase on nod_x', 'ses_gone', NULL, '{}',
            'idle', 7, NULL, NULL, 0, NULL, 0);
        INSERT INTO journal VALUES (2, 1, 'to erase on nod_x', 0, 7, 'SessionCreated', 1, '{}');
        PRAGMA user_version = 2
    """
    load(tmp_path, dump(1), MIGRATIONS[1], erasure)
    store = SqliteStore(Database(tmp_path / "stayline.db"))
    assert await store.notes("to erase on nod_x") == [
        KeyValue("to erase on nod_x", "ses_gone", "", 7, "{}")
    ]
    await store.close()
    with closing(sqlite3.connect(tmp_path / "stayline.db")) as db:
        assert db.execute("SELECT name FROM sessions").fetchall() == [("kept",)]
        assert db.execute("SELECT DISTINCT session FROM journal").fetchall() == [(1,)]


def webhook_name(url):
    return hashlib.sha256(f"acme {url}".encode()).hexdigest()[:12]


def as_if_two_hours_old(script):
    """Moves every time in a dump by the same amount, since a session's pause runs out in a day."""
    times = re.compile(r"\b\d{13}\b")
    shift_ms = round((time.time() - 7_200) * 1000) - min(map(int, times.findall(script)))
    return times.sub(lambda found: str(int(found[0]) + shift_ms), script)


@pytest.fixture(scope="module")
def version_3(tmp_path_factory):
    """A server on that dump. Only its times and the ports of its vendor and webhook are changed."""
    folder, script = tmp_path_factory.mktemp("stored"), as_if_two_hours_old(dump(3))
    then = dict(re.findall(r"^-- (.+?): (.+)$", script, re.MULTILINE))
    with OpenAIStandIn(replies="Still here.") as vendor, receiver() as listener:
        host, secret = vendor.base_url.split("/")[2], base64.b64encode(bytes(24)).decode()
        script = script.replace(webhook_name(then["Webhook"]), webhook_name(listener.url))
        load(folder / "data", script.replace(then["Vendor"], host))
        config = f"""
            outbound.allow = ["{host}"]
            webhooks = [{{ url = "{listener.url}", secret = "whsec_{secret}", project = "acme" }}]
        """
        with (
            Server(folder, config + SCRIPTED, STAYLINE_SECRET=SECRET) as server,
            Stayline(server.url, KEY) as client,
        ):
            ids = {found.name or "phone": found.id for found in client.sessions.list()}
            yield SimpleNamespace(
                server=server,
                sessions=client.sessions,
                open=lambda name: client.sessions.attach(ids[name]),
                key=then["API key"],
                vendor=vendor,
                listener=listener,
            )


def test_every_record_of_version_3_is_read_with_all_its_fields(version_3, tmp_path):
    load(tmp_path, dump(3))
    with closing(sqlite3.connect(tmp_path / "stayline.db")) as db:
        for kind, version, data in db.execute("SELECT kind, version, data FROM journal"):
            assert json.loads(data).items() <= vars(records.decode(kind, version, data)).items()
    for name in ("voice", "phone", "tools", "task"):
        session = version_3.open(name)
        assert len(session.raw.events(session.app_id, session.id)) == session.get_info().last_seq
        assert json.loads(version_3.sessions.export(session.id))


def test_a_version_3_call_keeps_its_interruption_and_usage(version_3):
    session = version_3.open("voice")
    info, (greeting, *rest) = session.get_info(), session.get_history()
    assert (info.labels, info.metadata) == ({"team": "a"}, {"customer": 7})
    assert greeting.interrupted and greeting.content.startswith("One two")
    assert [message.content for message in rest] == ["A question.", "You said: A question."]
    assert [turn.outcome for turn in session.get_all_turns()] == ["interrupted", "ok"]
    assert (info.usage.input_tokens, info.usage.output_tokens) == (26, 6)
    assert info.usage.characters and info.usage.audio_in_seconds and info.usage.audio_out_seconds


def test_a_version_3_phone_call_keeps_its_masked_keys_and_transfer(version_3):
    session = version_3.open("phone")
    info, history = session.get_info(), session.get_history()
    assert (info.reason, info.phone.caller_number) == ("transferred", "+14155550123")
    assert (history[1].content, history[2].tool.name) == ("[masked]", "transfer_call")
    assert [turn.cause for turn in session.get_all_turns()] == ["greeting", "keypad", "goodbye"]


def test_a_version_3_session_with_a_snapshot_keeps_its_approved_and_masked_tool(version_3):
    session = version_3.open("tools")
    history = session.get_history()
    assert json.loads(history[1].tool.arguments) == {"card": "[masked]", "cents": 5}
    assert (history[1].tool.status, history[3].content) == ("ok", "Paid.")
    assert history[-1].content == "You said: More" and not session.get_info().approvals
    assert "tok_4242" not in version_3.sessions.export(session.id)
    assert [found.id for found in version_3.sessions.list(labels={"team": "b"})] == [session.id]


def test_what_was_said_in_version_3_is_found_by_a_search(version_3):
    found = version_3.sessions.list(text="one two six ten")
    assert version_3.open("voice").id in [each.id for each in found]
    assert not version_3.sessions.list(text="zanzibar")


def test_a_version_3_task_keeps_its_result(version_3):
    (task,) = version_3.open("task").tasks.list()
    assert (task.status, task.result, task.steps) == ("finished", "It is a hundred.", 2)


def test_a_version_3_key_resumes_a_session_with_its_sealed_vendor_key(version_3):
    with Stayline(version_3.server.url, version_3.key) as client:
        (found,) = client.sessions.list()
        session = client.sessions.attach(found.id)
        session.resume()
        session.think("And now?").wait()
        assert session.get_history()[-1].content == "Still here."
        session.stop()
    asked = version_3.vendor.requests[-1]
    assert "sk-stored-test" in str(asked.headers) and "Zanzibar" in str(asked.body)


def test_a_webhook_that_version_3_left_pending_is_sent(version_3):
    eventually(lambda: any(b"session.started" in post[2] for post in version_3.listener.posts))
