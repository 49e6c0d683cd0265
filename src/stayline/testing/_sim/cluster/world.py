"""One seed's call: a few seconds of talk, commands and faults, then calm, then the checks."""

import asyncio
from collections.abc import Callable, Coroutine
from random import Random
from typing import Any

from stayline.config.settings import MaskSettings
from stayline.core.journal.state import State
from stayline.engine.journal.reader import Reader
from stayline.protocol import commands
from stayline.protocol.principal import Principal
from stayline.protocol.specs import SessionSpec
from stayline.testing._sim.cluster import cast, promises
from stayline.testing._sim.cluster.cast import CAST, TOOL_TIMEOUT_S, Cast
from stayline.testing._sim.cluster.clients import Caller, Client
from stayline.testing._sim.cluster.loop import Loop
from stayline.testing._sim.cluster.seams import simulated
from stayline.testing._sim.cluster.store import Ledger
from stayline.testing._sim.cluster.workers import SECRET, Fleet, Worker

_STORM_S = 6
_SETTLE_S = 25  # Short of the core's own limit for a stall, which would hide a lost reply.
_PING_S = 20  # How long a server takes to notice a socket that has gone silent.
_OPERATOR = Principal("operator")
_TOOLS: list[dict[str, Any]] = [
    {"name": "book", "http": {"url": "http://127.0.0.1/book"}},
    {"name": "pay", "http": {"url": "http://127.0.0.1/pay"}, "approval": True},
    {"name": "look", "executor": "controller"},
    {"name": "show", "executor": "caller"},
]


