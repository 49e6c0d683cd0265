"""Who is asking."""

from dataclasses import dataclass
from typing import Literal

from stayline.protocol.errors import Forbidden

DEFAULT_PROJECT = "default"


@dataclass(frozen=True, slots=True)
class Principal:
    """What a key or token stands for.

    - An `operator` is code in our own process, and may name files, classes and any address.
    - A `client` holds an API key: every session of its project, with what the operator offers.
    - A `grant` may start a session with settings of its own, and control it from that connection.
    - A `guest` may start a session with a named agent (only `agent`, if set), and be its caller.
    - A `caller` may talk in one session.
    """

    kind: Literal["operator", "client", "grant", "guest", "caller"]
    project: str = DEFAULT_PROJECT
    session_id: str | None = None
    expires_at_ms: int | None = None
    agent: str | None = None

    @property
    def controls(self) -> bool:
        return self.kind in ("operator", "client")

    def require_control(self) -> None:
        if not self.controls:
            raise Forbidden(f"This needs an API key. A {self.kind}'s token only allows talking.")
