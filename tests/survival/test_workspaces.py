"""Two real nodes on PostgreSQL. Workspaces are made on `home`, which has two workers."""

import asyncio
import hashlib
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx2
import psutil
import pytest
from websockets.sync.client import connect

from stayline import Unavailable
from stayline.workspace import node_lock
from tests.ports import free_port
from tests.postgres import Postgres
from tests.programs import need
from tests.seaweed import as_toml, seaweed
from tests.servers import KEY, SCRIPTED, Server
from tests.workspace.desktops import need_desktop
from tests.workspace.waiting import eventually

CONFIG = """
[outbound]
allow = ["127.0.0.1"]
[workspace.links]
port = %d
[agents.default]
text_only = true
[agents.default.think]
provider = "stayline.testing:ScriptedThink"
default = "Heard: {last}"
[agents.default.think.replies]
plot = { tool = "show_file", arguments = { path = "a.txt" } }
gated = { tool = "shell", arguments = { command = "sh gate.sh" } }
"""
GATE = "echo run >> runs; until [ -e open ]; do sleep 0.05; done; echo passed"


class Node(Server):
    def __init__(self, folder, database, blobs, *options):
        self.links_port = free_port()
        options = ("--database", database, *options)
        super().__init__(
            folder, CONFIG % self.links_port + blobs, *options, STAYLINE_SECRET="s" * 32
        )

    def workers(self):
        children = psutil.Process(self.process.pid).children()
        alive = [c for c in children if c.status() != "zombie"]
        return [c for c in alive if "stayline._supervised" in c.cmdline()]

    def kill_workers(self):
        """Waits for their end, since one that is dying may still take a connection."""
        workers = self.workers()
        for worker in workers:
            worker.kill()
        assert workers and not psutil.wait_procs(workers, timeout=30)[1]

    def ask(self, method, path, **more):
        """On a new connection, which any worker may take."""
        return self.api.request(method, f"sessions/{path}", headers={"Connection": "close"}, **more)

    def ok(self, method, path, **more):
        response = self.ask(method, path, **more)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def call(self, session, op, **arguments):
        return self.ok("POST", f"{session}/workspace/{op.replace('.', '/')}", json=arguments)

    def run(self, session, command):
        return self.call(session, "command.run", command=command)["stdout"]

    def command(self, session, kind, **more):
        return self.ok("POST", f"{session}/commands", json={"type": kind, **more})

    def info(self, session):
        return self.ok("GET", session)

    def events(self, session, kind):
        found = self.ok("GET", f"{session}/events")
        return [event for event in found if event["type"] == kind]

    def told(self, session):
        return [text for role, text in self.history(session) if role == "tool" and text]

    def visit(self, link, path=""):
        url = f"http://127.0.0.1:{self.links_port}{urlsplit(link).path}{path}"
        return httpx2.get(url, trust_env=False, timeout=60)

    @contextmanager
    def caller(self, session):
        """Brings the conversation to this node."""
        url = f"ws://127.0.0.1:{self.port}/api/v1/sessions/{session}/socket"
        headers = {"Authorization": f"Bearer {KEY}"}
        with connect(url, additional_headers=headers, proxy=None, max_queue=None) as line:
            line.send(json.dumps({"type": "hello", "role": "caller"}))
            assert "error" not in json.loads(first := line.recv(60))["type"], first
            yield


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    need("bwrap")
    folder = tmp_path_factory.mktemp
    with Postgres(folder("postgres")) as postgres:
        database, blobs = postgres.url("workspaces"), as_toml(seaweed().settings())
        home = Node(folder("home"), database, blobs, "--workers", "2")
        away = Node(folder("away"), database, blobs)
        with ExitStack() as running:
            with ThreadPoolExecutor() as pool:
                list(pool.map(running.enter_context, (home, away)))
            yield home, away
        assert "Traceback" not in home.log + away.log


@pytest.fixture
def make(nodes):
    (home, away), made = nodes, []

    def make(workspace=True, **spec):
        made.append(home.create(workspace=workspace, **spec))
        return made[-1]

    yield make
    for session in made:
        away.ask("DELETE", session, params={"sync_context": False})


@pytest.fixture
def site(tmp_path):
    (tmp_path / "hello").write_text("hello")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{site.server_port}"
        site.shutdown()


def files(home, session):
    return home.data / "workspaces" / session


