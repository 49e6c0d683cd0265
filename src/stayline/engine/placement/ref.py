"""What can be done where a workspace is. It looks the same from its own node and from any other."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from stayline.core.inputs import FileKept
from stayline.protocol.errors import Unavailable
from stayline.protocol.operations.base import Operation, R
from stayline.protocol.operations.fs import FileInfo
from stayline.protocol.places import Chunks, Download, OnNode, WorkspaceFile
from stayline.protocol.workspace import Enforced, Workspace
from stayline.workspace.links.visits import Streams

Step = Literal["run", "pause", "stop", "sync"]
ATTENDED: tuple[Step, ...] = ("run", "pause")
Warnings = Sequence[Sequence[str]]
"""A code and a message for each."""
CALL_OFF = {"call_off": True}
Launched = tuple[str, Enforced]
"""An instance's id, and what it is held to."""


class NodeLost(Unavailable):
    """Nothing was begun."""

    def __init__(self) -> None:
        super().__init__(
            "The machine that has this workspace cannot be reached. Its files are kept there, and "
            "it will work again when that machine is back."
        )


@dataclass(frozen=True, slots=True)
class Address:
    """`spec` is needed for all but `launched`, `erase`, shown files and replays. It has secrets."""

    project: str
    session_id: str
    node: str
    spec: Workspace | None = None
    key_id: str = ""  # Of the key that asks. Any link that is made falls with it.

    def as_json(self) -> list[Any]:
        spec = self.spec and self.spec.model_dump(mode="json", context="reveal")
        return [self.project, self.session_id, self.node, spec, self.key_id]

    @classmethod
    def parse(cls, data: Sequence[Any]) -> "Address":
        project, session_id, node, spec, key_id = data
        return cls(project, session_id, node, spec and Workspace.model_validate(spec), key_id)


class WorkspaceRef(Protocol):
    """Any method may raise `NodeLost`. Only `change` is ever repeated."""

    unattended: asyncio.Event
    """Clear while a worker attends the workspace for us: serves its proxy, and keeps it alive."""

    async def change(self, step: Step, owner: str) -> Warnings:
        """One of `ATTENDED` lasts until `let_go`.

        Raises `Fenced` unless the session still belongs to `owner`.
        """

    def let_go(self) -> None: ...

    async def erase(self, *, now: bool) -> None:
        """Or else once its session is gone."""

    async def launched(self) -> Launched | None: ...

    async def call(self, operation: Operation[R], *, show: bool) -> tuple[R, list[FileKept]]:
        """With `show`, the result's files are kept for the caller to fetch."""

    async def upload(self, to: WorkspaceFile, chunks: Chunks) -> FileInfo: ...

    def download(self, source: OnNode) -> AbstractAsyncContextManager[Download]: ...

    def connect(self, port: int, instance_id: str) -> AbstractAsyncContextManager[Streams]: ...
