"""One seed's call: a few seconds of talk, commands and faults, then calm, then the checks."""

import asyncio
from collections.abc import Callable
from random import Random
from typing import Any

from stayline.config.settings import MaskSettings
from stayline.core import State
from stayline.engine.journal.reader import Reader
from stayline.protocol import commands
from stayline.protocol.principal import Principal
from stayline.protocol.specs import CASCADE, AgentSpec, SessionSpec
from stayline.testing._sim.cluster import promises, providers
from stayline.testing._sim.cluster.clients import Caller, Client
from stayline.testing._sim.cluster.environment import ENVIRONMENT, TOOL_TIMEOUT_S, Environment
from stayline.testing._sim.cluster.faults import Faults
from stayline.testing._sim.cluster.loop import Loop
from stayline.testing._sim.cluster.seams import simulated
from stayline.testing._sim.cluster.store import CheckedStore
from stayline.testing._sim.cluster.workers import SECRET, Fleet, Worker

_FAULTS_S = 6
_SETTLE_S = 25  # Short of the core's own limit for a stall, which would hide a lost reply.
_OPERATOR = Principal("operator")
_TOOLS: list[dict[str, Any]] = [
    {"name": "book", "http": {"url": "http://127.0.0.1/book"}},
    {"name": "pay", "http": {"url": "http://127.0.0.1/pay"}, "approval": True},
    {"name": "look", "executor": "controller"},
    {"name": "show", "executor": "caller"},
]
_STAGES = {"listen": "SimulatedSTT", "think": "SimulatedLLM", "speak": "SimulatedTTS"}
_REALTIME = [f"{providers.__name__}:SimulatedRealtime", CASCADE]
_LINE = {"direction": "inbound", "caller_number": "+14155550101", "own_number": "+14155550102"}


