"""What workers need of a network. `peer_tcp` is the real one, and the simulator has another."""

import os
import secrets
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

Frame = dict[str, Any] | bytes
AT = "@tls:"  # PostgreSQL refuses a worker whose name has another kind of address.


class Gone(Exception):
    """The other worker has ended, or has closed the channel."""


class Channel(Protocol):
    def send(self, frame: Frame) -> None:
        """Neither waits nor raises. A channel that falls far behind is closed."""

    async def drain(self) -> None: ...

    async def receive(self) -> Frame:
        """Raises `Gone`. It has no deadline."""

    def close(self) -> None: ...


class Network(Protocol):
    """A worker's name says where it listens. One with no address cannot be reached."""

    async def listen(self, answer: Callable[[Channel], Awaitable[None]]) -> str:
        """Returns this worker's name."""

    async def dial(self, worker: str) -> Channel:
        """Returns once the worker itself has answered, which a frozen one never does.

        Raises `Gone`, or `TimeoutError` if there is no telling whether the worker has ended.
        """

    def close(self) -> None: ...


def new_name() -> str:
    return f"wrk_{os.getpid()}_{secrets.token_hex(4)}"


def reachable(worker: str) -> bool:
    return AT in worker
