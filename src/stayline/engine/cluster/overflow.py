"""Passes a new call from a worker that is full to another of its node, if one has room."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from stayline.engine.base.capacity import Capacity
from stayline.engine.base.clock import Clock
from stayline.engine.base.peers import Json, Peers
from stayline.engine.cluster.ownership import Ownership
from stayline.net.peer_channel import Channel
from stayline.protocol.errors import Overloaded, Unavailable
from stayline.store.sessions import Store


class Overflow:
    """For a dialect whose clients do not try again by themselves."""

    def __init__(
        self,
        *,
        capacity: Capacity,
        owned: Ownership,
        peers: Peers,
        store: Store,
        node: str,
        clock: Clock,
    ) -> None:
        self._capacity, self._owned, self._peers = capacity, owned, peers
        self._store, self._node, self._clock = store, node, clock

    @property
    def full(self) -> bool:
        try:
            self._capacity.check()
        except Overloaded:
            return True
        return False

    def accept(self, kind: str, take: Callable[[Json], Awaitable[Json]]) -> None:
        async def handle(body: Json, channel: Channel) -> Json:
            if self.full or self._owned.closing:
                raise Overloaded("That worker is full too, or is shutting down.")
            return await take(body)

        self._peers.handlers[kind] = handle

    async def pass_on(self, kind: str, body: Json) -> Json | None:
        """The answer of the worker that took it. One that died meanwhile may have begun to."""
        with suppress(Unavailable):
            for worker in await self._store.workers(self._node, self._clock.now_ms()):
                if worker != self._peers.name:
                    with suppress(Overloaded, Unavailable):
                        return await self._peers.ask(worker, kind, body)
        return None
