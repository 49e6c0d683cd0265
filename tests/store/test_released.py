"""A data folder, a PostgreSQL database and a backup, each made by release 582223b.

Each holds a recorded call, a context, a paused session with a sealed vendor key, a session with
secrets, and two API keys. `facts.json` has what that release said of them. Never regenerate them.
"""

import hashlib
import json
import shutil
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from stayline import Agent, OpenAI, Stayline, Unauthorized
from stayline.config.folder import DataFolder
from stayline.testing import OpenAIStandIn, ScriptedThink
from tests.commands import stayline
from tests.servers import KEY, Server, clean_environment
from tests.unit.test_stored import SECRET, load
from tests.workspace.waiting import eventually

STORED = Path(__file__).parents[1] / "unit" / "stored"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["sqlite_4", "postgres_3", "backup_1"])
def released(request, tmp_path_factory):
    folder, options = tmp_path_factory.mktemp("released"), ()
    source = STORED / ("sqlite_4" if request.param == "backup_1" else request.param)
    data, dump = folder / "data", (source / "dump.sql").read_text()
    if request.param == "backup_1":
        environment = clean_environment(STAYLINE_SECRET=SECRET, STAYLINE_API_KEY=KEY)
        stayline("restore", STORED / "backup_1.zip", "--data", data, env=environment)
    else:
        shutil.copytree(source / "blobs", data / "blobs")
    if request.param == "sqlite_4":
        load(data, dump)
    elif request.param == "postgres_3":
        postgres = request.getfixturevalue("postgres")
        postgres.sql(dump, url=(url := postgres.url("released")))
        options = ("--database", url)

    def stored():
        """All that the database holds."""
        if options:
            return postgres.sql("SELECT * FROM stayline.journal", url=options[1])
        return "".join(file.read_text("latin-1") for file in data.glob("stayline.db*"))

    facts = json.loads((source / "facts.json").read_text())
    with ExitStack() as stack:
        vendor = stack.enter_context(OpenAIStandIn(replies="Still here."))
        config = f'vendors.openai.base_url = "{vendor.base_url}"'
        server = stack.enter_context(Server(folder, config, *options, STAYLINE_SECRET=SECRET))
        client = stack.enter_context(Stayline(server.url, facts["key"]))
        yield SimpleNamespace(**facts, server=server, stored=stored, client=client, vendor=vendor)


def within(then, now):
    """Later releases may say more, and nothing less."""
    if isinstance(then, dict):
        return all(key in now and within(value, now[key]) for key, value in then.items())
    if isinstance(then, list):
        return len(then) <= len(now) and all(map(within, then, now))
    return then == now


@pytest.mark.parametrize("name", ["recorded", "paused"])
def test_a_session_exports_as_it_did(released, name):
    then = released.exports[name]
    now = json.loads(released.client.sessions.export(released.sessions[name]))
    for part in ("history", "turns", "events", "recording"):
        assert within(then[part], now[part]), part
    for fact in ("name", "created_at_ms", "agent", "usage"):
        assert within(then["session"][fact], now["session"][fact]), fact


def test_a_recording_is_the_same_to_the_byte(released):
    wav = released.client.sessions.recording(released.sessions["recorded"])
    assert hashlib.sha256(wav).hexdigest() == released.recording_sha256


def test_a_context_keeps_its_files(released):
    assert released.client.contexts.read("notes", "plans/today.md") == "Call on Friday."
    assert released.client.contexts.read("notes", "año.txt") == "2027"


def test_what_was_said_is_found(released):
    found = released.client.sessions.list(text="zanzibar")
    assert [each.id for each in found] == [released.sessions["paused"]]


def test_secrets_that_it_stored_in_the_clear_are_masked_and_sealed(released):
    sessions = released.client.sessions
    export = sessions.export(released.sessions["secrets"])
    secrets = ("url-key-5521", "body-key-8830", "login-key-4417", "4242 4242")
    assert not [secret for secret in secrets if secret in export]
    assert "pin-7391" not in str(json.loads(export)["events"])  # Its agent's script has it.
    assert json.loads(export)["history"][0]["content"] == "My card is [masked]"
    assert json.loads(export)["session"]["variables"]["city"] == "Lyon"
    assert not sessions.list(text="4242 4242 4242 4242")

    eventually(lambda: not [secret for secret in secrets if secret in released.stored()])
    assert sessions.export(released.sessions["secrets"]) == export
    assert sessions.list(text="my card is") and not sessions.list(text="4242")
    session = sessions.attach(released.sessions["secrets"])
    session.start()
    session.update(llm=OpenAI(model="stand-in"))
    session.think("Which card?").wait()
    session.stop()
    assert "4242 4242 4242 4242" in str(released.vendor.requests[-1].body)


def test_a_revoked_key_stays_revoked(released):
    with Stayline(released.server.url, released.revoked_key) as client, pytest.raises(Unauthorized):
        client.sessions.list()


def test_a_paused_session_resumes_with_its_sealed_vendor_key(released):
    session = released.client.sessions.attach(released.sessions["paused"])
    session.resume()
    assert session.think("And now?").wait().text == "Still here."
    session.stop()
    asked = released.vendor.requests[-1]
    assert "sk-stored-test" in str(asked.headers) and "Zanzibar" in str(asked.body)


def test_a_run_that_forgets_the_secret_seals_nothing_under_a_new_one(tmp_path):
    load(tmp_path / "data", (STORED / "sqlite_4" / "dump.sql").read_text())
    folder = DataFolder(tmp_path / "data")
    for _ in range(2):
        with (
            Stayline(data=folder.path) as client,
            Agent(client, llm=ScriptedThink(), text_only=True).create_session() as session,
        ):
            session.think("Hello").wait()
        assert folder.may_have_lost_its_secret()
    with closing(sqlite3.connect(folder.database)) as db:
        assert db.execute("SELECT DISTINCT version FROM journal").fetchall() == [(1,)]
        assert db.execute("SELECT max(due_at_ms) FROM notes WHERE kind = 'to seal'").fetchone() == (
            0,
        )