class Cluster:
    """The same seed gives the same run. A broken promise raises AssertionError."""

    def __init__(self, seed: int, trace: Callable[[str], None] | None = None) -> None:
        self._seed, self._trace, self._random = seed, trace, Random(seed)
        self._loop = Loop()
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
            self._now_and_then({self._speak: 6, self._press: 1}, (0.3, 1.2, 2, 3)),
            self._now_and_then(
                {
                    self._command: 8,
                    self._approve: 8,
                    self._ask_aside: 3,
                    self._update: 3,
                    self._pause: 1,
                    self._transfer: 1,
                },
                (0.05, 0.5, 1.5, 2.5),
            ),
            self._now_and_then({self.faults.strike: 1}, (0.05, 0.4, 1, 2, 3)),
        )
        self._env.calm = True
        await asyncio.gather(*self.faults.pending)
        await self._settle()
        await self._stop()
        await self._check()

    async def _set_up(self) -> None:
        random = self._random
        self._env = Environment(random, self._tool_began)
        ENVIRONMENT.set(self._env)
        self._shared = CheckedStore(random, self._tell, SECRET)
        self._fleet = fleet = Fleet(self._loop, random, self._shared)
        await asyncio.gather(*(fleet.add() for _ in range(random.randint(2, 3))))
        tools = [{**tool, "timeout": TOOL_TIMEOUT_S} for tool in _TOOLS]
        filler = random.choice((None, None, {"after_ms": 400}))
        model: list[str] = _REALTIME if random.choice((False, True)) else []
        transfers = {"sales": "+14155550100"}
        call = await self._create(
            _LINE, tools=tools, filler=filler, model=model, transfers=transfers
        )
        aside = await self._create(None, text_only=True)
        self.journal = self._shared.journals[call]
        around = self._env, self._shared, self._tell
        self._caller = caller = Caller("caller", call, *around)
        self._controller = controller = Client("controller", call, *around)
        self._bystander = bystander = Client("bystander", aside, *around)
        self._clients = caller, controller, bystander
        self.faults = Faults(self._env, fleet, self._shared, self._clients, self._tell)
        await asyncio.gather(
            caller.spawn(caller.join(fleet, _caller_of(call), tools=["show"])),
            controller.spawn(controller.join(fleet, _OPERATOR, role="controller", tools=["look"])),
            bystander.spawn(bystander.join(fleet, _caller_of(aside))),
        )
        await self._until(
            lambda: all(client.epoch for client in self._clients), "a client never joined"
        )

    async def _create(self, phone: dict[str, str] | None, **agent: Any) -> str:
        agent |= {role: f"{providers.__name__}:{name}" for role, name in _STAGES.items()}
        spec = SessionSpec.model_validate({"agent": agent, "phone": phone})
        worker = self._any_worker()
        opened: Any = await worker.spawn(worker.engine.open_call(_OPERATOR, spec))
        return str(opened[0])

    async def _now_and_then(
        self, acts: dict[Callable[[], object], int], pauses_s: tuple[float, ...]
    ) -> None:
        until = self._loop.time() + _FAULTS_S
        await asyncio.sleep(self._random.random() * pauses_s[2])
        while self._loop.time() < until:
            self._random.choices(list(acts), list(acts.values()))[0]()
            pause_s = self._random.choice(pauses_s) * self._random.uniform(0.5, 1.5)
            await asyncio.sleep(min(pause_s, until - self._loop.time() + 0.001))

    # People

    def _speak(self) -> None:
        self._caller.to_say += [self._env.new_word() for _ in range(self._random.randint(1, 3))]
        self.faults.strike_soon()

    def _press(self) -> None:
        keys = "".join(self._random.choices("0123456789", k=2)) + self._random.choice(("#", ""))
        self._caller.command(commands.Press(keys=keys))

    def _update(self) -> None:
        """It may also move the call between a cascade and a speech-to-speech model."""
        models: list[dict[str, object]] = [{}, {"model": []}, {"model": _REALTIME}]
        model = self._random.choice(models)
        agent = AgentSpec.model_validate({"instructions": self._env.sentence(2), **model})
        self._controller.command(commands.Update(agent=agent))

    def _command(self) -> None:
        text = self._env.sentence(3)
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
        text = self._env.sentence(2)
        self._bystander.command(
            commands.Think(
                text=text, on_listening="append", on_thinking="append", on_speaking="append"
            )
        )

    def _pause(self) -> None:
        async def pause_and_resume(span: list[float]) -> None:
            await self._controller.insist(commands.Pause())
            await self._controller.insist(commands.Resume())
            span.append(self._loop.time())

        if not self._pauses:
            self._pauses.append([self._loop.time()])
            self.faults.begin("pause", pause_and_resume(self._pauses[0]))

    def _transfer(self) -> None:
        """Nobody answers it, so the agent comes back."""

        async def transfer_in_vain(span: list[float]) -> None:
            await self._controller.insist(commands.Transfer(destination="sales"))
            await self._until(
                lambda: bool(self._fold(self._caller).transferring), "a transfer never began"
            )
            await self._controller.insist(commands.LineStatus(leg="transfer", status="busy"))
            await self._until(
                lambda: self._fold(self._caller).status == "running", "a transfer never ended"
            )
            span.append(self._loop.time())

        if not self._pauses:
            self._pauses.append([self._loop.time()])
            self.faults.begin("transfer", transfer_in_vain(self._pauses[0]))

    def _tool_began(self, call_id: str) -> None:
        promises.check_may_run(call_id, self.journal)
        self.faults.strike_soon()

    def _any_worker(self) -> Worker:
        return self._random.choice(self._fleet.serving)

    # The end

    async def _settle(self) -> None:
        """The caller has the last word, which shows that the call still works."""
        await self._until(lambda: not self._controller.unanswered, "a command was never answered")
        self._caller.to_say.append(last_word := self._env.new_word())

        def heard() -> bool:
            self._approve()
            return any(last_word in entry.content for entry in self._fold(self._caller).history)

        def settled() -> bool:
            self._approve()
            if any(client.unanswered for client in self._clients):
                return False
            if any(not (run.result or run.process.dead) for run in self._env.runs.values()):
                return False
            call, aside = (self._fold(client) for client in (self._caller, self._bystander))
            owed = {id_ for id_, run in self._env.runs.items() if not run.process.dead}
            calls = [
                id_ for id_, c in call.unsettled.items() if c.status != "unknown" or id_ in owed
            ]
            busy = any(s.turn or s.requests or s.unreported or s.keys for s in (call, aside))
            return not (calls or busy)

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
        caller, env, journal = self._caller, self._env, self.journal
        self._state = state = self._fold(caller)
        excused = {w for w, at in caller.said.items() for _, end in self._pauses if at < end}
        promises.check_speech(caller, env, journal, excused)
        promises.check_history(caller, env, journal, store_kept_up="outage" not in self.faults.log)
        promises.check_tools(env, journal, self._fleet.gone_at_ms, self.faults.killed)
        promises.check_keys(caller, journal)
        promises.check_updates(env, state)
        promises.check_unharmed(self._bystander, self._fold(self._bystander))
        for client in self._clients:
            its_journal = self._shared.journals[client.session_id]
            stopped_at, sees_all = self._fold(client).status_seq, client is self._controller
            promises.check_events(client, its_journal, stopped_at, sees_all=sees_all)
            promises.check_commands(client, its_journal)
        reader = Reader(self._shared.store, SECRET, MaskSettings())
        promises.check_snapshot((await reader.load(_OPERATOR.project, state.id)).state, journal)
        for worker in self._fleet.serving:
            await worker.spawn(worker.engine.close(stop_sessions=False))
        processes = [each for each in (*self._fleet.workers, *self._clients) if not each.dead]
        await asyncio.sleep(_SETTLE_S)
        left = [each for p in processes if not p.dead for each in self._loop.left_by(p)]
        assert not left, f"6: this was left running: {left}"
        await self._shared.store.close()

    async def _until(self, condition: Callable[[], bool], or_else: str) -> None:
        deadline = self._loop.time() + _SETTLE_S
        while not condition():
            assert self._loop.time() < deadline, f"1: {or_else}"
            await asyncio.sleep(0.4)

    def _fold(self, client: Client) -> State:
        state = self._states.setdefault(client.session_id, State(client.session_id))
        return promises.fold(state, self._shared.journals[client.session_id])

    def _tell(self, *parts: object) -> None:
        if self._trace:
            shown = (part if isinstance(part, str) else repr(part) for part in parts)
            self._trace(f"{self._loop.time():7.3f} {' '.join(shown)}")


def _caller_of(session_id: str) -> Principal:
    return Principal("caller", _OPERATOR.project, session_id)
