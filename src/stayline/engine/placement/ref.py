"""What can be done where a workspace is. It looks the same from its own node and from any other."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from stayline.core import inputs
from stayline.engine.base.workspace_address import Step
from stayline.protocol.errors import Unavailable
from stayline.protocol.operations.base import Operation, R
from stayline.protocol.operations.fs import FileInfo
from stayline.protocol.places import Chunks, Download, OnNode, WorkspaceFile
from stayline.protocol.workspace import Enforced
from stayline.workspace.links.visits import Streams

ATTENDED: tuple[Step, ...] = ("run", "pause")
Warnings = Sequence[tuple[str, str]]
"""A code and a message for each."""
Launched = tuple[str, Enforced]
"""An instance's id, and what it is held to."""


class NodeLost(Unavailable):
    """Nothing was begun."""

    def __init__(self) -> None:
        super().__init__(
            "The machine that has this workspace cannot be reached. Its files are kept there, and "
            "it will work again when that machine is back."
        )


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

    async def call(self, operation: Operation[R], *, show: bool) -> tuple[R, list[inputs.FileKept]]:
        """With `show`, the result's files are kept for the caller to fetch."""

    async def upload(self, to: WorkspaceFile, chunks: Chunks) -> FileInfo: ...

    def download(self, source: OnNode) -> AbstractAsyncContextManager[Download]: ...

    def connect(self, port: int, instance_id: str) -> AbstractAsyncContextManager[Streams]: ...
