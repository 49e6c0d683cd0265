"""The waist for workspaces: operations, and streams of bytes. Who may do what is checked here."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, assert_never

from stayline.config.log import log
from stayline.core.state import State
from stayline.engine.ownership import Ownership
from stayline.engine.routing import Router
from stayline.engine.runtime import Runtime
from stayline.engine.session import Session
from stayline.engine.workplace import SHOWN
from stayline.protocol.errors import InvalidRequest, NotFound, StaylineError
from stayline.protocol.operations import fs
from stayline.protocol.operations.base import Operation, R, new_request_id
from stayline.protocol.places import (
    CHUNK_BYTES,
    Chunks,
    ContextFile,
    Destination,
    Download,
    ShownFile,
    Source,
    WorkspaceFile,
)
from stayline.protocol.principal import Principal
from stayline.protocol.views import ACTIVE
from stayline.protocol.workspace import WorkspaceInfo
from stayline.workspace.box import Box
from stayline.workspace.services import tools

_REAP_EVERY_S = 60


class Workspaces:
    def __init__(
        self, runtime: Runtime, owned: Ownership, router: Router, own_url: str | None
    ) -> None:
        self._runtime, self._owned, self._own_url = runtime, owned, own_url
        self._router = router

    async def call(
        self, principal: Principal, session_id: str | None, operation: Operation[R]
    ) -> R:
        principal.require_control()
        with _request(operation.op, session_id) as stamp:
            if not (session_id and operation.needs_session):
                result = await self._runtime.keeper().call(principal.project, operation)
                return result.model_copy(update=stamp)
            async with (
                self._owned.take(principal.project, session_id, None) as session,
                session.workplace.entered() as box,
            ):
                result = await box.call(operation)
                if isinstance(operation, fs.Show):
                    await session.workplace.show([await tools.fetch(box, *result.exhibits())])
                    await session.stored()
                return result.model_copy(update=stamp)

    async def upload(self, principal: Principal, to: Destination, chunks: Chunks) -> fs.FileInfo:
        principal.require_control()
        with _request("upload", getattr(to, "session_id", None)) as stamp:
            if isinstance(to, ContextFile):
                info = await self._runtime.keeper().contexts.upload(principal.project, to, chunks)
            else:
                _check(to)
                async with self.enter(principal.project, to.session_id) as box:
                    info = await box.upload(to.path, chunks, append=to.append, mode=to.mode)
            return info.model_copy(update=stamp)

    @asynccontextmanager
    async def download(self, principal: Principal, source: Source) -> AsyncIterator[Download]:
        if not (isinstance(source, ShownFile) and principal.session_id == source.session_id):
            principal.require_control()
        async with AsyncExitStack() as held:
            with _request("download", getattr(source, "session_id", None)):
                match source:
                    case WorkspaceFile():
                        _check(source)
                        entering = self.enter(principal.project, source.session_id)
                        found = await (await held.enter_async_context(entering)).download(
                            source.path
                        )
                    case ContextFile():
                        contexts = self._runtime.keeper().contexts
                        found = await contexts.download(principal.project, source)
                    case ShownFile():
                        found = await self._shown(principal.project, source)
                    case _:
                        assert_never(source)
                async with aclosing(found.chunks):
                    yield found

    @asynccontextmanager
    async def enter(self, project: str, session_id: str) -> AsyncIterator[Box]:
        async with (
            self._owned.take(project, session_id, None) as session,
            session.workplace.entered() as box,
        ):
            yield box

    def info(self, state: State) -> WorkspaceInfo | None:
        if not (spec := state.spec.workspace):
            return None
        keeper = self._runtime.keeper()
        instance = keeper.launcher.find(keeper.folder_of(state.id))
        instance = instance if instance and instance.alive() else None
        url = self._own_url and f"{self._own_url}/api/v1/sessions/{state.id}"
        return WorkspaceInfo(
            state="stopped"
            if not instance
            else "paused"
            if state.status == "paused"
            else "running",
            image=spec.image or keeper.settings.image,
            instance_id=instance.id if instance else None,
            enforced=instance.enforced if instance else None,
            allow_hosts=spec.allow_hosts,
            contexts=[binding.name for binding in spec.contexts],
            tools=tools.chosen(spec.tools) if state.spec.conversation else [],
            mcp_url=url and f"{url}/mcp",
            api_url=url and f"{url}/workspace",
            request_id=new_request_id(),
        )

    @asynccontextmanager
    async def deleting(self, session: Session, sync_context: bool | None) -> AsyncIterator[None]:
        """Syncs, then erases the workspace once the block has deleted its session."""
        session_id = session.claim.session_id
        if not (session.state.spec.workspace and self._folder(session_id).exists()):
            yield
            return
        keeper = self._runtime.keeper()
        if sync_context is not False:
            await session.workplace.settled()
            with _request("delete", session_id):
                await session.workplace.lifecycle.sync_for_delete(
                    only_if_failed=not sync_context, paused=session.state.status == "paused"
                )
        keeper.intend_to_erase(session_id)
        yield
        await asyncio.shield(self._runtime.tasks.spawn(keeper.erase(session_id)))

    async def keep(self) -> None:
        """Takes up what an earlier server left, and from then on reaps orphans."""

        async def is_active(session_id: str) -> bool | None:
            status = await self._runtime.store.status(session_id)
            return status and status in ACTIVE

        if self._runtime.has_workspaces():
            await self._runtime.keeper().links.reopen()
        while True:
            if self._runtime.has_workspaces():
                await self._runtime.keeper().reap(is_active)
            await asyncio.sleep(_REAP_EVERY_S)

    def _folder(self, session_id: str) -> Path:
        if not re.fullmatch(r"ses_\w+", session_id):
            raise NotFound(f"There is no session '{session_id}'.")
        return self._runtime.keeper().folder_of(session_id)

    async def _shown(self, project: str, source: ShownFile) -> Download:
        await self._runtime.store.rows(project, source.session_id, limit=0)
        path = self._folder(source.session_id) / SHOWN / source.file_id
        if not (re.fullmatch(r"file_\w{1,64}", source.file_id) and path.is_file()):
            raise NotFound(f"This session has shown no file '{source.file_id}'.")

        async def chunks() -> AsyncGenerator[bytes, None]:
            with path.open("rb") as file:
                while chunk := file.read(CHUNK_BYTES):
                    yield chunk

        return Download(path.stat().st_size, chunks())


def _check(place: WorkspaceFile) -> None:
    if not place.path or "\0" in place.path:
        raise InvalidRequest("path must not be empty, or hold a NUL character.")
    if not 0 <= (place.mode or 0) <= 0o777:
        raise InvalidRequest("mode must be permissions, such as 0o755.")


@contextmanager
def _request(what: str, session_id: str | None) -> Iterator[dict[str, Any]]:
    """Gives the request an id, which its result or its error carries."""
    request_id = new_request_id()
    try:
        yield {"request_id": request_id}
    except StaylineError as error:
        error.request_id = request_id
        log.info(f"{what} failed", code=error.code, request=request_id, session=session_id)
        raise
