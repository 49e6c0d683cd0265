import ast
import os
import shlex
import stat
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from stayline import Stayline, Workspace
from stayline.protocol.errors import (
    InvalidRequest,
    MissingProgram,
    NotFound,
    WorkspaceError,
    WrongState,
)
from stayline.workspace import daemon
from stayline.workspace.images import Images, packages
from stayline.workspace.images.builder import ImageBuilder
from tests.workspace.roots import busybox_root, requirements, tarball


@pytest.fixture
def root(tmp_path):
    return busybox_root(tmp_path / "root")


@pytest.fixture
def images(tmp_path):
    return Images(tmp_path / "data")


@pytest.fixture
def builder(tmp_path):
    before = os.umask(0o077)
    yield ImageBuilder(tmp_path / "data")
    os.umask(before)


def session(client, image):
    return client.create_session(workspace=Workspace(image=image))


def output(box, command):
    done = box.command.run(command)
    assert done.success, done.stderr
    return done.stdout


def test_a_root_with_no_python_has_files_commands_and_terminals(client, builder, images, root):
    (root / "etc/release").chmod(0o600)
    builder.add("tiny", root)
    with session(client, "tiny") as box:
        box.fs.write("a.txt", "hi")
        assert output(box, "cat a.txt /etc/release; whoami") == "hioneuser\n"
        assert box.command.run("python3").exit_code == 127
        assert "Read-only" in box.command.run("touch /etc/new").stderr
        terminal = box.pty.create("stty size; exit 4", cols=91, rows=17)
        assert (b"".join(terminal), terminal.exit_code) == (b"17 91\r\n", 4)
        assert box.info().image == "tiny"

        sources = [file.read_text() for file in Path(daemon.__file__).parent.glob("*.py")]
        nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
        used = {name.name for n in nodes if isinstance(n, ast.Import) for name in n.names}
        used |= {n.module for n in nodes if isinstance(n, ast.ImportFrom) and not n.level}
        used = [name for name in used if name.partition(".")[0] in sys.stdlib_module_names]
        python = images.get("tiny").daemon_python
        assert output(box, shlex.join([*python, "-ISc", f"import {', '.join(used)}"])) == ""


@pytest.mark.parametrize(("mode", "top"), [("w", "."), ("w:gz", "rootfs"), ("w:bz2", "/")])
def test_a_tarball_may_be_compressed_or_wrapped(client, builder, root, tmp_path, mode, top):
    os.link(root / "etc/release", root / "etc/same")
    builder.add("tiny", tarball(tmp_path / "root.tar", root, mode=mode, top=top))
    with session(client, "tiny") as box:
        assert output(box, "cat /etc/same; stat -c %h /etc/same") == "one2\n"


def test_links_stay_links_and_leave_room_for_our_mounts(client, builder, root, tmp_path):
    (ours := tmp_path / "of-the-host").mkdir()
    (ours / "note").write_text("private")
    (root / "srv/opt/tool").mkdir(parents=True)
    for name, target in {"data": ours, "home": ours, "etc/hosts": ours / "note"}.items():
        (root / name).symlink_to(target)
    (root / "opt").symlink_to("/srv/opt")
    builder.add("tiny", root)
    with session(client, "tiny") as box:
        assert output(box, "readlink /data") == f"{ours}\n"
        assert not box.command.run("cat /data/note || cat /home/note").success
        assert output(box, "ls /opt /home").split() == [
            "/home:",
            "user",
            "/opt:",
            "stayline",
            "tool",
        ]
        assert "localhost" in box.fs.read("/etc/hosts") and box.fs.read("/etc/release") == "one"
    assert [(file.name, file.read_text()) for file in ours.iterdir()] == [("note", "private")]


def test_devices_and_setuid_are_dropped(builder, images, root, tmp_path):
    extras = [
        {"name": "srv/null", "type": tarfile.CHRTYPE, "devmajor": 1, "devminor": 3},
        {"name": "srv/pipe", "type": tarfile.FIFOTYPE},
        {"name": "srv/program", "mode": 0o6777, "size": 3},
    ]
    builder.add("tiny", tarball(tmp_path / "root.tar", root, *extras))
    kept = images.get("tiny").mounts["/srv"].iterdir()
    assert {file.name: stat.S_IMODE(file.stat().st_mode) for file in kept} == {"program": 0o755}


