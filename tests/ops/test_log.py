"""No credential reaches what a server prints or logs."""

import os
import pty
import re
import socket
import subprocess
import sys
from contextlib import closing, suppress

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.servers import KEY, SCRIPTED, Server, clean_environment

VERBOSE_APP = """
import logging
from stayline import Agent

logging.getLogger().setLevel(logging.DEBUG)
agent = Agent()
"""


@pytest.mark.parametrize("options", [(), ("--workers", "1")])
def test_piped_output_leads_to_a_private_shortcut(tmp_path, options):
    with Server(tmp_path, SCRIPTED, *options) as server:
        shortcut = server.data / "talk.html"
        assert "slt1" not in server.printed + server.log
        assert server.talk_at == shortcut.as_uri() and shortcut.stat().st_mode & 0o777 == 0o600
        token = server.page_url.removeprefix(f"{server.url}/#token=")
        assert server.api.post("join", headers={"Authorization": f"Bearer {token}"}).is_success
    assert not shortcut.exists()


def test_a_terminal_gets_the_link_itself(tmp_path):
    (tmp_path / "stayline.toml").write_text(SCRIPTED)
    screen, terminal = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "stayline",
        "serve",
        "--port",
        "0",
        "--data",
        tmp_path / "data",
    ]
    with subprocess.Popen(
        command, cwd=tmp_path, env=clean_environment(), stdout=terminal
    ) as serving:
        os.close(terminal)
        try:
            with os.fdopen(screen) as lines:
                line = next(line for line in lines if line.startswith("Talk at "))
        finally:
            serving.terminate()
    assert re.fullmatch(r"Talk at http://127.0.0.1:\d+/#token=slt1\S+\s*", line)


def test_no_request_puts_its_credential_in_the_log(tmp_path):
    (tmp_path / "verbose.py").write_text(VERBOSE_APP)
    with Server(tmp_path, f'log.level = "info"\n{SCRIPTED}', "--app", "verbose:agent") as server:
        token = server.token(session_id := server.create())
        path = f"/api/v1/sessions/{session_id}"
        url = f"{server.url.replace('http', 'ws')}{path}"
        for secret in (KEY, token):
            for ending in ("/socket", f"/nowhere?token={secret}"):
                with (
                    suppress(InvalidStatus),
                    connect(url + ending, subprotocols=["bearer", secret], proxy=None) as line,
                ):
                    line.send('{"type": "hello"}')
                    line.recv(60)
            server.api.get(f"{server.url}{path}/replay/watch", params={"token": secret})
            server.api.get(f"{server.url}/agentbay/file", params={"signature": secret})
            for action in ("CreateMcpSession", "GetLink"):
                asked = {"Action": action, "Authorization": f"Bearer {secret}", "Labels": "{"}
                server.api.post(server.url, params=asked)
            with closing(socket.create_connection(("127.0.0.1", server.port))) as raw:
                raw.sendall(f"GET /?{secret} HTTP/1.1\r\nAuthorization : {secret}\r\n\r\n".encode())
                raw.recv(1024)
    assert "A session is" in server.log
    assert KEY not in server.log and token.rpartition(".")[2] not in server.log