def serve_inside(node, session):
    node.call(session, "command.start", command="echo inside > page; python3 -m http.server 8000")
    link = node.call(session, "system.link", protocol="http", port=8000)["url"]
    eventually(lambda: node.visit(link, "page").text == "inside\n", 60)
    return link


def test_every_call_works_through_any_node_and_moves_nothing(nodes, make):
    home, away = nodes
    session = make({"env": {"TOKEN": "hush"}})
    before = home.info(session)
    assert away.info(session)["workspace"]["instance_id"] == before["workspace"]["instance_id"]
    for node in (away, home, home, home):
        assert node.run(session, "echo $TOKEN | tee a.txt") == "hush\n"

    content, file = os.urandom(2**20), f"{session}/workspace/file"
    worker = psutil.Process(away.process.pid)
    memory = worker.memory_info().rss
    away.ok("PUT", file, params={"path": "big"}, content=(content for _ in range(96)))
    with away.api.stream("GET", f"sessions/{file}", params={"path": "big"}) as download:
        inside = home.run(session, "sha256sum big")  # Meanwhile nobody reads the download.
        assert worker.memory_info().rss - memory < 40 * 2**20
        digest = hashlib.sha256(download.read()).hexdigest()
    assert digest == inside.split()[0] == hashlib.sha256(content * 96).hexdigest()

    for method, path, code in (("GET", "nope", "file_missing"), ("PUT", "/etc/a", "file_denied")):
        body = content * 4 if method == "PUT" else None
        error = away.ask(method, file, params={"path": path}, content=body).json()["error"]
        assert error["code"] == code and error["request_id"]

    away.call(session, "fs.show", path="a.txt")
    (shown,) = away.events(session, "file.shown")
    assert away.ask("GET", f"{session}/shown/{shown['file_id']}").content == b"hush\n"

    link = serve_inside(away, session)
    assert hashlib.sha256(away.visit(link, "big").content).hexdigest() == digest
    unheard = away.call(session, "system.link", protocol="http", port=9999)["url"]
    assert away.visit(unheard).status_code == 502
    assert away.info(session)["worker"] == before["worker"]
    assert not files(away, session).exists()
    away.command(session, "stop")
    assert away.visit(link).status_code == home.visit(link).status_code == 410


def test_a_conversation_on_another_node_has_its_workspace(nodes, make, site):
    home, away = nodes
    session = make({"allow_hosts": [site]})
    first = home.info(session)
    home.run(session, f"echo '{GATE}' > gate.sh; echo dots > a.txt")
    home.command(session, "think", text="gated")
    eventually(lambda: home.run(session, "cat runs"))
    with away.caller(session):
        assert (owner := away.info(session)["worker"]) != first["worker"]
        assert home.run(session, "touch open; cat runs") == "run\n"
        assert "passed" in eventually(lambda: away.told(session))[0]
        home.command(session, "think", text="plot")
        (shown,) = eventually(lambda: away.events(session, "file.shown"))
        assert away.ask("GET", f"{session}/shown/{shown['file_id']}").content == b"dots\n"
        assert away.run(session, f"{need('curl')} -s http://{site}/hello") == "hello"

        home.command(session, "pause")
        assert away.info(session)["workspace"]["state"] == "paused"
        refused = home.ask("POST", f"{session}/workspace/fs/read", json={"path": "a.txt"})
        assert refused.json()["error"]["code"] == "wrong_state"
        home.command(session, "resume")
        now = home.info(session)
        assert now["worker"] == owner and home.run(session, "cat runs") == "run\n"
        assert now["workspace"]["instance_id"] == first["workspace"]["instance_id"]
        away.ok("DELETE", session)
    assert not files(home, session).exists()


def test_the_live_view_opens_through_another_node(nodes, make):
    need_desktop()
    _, away = nodes
    session = make(agent=None)
    url = away.info(session)["workspace"]["resource_url"]
    assert urlsplit(url).port == away.links_port
    assert "Live view" in away.visit(url).text
    with connect(f"ws{url.removeprefix('http')}screen", proxy=None, open_timeout=60) as vnc:
        vnc.send(vnc.recv(20))
        assert vnc.recv(20) == b"\x01\x01"  # The VNC server's one way to log in.
    away.command(session, "stop")
    assert away.info(session)["workspace"]["resource_url"] is None


