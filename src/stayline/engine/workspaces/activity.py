"""What a workspace's user has to do with its session: be let in, and count as activity.

The work itself never passes through the session's owner, so it goes on if the session moves.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager, suppress

from stayline.engine.base import peer_messages as messages
from stayline.engine.base.peers import Exchange, Peers
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.base.workspace_address import Address
from stayline.engine.cluster.routing import Router
from stayline.engine.placement.streams import beside
from stayline.engine.session.runner import Session
from stayline.protocol.errors import NotFound, StaylineError, Unavailable

Moves = Callable[[], Awaitable[object]]
"""Ends, one way or another, when the session leaves its owner."""
_FOLLOW_S = 0.3  # Its caller is to have the first pick of a session that moves.


class WorkspaceActivity:
    def __init__(self, *, router: Router, peers: Peers, tasks: BackgroundTasks) -> None:
        self._router, self._peers, self._tasks = router, peers, tasks
        peers.on(messages.EnterWorkspace, self._on_enter)

    @asynccontextmanager
    async def at(self, project: str, session_id: str) -> AsyncIterator[Address]:
        """The running workspace. Until the block ends, its session is not idle."""

        async def follow(moves: Moves) -> None:
            with suppress(NotFound):
                while True:
                    with suppress(StaylineError):
                        await moves()
                    held.close()
                    await asyncio.sleep(_FOLLOW_S)
                    with suppress(Unavailable):
                        _, moves = await self._enter(project, session_id, held, admitted=True)

        with ExitStack() as held:
            address, moves = await self._enter(project, session_id, held, admitted=False)
            following = self._tasks.spawn(follow(moves))
            try:
                yield address
            finally:
                following.cancel()

    async def _enter(
        self, project: str, session_id: str, held: ExitStack, *, admitted: bool
    ) -> tuple[Address, Moves]:
        async def here(session: Session) -> tuple[Address, Moves]:
            with ExitStack() as ours:
                address = session.workspace.address
                ours.enter_context(session.workspace.occupied())
                if not admitted:
                    await session.workspace.admit()
                held.push(ours.pop_all())
                return address, session.gone.wait

        async def there(owner: str) -> tuple[Address, Moves]:
            request = messages.EnterWorkspace(
                project=project, session_id=session_id, admitted=admitted
            )
            with ExitStack() as ours:
                asking = ours.enter_context(await self._peers.begin(owner, request))
                entered = await asking.answer()
                held.push(ours.pop_all())
                return entered.address, asking.receive

        return await self._router.route(project, session_id, here, there)

    async def _on_enter(self, request: messages.EnterWorkspace, exchange: Exchange) -> None:
        session = await self._router.ours(request.project, request.session_id)
        address = session.workspace.address
        with session.workspace.occupied():
            if not request.admitted:
                await session.workspace.admit()
            exchange.send(messages.Entered(address=address))
            await beside(session.gone.wait(), exchange.receive())
