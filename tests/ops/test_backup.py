"""A backup of a running server, and what its restore brings back or refuses."""

import asyncio
import base64
import io
import json
import resource
import shutil
import sqlite3
import zipfile
from contextlib import closing
from types import SimpleNamespace

import pytest
import soundfile

from stayline import Agent, InvalidRequest, OpenAI, Stayline, StaylineError, Workspace
from stayline.config.folder import DataFolder
from stayline.engine.ops.backup import archive, making, restoring
from stayline.testing import OpenAIStandIn, SimulatedCaller, babble
from tests.commands import stayline
from tests.ops.receiver import receiver
from tests.programs import need
from tests.servers import KEY, SCRIPTED, Server
from tests.workspace.waiting import eventually

HEADER = "stayline-backup.json"
VENDOR_KEY = "sk-the-clients-own"
CONFIG = """
outbound.allow = ["{vendor}"]
webhooks = [{{ url = "{hook}", secret = "whsec_{secret}", project = "acme" }}]
"""


async def recorded_call(client):
    agent = Agent(client, record=True)
    async with agent.create_async_session() as session, SimulatedCaller(session) as caller:
        await caller.say(babble(600))
        await caller.next("turn.ended")
    return session.id


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """What a server with two workers held when it was backed up. It is gone since."""
    folder = tmp_path_factory.mktemp("old")
    with OpenAIStandIn(replies="Noted.") as vendor, receiver() as listener:
        listener.status = 503
        host, secret = vendor.base_url.split("/")[2], base64.b64encode(bytes(24)).decode()
        config = CONFIG.format(vendor=host, hook=listener.url, secret=secret) + SCRIPTED
        with Server(folder, config, "--workers", "2") as server:
            made = stayline("keys", "create", "--project", "acme", "--data", server.data)
            with Stayline(server.url, key := made.stdout.strip()) as client:
                call = asyncio.run(recorded_call(client))
                eventually(lambda: list(server.data.rglob("*.flac")))
                client.contexts.create("notes")
                client.contexts.write("notes", "a.txt", "Friday")
                llm = OpenAI(base_url=vendor.base_url, api_key=VENDOR_KEY)
                agent = Agent(client, llm=llm, text_only=True)
                running, paused = agent.create_session(), agent.create_session()
                for session in (running, paused):
                    session.start()
                    session.think("Remember Zanzibar").wait()
                paused.pause()
                done = stayline("backup", folder / "backup.zip", "--data", server.data)
                running.think("This came too late").wait()
                running.detach()
                paused.detach()
        yield SimpleNamespace(
            file=folder / "backup.zip",
            data=server.data,
            secret=(server.data / "secret").read_text().strip(),
            printed=done.stdout + done.stderr,
            config=config,
            vendor=vendor,
            listener=listener,
            key=key,
            call=call,
            live=[running.id, paused.id],
        )


@pytest.fixture
def with_secret(old, monkeypatch):
    monkeypatch.setenv("STAYLINE_SECRET", old.secret)


def restore(file, data, without_secret=False):
    warnings = []
    restoring.restore(file, DataFolder(data), warnings.append, without_secret=without_secret)
    return warnings


def back_up(data, file):
    warnings = []
    making.back_up(DataFolder(data), file, warnings.append)
    return warnings


def entries(file):
    with zipfile.ZipFile(file) as zipped:
        return {name: zipped.read(name) for name in zipped.namelist()}


def left_in(folder):
    return {path.name for path in folder.glob("*")} - {"server.lock"}


def test_a_backup_is_private_and_holds_no_secret(old):
    assert old.file.stat().st_mode & 0o777 == 0o600
    held = b"".join(entries(old.file).values())
    assert b"Zanzibar" in held
    assert not any(secret.encode() in held for secret in (old.secret, KEY, old.key, VENDOR_KEY))
    assert all(word in old.printed for word in ("master secret", "apart", "disks", "S3"))
    assert "Warning" not in old.printed


