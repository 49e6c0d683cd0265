"""The contexts that are bound to a workspace. Paths here are the workspace's."""

from typing import Literal

from pydantic import Field

from stayline.protocol.base import Output
from stayline.protocol.operations.base import Operation, Result, Timeout, operation
from stayline.protocol.workspace import Bindings, ContextName, InnerPath

Direction = Literal["out", "in", "both"]


class Conflict(Output):
    path: str
    reason: Literal["both_changed", "deleted_and_changed", "file_and_folder"]
    kept_as: str | None = Field(description="Where the version that lost the name is now.")


class Skipped(Output):
    path: str
    reason: str


class Synced(Result):
    """Folders are synced too, but are not listed."""

    uploaded: list[str] = Field(default_factory=list)
    downloaded: list[str] = Field(default_factory=list)
    deleted: list[str] = Field(default_factory=list, description="On the side synced to.")
    conflicts: list[Conflict] = Field(default_factory=list)
    skipped: list[Skipped] = Field(default_factory=list)


class LastSync(Output):
    at_ms: int
    error: str | None
    uploaded: int
    downloaded: int
    deleted: int
    conflicts: list[Conflict]
    skipped: list[Skipped]


class BoundContext(Output):
    name: str
    path: str
    source: str = ""
    include: list[str]
    exclude: list[str]
    read_only: bool
    sync_at_start: bool = True
    sync_at_stop: bool = True
    last_in: LastSync | None
    last_out: LastSync | None


class BoundContexts(Result):
    contexts: list[BoundContext]


@operation("context.sync", tool="sync_context")
class Sync(Operation[Synced]):
    """Save the workspace's files to its contexts (out), or fetch what others saved (in)."""

    direction: Direction = "out"
    context: ContextName | None = Field(default=None, description="By default, all of them.")
    path: InnerPath | None = Field(default=None, description="Only the one that is bound here.")
    timeout: Timeout = 600


@operation("context.bind")
class Bind(Operation[Synced]):
    """Binds more contexts, and syncs them in. If that fails, none is bound."""

    contexts: Bindings
    timeout: Timeout = 600


@operation("context.list")
class List(Operation[BoundContexts]):
    """The workspace's contexts, and how the last sync of each went."""
