"""Erases the workspace of a session that is deleted, and ends those that no session needs."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from stayline.config.log import log
from stayline.config.settings import WorkspaceSettings
from stayline.engine.base.clock import Clock
from stayline.engine.base.peers import Peers
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.base.workspace_address import Address
from stayline.engine.journal.reader import Reader
from stayline.engine.placement import erasures
from stayline.engine.placement.node import LocalNode
from stayline.engine.placement.placement import Placement
from stayline.engine.placement.ref import NodeLost, WorkspaceRef
from stayline.engine.session.runner import Session
from stayline.engine.workspaces.api import as_request
from stayline.net.peer_channel import reachable
from stayline.protocol.errors import StaylineError, Unavailable, Unreadable
from stayline.protocol.views import ACTIVE
from stayline.store.sessions import Store
from stayline.workspace.lifecycle import sync_failed

REAP_EVERY_S = 60
_LOOK_EVERY_S = 1


class WorkspaceCleanup:
    def __init__(
        self,
        *,
        settings: WorkspaceSettings,
        placement: Placement,
        node: LocalNode,
        reader: Reader,
        store: Store,
        peers: Peers,
        clock: Clock,
        tasks: BackgroundTasks,
    ) -> None:
        self._settings, self._placement, self._node = settings, placement, node
        self._reader, self._store, self._peers = reader, store, peers
        self._clock, self._tasks = clock, tasks

    @asynccontextmanager
    async def deleting(self, session: Session, sync_context: bool | None) -> AsyncIterator[None]:
        """Syncs, then erases the workspace once the block has deleted its session."""
        state = session.state
        if not state.spec.workspace:
            yield
            return
        ref = self._placement.at(Address(session.claim.project, state.id, state.node))
        with session.workspace.closed_to_calls(), as_request("delete", state.id):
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
        await asyncio.shield(self._tasks.spawn(_erase(ref)))

    @asynccontextmanager
    async def deleting_unreadable(self, project: str, session_id: str) -> AsyncIterator[None]:
        """Like `deleting`, with no sync. If its node is not known either, this one is tried."""
        try:
            node = await self._reader.node(project, session_id)
        except Unreadable:
            node = self._node.name if self._node.has_workspaces() else ""
        if not node:
            yield
            return
        ref = self._placement.at(Address(project, session_id, node))
        await self._intend_to_erase(ref, node, session_id)
        yield
        await asyncio.shield(self._tasks.spawn(_erase(ref)))

    async def _intend_to_erase(self, ref: WorkspaceRef, node: str, session_id: str) -> None:
        try:
            await ref.erase(now=False)
        except NodeLost:
            await erasures.note(self._store, node, session_id, self._clock.now_ms())

    async def keep(self) -> None:
        """Takes up what an earlier server left, and from then on reaps orphans."""
        settings = self._settings
        if not self._node.has_folder:
            return
        # A load balancer may bring the visitors to any node's links here.
        fronted = settings.enabled and settings.links.port and sys.platform == "linux"
        while not (self._node.has_workspaces() or (fronted and reachable(self._peers.name))):  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_EVERY_S)
        manager = self._node.manager()
        await asyncio.gather(manager.links.join(), self._reap(), manager.contexts.keep_expiring())

    async def _reap(self) -> None:
        store, manager = self._store, self._node.manager()

        async def is_active(session_id: str) -> bool | None:
            status = await store.status(session_id)
            return status and status in ACTIVE

        while True:
            try:
                await erasures.collect(store, self._node.name, manager)
            except (StaylineError, OSError) as error:
                log.warning(f"Deleted workspaces could not be looked up: {error}")
            try:
                await manager.reap(is_active)
            except Exception:
                log.exception("Workspaces could not be reaped")
            await asyncio.sleep(REAP_EVERY_S)


async def _erase(ref: WorkspaceRef) -> None:
    with suppress(NodeLost):  # The node has been told, and does it when it is back.
        await ref.erase(now=True)