def test_a_restored_server_carries_on(old, tmp_path):
    server = Server(tmp_path, old.config, "--workers", "2")
    server.data.mkdir()
    shutil.copy(old.data / "secret", server.data)
    assert "Sessions: 3" in stayline("restore", old.file, "--data", server.data).stdout
    assert (server.data / "node").read_text() == (old.data / "node").read_text()
    old.listener.status = 200
    with server, Stayline(server.url, old.key) as client:
        running, paused = map(client.sessions.attach, old.live)
        eventually(lambda: running.get_info().status == "running")
        assert paused.status == "paused"
        paused.resume()
        for session in (running, paused):
            session.think("And now?").wait()
            said = [message.content for message in session.get_history()]
            assert said == ["Remember Zanzibar", "Noted.", "And now?", "Noted."]
            asked = old.vendor.requests[-1]
            assert VENDOR_KEY in str(asked.headers) and "Zanzibar" in str(asked.body)
            session.stop()
        sound, _ = soundfile.read(io.BytesIO(client.sessions.recording(old.call)))
        assert abs(sound).max() > 0.05
        assert client.contexts.read("notes", "a.txt") == "Friday"
        eventually(
            lambda: any(p[3] == 200 and old.call.encode() in p[2] for p in old.listener.posts)
        )
        with pytest.raises(InvalidRequest, match=f"The server at {server.url} is using"):
            restore(old.file, server.data)


def test_a_restore_needs_the_same_secret_or_leave_to_go_without(old, tmp_path, monkeypatch):
    with pytest.raises(InvalidRequest, match=r"there is none here.*--without-secret"):
        restore(old.file, tmp_path)
    monkeypatch.setenv("STAYLINE_SECRET", "another secret, long enough")
    with pytest.raises(InvalidRequest, match="another master secret than the one in STAYLINE_"):
        restore(old.file, tmp_path)
    assert not left_in(tmp_path)
    done = stayline("restore", old.file, "--data", tmp_path, "--without-secret")
    assert "vendor keys" in done.stderr
    (warning,) = back_up(tmp_path, tmp_path / "again.zip")
    assert "sealed under another master secret" in warning


@pytest.mark.parametrize("name", ["stayline.db", "stayline.db-wal", "blobs/mine"])
def test_a_restore_overwrites_nothing(old, with_secret, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InvalidRequest, match="Move away"):
        restore(old.file, tmp_path)
    assert (tmp_path / name).read_text() == "mine" and len(left_in(tmp_path)) == 1


def rewritten(file, more=(), **header):
    held = entries(file) | dict(more)
    held[HEADER] = json.dumps(json.loads(held[HEADER]) | header)
    return zipped(held)


def zipped(held):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as file:
        for name, content in held.items():
            file.writestr(name, content)
    return data.getvalue()


def newer_schema(file):
    database = bytearray(entries(file)["stayline.db"])
    database[60:64] = (999).to_bytes(4)  # Where SQLite keeps user_version.
    return rewritten(file, {"stayline.db": database})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.read_bytes()[:-100], "cut short"),
        (lambda file: rewritten(file).replace(b"Friday", b"Monday"), "damaged"),
        (lambda file: rewritten(file, blobs=["recordings/absent"]), "damaged"),
        (lambda file: rewritten(file, {"stayline.db": "text" * 99}), "not a database"),
        (lambda file: b"", "not a backup"),
        (lambda file: zipped({"photo.jpg": "x"}), "not a backup"),
        (lambda file: rewritten(file, format=2), "newer Stayline"),
        (newer_schema, "newer Stayline"),
        (lambda file: rewritten(file, {"blobs/../../../x": ""}, blobs=["../../../x"]), "outside"),
    ],
)
def test_a_bad_file_is_refused_and_leaves_nothing(old, with_secret, tmp_path, spoil, message):
    (file := tmp_path / "bad").write_bytes(spoil(old.file))
    with pytest.raises(StaylineError, match=message):
        restore(file, tmp_path / "data")
    assert not left_in(tmp_path / "data") and left_in(tmp_path) <= {"bad", "data"}


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.setenv("STAYLINE_SECRET", "a secret that is long enough")
    with Stayline(data=tmp_path / "live") as client:
        client.contexts.create("notes")
        for name in "abc":
            client.contexts.write("notes", name, f"old {name}")
        yield client


