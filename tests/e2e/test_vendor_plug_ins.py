"""The plug-in of the docs, installed beside broken ones, in real processes."""

import json
import re
import subprocess
import sys
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from websockets.sync.client import connect

from tests.servers import KEY, SCRIPTED, Server, clean_environment

PAGE = Path(__file__).parents[2] / "docs/guides/writing-a-provider.md"
FILES = dict(re.findall(r"(?ms)^```\w+ (\w+\.\w+)\n(.*?)^```", PAGE.read_text()))
OPERATORS = "the-operators-key"
AGENT = re.sub("speak = .*", FILES["stayline.toml"].splitlines()[1], SCRIPTED)
ODD = """
from stayline.providers import Options, Stage, Vendor
MISSPELT = Vendor({"tts": Stage(Options, "acme_speak:AcmeSpeak")})
LACKING = Vendor({"speak": Stage(Options, "not_installed:Speak")})
MISCAST = Vendor({"think": Stage(Options, "acme_speak:AcmeSpeak")})
"""
LEFT_OUT = {
    "raises": ("raises:VENDOR", "RuntimeError: no licence"),
    "exits": ("exits:VENDOR", "SystemExit"),
    "other": ("odd:Stage", "odd:Stage is not a stayline.providers.Vendor"),
    "misspelt": ("odd:MISSPELT", "'tts' is not one of the stages"),
    "openai": ("acme_manifest:VENDOR", "Stayline has a provider of that name"),
    "twice": ("acme_manifest:VENDOR", "another package has a vendor of that name"),
}


def install(site, name, points):
    (info := site / f"{name.replace('-', '_')}-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    lines = [f"{name} = {value}" for name, value in points.items()]
    (info / "entry_points.txt").write_text("\n".join(["[stayline.vendors]", *lines]))


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    broken = {"odd.py": ODD, "raises.py": "raise RuntimeError('no licence')", "exits.py": "exit(3)"}
    for name, text in (FILES | broken).items():
        (site / name).write_text(text)
    project = tomllib.loads(FILES["pyproject.toml"])["project"]
    install(site, project["name"], project["entry-points"]["stayline.vendors"])
    install(site, "bad", {name: value for name, (value, _) in LEFT_OUT.items()})
    others = {"twice": "odd:LACKING", "lacking": "odd:LACKING", "miscast": "odd:MISCAST"}
    install(site, "worse", others)
    return {"PYTHONPATH": str(site), "ACME_API_KEY": OPERATORS}


class Acme(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.asked.append((self.headers["x-api-key"], body["voice"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"\x10\x20" * 2_400)


def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Acme) as service:
        service.asked, service.host = [], f"127.0.0.1:{service.server_port}"
        threading.Thread(target=service.serve_forever).start()
        yield service
        service.shutdown()


home = pytest.fixture(scope="module", name="home")(serving)
elsewhere = pytest.fixture(scope="module", name="elsewhere")(serving)


@pytest.fixture(scope="module")
def config(home, elsewhere):
    return f"""
        outbound.allow = ["{elsewhere.host}"]
        workspace.enabled = false
        vendors.acme.base_url = "http://{home.host}"
        vendors.raises.api_key = "unused"
        {AGENT}
    """


@pytest.fixture(scope="module")
def server(tmp_path_factory, environment, config):
    with Server(tmp_path_factory.mktemp("server"), config, **environment) as server:
        yield server


@pytest.fixture(autouse=True)
def forget(home, elsewhere):
    home.asked.clear()
    elsewhere.asked.clear()


def python(folder, environment, config, *arguments):
    (folder / "stayline.toml").write_text(config)
    env = clean_environment(STAYLINE_DATA=str(folder / "data"), **environment)
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def greet(server, speak):
    """As a client of Deepgram's API, which may name a provider and its address."""
    settings = {"type": "Settings", "audio": {}, "agent": {"greeting": "Hello.", "speak": speak}}
    url, headers = f"ws://127.0.0.1:{server.port}", {"Authorization": f"Token {KEY}"}
    with connect(f"{url}/v1/agent/converse", additional_headers=headers, proxy=None) as socket:
        socket.send(json.dumps(settings))
        while isinstance(message := socket.recv(30), str):
            if json.loads(message)["type"] == "Error":
                return json.loads(message)["description"]
    return "spoken"


def test_a_client_gets_the_operators_key_only_at_the_operators_address(server, home, elsewhere):
    provider = {"type": "acme", "voice": "cy"}
    assert greet(server, {"provider": provider}) == "spoken"
    theirs = {"provider": provider, "endpoint": {"url": f"http://{elsewhere.host}"}}
    assert greet(server, theirs) == "spoken"
    assert (home.asked, elsewhere.asked) == ([(OPERATORS, "cy")], [("", "cy")])


@pytest.mark.parametrize(
    ("stage", "said"),
    [
        ({"speak": {"provider": "acme", "base_url": "http://127.0.0.1:9"}}, "[outbound] allow"),
        ({"speak": {"provider": "acme", "vioce": "cy"}}, "Did you mean 'voice'?"),
        ({"speak": "acmee"}, "Did you mean 'acme'?"),
        ({"speak": "raises"}, "'raises' of bad 1.0 is left out: RuntimeError: no licence"),
        ({"speak": "twice"}, "'twice' of worse 1.0 is left out"),
        ({"speak": "lacking"}, "No module named 'not_installed'"),
        ({"think": "miscast"}, "must be a subclass of Adapter and of Think"),
    ],
)
def test_a_clients_mistake_is_named(server, stage, said):
    response = server.api.post("sessions", json={"agent": stage})
    assert response.is_error and said in response.text


def test_the_log_says_what_is_left_out(server):
    assert all(f"'{name}' of bad 1.0 is left out" in server.log for name in LEFT_OUT)


def test_the_sdk_names_it(tmp_path, environment, config, home):
    code = """if True:
        import asyncio
        from stayline import Agent
        from stayline.testing import SimulatedCaller

        async def main():
            agent = Agent(tts={"provider": "acme", "voice": "di"})
            async with agent.create_async_session() as session, SimulatedCaller(session) as caller:
                await caller.type("Hello.")
                await caller.next("turn.ended")

        asyncio.run(main())
    """
    done = python(tmp_path, environment, config, "-c", code)
    assert set(home.asked) == {(OPERATORS, "di")}, done.stderr


def test_doctor_lists_each_and_passes_if_no_agent_needs_a_broken_one(tmp_path, environment, config):
    done = python(tmp_path, environment, config, "-m", "stayline", "doctor", "--port", "0")
    assert done.returncode == 0, done.stdout
    assert "ok    vendor acme: from stayline-acme 1.0" in done.stdout
    assert re.search("speak +acme", done.stdout)
    for name, (_, cause) in LEFT_OUT.items():
        assert re.search(f"warn  vendor {name}: .*{cause}", done.stdout)
