import fcntl
import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
import termios

import pytest

from stayline.cli import main
from stayline.protocol.errors import Unsupported
from stayline.workspace.bubblewrap import Bubblewrap, cgroups
from tests.servers import KEY, SCRIPTED
from tests.workspace.roots import busybox_root, tarball

STAYLINE = [sys.executable, "-m", "stayline"]


@pytest.fixture
def cli(monkeypatch, capfd, tmp_path):
    """In this process, to spare the start of one. Gives what it printed, or else the error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["stayline", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        said, failure = "".join(capfd.readouterr()), ended.value.code
        assert (1 if isinstance(failure, str) else failure) == code, (said, failure)
        return failure if isinstance(failure, str) else said

    return run


@pytest.fixture(scope="module")
def at(server):
    return ["--url", server.url, "--api-key", KEY]


@pytest.fixture
def served(remote):
    with remote.create_session() as box:
        yield box


class Screen:
    """`stayline workspace shell` on a real terminal."""

    def __init__(self, *arguments):
        self.fd, self.inner = pty.openpty()
        termios.tcsetwinsize(self.fd, (31, 101))
        self.modes, self.text = termios.tcgetattr(self.inner), ""
        self.process = subprocess.Popen(
            [*STAYLINE, "workspace", "shell", *arguments],
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.inner),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.fd)
        os.close(self.inner)

    def expect(self, pattern, after=""):
        os.write(self.fd, after.encode())
        while not (found := re.search(pattern, self.text)):
            assert select.select([self.fd], [], [], 60)[0], self.text
            self.text += os.read(self.fd, 4096).decode(errors="replace")
        self.text = self.text[found.end() :]
        return found

    def end(self, keys=""):
        os.write(self.fd, keys.encode())
        code = self.process.wait(60)
        assert termios.tcgetattr(self.inner) == self.modes
        return code


def test_a_shell_resizes_detaches_and_is_taken_up_again(cli, at, served):
    with Screen("--session", served.id, *at) as screen:
        screen.expect(r"\$ ")
        screen.expect("31 101", after="kept=$((6 * 7)); stty size\r")
        screen.expect("up2", after="sh -c 'echo up$((1 + 1)); exec sleep 600'\r")
        screen.expect(r"\$ ", after="\x03")
        termios.tcsetwinsize(screen.fd, (40, 120))
        screen.expect("new2", after="until stty size | grep -q 120; do :; done; echo new$((1+1))\r")
        terminal = screen.expect(r"--attach (\w+)\s", after="\x1d")[1]
        assert screen.end() == 0
    assert f"terminal   {terminal}" in cli("workspace", "info", served.id, *at)
    with Screen("--session", served.id, "--attach", terminal, *at) as screen:
        screen.expect("new2")
        assert screen.end("exit $kept\r") == 42


def test_a_throw_away_shell_is_deleted_even_if_it_is_hung_up_on(cli):
    with Screen("--env", "WHO=me", "--cwd", "/tmp") as screen:
        screen.expect("me in /tmp", after="echo $WHO in $PWD\r")
        screen.process.send_signal(signal.SIGHUP)
        assert screen.end() != 0
    assert "no sessions" in cli("sessions", "list")


def test_run_passes_bytes_both_ways_and_leaves_nothing(cli):
    data = os.urandom(12 * 2**20)  # More than the workspace holds for a command that is behind.
    line = "sleep 0.3; cat; echo $A $PWD >&2; exit 7"
    command = [*STAYLINE, "workspace", "run", "--env", "A=b=c", "--cwd", "/tmp", "--", line]
    done = subprocess.run(command, input=data, capture_output=True)
    assert (done.returncode, done.stderr, done.stdout == data) == (7, b"b=c /tmp\n", True)
    assert "no sessions" in cli("sessions", "list")


@pytest.mark.parametrize(("ending", "code"), [("ctrl-c", 130), ("closed pipe", 141)])
def test_run_streams_and_kills_the_command_when_it_is_ended(at, served, ending, code):
    command = [*STAYLINE, "workspace", "run", "--session", served.id, *at, "yes", "a  b"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        assert process.stdout.readline() == b"a  b\n"
        process.send_signal(signal.SIGINT) if ending == "ctrl-c" else process.stdout.close()
        assert (process.wait(60), process.stderr.read().strip()) == (code, b"")
    assert served.command.connect(served.command.list()[0].id).wait(30).exit_code == 137


def test_run_times_out(cli, at, served):
    options = ["--session", served.id, "--timeout", 0.1, *at]
    assert "killed after 0.1 s" in cli("workspace", "run", *options, "--", "sleep", 600, code=124)


def test_with_no_server_a_session_keeps_its_files_between_commands(cli, tmp_path):
    session_id = cli("workspace", "create", "--env", "A=1", "--context", "notes:docs").split()[0]
    (tmp_path / "a.txt").write_text("hi")
    cli("workspace", "cp", "a.txt", f"{session_id}:")
    assert cli("workspace", "run", "--session", session_id, "cat a.txt; echo $A") == "hi1\n"
    info = json.loads(cli("workspace", "info", session_id, "--json"))
    assert (info["state"], info["contexts"]) == ("stopped", ["notes"])
    assert "running server" in cli("sessions", "pause", session_id, code=1)
    cli("sessions", "delete", session_id, "--no-sync-context")
    assert "no session" in cli("workspace", "info", session_id, code=1)


def test_a_session_is_not_taken_from_the_program_that_runs_it(cli, box, tmp_path):
    options = ["--session", box.id, "--data", tmp_path / "data"]
    assert "another program" in cli("workspace", "run", *options, "true", code=1)
    assert box.command.run("true").success


def test_a_servers_session_from_create_to_delete(cli, server, tmp_path):
    here = ["--data", server.data, "--api-key", KEY]
    packed = tarball(tmp_path / "root.tar.gz", busybox_root(tmp_path / "root"), mode="w:gz")
    add = [*STAYLINE, "workspace", "image", "add", "tiny", "-", "--data", server.data]
    subprocess.run(add, input=packed.read_bytes(), check=True)
    assert "standard input" in cli("workspace", "image", "list", "--data", server.data)
    session_id = cli("workspace", "create", "--image", "tiny", "--processes", 64, *here).strip()
    run = ["workspace", "run", "--session", session_id, *here, "cat /etc/release"]
    assert "processes  64, by" in cli("workspace", "info", session_id, *here)

    cli("sessions", "pause", session_id, *here)
    assert "sessions resume" in cli(*run, code=1)
    assert "tiny, in a workspace that is paused" in cli("sessions", "show", session_id, *here)
    assert session_id in cli("workspace", "image", "remove", "tiny", "--data", server.data, code=1)
    cli("sessions", "resume", session_id, *here)
    assert cli(*run) == "one"
    exported = json.loads(cli("sessions", "export", session_id, *here))
    assert (exported["history"], exported["session"]["workspace"]["image"]) == ([], "tiny")

    cli("sessions", "stop", session_id, *here)
    assert cli(*run) == "one"
    cli("sessions", "delete", session_id, "--sync-context", *here)
    cli("workspace", "image", "remove", "tiny", "--data", server.data)
    listed = json.loads(cli("workspace", "image", "list", "--json", "--data", server.data))
    assert [image["id"] for image in listed] == ["host"]


def test_cp_copies_a_tree_in_and_out(cli, at, served, tmp_path):
    (tmp_path / "tree/deep/empty").mkdir(parents=True)
    (tmp_path / "tree/é b.bin").write_bytes(bytes(range(256)))
    (tmp_path / "tree/deep/run").write_text("#!/bin/sh\necho ran")
    (tmp_path / "tree/deep/run").chmod(0o755)
    (tmp_path / "tree/deep/link").symlink_to("../é b.bin")
    cli("workspace", "cp", "tree", f"{served.id}:/workspace", *at)
    cli("workspace", "cp", "tree/.", ":~/bare", "--session", served.id, *at)
    assert served.command.run("tree/deep/run && ~/bare/deep/run").stdout == "ran\nran\n"
    cli("workspace", "cp", f"{served.id}:tree", "back", *at)
    subprocess.run(["diff", "-r", "--no-dereference", "tree", "back"], check=True)
    assert os.access("back/deep/run", os.X_OK) and not os.access("back/é b.bin", os.X_OK)
    cli("workspace", "cp", f"{served.id}:tree/deep/run", "new/", *at)
    assert (tmp_path / "new/run").is_file()
    assert "nowhere" in cli("workspace", "cp", f"{served.id}:nowhere", ".", *at, code=1)
    assert "nowhere" in cli("workspace", "cp", "nowhere", f"{served.id}:", *at, code=1)


def test_cp_goes_through_no_link(cli, at, served, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    links = f"ln -s {outside} far; ln -s ../outside up; ln -s . here; ln -s here/.. round"
    served.command.run(f"mkdir -p tree/sub; cd tree; touch sub/file; {links}; ln -s /tmp tmp")
    assert cli("workspace", "cp", f"{served.id}:tree", "copy", *at).count("Skipped") == 4
    assert sorted(path.name for path in (tmp_path / "copy").iterdir()) == ["here", "sub"]
    assert "is a link" in cli("workspace", "cp", f"{served.id}:tree/far", ".", *at, code=1)

    (tmp_path / "again").mkdir()
    (tmp_path / "again/sub").symlink_to(outside)
    assert "is a link" in cli("workspace", "cp", f"{served.id}:tree/.", "again", *at, code=1)
    for target in ("tree/tmp", "tree/tmp/file"):
        copy = ["workspace", "cp", "copy/sub/file", f"{served.id}:{target}", *at]
        assert "is a link" in cli(*copy, code=1)
    assert not any(outside.iterdir()) and not served.fs.list("/tmp").entries


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --session ses_1 --cpus 1 true", "--cpus has no effect with --session"),
        ("run --session ses_1 true", "no session 'ses_1'"),
        ("run --image hots true", "Did you mean 'host'"),
        ("run --env NOT_SET_ANYWHERE true", "not set here"),
        ("run --context notes:/etc true", "read-only"),
        ("run --cwd nowhere true", "no folder nowhere"),
        ("shell", "needs a terminal"),
        ("shell --attach abc", "needs --session"),
        ("cp a b", "SESSION_ID:PATH"),
        ("image remove host", "built in"),
        ("image build more -r nowhere.txt", "no file nowhere.txt"),
    ],
)
def test_bad_arguments_name_the_cause(cli, arguments, message):
    assert message in cli("workspace", *arguments.split(), code=1)
    assert "no sessions" in cli("sessions", "list")


def test_help_needs_no_unix_terminal():
    code = (
        "import sys, asyncio, subprocess, filelock;"
        "sys.modules.update(dict.fromkeys(['termios', 'tty', 'fcntl', 'resource']));"
        "from stayline.cli import main; main()"
    )
    assert b"shell" in subprocess.check_output([sys.executable, "-c", code, "workspace", "--help"])


def test_doctor_starts_a_workspace_and_gives_each_fix(cli, tmp_path, monkeypatch):
    (config := tmp_path / "stayline.toml").write_text(SCRIPTED)
    said = cli("doctor", "--port", 0)
    assert "isolation  bubblewrap" in said and "ok    Python kernel" in said
    assert not list((tmp_path / "default-data").glob("doctor-*"))

    cli("workspace", "image", "add", "tiny", busybox_root(tmp_path / "root"))
    config.write_text(f'{SCRIPTED}workspace.image = "tinny"\n[workspace]\nimage = "tiny"')
    monkeypatch.setattr(cgroups, "parent_group", lambda _: cgroups.Group(2, {}))
    said = cli("doctor", "--port", 0, code=1)
    assert "memory_mb  not enforced" in said and cgroups.FIX in said and "--from tiny" in said
    assert "FAIL  workspace of agent default: There is no image 'tinny'" in said


def test_a_machine_with_no_workspaces_fails_only_if_an_agent_has_one(cli, tmp_path, monkeypatch):
    async def refuse(_):
        raise Unsupported("Workspaces need bubblewrap: apt install bubblewrap")

    monkeypatch.setattr(Bubblewrap, "_probe", refuse)
    (tmp_path / "stayline.toml").write_text(SCRIPTED)
    assert "warn  workspaces: Workspaces need bubblewrap: apt" in cli("doctor", "--port", 0)
    (tmp_path / "stayline.toml").write_text(f"{SCRIPTED}workspace = true")
    assert "FAIL  workspaces" in cli("doctor", "--port", 0, code=1)
