"""What a binding can ask for beyond a plain sync, and binding a context to a running workspace."""

import asyncio
import io
import zipfile

import pytest

from stayline import (
    ContextBinding,
    FileMissing,
    InvalidRequest,
    SyncFailed,
    Unavailable,
    WrongState,
)
from stayline.config.settings import BlobSettings
from stayline.workspace.contexts import Contexts, context
from tests.workspace.test_contexts import blobs_hold, bound, sh, stored


def filled(client, **files):
    client.contexts.create("c")
    for path, content in files.items():
        client.contexts.write("c", path, content)


def paths(client):
    return [e.path for e in client.contexts.list_files("c", recursive=True) if not e.is_dir]


def zipped(*members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return buffer.getvalue()


def test_a_context_has_labels_and_tells_of_one_file(client):
    assert client.contexts.create("c", labels={"team": "a"}).labels == {"team": "a"}
    client.contexts.set_labels("c", {"team": "b"})
    client.contexts.write("c", "d/a", "one")
    assert client.contexts.rename("c", "d").labels == {"team": "b"}
    assert client.contexts.stat("d", "/d/a").size == 3
    with pytest.raises(FileMissing):
        client.contexts.stat("d", "d/b")


def test_one_folder_of_a_context_is_bound_and_the_rest_is_left(client):
    filled(client, **{"a/b/in": "1", "a/bb": "2", "top": "3"})
    with bound(client, "c", source="/a/b/") as box:
        assert sh(box, "ls; mv in out") == "in\n"
    assert stored(client, "c") == {"a/b/out": "1", "a/bb": "2", "top": "3"}
    with pytest.raises(SyncFailed, match="top is not a folder"):
        bound(client, "c", source="top/x").start()


def test_a_binding_may_sync_only_when_asked(client):
    filled(client, old="1")
    with bound(client, "c", path="/tmp/c", sync_at_start=False, sync_at_stop=False) as box:
        assert sh(box, "ls /tmp/c; touch /tmp/c/asked") == ""
        assert box.context.sync("both", path="/tmp/c").downloaded == ["/tmp/c/old"]
        sh(box, "touch /tmp/c/unasked")
    box.delete()
    assert paths(client) == ["asked", "old"]


def test_a_start_keeps_what_a_folder_in_tmp_was_not_asked_to_sync(client):
    filled(client, old="1")
    client.contexts.create("inner")
    client.contexts.write("inner", "withdrawn", "2")
    contexts = [
        {"name": "c", "path": "/tmp/c", "sync_at_stop": False},
        {"name": "inner", "path": "/tmp/c/inner"},
        {"name": "other", "path": "/tmp/other", "exclude": ["scratch"]},
    ]
    with client.create_session(workspace={"contexts": contexts}) as box:
        sh(box, "cd /tmp; mv c/old c/new; touch scratch other/scratch other/saved")
        box.stop()
        client.contexts.clear("inner")
        box.start()
        assert sh(box, "find /tmp -type f | sort").split() == ["/tmp/c/new", "/tmp/other/saved"]
        box.context.sync()
    assert stored(client, "c") == {"new": "1"}


def test_deletions_may_be_kept_from_the_context(client):
    filled(client, a="1", b="2")
    with bound(client, "c", sync_deletions=False) as box:
        sh(box, "rm a; printf 3 > b")
    assert stored(client, "c") == {"a": "1", "b": "3"}


def test_a_context_that_is_bound_later_is_synced_from_then_on(either_box, request):
    box, name = either_box, "late"
    contexts = request.getfixturevalue(request.node.callspec.params["either_box"]).contexts
    contexts.create(name)
    contexts.write(name, "in", "1")
    binding = ContextBinding(name=name, path="/tmp/late")
    assert box.context.bind(binding).downloaded == ["/tmp/late/in"]
    assert box.context.bind(binding).downloaded == []
    assert [each.name for each in box.context.list()] == box.info().contexts == [name]
    box.fs.write("/tmp/late/first", "2")
    box.stop()
    box.start()
    assert sh(box, "ls /tmp/late; mv /tmp/late/in /tmp/late/second") == "first\nin\n"
    box.delete()
    assert [entry.path for entry in contexts.list_files(name)] == ["first", "second"]


def test_a_bind_that_is_refused_or_fails_binds_nothing(client):
    with bound(client, "c") as box:
        good = ContextBinding(name="good", path="/tmp/good")
        for bad, error in [
            ({}, WrongState),
            ({"path": "/srv"}, InvalidRequest),
            ({"path": "/tmp/good"}, InvalidRequest),
            ({"path": "/tmp/none", "read_only": True}, SyncFailed),
        ]:
            with pytest.raises(error):
                box.context.bind(good, ContextBinding(name="other", **bad))
        assert [each.name for each in box.context.list()] == box.info().contexts == ["c"]


def test_a_bind_inside_another_deletes_nothing_from_the_outer_context(client):
    filled(client, **{"sub/a": "1"})
    with bound(client, "c") as box:
        box.context.bind(ContextBinding(name="inner", path="sub"))
    assert stored(client, "c") == {"sub/a": "1"}


def test_an_archive_is_not_unpacked_into_the_folder_of_another_context(client):
    filled(client, **{"all.zip": zipped(("a", "1"), ("shared/private", "2"))})
    contexts = [{"name": "c", "unpack": "here"}, {"name": "shared", "path": "shared"}]
    with client.create_session(workspace={"contexts": contexts}) as box:
        (skipped,) = box.context.list()[0].last_in.skipped
        assert skipped.path == "/workspace/shared/private" and box.fs.read("a") == "1"
    assert stored(client, "shared") == {}


def test_another_writer_s_version_of_a_file_does_not_expire(client, monkeypatch):
    filled(client, plan="first")
    with bound(client, "c", expire_after=3_600) as box:
        sh(box, "printf mine > plan")
        client.contexts.write("c", "plan", "theirs")
        (conflict,) = box.context.sync("in").conflicts
    later = context.now_ms() + 3_600_000
    monkeypatch.setattr(context, "now_ms", lambda: later)
    assert stored(client, "c") == {conflict.kept_as.removeprefix("/workspace/"): "theirs"}


def test_only_what_changes_of_an_unpacked_archive_is_saved(client):
    program = zipfile.ZipInfo("bin\\run")
    program.external_attr = 0o100755 << 16
    filled(client, **{"app.zip": zipped(("a", "1"), ("b", "2"), (program, "echo ran"))})
    with bound(client, "c", unpack="folder", keep_archives=False) as box:
        assert sh(box, "ls; app/bin/run; printf mine > app/a") == "app\nran\n"
    assert paths(client) == ["app.zip", "app/a"]
    with bound(client, "c", unpack="folder") as box:
        assert sh(box, "cat app/a app/b; ls") == "mine2app\napp.zip\n"
        client.contexts.write("c", "app.zip", zipped(("a", "3"), ("b", "4"), ("c", "5")))
        box.context.sync("in")
        client.contexts.write("c", "app/c", "6")
        assert not box.context.sync("in").conflicts
        assert sh(box, "cat app/a app/b app/c") == "mine46"
    assert paths(client) == ["app.zip", "app/a", "app/c"]


def test_an_archive_replaces_no_file_of_the_workspace_and_follows_no_link(client):
    filled(client)
    with bound(client, "c", unpack="here", keep_archives=False, sync_at_stop=False) as box:
        sh(box, "printf mine > a; ln -s /tmp out")
        client.contexts.write("c", "x.zip", zipped(("a", "1"), ("out/escaped", "2")))
        skipped = [each.path for each in box.context.sync("in").skipped]
        assert skipped == [f"/workspace/{path}" for path in ("a", "out", "out/escaped")]
        assert sh(box, "cat a; ls /tmp; ls *.zip") == "minex.zip\n"


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_an_unsafe_archive_is_left_packed_with_the_reason(client):
    link = zipfile.ZipInfo("link")
    link.external_attr = 0o120777 << 16
    ok = ("first", "fine")
    archives = {
        "up": (zipped(ok, ("../../tmp/escaped", "x")), "leads out"),
        "windows": (zipped(ok, ("..\\escaped", "x")), "leads out"),
        "absolute": (zipped(ok, ("/tmp/escaped", "x")), "leads out"),
        "link": (zipped(ok, (link, "/tmp")), "is a link"),
        "twice": (zipped(ok, ok), "two things"),
        "bomb": (zipped(ok, ("zeros", bytes(65 * 2**20))), "100 times"),
        "bzip2": (zipped(ok, method=zipfile.ZIP_BZIP2), "deflate"),
        "many": (zipped(*((f"{n}/{n}/{n}/{n}", "") for n in range(5_001))), "more than 20000"),
        "damaged": (zipped(ok, method=zipfile.ZIP_STORED).replace(b"fine", b"fire"), "CRC"),
        "text": (b"no archive", "not a zip"),
    }
    filled(client, **{f"{name}.zip": data for name, (data, _) in archives.items()})
    with bound(client, "c", unpack="folder", keep_archives=False) as box:
        reasons = {each.path: each.reason for each in box.context.list()[0].last_in.skipped}
        for name, (_, words) in archives.items():
            assert words in reasons[f"/workspace/{name}.zip"]
        assert sh(box, "ls /tmp; ls").split() == sorted(f"{name}.zip" for name in archives)


def test_an_archive_that_the_disk_has_no_room_for_is_left_packed(client):
    filled(client, **{"big.zip": zipped(("zeros", bytes(40 * 2**20)))})
    workspace = {"contexts": [{"name": "c", "unpack": "here"}], "limits": {"disk_mb": 32}}
    with client.create_session(workspace=workspace) as box:
        assert "there is room for" in box.context.list()[0].last_in.skipped[0].reason


def test_compressed_files_take_less_room_and_read_the_same(client, tmp_path):
    with bound(client, "c", compress=True) as box:
        sh(box, "yes line | head -c 3000000 > log; touch empty")
    (small, blob) = sorted(tmp_path.glob("data/blobs/**/*.z"), key=lambda p: p.stat().st_size)
    assert small.stat().st_size < blob.stat().st_size < 30_000
    assert stored(client, "c") == {"empty": "", "log": "line\n" * 600_000}
    with bound(client, "c") as box:
        assert sh(box, "wc -c < log") == "3000000\n"
    blob.write_bytes(blob.read_bytes()[:100] + bytes(100))
    with pytest.raises(Unavailable, match=r"damaged|broke off"):
        client.contexts.read("c", "log")


@pytest.mark.parametrize("opened", [True, False])
def test_files_expire_whether_or_not_the_context_is_opened(client, tmp_path, monkeypatch, opened):
    filled(client, **{"cache/given": "for ever"})
    with bound(client, "c", source="cache", expire_after=3_600, expiring=["*.log"]) as box:
        sh(box, "mkdir day; printf secret | tee day/a.log rewritten.log; printf kept > b.txt")
        sh(box, "printf same > same.log")
    client.contexts.write("c", "cache/same.log", "same")
    client.contexts.write("c", "cache/rewritten.log", "for ever")
    assert "cache/day/a.log" in paths(client)
    later = context.now_ms() + 3_600_000
    monkeypatch.setattr(context, "now_ms", lambda: later)
    if not opened:
        asyncio.run(Contexts(BlobSettings(), tmp_path / "data").expire())
        assert not blobs_hold(tmp_path, "secret")
        assert not (tmp_path / "data/blobs/expiring").exists()
    names = [entry.name for entry in client.contexts.list_files("c", "cache")]
    assert names == ["b.txt", "given", "rewritten.log", "same.log"]
    assert not blobs_hold(tmp_path, "secret")
