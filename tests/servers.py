"""A real `stayline serve` process on loopback."""

import html
import os
import re
import subprocess
import sys
from contextlib import suppress

import httpx2
import psutil

from tests.sandboxes import end_sandboxes

KEY = "test-key"
SCRIPTED = """
[agents.default]
listen = { provider = "stayline.testing:ScriptedListen", lines = ["First question.", "Second question."] }
think = { provider = "stayline.testing:ScriptedThink" }
speak = { provider = "stayline.testing:ScriptedSpeak", word_ms = 60 }
turn = { silence_ms = 200 }
"""  # noqa: E501


def clean_environment(**more):
    """No vendor's key and none of the developer's settings reach a process under test."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.endswith("_API_KEY")
        and (not name.startswith("STAYLINE_") or name in ("STAYLINE_MODELS", "STAYLINE_LOCAL_LLM"))
    }
    return kept | more


class Server:
    """`config` is the text of stayline.toml. A restart keeps the data folder and the port."""

    def __init__(
        self, folder, config=SCRIPTED, *options, prefix=(), python=sys.executable, **environment
    ):
        self.folder, self.data, self.port = folder, folder / "data", 0
        self._options, self._prefix, self._python = options, prefix, python
        self._environment = clean_environment(STAYLINE_API_KEY=KEY, **environment)
        (folder / "stayline.toml").write_text(config, encoding="utf-8")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            end_sandboxes(self.data)

    @property
    def log(self):
        return (self.folder / "server.log").read_text()

    @property
    def page_url(self):
        """Where the printed shortcut leads."""
        shortcut = (self.data / "talk.html").read_text()
        return html.unescape(re.search('href="(.*?)"', shortcut)[1])

    def start(self):
        command = ["serve", "--port", str(self.port), "--data", str(self.data), *self._options]
        with (self.folder / "server.log").open("a") as log:
            self.process = subprocess.Popen(
                [*self._prefix, self._python, "-m", "stayline", *command],
                cwd=self.folder,
                env=self._environment,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.printed = ""
        for line in self.process.stdout:
            self.printed += line
            if line.startswith("Talk at "):
                self.talk_at = line.split()[-1]
                self.url = (self.folder / "data" / "server.url").read_text()
                self.port = int(self.url.rpartition(":")[2])
                headers = {"Authorization": f"Bearer {KEY}"}
                self.api = httpx2.Client(
                    base_url=f"{self.url}/api/v1/", headers=headers, trust_env=False, timeout=60
                )
                return
        raise AssertionError(f"The server did not start:\n{self.log}")

    def kill(self):
        self.process.kill()
        self.stop()

    def stop(self):
        self.api.close()
        if self._prefix and self.process.poll() is None:  # A wrapper passes no signal on.
            psutil.Process(self.process.pid).children()[0].terminate()
        else:
            self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.process.kill()
            self.process.stdout.close()

    def children(self, program):
        """The living processes under the server that have this in their command line."""
        found = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if child.status() != "zombie" and program in " ".join(child.cmdline()):
                    found.append(child)
        return found

    def create(self, **spec):
        """Starts a session, and returns its id."""
        response = self.api.post("sessions", json=spec)
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def token(self, session_id, ttl=60):
        return self.api.post(f"sessions/{session_id}/tokens", json={"ttl": ttl}).json()["token"]

    def history(self, session_id):
        messages = self.api.get(f"sessions/{session_id}/history").json()
        return [(message["role"], message["content"]) for message in messages]
