"""The tool calls that this worker is running. Each runs on here, even if its session moves."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from stayline.engine.base import peer_messages as messages
from stayline.engine.base.clock import SteadyClock
from stayline.engine.base.peers import Exchange, Peers
from stayline.protocol.errors import Unavailable
from stayline.tools.outcomes import Result


class RunningTools:
    def __init__(self, peers: Peers) -> None:
        self._peers, self._clock = peers, SteadyClock()
        self._deadlines_ms: dict[str, int] = {}
        self._cancellable: dict[str, asyncio.Task[Result]] = {}
        peers.on(messages.CancelTool, self._on_cancel)

    @property
    def worker(self) -> str:
        """The name that a call is stored with."""
        return self._peers.name

    @property
    def awaited(self) -> bool:
        """Whether a session still waits for the result of any."""
        now_ms = self._clock.now_ms()
        return any(now_ms < at_ms for at_ms in self._deadlines_ms.values())

    def began(self, call_id: str, timeout_ms: int) -> None:
        self._deadlines_ms[call_id] = self._clock.now_ms() + timeout_ms

    def ended(self, call_id: str) -> None:
        self._deadlines_ms.pop(call_id, None)

    async def unless_cancelled(
        self, call_id: str, call: Coroutine[Any, Any, Result]
    ) -> Result | None:
        running = self._cancellable[call_id] = asyncio.create_task(call)
        try:
            await asyncio.wait([running])
        finally:
            self._cancellable.pop(call_id).cancel()
        return None if running.cancelled() else running.result()

    async def cancel(self, call_id: str, worker: str) -> None:
        """On whichever worker began it."""
        if call := self._cancellable.get(call_id):
            call.cancel()
        elif worker != self.worker:
            with suppress(Unavailable):
                await self._peers.ask(worker, messages.CancelTool(call_id=call_id))

    async def _on_cancel(self, request: messages.CancelTool, exchange: Exchange) -> None:
        await self.cancel(request.call_id, self.worker)
