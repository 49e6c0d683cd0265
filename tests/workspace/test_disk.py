"""The data folder's own disk: when it is full, and when its power is cut."""

import os
import shutil
import tarfile

import pytest

from stayline import Agent, InvalidRequest, LimitReached, Stayline, Unavailable, WorkspaceError
from stayline.workspace.images.builder import ImageBuilder
from tests.programs import need
from tests.servers import KEY, SCRIPTED, Server
from tests.workspace import ordinary_user
from tests.workspace.disks import after_power_cut, fill, mounted, new_disk

MIB = 2**20


@pytest.fixture
def disk(tmp_path):
    with mounted(image := new_disk(tmp_path / "disk.img", 160)) as folder:
        yield folder
    image.unlink()


@pytest.fixture
def server(disk):
    with Server(disk) as server:
        yield server


@pytest.fixture
def client(server):
    with Stayline(server.url, KEY) as client:
        yield client


@pytest.fixture
def talk(client):
    with Agent(client, text_only=True).create_session() as call:

        def talk(turns=30):
            for turn in range(turns):
                assert call.think(f"Turn {turn}").wait(20).text == f"You said: Turn {turn}"

        yield talk


def test_a_new_workspace_gets_no_more_than_there_is_room_for(client, disk, talk):
    fill(disk, leaving_mb=50)
    box, told = client.create_session(workspace=True), []
    box.on("warning", told.append)
    assert "No space left" in box.command.run("head -c 60M /dev/zero >big; sync big").stderr
    assert box.info().enforced.disk_mb < 50 and shutil.disk_usage(disk).free > 4 * MIB
    assert told[0].code == "workspace_disk_small" and "disk_mb is 2048" in told[0].message
    with pytest.raises(Unavailable, match="nearly full"):
        client.create_session(workspace=True).start()
    talk()
    box.delete()


def test_a_workspace_that_fills_the_disk_ends_no_call_and_can_be_deleted(client, disk, talk):
    (box := client.create_session(workspace=True)).start()
    fill(disk, leaving_mb=20)
    box.command.run("head -c 60M /dev/zero >big; sync big")
    assert shutil.disk_usage(disk).free < MIB
    talk()
    box.delete()
    assert shutil.disk_usage(disk).free > 10 * MIB
    talk(1)


def test_a_delete_works_once_talk_has_used_up_its_share_of_the_reserve(server, client, disk):
    (box := client.create_session(workspace=True)).fs.write("big", bytes(20 * MIB))
    box.stop()
    spec = {"agent": {"extends": "default", "instructions": "x" * 60_000}}
    for stored in range(1_000):  # noqa: B007
        fill(disk)
        if (answer := server.api.post("sessions?start=false", json=spec)).is_error:
            break
    assert "disk is full" in answer.text and stored > 10
    client.sessions.delete(box.id)
    assert shutil.disk_usage(disk).free > 10 * MIB
    assert server.api.post("sessions?start=false", json=spec).is_success


def test_what_is_large_leaves_room(client, disk, talk, tmp_path):
    client.contexts.create("c")
    (box := client.create_session(workspace=True)).fs.write("a.png", bytes(8 * MIB))
    fill(disk, leaving_mb=14)
    with pytest.raises(Unavailable, match="kept for the journal"):
        client.contexts.write("c", "big", bytes(20 * MIB))
    with pytest.raises(WorkspaceError, match="kept for the journal"):
        box.fs.show("a.png")
    (tmp_path / "big").write_bytes(bytes(8 * MIB))
    with tarfile.open(tmp_path / "root.tar", "w") as archive:
        archive.add(tmp_path / "big", "big")
    with pytest.raises(InvalidRequest, match="kept for the journal"):
        ImageBuilder(disk / "data").add("big", tmp_path / "root.tar")
    with pytest.raises(LimitReached, match="kept for the journal"):
        box.fs.write("big", bytes(20 * MIB))
    assert shutil.disk_usage(disk).free > 4 * MIB
    talk(1)
    fill(disk)
    client.contexts.delete("c")
    box.delete()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("volume", "last"),
    [
        *(("loop device", last) for last in ("upload", "append", "edit", "move", "delete")),
        *(("FUSE", last) for last in ("upload", "delete", "sync")),
        ("folder", "upload"),
    ],
)
def test_what_was_acknowledged_survives_a_power_cut(tmp_path, volume, last):
    def serving(folder):
        (folder / "fuse").unlink(missing_ok=True)
        as_root = volume == "loop device"
        prefix = () if as_root else ordinary_user.prefix(folder, fuse=volume == "FUSE")
        return Server(folder, SCRIPTED, prefix=prefix)

    need("fuse2fs")
    image, content = new_disk(tmp_path / "disk.img", 160), os.urandom(MIB)
    with mounted(image) as folder, serving(folder) as server, Stayline(server.url, KEY) as client:
        box = client.create_session(workspace={"contexts": "c"})
        box.fs.write("log", "one")
        box.fs.write("doomed", "x")
        steps = {
            "upload": lambda: box.fs.upload(content, "new/deep/a.bin"),
            "append": lambda: box.fs.write("log", " two", append=True),
            "edit": lambda: box.fs.edit("log", "one", "1"),
            "move": lambda: box.fs.move("doomed", "~/moved"),
            "delete": lambda: box.fs.delete("doomed"),
            "sync": lambda: (client.contexts.write("c", "in", "z"), box.context.sync("in")),
        }
        steps[last]()
        copy = after_power_cut(image)
        box.delete(sync_context=False)
    expected = {"log": b"one", "doomed": b"x"} | {
        "upload": {"new/deep/a.bin": content},
        "append": {"log": b"one two"},
        "edit": {"log": b"1"},
        "move": {"doomed": None},
        "delete": {"doomed": None},
        "sync": {"in": b"z"},
    }[last]
    with mounted(copy) as folder, serving(folder) as server, Stayline(server.url, KEY) as client:
        client.sessions.delete(box.id)
        found = client.contexts.list_files("c", recursive=True)
        kept = {e.path: client.contexts.read_bytes("c", e.path) for e in found if not e.is_dir}
        assert kept == {path: data for path, data in expected.items() if data}
    for each in (image, copy):
        each.unlink()
