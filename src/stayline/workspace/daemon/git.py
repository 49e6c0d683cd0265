"""Runs git with a login that git never has, since the workspace's processes could read it there.

For that one command, git speaks plain HTTP to a proxy in the daemon, which adds the login and TLS.
Any process can use the proxy meanwhile, so the login goes only with git's requests about the one
repository. Not with those of LFS: a server's answer to them may hold it.
"""

import re
import shlex
import socket
from collections.abc import Iterator
from contextlib import suppress
from http.client import HTTPException, HTTPResponse
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import urljoin, urlsplit

from . import command, web
from .children import start_thread
from .wire import Peer, Refusal

_CHUNK_BYTES = 2**16
_ASKED = re.compile(r"accept.*|content-.*|git-protocol|pragma|range|transfer-encoding|user-agent")
_NOT_PASSED_BACK = ("connection", "keep-alive", "set-cookie", "transfer-encoding")
_REFS = "/info/refs"
_DUMB = r"/HEAD|/objects/(info/[\w-]+|\w\w/\w+|pack/pack-\w+\.\w+)"


class _Remote:
    def __init__(self, url: str, authorization: str, service: str, proxy_port: int | None) -> None:
        parts = urlsplit(url)
        self.origin, self.plain = f"{parts.scheme}://{parts.netloc}/", f"http://{parts.netloc}/"
        self.authorization, self.proxy_port = authorization, proxy_port
        self.repository = f"{self.origin}{parts.path.strip('/')}".rstrip("/")
        self._requests = rf"{_REFS}\?service={service}|/{service}|{_DUMB}"

    def takes_login(self, url: str) -> bool:
        return bool(re.fullmatch(f"{re.escape(self.repository)}({self._requests})", url))

    def redirect(self, url: str, location: str) -> str:
        """Where git is to go. A repository that has moved on its own host keeps the login."""
        if not (to := urljoin(url, location)).startswith(self.origin):
            return to
        if self.takes_login(url) and f"{_REFS}?" in to:
            self.repository = to.partition(f"{_REFS}?")[0]
        return self.plain + to.removeprefix(self.origin)


def run(peer: Peer, arguments: list[str], login: dict[str, Any], **request: Any) -> Any:
    """`arguments` are git's. The rest is as for a command."""
    remote = _Remote(**login)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        settings = {
            f"url.{remote.plain}.insteadOf": remote.origin,
            f"http.{remote.plain}.proxy": f"http://127.0.0.1:{listener.getsockname()[1]}",
        }
        options = [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]
        request["env"] |= {"no_proxy": "", "NO_PROXY": ""}
        start_thread(lambda: _serve(listener, remote))
        try:
            line = shlex.join(["exec", "git", *options, *arguments])
            return command.run(peer, command=line, **request)
        finally:
            remote.authorization = ""
            listener.shutdown(socket.SHUT_RDWR)


def _serve(listener: socket.socket, remote: _Remote) -> None:
    """One request at a time, as git makes them."""
    with suppress(OSError):
        while True:
            connection, address = listener.accept()
            with connection, suppress(OSError, ValueError, HTTPException):
                _Request(connection, address, remote)  # type: ignore[arg-type]


class _Request(BaseHTTPRequestHandler):
    server: Any
    timeout = 60

    def do_GET(self) -> None:
        remote, url = self.server, self.path
        if url.startswith(remote.plain):
            url = remote.origin + url.removeprefix(remote.plain)
        headers = {k.lower(): v for k, v in self.headers.items() if _ASKED.fullmatch(k.lower())}
        headers["connection"] = "close"
        if "transfer-encoding" in headers:  # With two ends to a body, a second request could hide.
            headers.pop("content-length", None)
        if remote.takes_login(url):
            headers["authorization"] = remote.authorization
        try:
            with web.request(self.command, url, headers, remote.proxy_port, self._body()) as answer:
                self._pass_on(url, answer)
        except Refusal as refusal:  # git shows a plain text.
            self.send_response_only(502)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(f"{refusal}\n".encode())

    do_POST = do_GET

    def do_CONNECT(self) -> None:
        self.send_error(403)

    def log_message(self, *_: object) -> None:
        pass

    def _pass_on(self, url: str, answer: HTTPResponse) -> None:
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() == "location":
                self.send_header(name, self.server.redirect(url, value))
            elif name.lower() not in _NOT_PASSED_BACK:
                self.send_header(name, value)
        self.end_headers()
        while chunk := answer.read1(_CHUNK_BYTES):
            self.wfile.write(chunk)

    def _body(self) -> Iterator[bytes]:
        """As it is framed. A large push comes in chunks."""
        if "transfer-encoding" not in self.headers:
            yield from self._read(int(self.headers.get("content-length", 0)))
            return
        size = 1
        while size:
            size = int(line := self.rfile.readline(64), 16)
            yield line
            yield from self._read(size + 2)

    def _read(self, size: int) -> Iterator[bytes]:
        while size > 0 and (chunk := self.rfile.read(min(size, _CHUNK_BYTES))):
            size -= len(chunk)
            yield chunk


OPERATIONS = {"run": run}
