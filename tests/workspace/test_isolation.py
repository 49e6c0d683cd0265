"""What a workspace cannot see, do or use up: under root, and under an ordinary user."""

import os
import sys
from pathlib import Path

import psutil
import pytest

from stayline import (
    Agent,
    FileDenied,
    FileMissing,
    Forbidden,
    LimitReached,
    Limits,
    Stayline,
    Unsupported,
    Workspace,
)
from stayline.testing import ScriptedThink
from stayline.workspace.bubblewrap.arguments import _to_hide
from stayline.workspace.launcher import Image
from tests.programs import need
from tests.servers import KEY, SCRIPTED, Server
from tests.workspace import ordinary_user
from tests.workspace.waiting import eventually


@pytest.fixture(scope="module", params=["as it is", "ordinary user"])
def host(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    need("fuse2fs")
    prefix = ordinary_user.prefix(folder) if request.param == "ordinary user" else ()
    with Server(folder, SCRIPTED, prefix=prefix, OPENAI_API_KEY="operators-key") as server:
        yield server


@pytest.fixture
def make(host):
    """Makes workspaces, and afterwards checks that a neighbour and a call came to no harm."""
    client, made = Stayline(host.url, KEY), []

    def make(**limits):
        made.append(client.create_session(workspace=Workspace(limits=Limits(**limits))))
        made[-1].start()
        return made[-1]

    with Agent(client, text_only=True).create_session() as call:
        make.neighbour = make()
        make.neighbour.fs.write("private.txt", "the neighbour's")

        def check_others():
            assert (
                make.neighbour.command.run("cp private.txt b && cat b").stdout == "the neighbour's"
            )
            assert call.think("Still there?").wait().text == "You said: Still there?"

        make.check_others = check_others
        yield make
        check_others()
    for box in made:
        box.delete()
    assert not list(host.data.glob("workspaces/ses_*"))


def test_it_sees_nothing_of_the_host_or_of_others(host, make, tmp_path):
    box = make()
    run = box.command.run
    assert run("id -u").stdout != "0\n" and box.info().enforced.uid != 0
    assert run("ls /home; ls /root").stdout == "user\n"
    assert "operators-key" not in run("env; cat /proc/*/environ /proc/*/cmdline").stdout
    assert (
        run("find /workspace /home /tmp /opt/stayline -maxdepth 3 -name private.txt").stdout == ""
    )
    assert len(run("ls -d /proc/[0-9]*").stdout.split()) <= 3
    assert not run("touch /usr/x || touch /x || touch /opt/stayline/packages/x").success
    status = run("cat /proc/self/status").stdout
    assert "CapEff:\t0000000000000000" in status and "NoNewPrivs:\t1" in status
    assert "Operation not permitted" in run("unshare --user true").stderr
    assert "refused" in run(f"echo >/dev/tcp/127.0.0.1/{host.port}").stderr

    (outside := tmp_path / "outside").write_text("the host's")
    run(f"ln -s {host.data}/secret secret; ln -s {outside} out; ln -s {tmp_path} folder")
    with pytest.raises(FileMissing):
        box.fs.read("secret")
    with pytest.raises(FileDenied):
        box.fs.read("/proc/1/environ")
    box.fs.write("out", "changed")
    run("mkdir -p closed/a; chmod 0 closed/a closed; kill -9 1; kill -9 -1")
    assert run("echo alive").stdout == "alive\n"
    box.delete()
    assert outside.read_text() == "the host's"


def test_a_runaway_allocation_dies_alone(make):
    try:
        box = make(memory_mb=64, cpus=0.5)
    except Unsupported as refusal:
        assert "Delegate=yes" in str(refusal)
        enforced = make.neighbour.info().enforced
        assert enforced.memory_mb is None and "memory_mb" not in enforced.by
        return
    enforced = box.info().enforced
    assert (enforced.memory_mb, enforced.cpus) == (64, 0.5)
    assert box.command.run("python -c 'b\"x\" * (300 << 20)'").exit_code == 137
    metrics = box.get_metrics()
    assert (metrics.source, metrics.oom_kills, metrics.memory_limit_bytes) == (
        "cgroup",
        1,
        64 << 20,
    )
    assert box.info().instance_id and box.command.run("true").success


def test_a_fork_loop_is_held_and_killed(make):
    box = make(processes=40)
    instance = box.info().instance_id
    loop = box.command.start(
        "exec python -S -c 'import os, time\n"
        "for _ in range(9):\n"
        "    try: os.fork()\n"
        "    except OSError: print(flush=True)\n"
        "time.sleep(30)'"
    )
    next(iter(loop))
    assert 20 < box.get_metrics().processes <= 41
    make.check_others()
    loop.kill()
    eventually(lambda: box.get_metrics().processes < 10)
    assert box.command.run("true").success and box.info().instance_id == instance


def test_a_full_disk_is_its_own(make):
    if not os.access("/dev/fuse", os.W_OK):
        pytest.skip("needs to open /dev/fuse")
    box = make(disk_mb=24)
    box.fs.write("kept", "old")
    assert "No space left" in box.command.run("head -c 50M /dev/zero >/tmp/big").stderr
    with pytest.raises(LimitReached, match="disk_mb"):
        box.fs.write("kept", bytes(2**21))
    assert "No space left" in box.command.run("head -c 80M /dev/zero >/dev/shm/big").stderr
    assert 12 << 20 < box.get_metrics().disk_bytes <= 24 << 20
    make.check_others()
    box.stop()
    box.start()
    assert box.fs.read("kept") == "old"


def test_a_disk_that_cannot_be_mounted_is_not_called_a_limit(tmp_path_factory):
    need("fuse2fs")
    if os.geteuid() and os.access("/dev/fuse", os.W_OK):
        pytest.skip("needs root, to close /dev/fuse to the server")
    folder = tmp_path_factory.mktemp("host")
    with (
        Server(folder, prefix=ordinary_user.prefix(folder, fuse=False)) as server,
        Stayline(server.url, KEY) as client,
    ):
        with pytest.raises(Unsupported, match="/dev/fuse"):
            client.create_session(workspace=Workspace(limits=Limits(disk_mb=24))).start()
        with client.create_session(workspace=True) as box:
            assert box.info().enforced.disk_mb is None


def test_endless_output_takes_bounded_memory(host, make):
    box = make()
    flood = box.command.start("yes", timeout=20)
    eventually(lambda: flood.read(1).skipped)
    make.check_others()
    flood.kill()
    done = box.command.run("yes", timeout=2)
    assert done.timed_out and done.truncated and len(done.stdout) < 2**20 + 100
    assert box.get_metrics().memory_bytes < 64 << 20


def test_a_hundred_pauses_lose_nothing(make):
    box = make()
    counter = box.command.start("while read line; do n=$((n+1)); echo $n $line >>log; done")
    for cycle in range(100):
        box.fs.write("written", f"{cycle}\n", append=True)
        counter.send_stdin(f"{cycle}\n")
        assert (box.pause().status, box.resume().status) == ("paused", "running")
    counter.send_stdin(close=True)
    assert counter.wait().success
    assert box.fs.read("written").split() == [str(n) for n in range(100)]
    assert box.fs.read("log").splitlines() == [f"{n + 1} {n}" for n in range(100)]


def test_a_pause_stops_every_process(make):
    box = make()
    box.command.start("exec python -S -c 'while True: 0' spinning-in-a-pause", timeout=20)
    (spinner,) = eventually(
        lambda: [
            p
            for p in psutil.process_iter(["cmdline"])
            if "spinning-in-a-pause" in (p.info["cmdline"] or ())
        ]
    )
    assert box.pause().workspace.state == "paused"
    assert spinner.status() != "running" or eventually(lambda: spinner.status() == "stopped")
    before = spinner.cpu_times().user
    make.check_others()
    assert spinner.cpu_times().user == before
    box.resume()
    eventually(lambda: spinner.cpu_times().user > before)


def test_a_client_may_not_exceed_the_operators_ceiling(remote):
    with pytest.raises(Forbidden, match="max_limits"):
        remote.create_session(workspace=Workspace(limits=Limits(memory_mb=10**6))).start()


def test_our_files_are_hidden_even_among_the_images(tmp_path):
    (data := tmp_path / "usr/var/data").mkdir(parents=True)
    (data / "stayline.db").touch()
    (config := tmp_path / "usr/stayline.toml").touch()
    image = Image("x", {"/usr": tmp_path / "usr"}, {}, [])
    hidden = dict(_to_hide(image, [data, data / "stayline.db", config, Path("/elsewhere")]))
    assert hidden == {"/usr/var/data": True, "/usr/stayline.toml": False}


@pytest.mark.parametrize("lacking", ["Linux", "bubblewrap"])
def test_with_no_isolation_there_is_no_workspace_but_all_else_works(client, monkeypatch, lacking):
    with Agent(client, llm=ScriptedThink(), text_only=True).create_session() as call:
        if lacking == "Linux":
            monkeypatch.setattr(sys, "platform", "darwin")
        else:
            monkeypatch.setattr("stayline.workspace.programs.find", lambda name: None)
        with pytest.raises(Unsupported, match=f"need {lacking}"):
            client.create_session(workspace=True).start()
        assert call.think("Hi").wait().text == "You said: Hi"


def test_limits_work_in_a_cgroup_that_root_made_for_the_user(tmp_path):
    top, name = Path("/sys/fs/cgroup"), f"stayline-test-{os.getpid()}"
    groups = [top / controller / name for controller in ("memory", "pids", "freezer")]
    if os.geteuid() or not all(group.parent.is_dir() for group in groups):
        pytest.skip("needs root and cgroup v1")
    config = f'{SCRIPTED}\n[workspace]\ncgroup = "{name}"'
    try:
        for group in groups:
            group.mkdir()
            os.chown(group, ordinary_user.UID, -1)
        with Server(tmp_path, config, prefix=ordinary_user.prefix(tmp_path)) as server:
            workspace = Workspace(limits=Limits(memory_mb=64))
            with Stayline(server.url, KEY).create_session(workspace=workspace) as box:
                assert box.info().enforced.by["pause"] == "cgroup v1"
                assert box.command.run("python -c 'b\"x\" * (300 << 20)'").exit_code == 137
    finally:
        for group in groups:
            for folder in filter(Path.is_dir, (group / "stayline", group)):
                folder.rmdir()


def test_added_folders_are_a_workspace_s_own(host):
    workspace = Workspace(home="/home/ann", writable=["/srv/app"])
    with Stayline(host.url, KEY) as client:
        mine, other = (client.create_session(workspace=workspace) for _ in range(2))
        assert mine.command.run("touch /srv/app/a /home/ann/a").success
        assert other.command.run("find /srv /home -name a").stdout == ""
        assert not mine.command.run("touch /srv/a || touch /home/a || mv /srv/app /tmp").success
        mine.delete()
        other.delete()
