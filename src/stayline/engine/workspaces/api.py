"""The waist for workspaces: operations, and streams of bytes. Who may do what is checked here."""

import asyncio
import re
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from typing import Any, Literal, assert_never, cast

from stayline.config.log import log
from stayline.core.journal.state import State
from stayline.engine.runtime import Runtime
from stayline.engine.session.runner import Session
from stayline.engine.workspaces.activity import WorkspaceActivity
from stayline.engine.workspaces.page_tasks import as_task
from stayline.engine.workspaces.placement import erasures
from stayline.engine.workspaces.placement.ref import Address, Launched, NodeLost, WorkspaceRef
from stayline.engine.workspaces.task_api import TaskApi
from stayline.net.peer_channel import reachable
from stayline.protocol.errors import (
    InvalidRequest,
    NotFound,
    StaylineError,
    Unavailable,
    Unreadable,
    Unsupported,
    WrongState,
)
from stayline.protocol.operations import fs
from stayline.protocol.operations.base import Operation, R, new_request_id
from stayline.protocol.operations.browser import Snapshot
from stayline.protocol.operations.browser_operator import ByModel
from stayline.protocol.places import (
    Chunks,
    ContextFile,
    Destination,
    Download,
    Replay,
    ShownFile,
    Source,
    WorkspaceFile,
)
from stayline.protocol.principal import Principal
from stayline.protocol.views import ACTIVE
from stayline.protocol.workspace import WorkspaceInfo
from stayline.store.sessions import no_such
from stayline.workspace import networks
from stayline.workspace.lifecycle import sync_failed
from stayline.workspace.links.tokens import Grant, run_of
from stayline.workspace.links.visits import Streams
from stayline.workspace.services import tools

REAP_EVERY_S = 60
_LOOK_EVERY_S = 1