def test_work_through_another_node_is_activity(nodes, make):
    _, away = nodes
    session = make(agent=None, idle_timeout=2)
    assert away.run(session, "sleep 2.5; echo awake") == "awake\n"
    assert eventually(lambda: away.info(session)["reason"] == "idle_timeout")


def test_processes_links_and_tools_outlast_their_workers(nodes, make, site):
    home, away = nodes
    session = make({"allow_hosts": [site]})
    link, instance = serve_inside(home, session), home.info(session)["workspace"]["instance_id"]
    home.run(session, f"echo '{GATE}' > gate.sh")
    eventually(lambda: len(list(home.data.glob("workspaces/shared/*.sock"))) == 2)
    for worker in home.workers():
        worker.suspend()
        try:
            assert home.visit(link, "page").text == "inside\n"
        finally:
            worker.resume()

    old = home.workers()
    assert len(old) == 2
    home.command(session, "think", text="gated")
    eventually(lambda: away.run(session, "cat runs"))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(away.run, session, "sh gate.sh")
        eventually(lambda: away.run(session, "cat runs") == "run\nrun\n")
        owner = away.info(session)["worker"]
        home.process.send_signal(signal.SIGHUP)
        eventually(lambda: away.info(session)["worker"] != owner, 120)
        eventually(lambda: len(set(home.workers()) - set(old)) == 2, 120)
        assert away.run(session, "touch open; cat runs") == "run\nrun\n"
        assert waiting.result() == "passed\n"
    assert "passed" in eventually(lambda: away.told(session))[0]
    eventually(lambda: not set(home.workers()) & set(old), 120)
    assert home.visit(link, "page").text == "inside\n"

    home.kill_workers()
    assert home.info(session)["workspace"]["instance_id"] == instance
    eventually(lambda: away.visit(link, "page").text == "inside\n", 60)
    assert home.run(session, f"{need('curl')} -s http://{site}/hello") == "hello"


def test_a_call_through_another_node_ends_with_its_client_but_not_with_that_node(nodes, make):
    home, away = nodes
    session = make(agent=None)
    home.run(session, f"echo '{GATE}' > gate.sh")
    run = partial(away.ask, "POST", f"{session}/workspace/command/run")
    with pytest.raises(httpx2.TimeoutException):
        run(json={"command": "sleep 91"}, timeout=1)
    eventually(lambda: not home.run(session, "pgrep -x sleep"), 20)

    with ThreadPoolExecutor() as pool:
        # With a client of its own, as the node's is closed with it, and would wait out its time.
        url = f"{away.url}/api/v1/sessions/{session}/workspace/command/run"
        asked = {"json": {"command": "sh gate.sh > said"}, "headers": away.api.headers}
        pool.submit(httpx2.post, url, **asked, trust_env=False, timeout=60)
        eventually(lambda: home.run(session, "cat runs"))
        away.kill()
        away.start()
    eventually(lambda: home.run(session, "touch open; cat said") == "passed\n", 20)


def test_a_task_that_ends_after_a_move_stops_its_call(nodes, make):
    home, away = nodes
    session = make()
    home.run(session, f"echo '{GATE}' > gate.sh")
    task_id = home.call(session, "tasks.start", task="gated")["task_id"]
    eventually(lambda: home.run(session, "cat runs"))
    with away.caller(session):
        assert home.run(session, "pgrep -x -f 'sh gate.sh'")
        away.call(session, "tasks.terminate", task_id=task_id)
        eventually(lambda: not home.run(session, "pgrep -x -f 'sh gate.sh'"), 20)


def test_a_command_outlasts_a_server_that_gives_up_waiting_for_it(tmp_path):
    need("bwrap")
    with Server(tmp_path, f"{SCRIPTED}[server]\ndrain_timeout = 0") as server:
        path = f"sessions/{server.create(agent=None, workspace=True)}/workspace/command/run"

        def run(command):
            url, headers = server.api.base_url.join(path), server.api.headers
            body = {"command": command}
            return httpx2.post(url, json=body, headers=headers, trust_env=False, timeout=60)

        with ThreadPoolExecutor() as pool:
            pool.submit(run, f"({GATE}) > said")
            eventually(lambda: run("cat runs").json()["stdout"])
            server.stop()
        server.start()
        eventually(lambda: run("touch open; cat said").json()["stdout"] == "passed\n", 20)


