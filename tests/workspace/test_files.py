import hashlib
import io
import os
import random

import pytest

from stayline import (
    FileDenied,
    FileExists,
    FileMissing,
    InvalidRequest,
    LimitReached,
    Limits,
    Stayline,
    Workspace,
    WorkspaceError,
)
from tests.servers import KEY
from tests.workspace.waiting import eventually


def test_files_go_in_and_come_out_unchanged(either_box, tmp_path):
    fs, data = either_box.fs, random.Random(1).randbytes(9 * 2**20)
    assert fs is either_box.files is either_box.filesystem
    (tmp_path / "in.bin").write_bytes(data)
    assert fs.upload(tmp_path / "in.bin", "deep/é ?#%.bin", mode=0o755).mode == 0o755
    digest = either_box.command.run("sha256sum deep/*").stdout.split()[0]
    assert digest == hashlib.sha256(data).hexdigest()
    assert fs.download("/workspace/deep/é ?#%.bin", tmp_path / "out.bin") == len(data)
    assert (tmp_path / "out.bin").read_bytes() == data

    fs.write("a.txt", "one\r\n")
    assert fs.write("a.txt", "två", append=True).request_id.startswith("req_")
    assert fs.read("a.txt") == "one\r\ntvå"
    fs.write("empty", b"")
    assert fs.read_bytes("empty") == b""


def test_errors_are_typed_and_carry_a_request_id(either_box, tmp_path):
    fs = either_box.fs
    (kept := tmp_path / "kept").write_text("mine")
    with pytest.raises(FileMissing, match="/workspace/nope") as missing:
        fs.download("nope", kept)
    assert isinstance(missing.value, FileNotFoundError)
    assert missing.value.request_id.startswith("req_")
    assert kept.read_text() == "mine" and not list(tmp_path.glob(".kept*"))
    with pytest.raises(FileDenied, match="Write in /workspace"):
        fs.write("/usr/x", bytes(5 * 2**20))
    either_box.command.run(r"mkfifo pipe; printf '\377' >binary")
    for path, problem in [("pipe", "pipe"), ("/tmp", "folder"), ("binary", "read_bytes")]:
        with pytest.raises(InvalidRequest, match=problem):
            fs.read(path)
    with pytest.raises(InvalidRequest, match="NUL"):
        fs.read("a\0b")


def test_an_upload_that_breaks_off_leaves_the_old_file(either_box):
    class Failing(io.RawIOBase):
        reads = 0

        def read(self, size):
            self.reads += 1
            if self.reads > 2:
                raise ZeroDivisionError
            return bytes(size)

    either_box.fs.write("a", "old")
    with pytest.raises(ZeroDivisionError):
        either_box.fs.upload(Failing(), "a")
    assert either_box.fs.read("a") == "old"


def test_a_stop_during_an_upload_leaves_nothing_behind(box):
    class Stopping(io.RawIOBase):
        def read(self, size):
            eventually(lambda: len(box.fs.list()) == 2)
            box.stop()
            return b""

    box.fs.write("a", "old")
    with pytest.raises(WorkspaceError, match="stopped"):
        box.fs.upload(Stopping(), "a")
    box.start()
    assert [entry.name for entry in box.fs.list()] == ["a"] and box.fs.read("a") == "old"


def test_a_move_between_mounts_is_all_or_nothing(client):
    with client.create_session(workspace=Workspace(limits=Limits(disk_mb=32))) as box:
        box.command.run("mkdir /tmp/d; head -c 16M /dev/zero >/tmp/d/big; ln -s big /tmp/d/link")
        box.fs.write("a", "old")
        for source, destination in [("/tmp/d/big", "a"), ("/tmp/d", "d")]:
            with pytest.raises(LimitReached):
                box.fs.move(source, destination, overwrite=True)
        assert [entry.name for entry in box.fs.list()] == ["a"] and box.fs.read("a") == "old"
        box.fs.write("/tmp/d/big", "small")
        box.fs.move("/tmp/d", "d")
        assert box.fs.stat("d/link").target == "big" and box.fs.read("d/link") == "small"
        assert not box.fs.list("/tmp").entries


