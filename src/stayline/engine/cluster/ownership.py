"""The sessions that this worker owns: how it comes by them, and how it gives them up."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from stayline.config.log import log
from stayline.core import (
    Conversation,
    State,
    Step,
    inputs,
    records,
    running_calls,
)
from stayline.engine.base import peer_messages as messages
from stayline.engine.base.clock import Clock
from stayline.engine.base.peers import Exchange, Peers
from stayline.engine.base.slices import without_delaying
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.journal import views
from stayline.engine.journal.reader import Loaded, Reader
from stayline.engine.journal.transcript import Transcript
from stayline.engine.journal.writer import rows_for
from stayline.engine.session.runner import Forwarder, Session
from stayline.net.peer_channel import reachable
from stayline.protocol.errors import NotFound, StaylineError, Unavailable, Unreadable
from stayline.protocol.specs import SessionSpec
from stayline.protocol.views import SessionInfo
from stayline.store.sessions import LEASE_MS, Change, Claim, Fenced, Held, Moved, Store

RELEASE_S = 0.2  # How long a caller waits for the last owner to let go.
_WATCH_S = 0.5
_SUSPECT_S = 0.9  # A command takes over from an owner that is silent for a second.
_ATTEMPTS = 6
_GAP_S = 0.12  # A move takes about 15 ms of CPU, so this adds an eighth of a core.
_TO_FINISH_SPEAKING_S = 3
_TRIAL_CALLS = 16  # The first of them has had 2 s to find another worker.
Key = tuple[str, str]
OpenSession = Callable[[Claim, Loaded, Forwarder, Callable[[Claim], None]], Session]


class Elsewhere(Exception):
    def __init__(self, owner: str) -> None:
        self.owner = owner


class Closing(Unavailable):
    def __init__(self) -> None:
        super().__init__("This server is shutting down. Try again.")


class Ownership:
    """Whatever may take a session over is given the `Forwarder` for that session to use."""

    def __init__(
        self,
        *,
        open_session: OpenSession,
        store: Store,
        reader: Reader,
        peers: Peers,
        node: str,
        clock: Clock,
        tasks: BackgroundTasks,
    ) -> None:
        self.closing = False
        self._open_session, self._store, self._reader = open_session, store, reader
        self._peers, self._node, self._clock, self._tasks = peers, node, clock, tasks
        self._live: dict[Key, Session] = {}
        self._loading: dict[Key, asyncio.Event] = {}
        peers.on(messages.Release, self._on_release)

    def __iter__(self) -> Iterator[Session]:
        return iter(list(self._live.values()))

    def stop_taking(self) -> None:
        self.closing = True

    def get(self, project: str, session_id: str) -> Session | None:
        return self._live.get((project, session_id))

    async def info(self, project: str, session_id: str) -> tuple[SessionInfo, State]:
        """Shows only what is stored, and never takes a session from its owner."""
        if session := self.get(project, session_id):
            info = views.info(session.state, project, session.masker)
            with suppress(Unavailable):
                await session.stored()
                return info, session.state
        loaded = await self._reader.load(project, session_id)
        return views.info(loaded.state, project, loaded.masker), loaded.state

    async def replay(self, project: str, session_id: str, into: Transcript[Any]) -> None:
        """Once all that has been decided here is stored."""
        if session := self.get(project, session_id):
            with suppress(Unavailable):
                await session.stored()
        await self._reader.replay(project, session_id, into)

    async def create(
        self,
        project: str,
        spec: SessionSpec,
        warnings: Sequence[records.Record],
        session_id: str | None,
    ) -> Loaded:
        made = self._reader.new(session_id or f"ses_{secrets.token_hex(10)}")
        step = Step(made.state, self._clock.now_ms())
        past = {"history": [vars(message) for message in spec.history]}
        sealed = made.vault.seal(spec.model_copy(update={"history": []}))
        stored = sealed.model_dump(mode="json", context="reveal") | past
        created = records.SessionCreated(stored, self._node if spec.workspace else "")
        for record in (created, *warnings):
            step.record(record)
        chars = len(json.dumps(stored)) if spec.history or spec.variables else 0
        rows, _ = await without_delaying(partial(rows_for, step, made.masker, made.vault), chars)
        change = Change(rows, made.vault.take_unsaved(), views.summary(made.state, project))
        await self._store.create(change)
        return made

    @asynccontextmanager
    async def use(
        self,
        project: str,
        session_id: str,
        forwarder: Forwarder,
        *,
        over: str | None = None,
        to_stop: str | None = None,
    ) -> AsyncIterator[Session]:
        """The session, if it is ours or nobody's or `over`'s. Otherwise this raises `Elsewhere`."""
        key = (project, session_id)
        session = await self.loaded(key) or await self._take_over(key, forwarder, over, to_stop)
        with session.held():
            yield session

    @asynccontextmanager
    async def take(
        self, project: str, session_id: str, forwarder: Forwarder, caller: str | None
    ) -> AsyncIterator[Session]:
        """The session, whoever has it. Its owner is asked to let go, but not waited for long.

        A `caller` instance displaces any other. With None, the present one is only told to move.
        """
        key, over = (project, session_id), None
        for _ in range(_ATTEMPTS):
            try:
                session = await self.loaded(key) or await self._take_over(
                    key, forwarder, over, None
                )
            except Elsewhere as elsewhere:
                over = elsewhere.owner
                release = messages.Release(project=project, session_id=session_id, caller=caller)
                with suppress(StaylineError, TimeoutError):
                    async with asyncio.timeout(RELEASE_S):
                        await self._peers.ask(over, release)
            else:
                with session.held():
                    yield session
                return
        raise Moved("Several workers are taking this session at once. Try again.")

    async def loaded(self, key: Key) -> Session | None:
        """Waits if it is on its way in or out."""
        while loading := self._loading.get(key):
            await loading.wait()
        if (session := self._live.get(key)) and session.leaving:
            await session.gone.wait()
            return await self.loaded(key)
        return session

    async def hand_over(self, session: Session) -> None:
        """To whoever comes for it first. The lease ends before its clients are sent away."""

        async def release() -> None:
            with suppress(StaylineError):
                await self._store.release(session.claim)

        await session.hand_over(before_leaving=release)

    async def hand_over_in_turn(self) -> None:
        """All that can move. At once, each would wait at its next worker for all the others.

        A caller who is speaking is left for a while, as their words would be heard over again.
        If nobody takes the first calls, the rest go at once: the next server may wait for our port.
        """
        loop = asyncio.get_running_loop()
        calls = sum(session.has_caller for session in self)
        ends = loop.time() + calls * _GAP_S + _TO_FINISH_SPEAKING_S
        sent: list[Claim] = []
        paced = True
        while waiting := [s for s in self if not (s.leaving or s.is_pinned)]:
            hurried = not paced or loop.time() >= ends
            session = next((s for s in waiting if hurried or not s.is_listening), None)
            if not session:
                await asyncio.sleep(_GAP_S)
                continue
            spaced = paced and session.has_caller
            self._tasks.spawn(self.hand_over(session))
            await asyncio.sleep(_GAP_S if spaced else 0)
            if spaced:
                sent.append(session.claim)
                paced = len(sent) != _TRIAL_CALLS or await self._any_taken(sent)

    async def _any_taken(self, claims: Sequence[Claim]) -> bool:
        with suppress(StaylineError):
            for claim in claims:
                if await self._store.owner(claim.project, claim.session_id):
                    return True
        return False

    async def record_result(
        self, project: str, session_id: str, result: inputs.ToolReturned
    ) -> None:
        """For a worker that is closing, when no other has the session. It resumes nothing."""
        store, now_ms = self._store, self._clock.now_ms()
        claim = await self._claim((project, session_id), None)
        loaded = await self._reader.load(project, session_id)
        step = Conversation(loaded.state).handle(inputs.ResultKept(result), now_ms)
        if step.records:
            await store.append(claim, Change(rows_for(step, loaded.masker, loaded.vault)[0]))
        await store.release(claim)

    async def keep_leases(self, forwarder: Forwarder, *, resume: bool) -> None:
        """Renews ours, and takes up the sessions of dead workers that nobody came back for."""
        to_stop = None if resume else "abandoned"
        last_offset_s = None
        while True:
            held = {session.claim: session for session in self}
            # After a step of the clock every lease looks lapsed, until its worker has renewed it.
            offset_s = self._clock.offset_s
            may_adopt, last_offset_s = offset_s == last_offset_s, offset_s
            try:
                name, now_ms = self._peers.name, self._clock.now_ms()
                renewal = await self._store.renew(name, self._node, list(held), now_ms)
            except StaylineError as error:
                log.warning("Leases could not be renewed", error=str(error))
            else:
                for claim in renewal.lost:
                    held[claim].abandon(Fenced())
                for key in renewal.lapsed if may_adopt and not self.closing else ():
                    await self._adopt(key, forwarder, to_stop)
            await asyncio.sleep(LEASE_MS / 3000)

    async def _adopt(self, key: Key, forwarder: Forwarder, to_stop: str | None) -> None:
        try:
            with suppress(NotFound, Elsewhere, Unavailable, Unreadable):
                async with self.use(*key, forwarder, to_stop=to_stop):
                    pass
        except Exception:
            log.exception("A session could not be recovered", session=key[1])

    async def _claim(self, key: Key, over: str | None) -> Claim:
        found = await self._store.claim(*key, self._peers.name, self._clock.now_ms(), over)
        if isinstance(found, Held):
            raise Elsewhere(found.owner)
        return found

    async def _take_over(
        self, key: Key, forwarder: Forwarder, over: str | None, to_stop: str | None
    ) -> Session:
        if self.closing:
            raise Closing
        done = asyncio.Event()
        self._loading[key] = done
        try:
            began_s = asyncio.get_running_loop().time()
            claim = await self._claim(key, over)
            loaded = await self._reader.load(*key)
            # Had we frozen meanwhile, we would speak before a write showed that we were replaced.
            was_slow = asyncio.get_running_loop().time() - began_s > _SUSPECT_S
            if was_slow and await self._store.owner(*key) != self._peers.name:
                raise Fenced
            if self.closing:
                await self._store.release(claim)
                raise Closing
        finally:
            del self._loading[key]
            done.set()
        session = self._live[key] = self._open_session(claim, loaded, forwarder, self._forget)
        executors = {call.runner for call in running_calls(loaded.state) if call.on_server}
        alive = frozenset(e for e in executors if reachable(e) or e == self._peers.name)
        session.feed(inputs.Recovered(to_stop, alive, claim.epoch))
        for executor in sorted(alive - {self._peers.name}):
            self._tasks.spawn(self._watch(session, executor))
        return session

    async def _watch(self, session: Session, executor: str) -> None:
        """A tool runs on where it began. Its outcome is unknown only once that worker is dead."""
        while not session.gone.is_set() and any(
            call.runner == executor for call in running_calls(session.state)
        ):
            if await self._peers.is_dead(executor):
                session.feed(inputs.ExecutorDied(executor))
                return
            await asyncio.sleep(_WATCH_S)

    async def _on_release(self, request: messages.Release, exchange: Exchange) -> None:
        if session := await self.loaded((request.project, request.session_id)):
            await session.hand_over(to_caller=request.caller)

    def _forget(self, claim: Claim) -> None:
        del self._live[claim.project, claim.session_id]
