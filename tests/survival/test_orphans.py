"""No child outlives the server, and a frozen model process is replaced."""

import json
import sys
from contextlib import contextmanager, suppress

import httpx2
import psutil
import pytest

from tests.ports import listens
from tests.servers import SCRIPTED, Server
from tests.workspace.waiting import eventually

WORKER, MODELS = "stayline._supervised", "stayline.providers._model_process"
SLOW_APP = """
import pathlib, time
from stayline import Agent

if pathlib.Path("be_slow").exists():
    pathlib.Path("is_starting").touch()
    time.sleep(120)
agent = Agent()
"""
# It answers nothing, takes no notice of its input or of SIGTERM, and has a child that is the same.
DEAF = """
import os, pathlib, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if not os.fork():
    pathlib.Path("is_deaf").touch()
time.sleep(120)
"""


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@contextmanager
def none_outlives(server):
    family = server.children("")
    try:
        yield
        eventually(lambda: not any(map(is_alive, family)), 20)
        eventually(lambda: not listens(server.port), 20)
    finally:
        for process in filter(is_alive, family):
            process.kill()


def test_a_killed_supervisor_leaves_no_child_that_was_starting_or_frozen(tmp_path):
    (tmp_path / "app.py").write_text(SLOW_APP)
    with Server(tmp_path, SCRIPTED, "--app", "app.py:agent", "--workers", "2") as server:
        (replaced, frozen), (models,) = server.children(WORKER), server.children(MODELS)
        (tmp_path / "be_slow").touch()
        replaced.kill()
        eventually((tmp_path / "is_starting").exists, 90)
        frozen.suspend()
        models.suspend()
        with none_outlives(server):
            server.kill()


def test_a_killed_server_leaves_nothing_of_an_mcp_server(tmp_path):
    command = json.dumps([sys.executable, "-c", DEAF])
    config = f'{SCRIPTED}mcp_servers = [{{ name = "deaf", command = {command} }}]'
    with Server(tmp_path, config) as server:
        with pytest.raises(httpx2.ReadTimeout):
            server.api.post("sessions", json={}, timeout=2)
        eventually((tmp_path / "is_deaf").exists)
        with none_outlives(server):
            server.kill()


def test_a_frozen_model_process_is_reported_and_replaced_and_holds_up_no_stop(tmp_path):
    def readiness():
        return httpx2.get(f"{server.url}/readyz", trust_env=False, timeout=30)

    with Server(tmp_path, SCRIPTED, "--workers", "1") as server:
        (first,) = server.children(MODELS)
        eventually(lambda: readiness().status_code == 200)
        with none_outlives(server):
            first.suspend()
            assert (refused := readiness()).status_code == 503 and "local models" in refused.text
            eventually(lambda: readiness().status_code == 200)
            (second,) = server.children(MODELS)
            assert not is_alive(first) and "has frozen" in server.log
            second.suspend()
            server.stop()
        assert server.process.returncode == 0 and not is_alive(second)
