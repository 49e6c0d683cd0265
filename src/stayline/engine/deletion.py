"""Erases a session, on the worker that owns it."""

from stayline.engine.base import peer_messages as messages
from stayline.engine.base.peers import Exchange, Peers
from stayline.engine.cluster.routing import Router
from stayline.engine.ops.recordings import Recordings
from stayline.engine.ops.webhooks import Webhooks
from stayline.engine.session.runner import Session
from stayline.engine.workspaces.cleanup import WorkspaceCleanup
from stayline.protocol import events
from stayline.protocol.errors import NotFound, Unreadable
from stayline.protocol.views import ACTIVE
from stayline.store.sessions import Store


class Deletion:
    def __init__(
        self,
        *,
        router: Router,
        workspaces: WorkspaceCleanup,
        recordings: Recordings,
        webhooks: Webhooks,
        store: Store,
        peers: Peers,
    ) -> None:
        self._router, self._workspaces, self._recordings = router, workspaces, recordings
        self._webhooks, self._store, self._peers = webhooks, store, peers
        peers.on(messages.Delete, self._on_delete)

    async def delete(
        self, project: str, session_id: str, sync_context: bool | None, before_ms: int | None = None
    ) -> None:
        """With `before_ms`, only if it has not been active since then."""
        request = messages.Delete(
            project=project, session_id=session_id, sync_context=sync_context, before_ms=before_ms
        )

        async def there(owner: str) -> None:
            await self._peers.ask(owner, request)

        try:
            await self._router.route(
                project,
                session_id,
                lambda session: self._delete(session, sync_context, before_ms),
                there,
            )
        except Unreadable:
            if sync_context:
                raise
            async with self._workspaces.deleting_unreadable(project, session_id):
                await self._recordings.erase(session_id)
                await self._store.delete(project, session_id)

    async def _delete(
        self, session: Session, sync_context: bool | None, before_ms: int | None
    ) -> None:
        project, session_id = session.claim.project, session.claim.session_id
        recordings, state = self._recordings, session.state
        ended_at_ms = state.stopped_at_ms or state.created_at_ms
        if before_ms is not None and (state.status in ACTIVE or ended_at_ms >= before_ms):
            return
        async with self._workspaces.deleting(session, sync_context):
            if state.recorded:  # First, so that the session stays if this fails.
                await recordings.erase(session_id)
            webhooks, active = self._webhooks, state.status in ACTIVE
            notes = webhooks.notes_for_delete(session.claim) if active else []
            await self._store.delete(project, session_id, notes)
            session.abandon(NotFound("The session was deleted."), events.Closed(reason="deleted"))
        if state.recorded:
            await recordings.erase(session_id)

    async def _on_delete(self, request: messages.Delete, exchange: Exchange) -> None:
        with (session := await self._router.ours(request.project, request.session_id)).held():
            await self._delete(session, request.sync_context, request.before_ms)
