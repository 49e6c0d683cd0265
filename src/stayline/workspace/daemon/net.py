"""The workspace has only a loopback. These carry connections in to it, and out to the proxy."""

import select
import socket
import threading
from contextlib import suppress

from .wire import Peer, Refusal

traffic = {"received_bytes": 0, "sent_bytes": 0}
_proxy: list[socket.socket] = []


def listen(port: int) -> None:
    """While no server is there to accept them, connections wait in the backlog."""
    _proxy.append(socket.create_server(("127.0.0.1", port), backlog=256))
    _proxy[0].setblocking(False)


def connect(peer: Peer, port: int) -> None:
    """Once answered, the connection is a plain tunnel to the port."""
    for host in ("127.0.0.1", "::1"):
        try:
            inner = socket.create_connection((host, port), timeout=5)
        except OSError:
            continue
        _join(peer, inner)
        return
    raise Refusal("not_found", f"Nothing in the workspace is listening on port {port}.")


def accept(peer: Peer) -> None:
    """Is answered when a program connects to the proxy, and is then a plain tunnel to it."""
    waiting = select.poll()
    for each in (peer.socket, _proxy[0]):
        waiting.register(each, select.POLLIN)
    while peer.socket.fileno() not in dict(waiting.poll()):
        with suppress(BlockingIOError):
            _join(peer, _proxy[0].accept()[0])
            return


def _join(peer: Peer, inner: socket.socket) -> None:
    with inner:
        inner.settimeout(None)
        inner.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answered = threading.Event()

        def outward() -> None:
            answered.wait()
            _copy(inner, peer.socket, "sent_bytes")

        (other := threading.Thread(target=outward, daemon=True)).start()
        with suppress(OSError):
            peer.answer()
        answered.set()
        _copy(peer.socket, inner, "received_bytes")
        hung_up = select.poll()  # The server may have closed only its writing half.
        hung_up.register(peer.socket, select.POLLHUP)
        hung_up.poll()
        with suppress(OSError):
            inner.shutdown(socket.SHUT_RDWR)
        other.join()


def _copy(source: socket.socket, target: socket.socket, counter: str) -> None:
    with suppress(OSError):
        while data := source.recv(2**17):
            target.sendall(data)
            traffic[counter] += len(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


OPERATIONS = {"connect": connect, "accept": accept}
