"""One HTTP transfer of a file, through the workspace's proxy."""

import os
import select
from collections.abc import Iterator
from typing import Any, BinaryIO
from urllib.parse import urljoin, urlsplit

from . import web
from .files import describe, open_regular, replace, whole, whole_file
from .web import Headers
from .wire import Peer, Refusal

_CHUNK_BYTES = 2**18
_SMALL_BYTES = 2**16
_REDIRECTS = 5


def upload(peer: Peer, path: str, url: str, headers: Headers, proxy_port: int) -> dict[str, Any]:
    with open_regular(path := whole(path)) as file:
        size = os.fstat(file.fileno()).st_size
        headers = headers | {"content-length": str(size)}
        if size > _SMALL_BYTES:  # A refusal in the midst of the body would be lost in a reset.
            headers["expect"] = "100-continue"
        with web.request("PUT", url, headers, proxy_port, _read(peer, file, size, url)) as response:
            if not 200 <= response.status < 300:
                raise web.refusal(url, response)
    return describe(path)


def download(peer: Peer, path: str, url: str, headers: Headers, proxy_port: int) -> dict[str, Any]:
    path = whole_file(path)
    for _ in range(_REDIRECTS + 1):
        with web.request("GET", url, headers, proxy_port) as response:
            if response.status == 200:
                replace(path, _read(peer, response, response.length, url))
                return describe(path)
            if not (300 <= response.status < 400 and (to := response.getheader("location"))):
                raise web.refusal(url, response)
        if urlsplit(to := urljoin(url, to))[:2] != urlsplit(url)[:2]:
            headers = {}
        url = to
    raise Refusal("workspace_failed", f"{web.host(url)} redirects without end.")


def _read(peer: Peer, source: BinaryIO, size: int | None, url: str) -> Iterator[bytes]:
    leaving = select.poll()
    leaving.register(peer.socket, select.POLLIN)
    done = 0
    while done != size:
        if leaving.poll(0):
            raise Refusal("timed_out", "The transfer was given up.")
        with web.explained(url):
            chunk = source.read(_CHUNK_BYTES if size is None else min(size - done, _CHUNK_BYTES))
        if not chunk and size is None:
            return
        if not chunk:
            raise Refusal("workspace_failed", f"The file ended after {done} of {size} bytes.")
        done += len(chunk)
        yield chunk


OPERATIONS = {"upload": upload, "download": download}
