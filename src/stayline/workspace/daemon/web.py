"""HTTP requests that hold a secret, so the daemon makes them itself. No message quotes the URL."""

import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from urllib.parse import urlsplit

from . import env
from .wire import Refusal

Headers = dict[str, str]
_CONTINUE_S = 2
_STALL_S = 60
_CODES = {401: "file_denied", 403: "file_denied", 404: "file_missing"}


@contextmanager
def request(
    method: str,
    url: str,
    headers: Headers,
    proxy_port: int | None,
    body: Iterator[bytes] | None = None,
) -> Iterator[HTTPResponse]:
    """With no `proxy_port`, the host is the workspace itself, or on its private network."""
    parts = urlsplit(url)
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    secure = parts.scheme == "https"
    port = parts.port or (443 if secure else 80)
    address = ("127.0.0.1", proxy_port) if proxy_port else (parts.hostname or "", port)
    connection = HTTPConnection(*address, timeout=_STALL_S)
    try:
        with explained(url):
            connection.connect()
            if proxy_port and secure:
                _tunnel(connection.sock, url)
            elif proxy_port:
                target = f"{parts.scheme}://{parts.netloc}{target}"
            if secure:
                connection.sock = _secured(connection.sock, parts.hostname)
            connection.request(method, target, None, headers | {"host": parts.netloc})
            response = _answer(connection.sock, body, "expect" in headers)
        with response:
            yield response
    finally:
        connection.close()


def _answer(server: socket.socket, body: Iterator[bytes] | None, asked_first: bool) -> HTTPResponse:
    response, early = HTTPResponse(server), b""
    if asked_first:
        server.settimeout(_CONTINUE_S)
        try:
            early = response.fp.peek(1)
        except TimeoutError:  # Not every server answers that, and a timed-out reader is spoilt.
            response.close()
            response = HTTPResponse(server)
        server.settimeout(_STALL_S)
    if body and (not early or b" 100" in early[:12]):
        with suppress(ConnectionError):  # The answer may yet say why.
            for chunk in body:
                server.sendall(chunk)
    response.begin()
    return response


def _tunnel(proxy: socket.socket, url: str) -> None:
    """http.client can tunnel too, but throws away the proxy's reason for a refusal."""
    parts = urlsplit(url)
    address = parts.netloc if parts.port else f"{parts.netloc}:443"
    proxy.sendall(f"CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n\r\n".encode())
    with HTTPResponse(proxy, method="CONNECT") as response:
        response.begin()
        if response.status != 200:
            raise refusal(url, response)


def _secured(plain: socket.socket, name: str | None) -> socket.socket:
    import ssl

    trusted = ssl.create_default_context(cafile=env.variables.get("SSL_CERT_FILE"))
    return trusted.wrap_socket(plain, server_hostname=name)


def refusal(url: str, response: HTTPResponse) -> Refusal:
    with explained(url):
        text = response.read(4096).decode(errors="replace")
    plain = response.headers.get("content-type", "").startswith("text/plain")
    # The rest of an S3 error can quote the request, with its token.
    said = text.strip() if plain else ": ".join(re.findall(r"<(?:Code|Message)>([^<]*)", text))
    cause = (said or response.reason)[:400].rstrip(".")
    message = f"The request to {host(url)} got HTTP {response.status}. {cause}."
    return Refusal(_CODES.get(response.status, "workspace_failed"), message)


@contextmanager
def explained(url: str) -> Iterator[None]:
    try:
        yield
    except (OSError, HTTPException, ValueError) as error:
        cause = (error.strerror or error) if isinstance(error, OSError) else type(error).__name__
        code = "timed_out" if isinstance(error, TimeoutError) else "workspace_failed"
        raise Refusal(code, f"The transfer with {host(url)} failed: {cause}.") from None


def host(url: str) -> str:
    return urlsplit(url).netloc