def test_nothing_lands_outside_and_a_failure_leaves_nothing(builder, images, root, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").write_text("kept")
    link = {"name": "out", "type": tarfile.SYMTYPE, "linkname": str(outside)}
    hard = {"name": "hard", "type": tarfile.LNKTYPE}
    for extras, message in [
        ([{"name": "../../../../outside/new"}], "leads out"),
        ([link, {"name": "out/new"}], "behind the link"),
        ([link, hard | {"linkname": "out/kept"}], "behind the link"),
        ([hard | {"linkname": str(outside / "kept")}], "unchanged"),
    ]:
        with pytest.raises(InvalidRequest, match=message):
            builder.add("bad", tarball(tmp_path / "bad.tar", root, *extras))
        assert not images.ids() and not any(images.layers.iterdir())
    overwrite = [link | {"linkname": str(outside / "kept")}, {"name": "out", "size": 1}]
    builder.add("fine", tarball(tmp_path / "fine.tar", root, *overwrite))
    assert [(file.name, file.read_text()) for file in outside.iterdir()] == [("kept", "kept")]


def test_what_is_not_a_root_is_refused_with_the_reason(builder, images, root, tmp_path):
    whole = tarball(tmp_path / "whole.tar", root)
    with tarfile.open(whole) as archive:
        (cut := tmp_path / "cut.tar").write_bytes(whole.read_bytes()[: list(archive)[-1].offset])
    (saved := tmp_path / "saved").mkdir()
    (saved / "manifest.json").write_text("[]")
    foreign = busybox_root(tmp_path / "foreign")
    with (foreign / "usr/bin/busybox").open("r+b") as program:
        program.seek(18)
        program.write(b"\x16\0")
    for image_id, source, message in [
        ("a", cut, "not a whole tarball"),
        ("a", root / "etc/release", "not a whole tarball"),
        ("a", saved, "docker export"),
        ("a", foreign, "processor"),
        ("a", tmp_path / "nowhere", "no folder or file"),
        ("a", tmp_path, "holds the data folder"),
        ("../a", root, "letters"),
        ("host", root, "built in"),
    ]:
        with pytest.raises(InvalidRequest, match=message):
            builder.add(image_id, source)
    assert not images.ids() and not any(images.layers.iterdir())


def test_replacing_and_removing_spare_a_running_workspace(client, builder, images, root):
    builder.add("tiny", root)
    (root / "etc/release").write_text("two")
    with session(client, "tiny") as old:
        with pytest.raises(InvalidRequest, match="--replace"):
            builder.add("tiny", root)
        builder.add("tiny", root, replace=True)
        assert output(old, "cat /etc/release") == "one"
        with session(client, "tiny") as new:
            assert output(new, "cat /etc/release") == "two"
        with pytest.raises(WrongState, match=old.id):
            builder.remove("tiny")
        with pytest.raises(NotFound, match=r"Did you mean 'tiny'\?.*workspace image list"):
            session(client, "tinny").start()
    builder.remove("tiny")
    assert not images.ids() and not any(images.layers.iterdir())


def test_a_description_from_a_later_version_is_named_and_keeps_its_files(builder, images, root):
    builder.add("later", root)
    file = images.file_of("later")
    file.write_text(file.read_text().replace('"version":1', '"version":2'))
    with pytest.raises(WorkspaceError, match="newer Stayline"):
        images.get("later")
    builder.add("other", root)
    assert len(list(images.layers.iterdir())) == 2


def test_the_default_embedded_client_has_the_default_folders_images(root):
    builder = ImageBuilder(Path(os.environ["STAYLINE_DATA"]))
    builder.add("tiny", root)
    with Stayline() as client, session(client, "tiny") as box:
        assert box.fs.read("/etc/release") == "one"
        with pytest.raises(WrongState, match=box.id):
            builder.remove("tiny")


def test_packages_are_layered_over_their_base(client, builder, tmp_path):
    builder.build("first", requirements(tmp_path, "alpha", "a"))
    builder.build("second", requirements(tmp_path, "beta", "b"), "first")
    with session(client, "second") as box:
        assert output(box, "alpha; beta; python -c 'import alpha, beta, pip'") == "a\nb\n"
    with pytest.raises(WrongState, match="base of second"):
        builder.remove("first")


def test_a_roots_own_python_is_the_users_and_gets_the_packages(client, builder, root, tmp_path):
    (root / "usr/bin/python3.9").write_text('#!/bin/sh\necho "its own: $1"\n')
    (root / "usr/bin/python3.9").chmod(0o755)
    (root / "usr/bin/python3").symlink_to("/bin/python3.9")
    builder.add("old", root)
    wanted = requirements(tmp_path, "alpha", "a")
    only_for_it = next(tmp_path.glob("*.whl")).rename(tmp_path / "alpha-1.0-cp39-none-any.whl")
    wanted.write_text(f"--no-index\n{only_for_it}\n")
    builder.build("more", wanted, "old")
    with session(client, "more") as box:
        assert output(box, "python -V") == "its own: -V\n"
        layer = box.fs.read("~/.venv/lib/python3.9/site-packages/image.pth").strip()
        assert box.fs.exists(f"{layer}/alpha.py")


def test_a_build_that_fails_says_why(builder, images, root, tmp_path, capfd, monkeypatch):
    (wanted := tmp_path / "requirements.txt").write_text("--no-index\nnot-anywhere\n")
    with pytest.raises(InvalidRequest, match="pip failed"):
        builder.build("more", wanted)
    assert "not-anywhere" in capfd.readouterr().err and not any(images.layers.iterdir())
    builder.add("tiny", root)
    with pytest.raises(InvalidRequest, match="no python3"):
        builder.build("more", wanted, "tiny")
    monkeypatch.setattr(packages, "find_spec", lambda name: None)
    with pytest.raises(MissingProgram, match="`workspace` extra"):
        builder.build("more", wanted)


@pytest.mark.parametrize("option", ["--copies", "--system-site-packages"])
def test_the_host_image_follows_the_kind_of_virtual_environment(tmp_path, option):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", option, tmp_path], check=True)
    code = (
        "from stayline.workspace.images.host import host_image;"
        "python = host_image().python; print((python['executable'], python['system_packages']))"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    said = subprocess.check_output([tmp_path / "bin/python", "-c", code], env=environment)
    executable, system_packages = ast.literal_eval(said.decode())
    assert Path(executable).parent == Path(Images(tmp_path).get("host").daemon_python[0]).parent
    assert system_packages == (option == "--system-site-packages")
