"""This worker's life: joining the others, its background jobs, and leaving with no call lost."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from stayline.engine.base.peers import Peers
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.cluster.ownership import Closing, Ownership
from stayline.engine.cluster.routing import Router
from stayline.engine.media.turn_scorer import TurnScorer
from stayline.engine.ops.observer import Observer
from stayline.engine.ops.recordings import Recordings
from stayline.engine.ops.webhooks import Webhooks
from stayline.engine.placement.node import LocalNode
from stayline.engine.placement.placement import Placement
from stayline.engine.session.commands import CommandHandler
from stayline.engine.session.runner import Session
from stayline.engine.session.running_tools import RunningTools
from stayline.net.outbound import Outbound
from stayline.protocol import commands
from stayline.protocol.errors import StaylineError
from stayline.protocol.principal import Principal
from stayline.store.sessions import Store

Job = Callable[[], Coroutine[Any, Any, None]]


class Worker:
    def __init__(
        self,
        *,
        jobs: Sequence[Job],
        owned: Ownership,
        router: Router,
        handler: CommandHandler,
        running_tools: RunningTools,
        placement: Placement,
        node: LocalNode,
        peers: Peers,
        recordings: Recordings,
        webhooks: Webhooks,
        observer: Observer,
        scorer: TurnScorer,
        outbound: Outbound,
        store: Store,
        tasks: BackgroundTasks,
    ) -> None:
        self._jobs, self._owned, self._router, self._handler = jobs, owned, router, handler
        self._running_tools, self._placement, self._node = running_tools, placement, node
        self._peers, self._recordings, self._webhooks = peers, recordings, webhooks
        self._observer, self._outbound, self._store, self._tasks = observer, outbound, store, tasks
        self._scorer = scorer
        self._running_jobs: list[asyncio.Task[None]] = []

    async def join_peers(self) -> None:
        await self._peers.listen()

    def start_jobs(self, *, resume: bool) -> None:
        leases = self._owned.keep_leases(self._router, resume=resume)
        self._running_jobs = list(map(self._tasks.spawn, [leases, *(job() for job in self._jobs)]))

    async def check_ready(self) -> None:
        if self._owned.closing:
            raise Closing
        await self._store.check()

    async def drain(self, timeout: float) -> None:
        self._owned.stop_taking()
        self._node.retire()
        self._router.drop_relays()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while True:
                    await self._owned.hand_over_in_turn()
                    if not (list(self._owned) or self._node.busy or self._running_tools.awaited):
                        return
                    await asyncio.sleep(0.05)

    async def let_go(self, *, stop_sessions: bool) -> None:
        self._owned.stop_taking()
        self._placement.let_go()
        for job in self._running_jobs:
            job.cancel()
        await asyncio.gather(*(self._let_go(session, stop_sessions) for session in self._owned))

    async def close(self, *, stop_sessions: bool) -> None:
        await self.let_go(stop_sessions=stop_sessions)
        await self._peers.close()
        await self._node.close()
        await self._recordings.settled()
        await asyncio.gather(self._tasks.close(grace=2), self._webhooks.close())
        await self._observer.close()
        self._scorer.close()
        await self._outbound.close()
        await self._store.close()

    async def _let_go(self, session: Session, stop: bool) -> None:
        with suppress(StaylineError, TimeoutError):
            async with asyncio.timeout(5):
                if stop and session.state.status != "paused":
                    await self._handler.handle(session, Principal("operator"), commands.Stop())
        await self._owned.hand_over(session)
