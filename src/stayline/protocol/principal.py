"""Who is asking."""

from dataclasses import dataclass
from typing import Literal

DEFAULT_PROJECT = "default"
Kind = Literal["operator", "client", "grant", "grantee", "guest", "caller"]


@dataclass(frozen=True, slots=True)
class Principal:
    """What a key or token stands for.

    - An `operator` is code in our own process, and may name files, classes and any address.
    - A `client` holds an API key: every session of its project, with what the operator offers.
    - A `grant` may start a session with settings of its own, and none of the operator's agents.
    - A `grantee` is a grant's holder in that session, which it controls. No token stands for one.
    - A `guest` may start a session with a named agent (only `agent`, if set), and be its caller.
    - A `caller` may talk in one session.
    """

    kind: Kind
    project: str = DEFAULT_PROJECT
    session_id: str | None = None
    expires_at_ms: int | None = None
    agent: str | None = None
    key_id: str = ""  # Of the key that it holds, or that made its token. Our own code has none.

    @property
    def controls(self) -> bool:
        return self.kind in ("operator", "client", "grantee")

    def delegate(
        self,
        kind: Kind,
        session_id: str | None = None,
        expires_at_ms: int | None = None,
        agent: str | None = None,
    ) -> "Principal":
        """Another of the same project, who falls with the same key."""
        return Principal(kind, self.project, session_id, expires_at_ms, agent, self.key_id)
