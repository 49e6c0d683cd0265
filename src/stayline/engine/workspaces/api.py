"""A client's operations on a workspace, and its streams of bytes."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from typing import Any, Literal, assert_never, cast

from stayline.config.log import log
from stayline.config.settings import WorkspaceSettings
from stayline.core import State, inputs
from stayline.engine.auth.api_keys import KeyRing
from stayline.engine.base.workspace_address import Address
from stayline.engine.cluster.routing import Router
from stayline.engine.journal.reader import Reader
from stayline.engine.ops.shared_blobs import SharedBlobs
from stayline.engine.placement.node import LocalNode
from stayline.engine.placement.placement import Placement
from stayline.engine.placement.ref import Launched, NodeLost, WorkspaceRef
from stayline.engine.workspaces.activity import WorkspaceActivity
from stayline.engine.workspaces.page_tasks import as_task
from stayline.engine.workspaces.task_api import TaskApi
from stayline.protocol.errors import (
    InvalidRequest,
    NotFound,
    StaylineError,
    Unsupported,
    WrongState,
)
from stayline.protocol.operations import context, fs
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
from stayline.protocol.workspace import WorkspaceInfo
from stayline.store.sessions import Store, no_such
from stayline.workspace import networks
from stayline.workspace.links.tokens import Grant, run_of
from stayline.workspace.links.visits import Streams
from stayline.workspace.services import tools


class Workspaces:
    def __init__(
        self,
        *,
        settings: WorkspaceSettings,
        own_url: str | None,
        activity: WorkspaceActivity,
        task_api: TaskApi,
        router: Router,
        placement: Placement,
        node: LocalNode,
        blobs: SharedBlobs,
        keys: KeyRing,
        reader: Reader,
        store: Store,
    ) -> None:
        self._settings, self._own_url = settings, own_url
        self._activity, self._task_api, self._router = activity, task_api, router
        self._placement, self._node, self._blobs = placement, node, blobs
        self._keys, self._reader, self._store = keys, reader, store

    async def call(
        self, principal: Principal, session_id: str | None, operation: Operation[R]
    ) -> R:
        with as_request(operation.op, session_id) as stamp:
            if operation.op in ("contexts.create", "context.bind"):
                await self._blobs.check("contexts")
            if not (session_id and operation.needs_session):
                result = await self._node.manager().call(principal.project, operation)
                return result.model_copy(update=stamp)
            if operation.op.startswith("tasks."):
                result = await self._task_api.call(principal, session_id, operation)
                return result.model_copy(update=stamp)
            if isinstance(operation, ByModel):
                page = await self.call(principal, session_id, Snapshot(tab=operation.tab))
                started = await self._task_api.call(
                    principal, session_id, *as_task(operation, page)
                )
                return cast(R, started.model_copy(update=stamp))
            async with self._entered(principal.project, session_id, principal.key_id) as ref:
                result, kept = await ref.call(operation, show=isinstance(operation, fs.Show))
                await self._router.announce(
                    principal.project, session_id, [*kept, *_bound_by(operation)]
                )
                return result.model_copy(update=stamp)

    async def on_tasks(self, project: str, session_id: str, operation: Operation[R]) -> R:
        """For a tool in the workspace that starts or follows a task."""
        return await self._task_api.call(Principal("client", project), session_id, operation)

    async def upload(self, principal: Principal, to: Destination, chunks: Chunks) -> fs.FileInfo:
        with as_request("upload", getattr(to, "session_id", None)) as stamp:
            if isinstance(to, ContextFile):
                await self._blobs.check("contexts")
                info = await self._node.manager().contexts.upload(principal.project, to, chunks)
            else:
                _check(to)
                async with self._entered(principal.project, to.session_id) as ref:
                    info = await ref.upload(to, chunks)
            return info.model_copy(update=stamp)

    @asynccontextmanager
    async def download(self, principal: Principal, source: Source) -> AsyncIterator[Download]:
        project = principal.project
        async with AsyncExitStack() as held:
            hold = held.enter_async_context
            with as_request("download", getattr(source, "session_id", None)):
                match source:
                    case WorkspaceFile():
                        _check(source)
                        ref = await hold(self._entered(project, source.session_id))
                        found = await hold(ref.download(source))
                    case ContextFile():
                        found = await self._node.manager().contexts.download(project, source)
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
                if not (project := await self._store.project(session_id)):
                    raise over
                # Before entering, or a dead link would keep a later run from going idle.
                launched = await (await self._ref_to(project, session_id)).launched()
                key_ids = self._keys.standing_in(project)
                runs = {run_of(launched[0], each): each for each in key_ids} if launched else {}
                if not (launched and grant.run in runs):
                    raise over
                ref = await held.enter_async_context(self._entered(project, session_id))
            except NotFound:
                raise over from None
            streams = await held.enter_async_context(ref.connect(grant.port, launched[0]))
            with self._keys.watching(runs[grant.run], streams[1].transport.abort):
                yield streams

    async def info(self, principal: Principal, state: State) -> WorkspaceInfo | None:
        project = principal.project
        if not (spec := state.spec.workspace):
            return None
        launched: Launched | None = None
        shown: Literal["running", "paused", "stopped", "unreachable"] = "unreachable"
        with suppress(NodeLost):
            launched = await self._placement.at(Address(project, state.id, state.node)).launched()
            shown = (
                "stopped" if not launched else "paused" if state.status == "paused" else "running"
            )
        url = self._own_url and f"{self._own_url}/api/v1/sessions/{state.id}"
        return WorkspaceInfo(
            state=shown,
            image=spec.image or self._settings.image,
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

    async def _live_view(self, session_id: str, instance_id: str, who: Principal) -> str | None:
        with suppress(Unsupported):  # This node can have no workspaces, and so serves no links.
            run = run_of(instance_id, await self._node.key_behind(who.key_id, session_id))
            return await self._node.manager().links.resource_url(session_id, run)
        return None

    @asynccontextmanager
    async def _entered(
        self, project: str, session_id: str, key_id: str = ""
    ) -> AsyncIterator[WorkspaceRef]:
        async with self._activity.at(project, session_id) as address:
            yield self._placement.at(replace(address, key_id=key_id))

    async def _ref_to(self, project: str, session_id: str) -> WorkspaceRef:
        """In any state, and without a word to the session's owner."""
        if not re.fullmatch(r"ses_\w+", session_id):
            raise no_such(session_id)
        node = await self._reader.node(project, session_id)
        return self._placement.at(Address(project, session_id, node))


def _bound_by(operation: Operation[Any]) -> list[inputs.ContextsBound]:
    if not (isinstance(operation, context.Bind) and operation.contexts):
        return []
    return [inputs.ContextsBound([b.model_dump(exclude_defaults=True) for b in operation.contexts])]


def _check(place: WorkspaceFile) -> None:
    if not place.path or "\0" in place.path:
        raise InvalidRequest("path must not be empty, or hold a NUL character.")
    if not 0 <= (place.mode or 0) <= 0o777:
        raise InvalidRequest("mode must be permissions, such as 0o755.")


@contextmanager
def as_request(what: str, session_id: str | None) -> Iterator[dict[str, Any]]:
    """Gives the request an id, which its result or its error carries."""
    request_id = new_request_id()
    try:
        yield {"request_id": request_id}
    except StaylineError as error:
        error.request_id = request_id
        log.info(f"{what} failed", code=error.code, request=request_id, session=session_id)
        raise
