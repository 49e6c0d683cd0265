"""The merge, the patterns, and commits that race or break off. None needs a workspace."""

import asyncio
import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stayline import NotFound, Unavailable, WorkspaceError, WrongState
from stayline.config.settings import BlobSettings
from stayline.protocol.places import ContextFile
from stayline.workspace.contexts import Contexts, context, files, folder
from stayline.workspace.contexts.tree import FOLDER, Node, merge, parents
from stayline.workspace.daemon.selection import Selection, can_carry
from tests.programs import need


def well_formed(leaves):
    return leaves | {parent: FOLDER for path in leaves for parent in parents(path)}


nodes = st.sampled_from([FOLDER, Node("link", "t"), *(Node("file", c) for c in "123")])
paths = st.sampled_from(["a", "b.txt", "a/a", "a/b", "a/a/a", "é" * 127])
trees = st.dictionaries(paths, nodes).map(well_formed)


@settings(max_examples=200)
@given(trees, trees, trees, st.booleans())
def test_a_merge_loses_no_change(base, source, target, source_keeps_name):
    merged = merge(base, source, target, source_keeps_name=source_keeps_name)
    assert merged.tree == well_formed(merged.tree) and all(map(can_carry, merged.tree))
    for side in (source, target):
        for path, node in side.items():
            if node != base.get(path) and merged.tree.get(path) != node:
                assert merged.tree[merged.clashes[path].kept_as] == node
    assert merge(source, source, merged.tree, source_keeps_name=True).tree == merged.tree
    assert merge(base, source, base, source_keeps_name=True).tree == source


FILES = ["a.log", "k.log", "#x", "s*", "b/a.log", "b/c/d.txt", "b/c/e/f", "c/b", "x/b/c/d.txt"]


@pytest.mark.parametrize(
    "patterns",
    [
        ["*.log", "!k.log"],
        ["/a.log", "b/"],
        ["b", "!b/a.log"],
        ["b/*", "!b/a.log"],
        ["b/c"],
        ["**/c/*.txt", "#x"],
        ["b/**", "\\#x", "s\\*"],
        ["b/**/f", "[^a].log ", "x/**/"],
        ["*", "!*/", "!?.txt"],
    ],
)
def test_patterns_mean_what_they_mean_to_git(patterns, tmp_path):
    for path in FILES:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    subprocess.run([need("git"), "init", "-q", tmp_path], check=True)
    (tmp_path / ".git/rules").write_text("\n".join(patterns))
    listed = subprocess.check_output(["git", "ls-files", "-oX", ".git/rules"], cwd=tmp_path)
    selection = Selection([], patterns, [])
    assert {path for path in FILES if selection.takes(path, False)} == set(listed.decode().split())


def test_what_an_include_takes():
    takes = Selection(["src", "!src/tmp", "notes.txt", "*a" * 40 + "b"], [], []).takes
    assert takes("src/a/b", False) and takes("notes.conflict-0123abcd.txt", False)
    assert not takes("src/tmp/b", False) and not takes("a" * 255, False)


@pytest.mark.parametrize(
    "row",
    [
        ["..", "folder", "", 0],
        ["/a", "folder", "", 0],
        ["no/parent", "folder", "", 0],
        ["a", "file", "not a hash", 0],
        ["a", "device", "", 0],
    ],
)
def test_a_senseless_listing_is_refused(row):
    with pytest.raises(WorkspaceError, match="makes no sense"):
        folder._note(folder.Scan(), json.dumps([row]).encode())


@pytest.fixture
async def pair(tmp_path):
    """Two servers' views of one store."""
    pair = Contexts(BlobSettings(), tmp_path), Contexts(BlobSettings(), tmp_path)
    await pair[0].create("p", "c")
    return pair


async def once(data):
    yield data


async def write(contexts, path, data):
    await contexts.upload("p", ContextFile("c", path), once(data))


async def content(download):
    return b"".join([chunk async for chunk in (await download).chunks])


def kept(tmp_path):
    return sorted(path.read_bytes() for path in tmp_path.rglob("ctx_*/blobs/*"))


async def test_racing_servers_lose_no_file_and_leave_no_blob_over(pair, tmp_path):
    await asyncio.gather(*(write(pair[n % 2], str(n), b"%d" % (n % 3)) for n in range(12)))
    assert len((await pair[0].open("p", "c")).manifest.tree) == 12
    assert kept(tmp_path) == [b"0", b"1", b"2"]


async def test_projects_are_apart(pair):
    with pytest.raises(NotFound):
        await pair[0].open("other", "c")
    assert not await pair[0].list("other", "", 10)


async def test_a_reader_follows_a_file_that_was_just_replaced(pair):
    await write(pair[0], "a", b"old")
    stale = await pair[1].open("p", "c")
    await write(pair[0], "a", b"new")
    assert await content(files.read(stale, "a")) == b"new"


async def test_a_sweep_takes_only_what_was_abandoned(pair, tmp_path, monkeypatch):
    await write(pair[0], "a", b"used")
    await context.Change(await pair[0].open("p", "c")).add(once(b"abandoned"))
    later = context.now_ms() + 3 * context.ABANDONED_MS
    monkeypatch.setattr(context, "now_ms", lambda: later)
    async with (await pair[1].open("p", "c")).changing() as change:
        digest = await change.add(once(b"under way"))
        await write(pair[0], "b", b"used")
        assert not await change.commit(lambda tree: tree | {"c": Node("file", digest)})
    assert kept(tmp_path) == [b"under way", b"used"]


@pytest.mark.parametrize("verb", ["clear", "erase"])
async def test_an_upload_that_is_overtaken_by_erasure_says_so(pair, tmp_path, verb):
    async def slowly():
        yield b"data"
        await getattr(await pair[1].open("p", "c"), verb)()

    with pytest.raises(WrongState if verb == "clear" else NotFound):
        await pair[0].upload("p", ContextFile("c", "a"), slowly())
    assert kept(tmp_path) == []
    await pair[0].open("p", "c", create=True)  # Also finishes a delete that broke off.
    await write(pair[0], "a", b"again")


@pytest.mark.parametrize("answer", ["lost", "refused"])
async def test_a_commit_whose_answer_went_astray_keeps_its_blobs(pair, monkeypatch, answer):
    swap = pair[0].blobs.swap

    async def astray(*arguments):
        await swap(*arguments)
        if answer == "lost":
            raise Unavailable("No answer.")
        return False

    monkeypatch.setattr(pair[0].blobs, "swap", astray)
    (outcome,) = await asyncio.gather(write(pair[0], "a", b"data"), return_exceptions=True)
    assert isinstance(outcome, Unavailable) == (answer == "lost")
    assert await content(pair[1].download("p", ContextFile("c", "a"))) == b"data"
