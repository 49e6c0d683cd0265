"""A session that this worker owns: feeds its core, stores the records, carries out the effects."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Protocol

from stayline.config.log import log
from stayline.core import Conversation, Step, effects, inputs, records
from stayline.engine.base.clock import Clock, SteadyClock
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.journal import views
from stayline.engine.journal.reader import Loaded
from stayline.engine.journal.snapshots import EVERY_ROWS, Snapshots
from stayline.engine.journal.vault import another_secret
from stayline.engine.journal.writer import Journal, rows_for
from stayline.engine.media.ticker import Ticker
from stayline.engine.media.turn_scorer import TurnScorer
from stayline.engine.ops.observer import Observer
from stayline.engine.ops.recordings import Recordings
from stayline.engine.ops.webhooks import Webhooks
from stayline.engine.pipeline.runner import Pipeline
from stayline.engine.placement.placement import Placement
from stayline.engine.session.agent_resources import AgentResources
from stayline.engine.session.agents import AgentRegistry
from stayline.engine.session.connections import Connections
from stayline.engine.session.running_tools import RunningTools
from stayline.engine.session.task_models import TaskModels
from stayline.engine.session.workspace import SessionWorkspace
from stayline.net.outbound import Outbound
from stayline.protocol import commands, events
from stayline.protocol.errors import ProviderError, StaylineError, Unavailable
from stayline.protocol.specs import AgentSpec, Executor
from stayline.protocol.views import ACTIVE
from stayline.store.sessions import Change, Claim, Moved, Store
from stayline.tools.outcomes import Result

_FLUSH_S = 2


def _moved() -> Moved:
    return Moved("The session has moved, or has just stopped. Try again.")


class Forwarder(Protocol):
    """Gets what comes of a tool that ran here to its session, wherever that is by now."""

    async def deliver(self, claim: Claim, result: inputs.ToolReturned) -> None: ...
    async def announce(
        self, project: str, session_id: str, files: Sequence[inputs.FileKept]
    ) -> None: ...


class Session:
    def __init__(
        self,
        claim: Claim,
        loaded: Loaded,
        forwarder: Forwarder,
        on_release: Callable[[Claim], None],
        *,
        agents: AgentRegistry,
        attach_app: Callable[[str, Claim], Awaitable[None]],
        clock: Clock,
        observer: Observer,
        outbound: Outbound,
        placement: Placement,
        recordings: Recordings,
        running_tools: RunningTools,
        scorer: TurnScorer,
        snapshots: Snapshots,
        store: Store,
        tasks: BackgroundTasks,
        ticker: Ticker,
        webhooks: Webhooks,
    ) -> None:
        """`attach_app` has the named Python agent's tools and hooks join the session."""
        state, vault, masker, feed = loaded.state, loaded.vault, loaded.masker, self.feed
        self.claim, self.state, self.vault, self.masker = claim, state, vault, masker
        self._forwarder, self._on_release, self._attach_app = forwarder, on_release, attach_app
        self._observer, self._webhooks, self._snapshots = observer, webhooks, snapshots
        self._wall_clock, self._running_tools, self._tasks = clock, running_tools, tasks
        self._clock = SteadyClock(clock.offset_s)  # No deadline of a call ever jumps.
        self._core = Conversation(state, self._runner_for)
        self._journal = Journal(
            store,
            claim,
            state.seq,
            on_failing=lambda: feed(inputs.StoreFailed()),
            on_lost=self.abandon,
        )
        self.pipeline = Pipeline(
            state=state,
            epoch=claim.epoch,
            clock=self._clock,
            feed=feed,
            between_turns=lambda: self._core.at_rest,
            ticker=ticker,
            scorer=scorer,
            recordings=recordings,
            worker_tasks=tasks,
        )
        self.connections = Connections(state, self.pipeline, feed)
        self._resources = AgentResources(
            state=state,
            masker=masker,
            feed=feed,
            pipeline=self.pipeline,
            agents=agents,
            outbound=outbound,
            tasks=tasks,
        )
        self._task_models = TaskModels(
            state=state,
            vault=vault,
            feed=feed,
            agents=agents,
            running_tools=running_tools,
            tasks=tasks,
        )
        self.workspace = SessionWorkspace(
            state=state,
            claim=claim,
            vault=vault,
            feed=feed,
            held=self.held,
            started=self.started,
            leaving=lambda: self.leaving,
            on_fenced=self.abandon,
            on_images=self._task_models.saw,
            announce=forwarder.announce,
            placement=placement,
            running_tools=running_tools,
            tasks=tasks,
        )
        self.changing_agent = self._resources.changing
        """Hold it while you call `open_resources`."""
        self._holds = 0
        self.leaving, self.gone = False, asyncio.Event()
        self._inbox: deque[inputs.Input] | None = None  # Set while an input is being handled.
        self._timer: asyncio.TimerHandle | None = None
        self._timer_ms = 0
        self._opening: asyncio.Task[None] | None = None
        self._waiters: list[tuple[Callable[[], bool], asyncio.Future[None]]] = []
        self._lost: StaylineError | None = None

    @property
    def is_listening(self) -> bool:
        """To speech that is not yet in the journal as words."""
        return self.pipeline.takes_audio and self._core.needs_audio

    @property
    def has_caller(self) -> bool:
        return bool(self.connections.caller)

    @property
    def is_pinned(self) -> bool:
        """Its caller cannot come back, so to move the call would end it."""
        caller = self.connections.caller
        return bool(caller and not caller.hello.instance and self.state.spec.stop_on_hang_up)

    @property
    def stored_seq(self) -> int:
        return self._journal.stored_seq

    def feed(self, fact: inputs.Input) -> None:
        """Tells the core. A fact that an effect gives rise to waits until that step is done."""
        if self._inbox is not None:
            self._inbox.append(fact)
        elif not self.leaving:
            self._run(fact)

    def obey(self, command: inputs.Input) -> None:
        """Like `feed`, but raises if the command is refused."""
        if self.leaving:
            raise self._lost or _moved()
        if isinstance(command, commands.Start | commands.Resume):
            self._set_clock()
        self._run(command)

    async def stored(self, until: Callable[[], bool] = lambda: True) -> None:
        """Waits until the condition holds, and all that led to it is committed."""
        if self._lost:
            raise self._lost
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiters.append((until, done))
        self._wake()
        try:
            await done
        finally:
            self._waiters.remove((until, done))

    async def started(self) -> None:
        """Waits until it has opened, or has failed to."""
        await self.stored(lambda: self.state.status != "starting")

    def heard_ms(self) -> int | None:
        """The caller's audio before this is in the journal as words, or was not speech."""
        if not (self.pipeline.takes_audio and self.stored_seq == self.state.seq):
            return None
        quiet_ms = None if self._core.needs_audio else self.pipeline.quiet_until_ms
        return max(self.state.caller_heard_ms, quiet_ms or 0)

    async def hand_over(
        self,
        *,
        to_caller: str | None = None,
        before_leaving: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """Decides nothing more, stores what it has decided, and sends its clients on."""
        if self.leaving:
            await self.gone.wait()
            return
        self.feed(inputs.HandingOver())
        self.leaving = True
        try:
            with suppress(StaylineError, TimeoutError):
                async with asyncio.timeout(_FLUSH_S):
                    await self.stored()
                    if before_leaving:
                        await before_leaving()
        finally:
            self.abandon(_moved(), to_caller=to_caller)

    def abandon(
        self,
        error: StaylineError,
        closed: events.Closed | None = None,
        *,
        to_caller: str | None = None,
    ) -> None:
        """Lets the session go as it is. The journal has all that its next owner needs."""
        if self._lost:
            return
        self._lost, self.leaving = error, True
        self._journal.close()
        for handle in (self._timer, self._opening):
            if handle:
                handle.cancel()
        for _, done in self._waiters:
            if not done.done():
                done.set_exception(error)
        self.connections.dismiss(closed or events.Closed(reason="moved"), to_caller=to_caller)
        self._resources.abandon()
        self.workspace.let_go()
        self._task_models.let_go()
        self._on_release(self.claim)
        self.gone.set()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps the session loaded while a request works on it, even if it stops."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            self.release_if_unused()

    def release_if_unused(self) -> None:
        def release() -> None:
            settled = self.stored_seq == self.state.seq
            if settled and not (self.state.status in ACTIVE or self.connections or self._holds):
                self.abandon(_moved())

        if self.state.status not in ACTIVE:
            self._journal.when_stored(release)

    def _run(self, first: inputs.Input) -> None:
        clock, self._inbox = self._clock, deque()
        try:
            self._carry_out(self._core.handle(first, clock.now_ms()))
            while self._inbox and not self.leaving:
                self._carry_out(self._core.handle(self._inbox.popleft(), clock.now_ms()))
        except Exception as error:
            if isinstance(error, StaylineError) and isinstance(first, inputs.Command):
                raise
            log.exception("A session broke, and will be recovered", session=self.state.id)
            self.abandon(Unavailable("The session broke, and will be recovered. Try again."))
        else:
            self._set_timer()
            self._wake()
        finally:
            self._inbox = None

    def _carry_out(self, step: Step) -> None:
        if step.records:
            self._store(step)
        for effect in step.effects:
            match effect:
                case effects.Emit():
                    self.connections.publish(self.masker.event(effect.event))
                case effects.RunTool():
                    self._journal.when_stored(partial(self._dispatch, effect))
                case effects.OpenResponder():
                    self._opening = self._tasks.spawn(self._open())
                case effects.CloseResponder():
                    if self._opening:
                        self._opening.cancel()
                    self._tasks.spawn(self._close())
                case effects.FreezeWorkspace() | effects.ReleaseWorkspace():
                    self.workspace.perform(effect)
                case effects.AskTaskModel() | effects.ReleaseTaskModel():
                    self._task_models.perform(effect)
                case _:
                    self.pipeline.perform(effect)

    def _store(self, step: Step) -> None:
        rows, shown = rows_for(step, self.masker, self.vault)
        change = Change(rows, self.vault.take_unsaved())
        change.notes += self._webhooks.notes_for(self.claim, step.records, rows)
        for record in shown:
            if isinstance(record, records.StatusChanged | records.SessionUpdated):
                change.summary = views.summary(self.state, self.claim.project)
            if isinstance(record, records.SessionUpdated):  # It may make a variable a secret.
                self.masker.catch_up(self.state)
            elif isinstance(record, records.ProblemReported):
                report = log.error if record.severity == "error" else log.warning
                report(record.message, code=record.code, session=self.state.id)
        self.state.forget_old()
        if self.state.seq - self.state.snapshot_seq >= EVERY_ROWS:
            self.state.snapshot_seq = self.state.seq
            change.snapshot = self._snapshots.of(self.state)
        self._journal.append(change)
        self._journal.when_stored(partial(self._publish, shown, rows[0].seq, step.now_ms))

    def _publish(self, shown: list[records.Record], first_seq: int, at_ms: int) -> None:
        for seq, record in enumerate(shown, first_seq):
            self.connections.publish_record(record, seq, at_ms)
            self._observer.stored(self.state, self.claim.project, record, at_ms)
            if isinstance(record, records.ToolFinished):
                self._running_tools.ended(record.call_id)
            if isinstance(record, records.StatusChanged) and record.status not in ACTIVE:
                self.connections.dismiss(events.Closed(reason="stopped"))
                self.release_if_unused()

    def _runner_for(self, tool: str, executor: Executor) -> str:
        on_server = executor in ("worker", "workspace")
        return (
            self._running_tools.worker if on_server else self.connections.runner_for(tool, executor)
        )

    def _dispatch(self, call: effects.RunTool) -> None:
        if (asked := self.state.unsettled.get(call.call_id)) and asked.on_server:
            self._running_tools.began(call.call_id, asked.deadline_ms - self._clock.now_ms())
        if call.executor == "workspace":
            in_workspace = self.workspace.run_tool(call, asked.task_id if asked else "")
            self._tasks.spawn(self._run_tool(call, in_workspace))
        elif toolbox := self._resources.toolbox_for(call):
            running = toolbox.run(call.name, call.arguments, call.call_id)
            self._tasks.spawn(self._run_tool(call, running))
        else:
            self.connections.run_tool(call)

    async def _run_tool(self, call: effects.RunTool, running: Awaitable[Result]) -> None:
        with self.held():  # A result that comes after the stop is still recorded.
            result = inputs.ToolReturned(call.call_id, *await running)
            try:
                self.obey(result)
                await self.stored()
            except Unavailable:
                await self._forwarder.deliver(self.claim, result)

    async def open_resources(self, agent: AgentSpec) -> inputs.ResponderOpened:
        return await self._resources.open(agent, self.workspace.tool_specs())

    async def _open(self) -> None:
        async with self._resources.changing:
            try:
                if self.state.lacks_values:
                    raise another_secret()
                if self.state.spec.workspace:
                    await self.workspace.open()
                opened = inputs.ResponderOpened([])
                if self.state.spec.conversation:
                    agent = self.vault.unseal(self.state.agent)
                    if agent.app:
                        await self._attach_app(agent.app, self.claim)
                    opened = await self.open_resources(agent)
            except Exception as error:
                if not isinstance(error, StaylineError):
                    log.exception("A provider could not be made", session=self.state.id)
                stage = error.stage if isinstance(error, ProviderError) else None
                code = (self.workspace.failure or ProviderError).code
                failure = inputs.Failure(str(error) or repr(error), stage, code)
                self.feed(inputs.ResponderFailed(failure))
            else:
                self.feed(opened)
                self.pipeline.run_media()

    async def _close(self) -> None:
        await self._resources.close()
        self.feed(inputs.ResponderClosed())

    def _wake(self) -> None:
        def finish(done: asyncio.Future[None]) -> None:
            if not done.done():
                done.set_result(None)

        for until, done in self._waiters:
            if until():
                self._journal.when_stored(partial(finish, done))

    def _set_clock(self) -> None:
        """Takes up any step of the machine's clock, unless a call is under way."""
        if self.state.status not in ("starting", "running") and not self.has_caller:
            self._clock.offset_s = self._wall_clock.offset_s
            if self._timer:
                self._timer.cancel()
            self._timer = None
            self._set_timer()

    def _set_timer(self) -> None:
        """Deadlines mostly move later, so an early timer is left to fire and find nothing due."""
        at_ms = self._core.deadline_ms
        if self._lost or at_ms is None or (self._timer and self._timer_ms <= at_ms):
            return
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_ms = self._clock.call_at(at_ms, self._tick), at_ms

    def _tick(self) -> None:
        self._timer = None
        self.feed(inputs.Tick())