@pytest.mark.parametrize("deleted", [False, True])
def test_a_context_that_changes_meanwhile_comes_back_whole(client, tmp_path, monkeypatch, deleted):
    add = archive.Writer.add

    def add_then_change(writer, name, source):
        add(writer, name, source)
        if name.startswith("blobs/"):
            monkeypatch.setattr(archive.Writer, "add", add)
            for path in "abc":
                client.contexts.write("notes", path, f"new {path}")
            if deleted:
                client.contexts.delete("notes")

    monkeypatch.setattr(archive.Writer, "add", add_then_change)
    assert not back_up(tmp_path / "live", tmp_path / "file")
    restore(tmp_path / "file", tmp_path / "new")
    assert len(list(tmp_path.glob("new/blobs/contexts/*/*/blobs/*"))) == (0 if deleted else 3)
    with Stayline(data=tmp_path / "new") as restored:
        if deleted:
            assert not restored.contexts.list()
        else:
            assert all(restored.contexts.read("notes", path) == f"new {path}" for path in "abc")


def test_a_workspace_comes_back_with_only_its_contexts(client, tmp_path):
    need("bwrap")
    with client.create_session(workspace=Workspace(contexts={"notes": "/workspace/notes"})) as box:
        box.fs.write("scratch", "not synced")
        back_up(tmp_path / "live", tmp_path / "file")
    restore(tmp_path / "file", tmp_path / "new")
    with Stayline(data=tmp_path / "new") as restored:
        again = restored.sessions.attach(box.id)
        assert again.fs.exists("notes/a") and not again.fs.exists("scratch")
        again.stop()
        assert restored.contexts.read("notes", "a") == "old a"


def test_a_context_comes_back_with_its_labels_compression_and_expiry(client, tmp_path):
    need("bwrap")
    client.contexts.create("logs", labels={"agentbay_top": "/"})
    binding = {"name": "logs", "compress": True, "expire_after": 3_600}
    with client.create_session(workspace=Workspace(contexts=[binding])) as box:
        box.fs.write("today", "a line")
    back_up(tmp_path / "live", tmp_path / "file")
    restore(tmp_path / "file", tmp_path / "new")
    assert len(list(tmp_path.glob("new/blobs/expiring/contexts/*/ctx_*"))) == 1
    with Stayline(data=tmp_path / "new") as restored:
        assert restored.contexts.read("logs", "today") == "a line"
        assert restored.contexts.get("logs").labels == {"agentbay_top": "/"}


def test_a_context_that_was_damaged_before_does_not_stop_a_backup(client, tmp_path):
    next(tmp_path.glob("live/blobs/contexts/*/*/blobs/*")).unlink()
    (warning,) = back_up(tmp_path / "live", tmp_path / "file")
    assert "has lost 1 of its files" in warning


def test_a_backup_neither_waits_for_a_write_nor_holds_half_of_one(client, tmp_path):
    with closing(sqlite3.connect(tmp_path / "live" / "stayline.db")) as db:
        db.execute("INSERT INTO notes VALUES ('uncommitted', '', '', 0, '')")
        back_up(tmp_path / "live", tmp_path / "file")
    assert b"uncommitted" not in entries(tmp_path / "file")["stayline.db"]


def test_a_backup_that_runs_out_of_room_leaves_nothing(old, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    command = ["backup", tmp_path / "file", "--data", old.data]
    assert "Cannot copy" in stayline(*command, succeeds=False, preexec_fn=small_disk).stderr
    assert not left_in(tmp_path)


def test_a_database_may_be_outside_the_folder(old, with_secret, tmp_path):
    options = ["--data", tmp_path / "data", "--database", f"sqlite:///{tmp_path}/my calls?.db"]
    stayline("restore", old.file, *options)
    assert "Sessions: 3" in stayline("backup", tmp_path / "file", *options).stdout
    assert left_in(tmp_path) >= {"my calls?.db"} and left_in(tmp_path / "data") == {"blobs", "node"}


def test_a_backup_says_what_is_in_its_way(old, tmp_path):
    with pytest.raises(InvalidRequest, match="no database"):
        back_up(tmp_path, tmp_path / "file")
    with pytest.raises(InvalidRequest, match="there already"):
        back_up(old.data, old.file)
    with pytest.raises(InvalidRequest, match="no folder"):
        back_up(old.data, tmp_path / "absent" / "file")
    shutil.copy(old.data / "stayline.db", tmp_path)
    with pytest.raises(InvalidRequest, match="Set STAYLINE_SECRET"):
        back_up(tmp_path, tmp_path / "file")
    refused = stayline("backup", "file", "--database", "postgresql:///calls", succeeds=False)
    assert "pg_dump" in refused.stderr
    sqlites_own = {"stayline.db-wal", "stayline.db-shm"}  # It was read, to look for sessions.
    assert left_in(tmp_path) - sqlites_own == {"stayline.db"}
