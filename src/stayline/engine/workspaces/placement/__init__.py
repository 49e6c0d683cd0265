"""Finds the way to a workspace. It stays on its node, where any worker can do its work."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from stayline.engine.base.peers import Json
from stayline.engine.workspaces.placement.local import LocalWorkspace
from stayline.engine.workspaces.placement.ref import Address, WorkspaceRef
from stayline.engine.workspaces.placement.remote import RemoteWorkspace
from stayline.engine.workspaces.placement.serving import serve
from stayline.net.peer_channel import Channel, reachable
from stayline.protocol.errors import Unavailable
from stayline.workspace.box import Box
from stayline.workspace.lifecycle import Lifecycle

if TYPE_CHECKING:
    from stayline.engine.runtime import Runtime


class Placement:
    def __init__(self, runtime: "Runtime") -> None:
        self.runtime, self.retired, self.leaving = runtime, False, False
        self.busy = 0
        """How much is under way here that would be lost if this worker ended."""
        self.task_calls: dict[str, asyncio.Task[Any]] = {}
        """The calls that this worker is making for tasks, by their ids."""
        self._lifecycles: dict[str, Lifecycle] = {}
        self._users: Counter[str] = Counter()
        self._last_known: dict[str, list[str]] = {}
        runtime.peers.handlers["site"] = partial(serve, self)
        runtime.peers.handlers["call_off"] = self._on_call_off

    def at(self, address: Address) -> WorkspaceRef:
        """A worker with no peers has all the workspaces that it can ever reach."""
        here = address.node in ("", self.runtime.node) or not reachable(self.runtime.peers.name)
        return LocalWorkspace(self, address) if here else RemoteWorkspace(self, address)

    def retire(self) -> None:
        """Leaves other nodes' work, and visitors to links, to the other workers."""
        self.retired = True
        if keeper := self.runtime.keeper_if_used:
            keeper.links.retire()

    def let_go(self) -> None:
        """The calls that are still running are cancelled next, which their users did not ask."""
        self.retire()
        self.leaving = True
        if keeper := self.runtime.keeper_if_used:
            keeper.leaving = True

    async def call_off(self, call_id: str, runner: str) -> None:
        """A task's call, which runs on where it began even if its session has moved."""
        if call := self.task_calls.get(call_id):
            call.cancel()
        elif runner != self.runtime.peers.name:
            with suppress(Unavailable):
                await self.runtime.peers.ask(runner, "call_off", {"call": call_id})

    async def _on_call_off(self, body: Json, channel: Channel) -> None:
        await self.call_off(body["call"], self.runtime.peers.name)

    async def workers_of(self, node: str) -> list[str]:
        try:
            found = await self.runtime.store.workers(node, self.runtime.clock.now_ms())
        except Unavailable:
            if node not in self._last_known:
                raise
        else:
            self._last_known[node] = found
        return self._last_known[node]

    @contextmanager
    def using(self, address: Address) -> Iterator[Lifecycle]:
        """This worker's one hold on a workspace of its node, which the last to leave gives up."""
        key = address.session_id
        if key not in self._lifecycles:
            assert address.spec
            box = Box(self.runtime.keeper(), address.project, key, address.spec)
            self._lifecycles[key] = Lifecycle(box)
        self._users[key] += 1
        try:
            yield self._lifecycles[key]
        finally:
            self._users[key] -= 1
            if not self._users[key]:
                del self._users[key]
                self._lifecycles.pop(key).let_go()
