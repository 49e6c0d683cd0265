"""What befalls a cluster's workers, sockets, store and model."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from stayline.testing._sim.cluster.clients import Client
from stayline.testing._sim.cluster.environment import Environment
from stayline.testing._sim.cluster.store import CheckedStore
from stayline.testing._sim.cluster.workers import Fleet, Worker

_PING_S = 20  # How long a server takes to notice a socket that has gone silent.


class Faults:
    def __init__(
        self,
        env: Environment,
        fleet: Fleet,
        shared: CheckedStore,
        clients: Sequence[Client],
        tell: Callable[..., None],
    ) -> None:
        """The first client is the caller."""
        self.log: list[str] = []
        self.killed: set[str] = set()
        self.pending: list[asyncio.Task[None]] = []
        self._env, self._random, self._fleet, self._shared = env, env.random, fleet, shared
        self._clients, self._caller, self._tell = clients, clients[0], tell

    def strike(self) -> None:
        if not self._env.calm:
            faults = (self._kill, self._freeze, self._drain, self._drop, self._outage)
            self._random.choices((*faults, self._drop_model), (3, 3, 3, 4, 2, 3))[0]()

    def strike_soon(self) -> None:
        """Perhaps. Or few faults would fall inside a tool or a user's turn."""
        if self._chance(0.3):
            delay_s, context = self._random.choice((0, 0.05, 0.3, 0.5)), self._shared.context
            asyncio.get_running_loop().call_later(delay_s, self.strike, context=context)

    def _kill(self) -> None:
        if worker := self._victim():
            self.killed.add(worker.name)
            self._fleet.kill(worker)
            self.begin(f"kill {worker.name}", self._replace())

    def _freeze(self) -> None:
        if (worker := self._victim()) and worker.held is None:
            duration_s = self._random.choice((0.1, 0.5, 2, 2, 4, 6))
            self.begin(f"freeze {worker.name}", self._fleet.freeze(worker, duration_s))

    def _drain(self) -> None:
        if worker := self._victim():
            worker.accepting = False
            worker.spawn(self._fleet.drain(worker))
            self.begin(f"drain {worker.name}", self._replace())

    def _drop(self) -> None:
        client, silently = self._random.choice((self._caller, *self._clients)), self._chance(0.5)
        self._note(f"{'black-hole' if silently else 'drop'} {client.name}")
        client.wire.end.break_off(_PING_S if silently else 0)
        client.wire.end.other.break_off(_PING_S if self._chance(0.3) or silently else 0)

    def _drop_model(self) -> None:
        """If it stays down, the agent's cascade takes the call."""
        self._note("model-drop")
        self._env.model_down = self._chance(0.4)
        self._env.drop_model()

    def _outage(self) -> None:
        """One only, and too short to end the call."""
        if "outage" not in self.log:
            self._note("outage")
            until = asyncio.get_running_loop().time() + self._random.choice((0.3, 1, 3))
            setattr(self._shared, self._random.choice(("refuses_until", "stalls_until")), until)

    async def _replace(self) -> None:
        await asyncio.sleep(self._random.choice((0, 0.5)))
        await self._fleet.add()

    def _victim(self) -> Worker | None:
        """Most often the call's owner."""
        serving, owner = self._fleet.serving, self._shared.claims[self._caller.session_id].owner
        owners = [worker for worker in serving if worker.name == owner and self._chance(0.7)]
        return self._random.choice(owners or serving) if serving else None

    def begin(self, fault: str, work: Coroutine[Any, Any, None]) -> None:
        self._note(fault)
        self.pending.append(asyncio.create_task(work))

    def _note(self, fault: str) -> None:
        self.log.append(fault)
        self._tell("fault", fault)

    def _chance(self, share: float) -> bool:
        return self._random.random() < share