class Workspaces:
    def __init__(
        self, runtime: Runtime, activity: WorkspaceActivity, tasks: TaskApi, own_url: str | None
    ) -> None:
        self._tasks = tasks
        self._runtime, self._activity, self._own_url = runtime, activity, own_url

    async def call(
        self, principal: Principal, session_id: str | None, operation: Operation[R]
    ) -> R:
        principal.require_control()
        with _request(operation.op, session_id) as stamp:
            if operation.op == "contexts.create":
                await self._runtime.check_shared("contexts")
            if not (session_id and operation.needs_session):
                result = await self._runtime.keeper().call(principal.project, operation)
                return result.model_copy(update=stamp)
            if operation.op.startswith("tasks."):
                result = await self._tasks.call(principal, session_id, operation)
                return result.model_copy(update=stamp)
            if isinstance(operation, ByModel):
                page = await self.call(principal, session_id, Snapshot(tab=operation.tab))
                started = await self._tasks.call(principal, session_id, *as_task(operation, page))
                return cast(R, started.model_copy(update=stamp))
            async with self._entered(principal.project, session_id, principal.key_id) as ref:
                result, kept = await ref.call(operation, show=isinstance(operation, fs.Show))
                await self._activity.announce(principal.project, session_id, kept)
                return result.model_copy(update=stamp)

    async def upload(self, principal: Principal, to: Destination, chunks: Chunks) -> fs.FileInfo:
        principal.require_control()
        with _request("upload", getattr(to, "session_id", None)) as stamp:
            if isinstance(to, ContextFile):
                await self._runtime.check_shared("contexts")
                info = await self._runtime.keeper().contexts.upload(principal.project, to, chunks)
            else:
                _check(to)
                async with self._entered(principal.project, to.session_id) as ref:
                    info = await ref.upload(to, chunks)
            return info.model_copy(update=stamp)

    @asynccontextmanager
    async def download(self, principal: Principal, source: Source) -> AsyncIterator[Download]:
        if not (isinstance(source, ShownFile) and principal.session_id == source.session_id):
            principal.require_control()
        project = principal.project
        async with AsyncExitStack() as held:
            hold = held.enter_async_context
            with _request("download", getattr(source, "session_id", None)):
                match source:
                    case WorkspaceFile():
                        _check(source)
                        ref = await hold(self._entered(project, source.session_id))
                        found = await hold(ref.download(source))
                    case ContextFile():
                        found = await self._runtime.keeper().contexts.download(project, source)
                    case ShownFile() | Replay():
                        ref = await self._ref_to(project, source.session_id)
                        found = await hold(ref.download(source))
                    case _:
                        assert_never(source)
                async with aclosing(found.chunks):
                    yield found

    @asynccontextmanager
    async def connect(self, grant: Grant) -> AsyncIterator[Streams]:
        """For a visitor to a link."""
        session_id, over = grant.session_id, WrongState("That run of the workspace has ended.")
        async with AsyncExitStack() as held:
            try:
                if not (project := await self._runtime.store.project(session_id)):
                    raise over
                # Before entering, or a dead link would keep a later run from going idle.
                launched = await (await self._ref_to(project, session_id)).launched()
                key_ids = self._runtime.keys.standing_in(project)
                runs = {run_of(launched[0], each): each for each in key_ids} if launched else {}
                if not (launched and grant.run in runs):
                    raise over
                ref = await held.enter_async_context(self._entered(project, session_id))
            except NotFound:
                raise over from None
            streams = await held.enter_async_context(ref.connect(grant.port, launched[0]))
            with self._runtime.keys.watching(runs[grant.run], streams[1].transport.abort):
                yield streams

    async def info(self, principal: Principal, state: State) -> WorkspaceInfo | None:
        project = principal.project
        if not (spec := state.spec.workspace):
            return None
        launched: Launched | None = None
        shown: Literal["running", "paused", "stopped", "unreachable"] = "unreachable"
        with suppress(NodeLost):
            launched = await self._runtime.placement.at(
                Address(project, state.id, state.node)
            ).launched()
            shown = (
                "stopped" if not launched else "paused" if state.status == "paused" else "running"
            )
        url = self._own_url and f"{self._own_url}/api/v1/sessions/{state.id}"
        return WorkspaceInfo(
            state=shown,
            image=spec.image or self._runtime.config.workspace.image,
            instance_id=launched[0] if launched else None,
            enforced=launched[1] if launched else None,
            allow_hosts=spec.allow_hosts,
            contexts=[binding.name for binding in spec.contexts],
            tools=tools.chosen(spec.tools) if state.spec.conversation else [],
            resource_url=launched and await self._live_view(state.id, launched[0], principal),
            mcp_url=url and f"{url}/mcp",
            api_url=url and f"{url}/workspace",
            vpc_id=networks.id_of(project, spec.network) if spec.network else "",
            vpc_ip=networks.address_of(state.id) if spec.network else "",
            enable_browser_replay=spec.enable_browser_replay,
            request_id=new_request_id(),
        )

    @asynccontextmanager
    async def deleting(self, session: Session, sync_context: bool | None) -> AsyncIterator[None]:
        """Syncs, then erases the workspace once the block has deleted its session."""
        runtime, state = self._runtime, session.state
        if not state.spec.workspace:
            yield
            return
        ref = runtime.placement.at(Address(session.claim.project, state.id, state.node))
        with session.workspace.closed_to_calls(), _request("delete", state.id):
            if sync_context is not False and session.workspace.may_hold_changes:
                await session.workspace.settled()
                try:
                    await session.workspace.take("sync")
                except NodeLost as error:
                    if state.status != "idle":
                        raise sync_failed(error) from None
                with suppress(Unavailable):  # So that the sync's warnings reach its clients.
                    await session.stored()
            await self._intend_to_erase(ref, state.node, state.id)
            yield
        await asyncio.shield(runtime.tasks.spawn(_erase(ref)))

    @asynccontextmanager
    async def deleting_unreadable(self, project: str, session_id: str) -> AsyncIterator[None]:
        """Like `deleting`, with no sync. If its node is not known either, this one is tried."""
        runtime = self._runtime
        try:
            node = await runtime.reader.node(project, session_id)
        except Unreadable:
            node = runtime.node if runtime.has_workspaces() else ""
        if not node:
            yield
            return
        ref = runtime.placement.at(Address(project, session_id, node))
        await self._intend_to_erase(ref, node, session_id)
        yield
        await asyncio.shield(runtime.tasks.spawn(_erase(ref)))

    async def _intend_to_erase(self, ref: WorkspaceRef, node: str, session_id: str) -> None:
        try:
            await ref.erase(now=False)
        except NodeLost:
            await erasures.note(self._runtime.store, node, session_id, self._runtime.clock.now_ms())

    async def keep(self) -> None:
        """Takes up what an earlier server left, and from then on reaps orphans."""
        runtime, settings = self._runtime, self._runtime.config.workspace
        if not runtime.around:
            return
        # A load balancer may bring the visitors to any node's links here.
        fronted = settings.enabled and settings.links.port and sys.platform == "linux"
        while not (runtime.has_workspaces() or (fronted and reachable(runtime.peers.name))):  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_EVERY_S)
        await asyncio.gather(runtime.keeper().links.join(), self._reap())

    async def _live_view(self, session_id: str, instance_id: str, who: Principal) -> str | None:
        with suppress(Unsupported):  # This node can have no workspaces, and so serves no links.
            run = run_of(instance_id, await self._runtime.key_behind(who.key_id, session_id))
            return await self._runtime.keeper().links.resource_url(session_id, run)
        return None

    async def _reap(self) -> None:
        store, keeper = self._runtime.store, self._runtime.keeper()

        async def is_active(session_id: str) -> bool | None:
            status = await store.status(session_id)
            return status and status in ACTIVE

        while True:
            try:
                await erasures.collect(store, self._runtime.node, keeper)
            except (StaylineError, OSError) as error:
                log.warning(f"Deleted workspaces could not be looked up: {error}")
            try:
                await keeper.reap(is_active)
            except Exception:
                log.exception("Workspaces could not be reaped")
            await asyncio.sleep(REAP_EVERY_S)

    @asynccontextmanager
    async def _entered(
        self, project: str, session_id: str, key_id: str = ""
    ) -> AsyncIterator[WorkspaceRef]:
        async with self._activity.at(project, session_id) as address:
            yield self._runtime.placement.at(replace(address, key_id=key_id))

    async def _ref_to(self, project: str, session_id: str) -> WorkspaceRef:
        """In any state, and without a word to the session's owner."""
        if not re.fullmatch(r"ses_\w+", session_id):
            raise no_such(session_id)
        node = await self._runtime.reader.node(project, session_id)
        return self._runtime.placement.at(Address(project, session_id, node))


async def _erase(ref: WorkspaceRef) -> None:
    with suppress(NodeLost):  # The node has been told, and does it when it is back.
        await ref.erase(now=True)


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