class Cluster:
    """The same seed gives the same run. A broken promise raises AssertionError."""

    def __init__(self, seed: int, trace: Callable[[str], None] | None = None) -> None:
        self.faults: list[str] = []
        self._seed, self._trace, self._random = seed, trace, Random(seed)
        self._loop = Loop()
        self._chores: list[asyncio.Task[Any]] = []
        self._killed: set[str] = set()
        self._states: dict[str, State] = {}
        self._pauses: list[list[float]] = []

    def run(self) -> State:
        try:
            with simulated(self._loop, self._seed):
                self._loop.play(self._main)
        except Exception as error:
            error.add_note(f"Replay it: python -m stayline.testing._sim cluster {self._seed}")
            raise
        return self._state

    async def _main(self) -> None:
        await self._set_up()
        await asyncio.gather(
            self._now_and_then({self._speak: 1}, (0.3, 1.2, 2, 3)),
            self._now_and_then(
                {self._command: 8, self._approve: 8, self._ask_aside: 3, self._pause: 1},
                (0.05, 0.5, 1.5, 2.5),
            ),
            self._now_and_then({self._fault: 1}, (0.05, 0.4, 1, 2, 3)),
        )
        self._cast.calm = True
        await asyncio.gather(*self._chores)
        await self._settle()
        await self._stop()
        await self._check()

    async def _set_up(self) -> None:
        random = self._random
        self._cast = Cast(random, self._tool_began)
        CAST.set(self._cast)
        self._ledger = Ledger(random, self._tell, SECRET)
        self._fleet = fleet = Fleet(self._loop, random, self._ledger)
        await asyncio.gather(*(fleet.add() for _ in range(random.randint(2, 3))))
        tools = [{**tool, "timeout": TOOL_TIMEOUT_S} for tool in _TOOLS]
        filler = random.choice((None, None, {"after_ms": 400}))
        call = await self._create(tools=tools, filler=filler)
        aside = await self._create(text_only=True)
        self.journal = self._ledger.journals[call]
        around = self._cast, self._ledger, self._tell
        self._caller = caller = Caller("caller", call, *around)
        self._controller = controller = Client("controller", call, *around)
        self._bystander = bystander = Client("bystander", aside, *around)
        self._clients = caller, controller, bystander
        await asyncio.gather(
            caller.spawn(caller.join(fleet, _caller_of(call), tools=["show"])),
            controller.spawn(controller.join(fleet, _OPERATOR, role="controller", tools=["look"])),
            bystander.spawn(bystander.join(fleet, _caller_of(aside))),
        )
        await self._until(
            lambda: all(client.epoch for client in self._clients), "a client never joined"
        )

    async def _create(self, **agent: Any) -> str:
        stages = {"listen": "Ears", "think": "Mind", "speak": "Voice"}
        agent |= {role: f"{cast.__name__}:{name}" for role, name in stages.items()}
        spec, worker = SessionSpec.model_validate({"agent": agent}), self._any_worker()
        opened: Any = await worker.spawn(worker.engine.open_call(_OPERATOR, spec))
        return str(opened[0])

    async def _now_and_then(
        self, acts: dict[Callable[[], object], int], pauses_s: tuple[float, ...]
    ) -> None:
        until = self._loop.time() + _STORM_S
        await asyncio.sleep(self._random.random() * pauses_s[2])
        while self._loop.time() < until:
            self._random.choices(list(acts), list(acts.values()))[0]()
            pause_s = self._random.choice(pauses_s) * self._random.uniform(0.5, 1.5)
            await asyncio.sleep(min(pause_s, until - self._loop.time() + 0.001))

    # People

    def _speak(self) -> None:
        self._caller.to_say += [self._cast.new_word() for _ in range(self._random.randint(1, 3))]

    def _command(self) -> None:
        text = self._cast.sentence(3)
        choices: tuple[commands.Command, ...] = (
            commands.Say(text=text),
            commands.Say(text=text, priority="APPEND", interruptable=False),
            commands.Think(text=text),
            commands.Think(text=text, on_thinking="append", on_speaking="append"),
            commands.Update(labels={"note": text}),
            commands.Interrupt(),
        )
        self._controller.command(self._random.choice(choices))

    def _approve(self) -> None:
        while waiting := self._controller.to_approve:
            approved = self._random.random() < 0.8
            self._controller.command(commands.Approve(call_id=waiting.pop(), approved=approved))

    def _ask_aside(self) -> None:
        text = self._cast.sentence(2)
        self._bystander.command(
            commands.Think(
                text=text, on_listening="append", on_thinking="append", on_speaking="append"
            )
        )

    def _pause(self) -> None:
        async def pause_and_resume(span: list[float]) -> None:
            controller = self._controller
            for command in (commands.Pause(), commands.Resume()):
                while command not in controller.acknowledged:
                    if command.id not in controller.unanswered:
                        controller.command(command)
                    await asyncio.sleep(0.5)
            span.append(self._loop.time())

        if not self._pauses:
            self._pauses.append([self._loop.time()])
            self._begin("pause", pause_and_resume(self._pauses[0]))

    # Faults

    def _fault(self) -> None:
        if not self._cast.calm:
            faults = (self._kill, self._freeze, self._drain, self._drop, self._outage)
            self._random.choices(faults, (3, 3, 3, 4, 2))[0]()

    def _tool_began(self, call_id: str) -> None:
        promises.check_may_run(call_id, self.journal)
        if self._chance(0.3):  # Or few faults would fall inside a tool.
            delay_s = self._random.choice((0, 0.05, 0.3))
            self._loop.call_later(delay_s, self._fault, context=self._ledger.context)

    def _kill(self) -> None:
        if worker := self._victim():
            self._killed.add(worker.name)
            self._fleet.kill(worker)
            self._begin(f"kill {worker.name}", self._replace())

    def _freeze(self) -> None:
        if (worker := self._victim()) and worker.held is None:
            duration_s = self._random.choice((0.1, 0.5, 2, 2, 4, 6))
            self._begin(f"freeze {worker.name}", self._fleet.freeze(worker, duration_s))

    def _drain(self) -> None:
        if worker := self._victim():
            worker.accepting = False
            worker.spawn(self._fleet.drain(worker))
            self._begin(f"drain {worker.name}", self._replace())

    def _drop(self) -> None:
        client, silently = self._random.choice((self._caller, *self._clients)), self._chance(0.5)
        self._note_fault(f"{'black-hole' if silently else 'drop'} {client.name}")
        client.wire.end.break_off(_PING_S if silently else 0)
        client.wire.end.other.break_off(_PING_S if self._chance(0.3) or silently else 0)

    def _outage(self) -> None:
        """One only, and too short to end the call."""
        if "outage" not in self.faults:
            self._note_fault("outage")
            until = self._loop.time() + self._random.choice((0.3, 1, 3))
            setattr(self._ledger, self._random.choice(("refuses_until", "stalls_until")), until)

    async def _replace(self) -> None:
        await asyncio.sleep(self._random.choice((0, 0.5)))
        await self._fleet.add()

    def _victim(self) -> Worker | None:
        """Most often the call's owner."""
        serving, owner = self._fleet.serving, self._ledger.claims[self._caller.session_id].owner
        owners = [worker for worker in serving if worker.name == owner and self._chance(0.7)]
        return self._random.choice(owners or serving) if serving else None

    def _any_worker(self) -> Worker:
        return self._random.choice(self._fleet.serving)

    def _begin(self, fault: str, work: Coroutine[Any, Any, None]) -> None:
        self._note_fault(fault)
        self._chores.append(asyncio.create_task(work))

    def _note_fault(self, fault: str) -> None:
        self.faults.append(fault)
        self._tell("fault", fault)

    # The end

    async def _settle(self) -> None:
        """The caller has the last word, which shows that the call still works."""
        self._caller.to_say.append(last_word := self._cast.new_word())

        def heard() -> bool:
            self._approve()
            return any(last_word in entry.content for entry in self._fold(self._caller).history)

        def settled() -> bool:
            self._approve()
            if any(client.unanswered for client in self._clients):
                return False
            if any(not (run.result or run.process.dead) for run in self._cast.runs.values()):
                return False
            call, aside = (self._fold(client) for client in (self._caller, self._bystander))
            owed = {id_ for id_, run in self._cast.runs.items() if not run.process.dead}
            calls = [
                id_ for id_, c in call.unsettled.items() if c.status != "unknown" or id_ in owed
            ]
            return not (calls or any(s.turn or s.requests or s.unreported for s in (call, aside)))

        await self._until(heard, "what the caller said last was lost")
        await self._until(settled, "a turn, a tool or a command never ended")

    async def _stop(self) -> None:
        self._controller.command(commands.Stop())
        worker = self._any_worker()
        aside = self._bystander.session_id
        await worker.spawn(worker.engine.execute(_OPERATOR, aside, commands.Stop()))
        await self._until(
            lambda: all(client.ended for client in self._clients), "a client missed the stop"
        )

    async def _check(self) -> None:
        caller, cast, journal = self._caller, self._cast, self.journal
        self._state = state = self._fold(caller)
        excused = {w for w, at in caller.said.items() for _, end in self._pauses if at < end}
        promises.check_speech(caller, cast, journal, excused)
        promises.check_history(caller, cast, journal, store_kept_up="outage" not in self.faults)
        promises.check_tools(cast, journal, self._fleet.gone_at_ms, self._killed)
        promises.check_unharmed(self._bystander, self._fold(self._bystander))
        for client in self._clients:
            its_journal = self._ledger.journals[client.session_id]
            stopped_at, sees_all = self._fold(client).status_seq, client is self._controller
            promises.check_events(client, its_journal, stopped_at, sees_all=sees_all)
            promises.check_commands(client, its_journal)
        reader = Reader(self._ledger.store, SECRET, MaskSettings())
        promises.check_snapshot((await reader.load(_OPERATOR.project, state.id)).state, journal)
        for worker in self._fleet.serving:
            await worker.spawn(worker.engine.close(stop_sessions=False))
        processes = [each for each in (*self._fleet.workers, *self._clients) if not each.dead]
        await asyncio.sleep(_SETTLE_S)
        left = [each for p in processes if not p.dead for each in self._loop.left_by(p)]
        assert not left, f"6: this was left running: {left}"
        await self._ledger.store.close()

    async def _until(self, condition: Callable[[], bool], or_else: str) -> None:
        deadline = self._loop.time() + _SETTLE_S
        while not condition():
            assert self._loop.time() < deadline, f"1: {or_else}"
            await asyncio.sleep(0.4)

    def _fold(self, client: Client) -> State:
        state = self._states.setdefault(client.session_id, State(client.session_id))
        return promises.fold(state, self._ledger.journals[client.session_id])

    def _chance(self, share: float) -> bool:
        return self._random.random() < share

    def _tell(self, *parts: object) -> None:
        if self._trace:
            shown = (part if isinstance(part, str) else repr(part) for part in parts)
            self._trace(f"{self._loop.time():7.3f} {' '.join(shown)}")


def _caller_of(session_id: str) -> Principal:
    return Principal("caller", _OPERATOR.project, session_id)
