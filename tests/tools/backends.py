"""Loopback servers for tools to call."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

MCP_COMMAND = [sys.executable, str(Path(__file__).with_name("mcp_shop.py"))]


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    body: object


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.seen.append(
            Seen(self.command, self.path, headers, json.loads(content or "null"))
        )
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if url.path == "/drop":
            return
        if url.path == "/meet":
            self.server.meeting.wait(20)
        if url.path == "/hold":
            self.server.holding.set()
            self.server.release.wait(20)
        self.send_response(int(query.get("status", 200)))
        if "to" in query:
            self.send_header("location", self.path if query["to"] == "self" else query["to"])
        self.end_headers()
        with suppress(OSError):
            while url.path == "/endless":
                self.wfile.write(b"x" * 65_536)
            echoes = {"/echo": json.dumps(headers), "/repeat": f"{self.path} {content.decode()}"}
            self.wfile.write(echoes.get("/" + url.path.split("/")[1], "done").encode())

    do_GET = do_POST = do_PUT = do_DELETE = serve

    def log_message(self, *_):
        pass


@contextmanager
def web():
    """Answers "done", with the query's `status`, and its `to` as the location."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.seen, server.meeting = [], threading.Barrier(2)
        server.holding, server.release = threading.Event(), threading.Event()
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.host}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.release.set()
            server.shutdown()
            thread.join()


@contextmanager
def closed_port():
    """Bound, so that nothing else can take it, but not listening."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@contextmanager
def mcp_over_http():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [*MCP_COMMAND, str(listener.fileno())]
        with subprocess.Popen(
            command, pass_fds=[listener.fileno()], stdout=subprocess.PIPE
        ) as process:
            try:
                process.stdout.readline()
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                process.kill()