def test_a_replay_outlasts_its_workers_and_is_fetched_through_any_node(nodes, make):
    need("chromium")
    home, away = nodes
    session = make({"enable_browser_replay": True}, agent=None)

    def recorded():
        return away.ask("GET", f"{session}/replay", params={"format": "jsonl"}).text

    away.call(session, "browser.navigate", url="data:text/html,before")
    eventually(lambda: "html,before" in recorded() and '"frame"' in recorded(), 60)
    home.kill_workers()
    home.call(session, "browser.navigate", url="data:text/html,after")
    eventually(lambda: "html,after" in recorded(), 60)
    away.command(session, "stop")
    assert recorded().count('"started"') == 1 and '"lost"' not in recorded()
    assert recorded() in away.ask("GET", f"{session}/replay").text


def test_a_call_goes_on_while_its_workspaces_node_is_lost(nodes, make):
    home, away = nodes
    session, stopped, deleted = make(), make(agent=None), make(agent=None)
    unsynced = make({"contexts": [{"name": "notes"}]}, agent=None)
    home.run(session, f"echo '{GATE}' > gate.sh; echo dots > a.txt")
    home.run(unsynced, "echo precious > note")
    with away.caller(session), ThreadPoolExecutor() as pool:
        run = partial(away.ask, "POST", f"{session}/workspace/command/run")
        cut = pool.submit(run, json={"command": "sh gate.sh"})
        eventually(lambda: away.run(session, "cat runs"))
        workers = home.workers()
        home.process.send_signal(signal.SIGSTOP)  # Or it would replace them.
        for worker in workers:
            worker.kill()
        home.kill()
        try:
            assert cut.result().json()["error"]["code"] == "unavailable"
            warnings = eventually(lambda: away.events(session, "warning"))
            assert [warning["code"] for warning in warnings] == ["workspace_unreachable"]
            away.command(session, "think", text="plot")
            (told,) = eventually(lambda: away.told(session))
            assert "did not run" in told and "cannot be reached" in told
            error = run(json={"command": "true"}).json()["error"]
            assert error["code"] == "unavailable" and error["request_id"]
            info = away.info(session)
            assert (info["status"], info["workspace"]["state"]) == ("running", "unreachable")

            away.command(stopped, "stop")
            away.ok("DELETE", deleted)
            stop = away.ask("POST", f"{unsynced}/commands", json={"type": "stop"})
            for refused in (stop, away.ask("DELETE", unsynced)):
                assert refused.json()["error"]["code"] == "sync_failed"
            assert away.info(unsynced)["status"] == "stopped"
        finally:
            home.start()
        eventually(lambda: run(json={"command": "true"}).is_success)
        assert away.run(session, "cat runs") == "run\n"
    eventually(lambda: not files(home, deleted).exists())
    for each in (stopped, unsynced):
        eventually(lambda each=each: away.info(each)["workspace"]["state"] == "stopped")
        assert files(home, each).exists()
    away.ok("DELETE", unsynced)
    assert home.api.get("contexts/notes/file", params={"path": "note"}).text == "precious\n"


FREEZES = """
import asyncio, os, pathlib, signal, sys
from stayline.workspace.node_lock import node_lock
async def main():
    async with node_lock(pathlib.Path(sys.argv[1]), expendable=sys.argv[2] == "True"):
        print(flush=True)
        os.kill(os.getpid(), signal.SIGSTOP)
asyncio.run(main())
"""


@pytest.mark.parametrize("expendable", [True, False])
def test_a_frozen_holder_of_a_lock_blocks_nobody(tmp_path, monkeypatch, expendable):
    async def take():
        async with node_lock.node_lock(tmp_path / "lock", expendable=True):
            return holder.wait(20)

    monkeypatch.setattr(node_lock, "FROZEN_S", 0.1)
    command = [sys.executable, "-c", FREEZES, tmp_path / "lock", str(expendable)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as holder:
        try:
            holder.stdout.readline()
            if expendable:
                assert asyncio.run(take()) == -signal.SIGKILL
            else:
                with pytest.raises(Unavailable, match="frozen"):
                    asyncio.run(take())
                assert holder.poll() is None
        finally:
            holder.kill()


async def test_a_locks_holders_never_overlap(tmp_path):
    inside = []

    async def take():
        async with node_lock.node_lock(tmp_path / "lock", expendable=False):
            inside.append(+1)
            await asyncio.sleep(0.03)
            inside.append(-1)

    await asyncio.gather(*(take() for _ in range(5)))
    assert inside == [+1, -1] * 5 and not (tmp_path / "lock").exists()
