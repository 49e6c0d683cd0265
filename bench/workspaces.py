"""What a workspace costs: to start, to run a command in, to keep, and to move a large file through.

Usage: python -m bench.workspaces
"""

import json
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import psutil

from bench.servers import KEY, running
from stayline import AgentSession, Stayline
from stayline.workspace.images.host import host_image

CONFIG = '[agents.default]\ntext_only = true\nthink = "stayline.testing:ScriptedThink"'
BARE_DAEMON = """
import json, socket, subprocess, sys
peer = socket.socket(fileno=int(sys.argv[1])).accept()[0]
done = subprocess.run(["bash", "-c", json.loads(peer.recv(4096))], capture_output=True, text=True)
peer.sendall(json.dumps(done.stdout).encode())
"""
MIB = 2**20


def bare_first_result(folder: str) -> float:
    """bubblewrap and a few lines of Python: no limit, filter, disk, journal or server."""
    image, path = host_image(), Path(folder, "bare.sock")
    options = ["--unshare-all", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    options += [w for at, source in image.mounts.items() for w in ("--ro-bind", str(source), at)]
    options += [w for at, target in image.symlinks.items() for w in ("--symlink", target, at)]
    began = time.perf_counter()
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as client:
        listener.bind(str(path))
        listener.listen()
        python = [*image.daemon_python, "-I", "-S", "-c", BARE_DAEMON, str(listener.fileno())]
        environment = {"PATH": "/usr/bin:/bin", **image.daemon_env}
        with subprocess.Popen(
            ["bwrap", *options, *python], pass_fds=[listener.fileno()], env=environment
        ):
            client.connect(str(path))
            client.sendall(b'"echo hi"')
            assert json.loads(client.recv(4096)) == "hi\n"
            took = time.perf_counter() - began
    path.unlink()
    return took


def first_result(client: Stayline) -> float:
    began = time.perf_counter()
    with client.create_session(workspace=True) as box:
        assert box.command.run("echo hi").stdout == "hi\n"
        took = time.perf_counter() - began
        box.delete()
    return took


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def in_turns(count: int, *measures: Callable[[], float]) -> list[float]:
    """The median of each, in milliseconds."""
    rounds = [[measure() for measure in measures] for _ in range(count)]
    return [median(column) * 1000 for column in zip(*rounds, strict=True)]


def memory(process: psutil.Process, *, own: bool = True) -> float:
    """Proportional set size of it and its descendants, in MiB."""
    tree = [*[process] * own, *process.children(recursive=True)]
    return sum(each.memory_full_info().pss for each in tree) / MIB


def move_a_large_file(box: AgentSession, server: psutil.Process, folder: str) -> None:
    with (source := Path(folder, "large")).open("wb") as file:
        for _ in range(1024):
            file.write(bytes(range(256)) * 4096)
    watched = {"client": psutil.Process(), "server": server, "daemon": server.children(True)[-1]}
    before = {name: process.memory_info().rss for name, process in watched.items()}
    peak, done = dict(before), threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            for name, process in watched.items():
                peak[name] = max(peak[name], process.memory_info().rss)

    (watcher := threading.Thread(target=watch)).start()
    up = timed(lambda: box.fs.upload(source, "large"))
    down = timed(lambda: box.fs.download("large", source.with_name("copy")))
    done.set()
    watcher.join()
    subprocess.run(["cmp", source, source.with_name("copy")], check=True)
    growth = ", ".join(f"{name} +{(peak[name] - before[name]) / MIB:.0f}" for name in watched)
    print(f"1 GiB: up at {1024 / up:.0f} MiB/s, down at {1024 / down:.0f}. Peak MiB: {growth}")


def compare(name: str, client: Stayline, folder: str) -> None:
    with client.create_session(workspace=True) as box:
        bare, ours = in_turns(21, lambda: bare_first_result(folder), lambda: first_result(client))
        print(f"{name}: first result {ours:.0f} ms, bare {bare:.0f} ms, ratio {ours / bare:.2f}")
        plain, later = in_turns(
            201,
            lambda: timed(lambda: subprocess.run(["bash", "-c", "echo hi"], capture_output=True)),
            lambda: timed(lambda: box.command.run("echo hi")),
        )
        print(f"{name}: a later command {later:.1f} ms, a plain subprocess {plain:.1f} ms")
        box.delete()


def main() -> None:
    if sys.platform != "linux":
        sys.exit("Workspaces need Linux.")
    with tempfile.TemporaryDirectory(dir=Path.home()) as folder, running(CONFIG) as server:
        compare("Embedded", Stayline(data=folder), folder)
        compare("Served", client := Stayline(server.url, KEY), folder)

        before = server.process.memory_info().rss
        boxes = [client.create_session(workspace=True) for _ in range(20)]
        for box in boxes:
            box.command.run("true")
        in_server = (server.process.memory_info().rss - before) / MIB / len(boxes)
        inside = memory(server.process, own=False) / len(boxes)
        print(f"Idle, each of 20: {inside:.1f} MiB, and {in_server:.1f} MiB in the server")
        for box in boxes[1:]:
            box.delete()
        move_a_large_file(boxes[0], server.process, folder)
        boxes[0].delete()


if __name__ == "__main__":
    main()
