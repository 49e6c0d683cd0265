"""Contexts through the SDK: embedded on local disk, and through a server that uses S3."""

import asyncio
import os
import secrets
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from stayline import (
    ContextBinding,
    FileExists,
    FileMissing,
    InvalidRequest,
    NotFound,
    Stayline,
    SyncFailed,
    Workspace,
    WrongState,
)
from tests.seaweed import as_toml, seaweed
from tests.servers import SCRIPTED, Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    config = SCRIPTED + as_toml(seaweed().settings())
    with Server(tmp_path_factory.mktemp("server"), config) as server:
        yield server
    assert "Traceback" not in server.log


@pytest.fixture(params=["client", "remote"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def name():
    return f"user-{secrets.token_hex(4)}@example.com"


def bound(client, name, **binding):
    return client.create_session(workspace=Workspace(contexts=[{"name": name, **binding}]))


def sh(box, command):
    done = box.command.run(command)
    assert done.exit_code == 0, done.stderr
    return done.stdout


def stored(client, name):
    entries = client.contexts.list_files(name, recursive=True)
    return {e.path: client.contexts.read(name, e.path) for e in entries if e.type == "file"}


def blobs_hold(tmp_path, text):
    files = [path for path in (tmp_path / "data/blobs").rglob("*") if path.is_file()]
    return any(text.encode() in path.read_bytes() for path in files)


def test_managing_contexts(either, name):
    contexts = either.contexts
    with pytest.raises(NotFound, match="no context"):
        contexts.get(name)
    made = contexts.create(name)
    assert made.request_id and contexts.get(name, create=True).id == made.id
    with pytest.raises(WrongState, match="already"):
        contexts.create(name)
    contexts.write(name, "a.txt", "one")
    contexts.get(f"{name}.2", create=True)
    with pytest.raises(WrongState, match="already"):
        contexts.rename(name, f"{name}.2")
    renamed = contexts.rename(name, f"{name}.1")
    assert (renamed.id, renamed.files, renamed.size, renamed.revision) == (made.id, 1, 3, 1)
    page = contexts.list(after=name[:-1], limit=1)
    assert [(c.name, c.id) for c in page] == [(f"{name}.1", made.id)] and page.truncated
    assert contexts.clear(f"{name}.1").files == 0
    contexts.delete(f"{name}.1")
    with pytest.raises(NotFound):
        contexts.delete(f"{name}.1")
    with pytest.raises(InvalidRequest, match="name"):
        contexts.write("../other", "a.txt", "x")


def test_a_context_s_files(either, name, tmp_path):
    contexts = either.contexts
    contexts.create(name)
    (tmp_path / "big").write_bytes(data := os.urandom(9 * 2**20))
    assert contexts.upload(name, tmp_path / "big", "/d/e/big").size == len(data)
    contexts.write(name, "d/é ?.txt", "")
    assert contexts.download(name, "d/e/big", tmp_path / "copy") == len(data)
    assert (tmp_path / "copy").read_bytes() == data and contexts.read(name, "d/é ?.txt") == ""
    assert [(e.path, e.type) for e in contexts.list_files(name)] == [("d", "directory")]
    rest = contexts.list_files(name, "d", recursive=True, after="d/e", limit=1)
    assert [e.path for e in rest] == ["d/e/big"] and rest.truncated
    for path, error in {"../x": InvalidRequest, "d": FileExists, "d/e/big/x": FileExists}.items():
        with pytest.raises(error):
            contexts.write(name, path, "x")
    with pytest.raises(InvalidRequest, match="recursive"):
        contexts.delete_file(name, "d/e")
    contexts.delete_file(name, "d/e", recursive=True)
    with pytest.raises(FileMissing):
        contexts.read(name, "d/e/big")


def test_the_bytes_are_erased(client, tmp_path):
    contexts = client.contexts
    contexts.create("c")
    for path in ("replaced", "deleted", "cleared", "twin"):
        contexts.write("c", path, f"<{path}>")
    contexts.write("c", "other twin", "<twin>")
    contexts.write("c", "replaced", "new")
    contexts.delete_file("c", "deleted")
    contexts.delete_file("c", "twin")
    assert not blobs_hold(tmp_path, "<replaced>") and not blobs_hold(tmp_path, "<deleted>")
    assert contexts.read("c", "other twin") == "<twin>" and blobs_hold(tmp_path, "<cleared>")
    contexts.clear("c")
    assert not blobs_hold(tmp_path, "<")
    contexts.write("c", "last", "<last>")
    contexts.delete("c")
    assert not (tmp_path / "data/blobs/contexts").exists()


def test_files_outlive_their_session(either, name):
    with bound(either, name) as first:
        sh(first, "mkdir -p empty a/b; echo 'echo ran' > a/b/run; chmod +x a/b/run; touch none")
        sh(first, "ln -s /etc/passwd link; ln -s a folder-link; head -c 2M /dev/urandom > big")
        sh(first, "mkdir many; for n in $(seq 40); do echo $n > many/$n; done")
        survey = "find . -printf '%p %y %m %l\\n' -type f -exec sha1sum {} + | sort"
        before = sh(first, survey)
    first.delete()
    with pytest.raises(InvalidRequest, match="is a link"):
        either.contexts.read(name, "link")
    with bound(either, name, path="elsewhere") as second:
        assert sh(second, f"cd elsewhere; {survey}") == before
        (binding,) = second.context.list()
        assert (binding.name, binding.path) == (name, "/workspace/elsewhere")
        assert binding.last_in.downloaded == 45 and binding.last_out is None


async def test_the_async_twins(either, name):
    contexts = either.async_contexts
    async with either.create_async_session(workspace={"contexts": name}) as box:
        await asyncio.gather(*(contexts.write(name, f"{n}.txt", str(n)) for n in range(8)))
        await box.fs.write("mine.txt", "mine")
        done = await box.context.sync("both")
        assert done.uploaded == ["/workspace/mine.txt"] and len(done.downloaded) == 8
        await box.fs.delete("3.txt")
        assert (await box.context.sync()).deleted == ["/workspace/3.txt"]
    assert (await contexts.get(name)).files == 8


def test_an_idle_session_syncs_as_it_stops(client):
    box = client.create_session(workspace={"contexts": "c"}, idle_timeout=1)
    stopped = threading.Event()
    box.on("stopped", lambda *_: stopped.set())
    box.fs.write("a.txt", "kept")
    assert stopped.wait(60) and stored(client, "c") == {"a.txt": "kept"}


@pytest.mark.parametrize("paused", [False, True])
@pytest.mark.parametrize("sync", [None, True, False])
def test_a_delete_syncs_unless_told_not_to(client, sync, paused):
    (box := bound(client, "c")).fs.write("a.txt", "kept")
    if paused:
        box.pause()
    box.delete(sync_context=sync)
    assert stored(client, "c") == ({} if sync is False else {"a.txt": "kept"})


@pytest.mark.parametrize("ending", ["stop", "delete"])
def test_the_last_sync_names_its_conflicts_and_what_it_skipped(either, name, ending):
    box, told = bound(either, name), {}
    box.on("warning", lambda warning: told.update({warning.code: warning.message}))
    sh(box, "printf ours > plan.md; mkfifo pipe")
    either.contexts.write(name, "plan.md", "theirs")
    getattr(box, ending)()
    (copy,) = stored(either, name).keys() - {"plan.md"}
    assert (
        f"'/workspace/plan.md' (both_changed, kept as '/workspace/{copy}')"
        in (told["sync_conflicts"])
    )
    assert "'/workspace/pipe' (It is a socket, a pipe or a device)" in told["sync_skipped"]


def test_two_writers_lose_nothing(either, name):
    either.contexts.create(name)
    for path in ("both.txt", "gone", "same"):
        either.contexts.write(name, path, "old")
    with bound(either, name) as one, bound(either, name) as two:
        sh(one, "printf 1 > both.txt; rm gone; printf s > same; printf f > x; printf 1 > one")
        sh(two, "printf 2 > both.txt; printf 2 > gone; printf s > same; mkdir x; printf 2 > x/y")
        assert one.context.sync().conflicts == []
        both, gone, x = two.context.sync().conflicts
        assert (both.path, both.reason) == ("/workspace/both.txt", "both_changed")
        assert (gone.reason, gone.kept_as) == ("deleted_and_changed", None)
        assert x.reason == "file_and_folder" and both.kept_as.endswith(".txt")
        copies = {Path(both.kept_as).name: "1", Path(x.kept_as).name: "f"}
        everything = {"both.txt": "2", "gone": "2", "same": "s", "one": "1", "x/y": "2", **copies}
        assert stored(either, name) == everything
        for box in (one, two):
            done = box.context.sync("both")
            assert not (done.conflicts or done.uploaded or done.skipped)
            assert dict(line.split(":") for line in sh(box, "grep -r .").split()) == everything


def test_writers_that_sync_at_once(either, name):
    def work(number):
        with bound(either, name) as box:
            sh(box, f"printf {number} > own-{number}; printf shared-{number} > shared")
            ready.wait(60)

    ready = threading.Barrier(3)
    either.contexts.create(name)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert sorted(stored(either, name).values()) == [*"012", *(f"shared-{n}" for n in range(3))]


def test_a_start_never_overwrites_what_was_not_synced(client):
    client.contexts.create("c")
    for path in ("mine", "dropped", "theirs", "old"):
        client.contexts.write("c", path, "old")
    box = bound(client, "c")
    sh(box, "printf 1 > mine; printf 1 > dropped; printf f > x; mkdir shut; chmod 0 shut")
    with pytest.raises(SyncFailed, match="/workspace/shut cannot be read: Permission denied"):
        box.stop()
    for path in ("mine", "theirs", "x/y"):
        client.contexts.write("c", path, "2")
    for path in ("dropped", "old"):
        client.contexts.delete_file("c", path)
    with box:
        (binding,) = box.context.list()
        assert "cannot be read" in binding.last_out.error
        dropped, mine, x = binding.last_in.conflicts
        assert dropped.reason == "deleted_and_changed" and not box.fs.exists("old")
        assert sh(box, f"cat mine dropped theirs x/y {mine.kept_as} {x.kept_as}") == "11222f"
        sh(box, "rmdir shut")
    assert sorted(stored(client, "c").values()) == list("11222f")


def test_an_unreadable_file_is_not_taken_for_deleted(client):
    with bound(client, "c") as box:
        box.fs.write("a", "kept")
        box.context.sync()
        sh(box, "chmod 0 a")
        with pytest.raises(SyncFailed, match="/workspace/a cannot be read"):
            box.delete(sync_context=True)
        assert stored(client, "c") == {"a": "kept"}
        sh(box, "chmod 644 a")


def test_what_cannot_be_carried_is_reported(client):
    with bound(client, "c", path="d") as box:
        sh(box, "cd d; mkfifo pipe; touch \"$(printf 'bad\\377')\" 'new\nline'")
        done = box.context.sync()
        assert sorted(s.path for s in done.skipped) == ["/workspace/d/bad�", "/workspace/d/pipe"]
        assert done.uploaded == ["/workspace/d/new\nline"]
        client.contexts.write("c", "pipe", "a file")
        assert [s.path for s in box.context.sync("in").skipped] == ["/workspace/d/pipe"]
        assert box.context.sync().deleted == []
        sh(box, "mv d moved")
        assert "folder is gone" in box.context.sync().skipped[0].reason
        assert len(box.context.sync("in").downloaded) == 2


def test_include_and_exclude(client):
    client.contexts.create("c")
    for path in ("src/a.py", "src/cache/b.py", "notes.md"):
        client.contexts.write("c", path, "old")
    with bound(client, "c", include=["*.py"], exclude=["cache/", "_*", "!__init__.py"]) as box:
        assert sh(box, "find . -type f") == "./src/a.py\n"
        sh(box, "rm -r src; mkdir -p p/cache q; touch p/_x.py p/__init__.py p/cache/c.py q/r.txt")
        sh(box, "chmod 0 p/cache q/r.txt")
    assert set(stored(client, "c")) == {"p/__init__.py", "src/cache/b.py", "notes.md"}


def test_nested_and_read_only_bindings(client):
    client.contexts.create("docs")
    client.contexts.write("docs", "guide", "as published")
    client.contexts.create("outer")
    client.contexts.write("outer", "a/inner/hidden", "outer's")
    bindings = [
        ContextBinding(name="inner", path="a/inner"),
        ContextBinding(name="outer"),
        ContextBinding(name="docs", path="docs", read_only=True),
    ]
    with client.create_session(workspace=Workspace(contexts=bindings)) as box:
        sh(box, "printf o > a/o; printf i > a/inner/i; printf changed > docs/guide")
        assert box.context.sync(context="inner").uploaded == ["/workspace/a/inner/i"]
        with pytest.raises(InvalidRequest, match="read-only"):
            box.context.sync(context="docs")
        with pytest.raises(NotFound, match="Did you mean 'inner'"):
            box.context.sync(context="iner")
    assert stored(client, "outer") == {"a/o": "o", "a/inner/hidden": "outer's"}
    assert stored(client, "inner") == {"i": "i"}
    assert stored(client, "docs") == {"guide": "as published"}
    with pytest.raises(SyncFailed, match="no context 'absent'"):
        bound(client, "absent", read_only=True).start()


def test_emptying_tmp_at_a_start_deletes_nothing(client):
    with bound(client, "c", path="/tmp") as box:
        box.fs.write("/tmp/a", "kept")
    with box:
        assert box.fs.read("/tmp/a") == "kept"
    assert stored(client, "c") == {"a": "kept"}


def test_a_context_that_is_renamed_cleared_or_deleted_while_bound(client):
    with bound(client, "c") as box:
        box.fs.write("a", "1")
        box.context.sync()
        client.contexts.rename("c", "d")
        box.fs.write("b", "2")
        box.context.sync()
        assert stored(client, "d") == {"a": "1", "b": "2"}
        client.contexts.clear("d")
        box.fs.write("b", "3")
        assert box.context.sync("both").deleted == ["/workspace/a"]
        client.contexts.delete("d")
        box.context.sync()
    assert stored(client, "c") == {"b": "3"}


@pytest.mark.parametrize("ending", ["stop", "delete"])
def test_an_ending_does_not_bring_a_deleted_context_back(client, ending):
    box, told = bound(client, "c"), []
    box.on("warning", told.append)
    box.fs.write("private", "erase me")
    client.contexts.delete("c")
    getattr(box, ending)()
    assert not client.contexts.list().contexts and "has been deleted" in told[0].message


@pytest.mark.parametrize("path", ["/tmp", "/tmp/deep/notes"])
def test_changes_in_tmp_outlast_a_sync_that_failed(client, tmp_path, path):
    client.contexts.create("c")
    client.contexts.write("c", "old", "gone")
    box = bound(client, "c", path=path)
    sh(box, f"cd {path}; rm old; printf precious > new")
    shutil.rmtree(drafts := tmp_path / "data/blobs/.drafts")
    drafts.touch()
    with pytest.raises(SyncFailed, match="files are kept"):
        box.stop()
    drafts.unlink()
    drafts.mkdir()
    box.delete()
    assert stored(client, "c") == {"new": "precious"}


def test_a_file_that_keeps_changing_does_not_fail_the_sync(client):
    with bound(client, "c") as box:
        box.command.start("while :; do date +%N > beat; touch t$$; rm t$$; done")
        sh(box, "until [ -e beat ]; do :; done; printf still > still")
        for _ in range(5):
            box.context.sync()
        assert stored(client, "c").keys() >= {"beat", "still"}


def test_a_sparse_file_cannot_fill_the_store(client):
    workspace = Workspace(contexts="c", limits={"disk_mb": 16})
    (box := client.create_session(workspace=workspace)).command.run("truncate -s 20M hollow")
    with pytest.raises(SyncFailed, match="larger than the workspace's disk"):
        box.context.sync()
    box.delete(sync_context=False)
    assert stored(client, "c") == {}


def test_a_damaged_blob_reaches_no_workspace(client, tmp_path):
    with bound(client, "c") as box:
        client.contexts.write("c", "a", "right")
        (blob,) = (tmp_path / "data/blobs").rglob("blobs/*-*")
        blob.write_text("wrong")
        with pytest.raises(SyncFailed, match="damaged"):
            box.context.sync("in")
        assert not box.fs.exists("a") and box.context.sync().deleted == []


class Relay:
    """Stands between Stayline and the store, and hangs up on everyone while it is `down`."""

    def __init__(self, port):
        self.down, self._port = False, port
        self.listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while near := self.listener.accept()[0]:
                far = socket.create_connection(("127.0.0.1", self._port))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        with source, suppress(OSError):
            while (data := source.recv(2**16)) and not self.down:
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)


def test_an_outage_blocks_the_delete_until_it_is_over(tmp_path):
    relay = Relay(seaweed().port)
    settings = seaweed().settings(endpoint=f"http://127.0.0.1:{relay.listener.getsockname()[1]}")
    (tmp_path / "c.toml").write_text(as_toml(settings))
    with relay.listener, Stayline(config=tmp_path / "c.toml", data=tmp_path / "data") as client:
        (box := bound(client, "c")).fs.write("a.txt", "precious")
        relay.down = True
        with pytest.raises(SyncFailed, match=r"blob store at s3://.* files are kept"):
            box.delete(sync_context=True)
        assert box.fs.read("a.txt") == "precious"
        relay.down = False
        box.delete(sync_context=True)
        assert stored(client, "c") == {"a.txt": "precious"} and not client.sessions.list()
        relay.listener.shutdown(socket.SHUT_RDWR)


def test_a_sync_that_failed_at_the_stop_blocks_a_plain_delete(client, tmp_path):
    (box := bound(client, "c")).fs.write("a.txt", "precious")
    shutil.rmtree(drafts := tmp_path / "data/blobs/.drafts")
    drafts.touch()
    for attempt in (box.stop, box.delete):
        with pytest.raises(SyncFailed, match="blob store in the data folder failed"):
            attempt()
    drafts.unlink()
    drafts.mkdir()
    box.delete()
    assert stored(client, "c") == {"a.txt": "precious"}
