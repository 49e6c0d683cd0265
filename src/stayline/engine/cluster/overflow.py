"""Passes a new call from a worker that is full to another of its node, if one has room."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from stayline.engine.base.peers import Json
from stayline.engine.runtime import Runtime
from stayline.net.peer_channel import Channel
from stayline.protocol.errors import Overloaded, Unavailable


class Overflow:
    """For a dialect whose clients do not try again by themselves."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    @property
    def full(self) -> bool:
        try:
            self._runtime.capacity.check()
        except Overloaded:
            return True
        return False

    def accept(self, kind: str, take: Callable[[Json], Awaitable[Json]]) -> None:
        async def handle(body: Json, channel: Channel) -> Json:
            if self.full or self._runtime.placement.retired:
                raise Overloaded("That worker is full too, or is shutting down.")
            return await take(body)

        self._runtime.peers.handlers[kind] = handle

    async def pass_on(self, kind: str, body: Json) -> Json | None:
        """The answer of the worker that took it. One that died meanwhile may have begun to."""
        runtime = self._runtime
        with suppress(Unavailable):
            for worker in await runtime.store.workers(runtime.node, runtime.clock.now_ms()):
                if worker != runtime.peers.name:
                    with suppress(Overloaded, Unavailable):
                        return await runtime.peers.ask(worker, kind, body)
        return None
