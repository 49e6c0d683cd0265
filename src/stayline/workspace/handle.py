"""One session's workspace, as the services use it."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Protocol

from pydantic import ValidationError

from stayline.protocol.errors import LimitReached, TimedOut
from stayline.protocol.operations.base import Operation, R
from stayline.protocol.operations.computer import GetLiveView
from stayline.protocol.operations.fs import FileInfo
from stayline.protocol.operations.system import GetLink, Link
from stayline.protocol.places import Chunks, Download
from stayline.protocol.workspace import Workspace
from stayline.store.disk import NO_ROOM, spare_bytes
from stayline.workspace import services
from stayline.workspace.client import Exchange, Garbled, Lost
from stayline.workspace.launcher import Instance
from stayline.workspace.node import Node
from stayline.workspace.pauses import Pauses


class LinkMaker(Protocol):
    @property
    def port(self) -> int | None: ...
    async def make(self, handle: "WorkspaceHandle", asked: GetLink) -> Link: ...
    async def make_view(self, handle: "WorkspaceHandle", asked: GetLiveView) -> Link: ...


class WorkspaceHandle:
    """`folder` is for the server's own notes on the workspace, which cannot see it."""

    def __init__(
        self, node: Node, links: LinkMaker, project: str, session_id: str, spec: Workspace
    ) -> None:
        self.node, self.links = node, links
        self.project, self.session_id, self.spec = project, session_id, spec
        self.folder = node.folder_of(session_id)
        self.instance: Instance | None = None
        self.pauses = Pauses(self.folder)
        self.warnings: list[tuple[str, str]] = []
        """The codes and messages that its session has yet to be told."""

    def warn(self, code: str, message: str) -> None:
        self.warnings.append((code, message))

    @property
    def syncing(self) -> AbstractAsyncContextManager[None]:
        return self.node.lock(f"{self.session_id}.sync")

    def find(self) -> Instance | None:
        """Another worker may have launched it, or ended it."""
        self.instance = self.node.find(self.session_id)
        return self.instance

    async def call(self, operation: Operation[R]) -> R:
        """An operation with no handler on this side is the daemon's."""
        if handler := services.handler_for(operation):
            return await handler(self, operation)
        arguments = operation.model_dump(mode="json")
        answer = await self.ask(operation.op, arguments, operation.patience)
        return checked(type(operation).returns, answer)  # type: ignore[return-value]

    async def ask(
        self, op: str, arguments: Mapping[str, Any], patience: float = 60
    ) -> dict[str, Any]:
        async with self.within(patience):
            with await self.begin(op, arguments) as exchange:
                try:
                    return await exchange.result()
                except asyncio.CancelledError:
                    if not self.node.leaving:
                        exchange.call_off()
                    raise

    async def begin(self, op: str, arguments: Mapping[str, Any]) -> Exchange:
        if not self.instance:
            raise Lost
        return await Exchange.begin(self.instance, op, arguments)

    async def tunnel(
        self, op: str, arguments: Mapping[str, Any]
    ) -> tuple[Exchange, dict[str, Any]]:
        """The answer, and the connection, on which more follows. It has no deadline."""
        exchange = await self.begin(op, arguments)
        try:
            return exchange, await exchange.result()
        except BaseException:
            exchange.close()
            raise

    async def upload(
        self, path: str, chunks: Chunks, *, append: bool = False, mode: int | None = None
    ) -> FileInfo:
        """If `chunks` raises, the file stays as it was, unless it is being appended to."""
        with await self.begin("fs.upload", {"path": path, "append": append, "mode": mode}) as to:
            await to.send(self._while_there_is_room(chunks))
            async with self.within(60):
                return checked(FileInfo, await to.result())

    async def download(self, path: str) -> Download:
        async with self.within(60):
            exchange, answer = await self.tunnel("fs.download", {"path": path})
        size = answer["size"] if isinstance(answer.get("size"), int) else 0
        if size <= 0:
            exchange.close()
        return Download(max(size, 0), exchange.receive(size))

    async def _while_there_is_room(self, chunks: Chunks) -> AsyncIterator[bytes]:
        """On the host. What the workspace has been sent may not have reached that disk yet."""
        size, spare = 0, spare_bytes(self.folder)
        async for chunk in chunks:
            if (size := size + len(chunk)) > max(spare, 0):
                raise LimitReached(f"{NO_ROOM}.")
            yield chunk

    @asynccontextmanager
    async def within(self, seconds: float) -> AsyncIterator[None]:
        """A deadline that a pause puts off."""
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def expire() -> None:
            nonlocal timer
            if (left_s := seconds - self.pauses.since_s()) > 0:
                timer = loop.call_later(left_s, expire)
            else:
                deadline.reschedule(0)

        timer = loop.call_later(seconds, expire)
        try:
            async with asyncio.timeout(None) as deadline:
                yield
        except TimeoutError:
            if not deadline.expired():
                raise
            raise TimedOut(f"The workspace did not answer within {seconds:g} s.") from None
        finally:
            timer.cancel()


def checked(kind: type[R], answer: Mapping[str, Any]) -> R:
    try:
        return kind.model_validate(answer)
    except ValidationError:
        raise Garbled from None