def test_odd_paths_and_wrong_types_are_refused(box):
    fs = box.fs
    fs.write("a", "x")
    assert not fs.exists("a/b")
    for problem, call in [
        ("names a folder", lambda: fs.write("new/", "x")),
        ("names a folder", lambda: fs.move("a", "new/")),
        ("Not a directory", lambda: fs.write("a/b", "x")),
        ("path", lambda: fs.read(None)),
        ("path", lambda: fs.write("\udcff", "x")),
        ("mode", lambda: fs.upload(b"", "b", mode="755")),
        ("binary mode", lambda: fs.download("a", io.StringIO())),
        ("is a folder", lambda: fs.download("a", ".")),
        ("stdin", lambda: box.command.run("true", stdin=5)),
    ]:
        with pytest.raises(InvalidRequest, match=problem):
            call()
    assert len(fs.list()) == 1


def test_editing_is_all_or_nothing(box):
    box.fs.write("a.py", "x = 1\r\ny = 1\r\n")
    with pytest.raises(InvalidRequest, match="occurs 2 times"):
        box.fs.edit("a.py", [{"old": "x", "new": "z"}, {"old": "1", "new": "2"}])
    assert "+x = 2" in box.fs.edit("a.py", "x = 1", "x = 2", dry_run=True).diff
    assert box.fs.read("a.py") == "x = 1\r\ny = 1\r\n"
    box.fs.edit("a.py", "1\ny", "3\nw")
    box.fs.edit("a.py", " = ", "=", all=True)
    assert box.fs.read("a.py") == "x=3\r\nw=1\r\n"


def test_listing_searching_moving_and_deleting(box):
    fs = box.fs
    for path in ("src/a.py", "src/b.txt", "node_modules/c.py"):
        fs.write(path, f"first\nneedle in {path}\n")
    box.command.run(r"ln -s / root; touch $'bad\xff'")
    assert [(e.name, e.type) for e in fs.list()][1:] == [
        ("node_modules", "directory"),
        ("root", "symlink"),
        ("src", "directory"),
    ]
    assert len(fs.list(recursive=True)) == 7 and fs.list(limit=2).truncated
    assert [m.path for m in fs.search(".", "*.py", exclude=["node_modules"])] == [
        "/workspace/src/a.py"
    ]
    assert [(m.line, m.text) for m in fs.search("src", contains="b.txt")] == [
        (2, "needle in src/b.txt")
    ]
    with pytest.raises(FileExists, match="overwrite"):
        fs.move("src/a.py", "src/b.txt")
    assert fs.move("src/a.py", "/tmp/new/a.py").size == fs.stat("/tmp/new/a.py").size > 0
    with pytest.raises(InvalidRequest, match="recursive"):
        fs.delete("src")
    fs.delete("src", recursive=True)
    fs.delete("root", recursive=True)
    assert not fs.exists("src") and fs.exists("/tmp/new/a.py")


def test_a_watch_sees_changes_in_new_folders_too(either_box):
    fs = either_box.fs
    fs.write("old", "1")
    with fs.watch() as watch:
        fs.write("old", "2")
        either_box.command.run("mkdir -p a/b && touch a/b/c")
        assert [(c.type, c.path.removeprefix("/workspace/")) for c in watch.changes(5)] == [
            ("modified", "old"),
            ("created", "a"),
            ("created", "a/b"),
            ("created", "a/b/c"),
        ]
        fs.delete("a/b/c")
        assert next(iter(watch)).type == "deleted"


def test_an_edit_keeps_the_line_endings_and_shows_a_change_to_the_last(box):
    box.fs.write("a", "one\r\ntwo\r\n")
    box.fs.edit("a", "one", "one\nmore")
    assert box.fs.read("a") == "one\r\nmore\r\ntwo\r\n"
    assert "-two\n+two" in box.fs.edit("a", "two\n", "two").diff
    with pytest.raises(InvalidRequest, match="in each edit"):
        box.fs.edit("a", [{"old": "o", "new": "0"}], all=True)


