"""What is asked of a database. Every write is fenced by the writer's epoch.

Each method raises `Unavailable` if the database cannot be reached or written, and `NotFound` for a
session that is not in the project. None leaves a lock held while it waits for its caller.
"""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from stayline.protocol.errors import NotFound, Unavailable
from stayline.protocol.specs import SessionFilter, Status
from stayline.protocol.views import SessionPage, SessionSummary

LEASE_MS = 15_000
ENDED_BEFORE = "status IN ('idle', 'stopped', 'error') AND coalesce(stopped_at_ms, created_at_ms) <"
SUMMARY = tuple(SessionSummary.model_fields)


class Moved(Unavailable):
    """This worker no longer has the session. Another may."""


class Fenced(Moved):
    def __init__(self, *_: object) -> None:
        super().__init__("Another worker has taken this session over, or it was deleted.")


def no_such(session_id: str) -> NotFound:
    return NotFound(f"There is no session '{session_id}'. List them with: stayline sessions list")


def too_new(version: int, known: int) -> Unavailable:
    return Unavailable(
        f"The database has schema version {version}, and this Stayline knows only up to {known}. "
        "Upgrade Stayline."
    )


class Row(NamedTuple):
    """One entry of a journal."""

    seq: int
    at_ms: int
    kind: str
    version: int
    data: str


class Snapshot(NamedTuple):
    """The state after `seq`. It only saves time: the journal alone is the truth."""

    seq: int
    data: bytes


class KeyValue(NamedTuple):
    """Something small that belongs to no session's journal, such as a key or a thing to do."""

    kind: str
    key: str
    project: str
    due_at_ms: int
    data: str


class Window(NamedTuple):
    """Narrows a listing to what was created in these times, and to one session and those before."""

    from_ms: int | None = None
    to_ms: int | None = None
    first_id: str | None = None


EVER = Window()


@dataclass(frozen=True, slots=True)
class Claim:
    """The right to write one session, until someone claims it again."""

    project: str
    session_id: str
    number: int
    epoch: int
    owner: str


@dataclass(frozen=True, slots=True)
class Held:
    """Another worker has the session, and its lease has not lapsed."""

    owner: str


@dataclass(slots=True)
class Change:
    """What is stored in one piece. `summary` is there if the index has to change too."""

    rows: list[Row] = field(default_factory=list)
    sealed_keys: dict[str, bytes] = field(default_factory=dict)
    summary: SessionSummary | None = None
    snapshot: Snapshot | None = None
    notes: list[KeyValue] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Stored:
    """A session's latest snapshot, if it has one, and the rows after it."""

    snapshot: Snapshot | None
    rows: list[Row]
    sealed_keys: dict[str, bytes]


@dataclass(frozen=True, slots=True)
class Renewal:
    lost: list[Claim]
    """Those that have been claimed again, or deleted."""
    lapsed: list[tuple[str, str]]
    """The project and id of each active session whose lease has run out."""


class Store(Protocol):
    spans_nodes: bool
    """Whether other machines may share it."""

    async def create(self, change: Change) -> None: ...

    async def claim(
        self, project: str, session_id: str, owner: str, now_ms: int, over: str | None = None
    ) -> Claim | Held:
        """Raises the epoch and starts a lease, unless a worker other than `over` holds one."""

    def append(self, claim: Claim, change: Change) -> asyncio.Future[None]:
        """Fails with `Fenced` if the epoch has moved on. It is repeated after any other failure."""

    async def release(self, claim: Claim) -> None:
        """Ends the lease, if the claim still stands."""

    async def renew(self, worker: str, node: str, held: Sequence[Claim], now_ms: int) -> Renewal:
        """Extends these leases, and notes that the worker is alive, on this node."""

    async def workers(self, node: str, now_ms: int) -> list[str]:
        """Those of a node that have renewed within a lease's time, the latest first."""

    async def nodes(self, now_ms: int) -> list[str]:
        """Those that have such a worker."""

    async def owner(self, project: str, session_id: str) -> str | None: ...

    async def load(self, project: str, session_id: str) -> Stored: ...

    async def sealed_keys(self, project: str, session_id: str) -> dict[str, bytes]: ...

    async def rows(
        self, project: str, session_id: str, after: int = 0, limit: int = -1
    ) -> list[Row]: ...

    async def status(self, session_id: str) -> Status | None:
        """Of a session in any project."""

    async def project(self, session_id: str) -> str | None:
        """The one that a session is in."""

    async def find(self, project: str, wanted: SessionFilter, window: Window = EVER) -> SessionPage:
        """Newest first."""

    async def count(self, project: str, wanted: SessionFilter, window: Window = EVER) -> int:
        """What `find` would list with no limit. Its cost grows with the answer."""

    async def delete(self, project: str, session_id: str, notes: Sequence[KeyValue] = ()) -> None:
        """The notes are stored in the same commit."""

    async def rewrite(
        self, project: str, session_id: str, rows: Sequence[Row], unindexed: Collection[int]
    ) -> None:
        """Stores these rows in another form. Drops these words' keys, and the snapshot."""

    async def count_active(self, project: str) -> int: ...

    async def ended_before(self, at_ms: int, limit: int) -> list[tuple[str, str]]:
        """The project and id of sessions that stopped, failed or were left unstarted by then."""

    async def put_note(self, note: KeyValue) -> None:
        """In place of any with its kind and key."""

    async def notes(self, kind: str) -> list[KeyValue]: ...

    async def take_notes(self, kind: str, now_ms: int, until_ms: int, limit: int) -> list[KeyValue]:
        """Those that are due, and puts them off so that no other worker takes them."""

    async def drop_note(self, kind: str, key: str) -> None: ...

    async def check(self) -> None:
        """Returns if the database takes writes."""

    async def close(self) -> None: ...
