"""Passes a new call from a worker that is full to another of its node, if one has room."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from stayline.engine.base import peer_messages as messages
from stayline.engine.base.capacity import Capacity
from stayline.engine.base.clock import Clock
from stayline.engine.base.peer_messages import Json, OtherRelease
from stayline.engine.base.peers import Exchange, Peers
from stayline.engine.cluster.ownership import Ownership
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
        self._takers: dict[str, Callable[[Json], Awaitable[Json]]] = {}
        peers.on(messages.TakeCall, self._on_take_call)

    @property
    def full(self) -> bool:
        try:
            self._capacity.check()
        except Overloaded:
            return True
        return False

    def accept(self, source: str, take: Callable[[Json], Awaitable[Json]]) -> None:
        self._takers[source] = take

    async def pass_on(self, source: str, request: Json) -> Json | None:
        """The answer of the worker that took it. One that died meanwhile may have begun to."""
        call = messages.TakeCall(source=source, request=request)
        with suppress(Unavailable):
            for worker in await self._store.workers(self._node, self._clock.now_ms()):
                if worker != self._peers.name:
                    with suppress(Overloaded, Unavailable):
                        return (await self._peers.ask(worker, call)).response
        return None

    async def _on_take_call(
        self, call: messages.TakeCall, exchange: Exchange
    ) -> messages.CallTaken:
        if self.full or self._owned.closing:
            raise Overloaded("That worker is full too, or is shutting down.")
        if not (take := self._takers.get(call.source)):
            raise OtherRelease(f"one takes no {call.source}")
        return messages.CallTaken(response=await take(call.request))
