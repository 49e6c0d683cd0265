"""A workspace's home, and the folders that it is given to write in."""

import pytest

from stayline import ContextBinding, FileDenied, InvalidRequest, Limits, Workspace, WrongState
from stayline.workspace.images.builder import ImageBuilder
from tests.workspace.roots import busybox_root
from tests.workspace.test_contexts import sh, stored
from tests.workspace.waiting import eventually


def test_they_are_on_its_disk_and_outlive_a_pause_and_a_stop(client):
    folders = ["/srv/app", "/srv/app/inner", "/var/tmp", "/tmp/a"]
    workspace = Workspace(home="/home/ann", writable=folders, limits=Limits(disk_mb=32))
    box = client.create_session(workspace=workspace)
    assert sh(box, "echo a > ~/a; echo b > /srv/app/b; echo $HOME") == "/home/ann\n"
    box.pause()
    box.resume()
    box.stop()
    box.start()
    assert sh(box, "cat /home/ann/a /home/user/a /srv/app/b") == "a\na\nb\n"
    with pytest.raises(FileDenied, match="/srv/app or /var/tmp"):
        box.fs.write("/srv/other", "x")
    assert "No space" in box.command.run("head -c 40M /dev/zero > /var/tmp/big").stderr
    assert box.get_metrics().disk_bytes > 20 * 2**20


def test_each_start_closes_them_to_the_daemon_while_it_is_root(client):
    box = client.create_session(workspace=Workspace(home="/home/ann", writable=["/srv"]))
    sh(box, "chmod 777 /srv /home/ann")
    box.stop()
    box.start()
    assert sh(box, "stat -c %a /srv /home/ann") == "700\n700\n"


@pytest.mark.parametrize(
    "folder",
    ["/", "/home", "/usr/x", "//etc", "/tmp/../lib64", "/opt/stayline", "/proc/1", "/srv/a\nb"],
)
def test_the_system_s_folders_are_refused(folder):
    with pytest.raises((InvalidRequest, ValueError), match=r"read-only|control character"):
        Workspace(writable=[folder])


def test_a_context_may_be_bound_in_one_and_nowhere_else(client):
    with pytest.raises((InvalidRequest, ValueError), match="`writable`"):
        Workspace(contexts={"notes": "/srv/notes"})
    workspace = Workspace(contexts={"notes": "/srv/notes"}, writable=["/srv"])
    with client.create_session(workspace=workspace) as box:
        box.fs.write("/srv/notes/a", "kept")
    assert client.contexts.read("notes", "a") == "kept"


@pytest.mark.parametrize(("outer", "inner"), [("ann", "user"), ("user", "ann")])
def test_contexts_stay_apart_under_either_name_of_the_home(client, outer, inner):
    with pytest.raises((InvalidRequest, ValueError), match="two contexts"):
        Workspace(home="/home/ann", contexts={"a": f"/home/{outer}", "b": f"/home/{inner}"})
    contexts = {"a": f"/home/{outer}", "b": f"/home/{inner}/b"}
    with client.create_session(workspace=Workspace(home="/home/ann", contexts=contexts)) as box:
        sh(box, "touch ~/mine ~/b/private")
        with pytest.raises(WrongState, match="'b' is bound"):
            box.context.bind(ContextBinding(name="c", path=f"/home/{outer}/b"))
    assert [path for path in stored(client, "a") if not path.startswith(".venv")] == ["mine"]
    assert stored(client, "b") == {"private": ""}


def test_an_image_s_files_are_not_hidden_and_its_links_are_not_followed(client, tmp_path):
    root = busybox_root(tmp_path / "root")
    for folder in ("data", "var/tmp", "home/ann"):
        (root / folder).mkdir(parents=True)
    (root / "data/model").write_text("model")
    (root / "home/ann/rc").touch()
    (root / "mnt").symlink_to("/etc")
    (root / "var/run").symlink_to("/etc")
    ImageBuilder(tmp_path / "data").add("own", root)
    folders, warnings = ["/data", "/mnt", "/var/run", "/var/tmp"], []
    box = client.create_session(
        workspace=Workspace(image="own", home="/home/ann", writable=folders)
    )
    box.on("warning", warnings.append)
    said = sh(box, "touch /var/tmp/a; cat /data/model /etc/release; echo $HOME")
    assert said == "modelone/home/user\n"
    assert eventually(lambda: warnings)[0].message.startswith("/home/ann, /data, /mnt, /var/run ")
