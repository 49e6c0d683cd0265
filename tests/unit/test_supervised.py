"""A worker that SIGHUP starts from another release's code than its supervisor's."""

import json

import pytest

from stayline.cli import _worker

OPTIONS = {"config": None, "data": "data", "app": None, "advertise": "127.0.0.1"}


@pytest.mark.parametrize(
    "given", [OPTIONS, {"formats": {"messages": 0, "sqlite": 0}, "options": OPTIONS}]
)
def test_a_worker_of_another_release_says_to_restart_the_server(given, monkeypatch):
    monkeypatch.setattr(_worker, "log_to_stderr", lambda: None)
    with pytest.raises(SystemExit, match="Stop the server, and start it again"):
        _worker.serve_supervised(json.dumps(given), "[]")