def test_a_pattern_with_folders_is_read_as_git_reads_it(box):
    box.command.run("mkdir -p src/deep && touch top.py src/a.py src/deep/b.py")

    def found(pattern, **options):
        return [match.path.rpartition("/")[2] for match in box.fs.search(".", pattern, **options)]

    assert found("src/**/*.py") == ["a.py", "b.py"]
    assert found("src/*.py") == ["a.py"]
    assert found("**/*.py", exclude=["deep/"]) == ["a.py", "top.py"]


@pytest.mark.parametrize("removal", ["rm -r out", "mv out old"])
def test_a_watch_follows_its_path_to_a_new_folder(box, removal):
    box.fs.make_directory("out")
    with box.fs.watch("out") as watch:
        box.command.run(removal)
        assert [(c.type, c.path) for c in watch.changes(5)] == [("deleted", "/workspace/out")]
        assert not watch.changes()
        box.command.run("mkdir out && touch out/a")
        assert [c.path for c in watch.changes(5)] == ["/workspace/out", "/workspace/out/a"]
        box.fs.delete("out/a")
        assert [c.type for c in watch.changes(5)] == ["deleted"]


def test_a_download_goes_through_a_link_or_a_pipe_and_keeps_a_files_mode(box, tmp_path):
    box.fs.write("a", "new")
    (private := tmp_path / "private").touch(0o600)
    (link := tmp_path / "link").symlink_to(private)
    box.fs.download("a", link)
    assert link.is_symlink() and private.read_text() == "new"
    assert private.stat().st_mode & 0o777 == 0o600

    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        box.fs.download("a", pipe)
        assert reader.read() == "new" and pipe.is_fifo()


async def test_the_async_api(server):
    async with Stayline(server.url, KEY).create_async_session() as box:
        await box.fs.write("a", "hi")
        assert (await box.command.run("cat a")).stdout == await box.fs.read("a") == "hi"
        counting = await box.command.start("seq 3")
        assert "".join([chunk.text async for chunk in counting]) == "1\n2\n3\n"


CSV = "name,price\r\nCafé “Zoë”,5 €\r\n"


@pytest.mark.parametrize(
    ("saved", "named"),
    [
        (CSV.encode("cp1252"), "cp1252"),
        (CSV.encode("utf-16"), "utf-16"),
        (f"\ufeff{CSV}".encode("utf-16-be"), "utf-16"),
    ],
    ids=["Windows-1252", "UTF-16", "big-endian"],
)
def test_a_model_is_told_how_to_read_what_excel_saved(box, saved, named):
    def tool(name, **arguments):
        return box.call_mcp_tool(name, {"path": "a.csv", **arguments})

    box.fs.write("a.csv", saved)
    edit = {"edits": [{"old": "5", "new": "fünf"}]}
    for refused in (tool("read_file"), tool("edit_file", **edit)):
        assert refused.is_error and f'encoding="{named}"' in refused.text
    assert tool("read_file", encoding=named).text == CSV
    assert "/workspace/a.csv" in tool("search_files", path=".", contains="Café").text
    assert "not UTF-8" in box.call_mcp_tool("shell", {"command": "cat a.csv"}).text
    tool("edit_file", encoding=named, **edit)
    assert box.fs.read("a.csv", encoding=named) == CSV.replace("5", "fünf")
    assert "there is no 'hex'" in tool("read_file", encoding="hex").text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_is_read_in_parts_loses_no_character(box, encoding):
    size = box.fs.write("a", (whole := "é€😀x" * 5).encode(encoding)).size
    named = {"encoding": encoding.removesuffix("-sig")}
    parts = [
        box.call_mcp_tool("read_file", {"path": "a", "offset": at, "length": 3, **named})
        for at in range(0, size, 3)
    ]
    assert "".join(part.data["content"] for part in parts) == whole


def test_an_append_that_fails_adds_nothing(client):
    with client.create_session(workspace=Workspace(limits=Limits(disk_mb=16))) as box:
        box.fs.write("log", "old")
        with pytest.raises(LimitReached):
            box.fs.write("log", bytes(20 * 2**20), append=True)
        assert box.fs.stat("log").size == 3
