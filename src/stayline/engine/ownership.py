"""The sessions that this worker owns, and how it comes to own them."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress

from stayline.config.log import log
from stayline.core import inputs, records
from stayline.core.state import State
from stayline.core.step import Step
from stayline.engine import views
from stayline.engine.journal import rows_for
from stayline.engine.keys import Vault
from stayline.engine.runtime import Runtime
from stayline.engine.session import Session
from stayline.protocol.errors import NotFound, StaylineError, Unavailable
from stayline.protocol.specs import SessionSpec
from stayline.store.sessions import LEASE_MS, Change


class Ownership:
    def __init__(self, runtime: Runtime, master_secret: bytes) -> None:
        self.closing = False
        self._runtime, self._master_secret = runtime, master_secret
        self._worker = f"wrk_{secrets.token_hex(6)}"
        self._live: dict[tuple[str, str], Session] = {}
        self._loading: dict[tuple[str, str], asyncio.Event] = {}

    def __iter__(self) -> Iterator[Session]:
        return iter(list(self._live.values()))

    def get(self, project: str, session_id: str) -> Session | None:
        return self._live.get((project, session_id))

    async def create(
        self, project: str, spec: SessionSpec, warnings: Sequence[records.Record]
    ) -> State:
        vault = Vault(self._master_secret)
        sealed = vault.seal(spec)
        step = Step(State(f"ses_{secrets.token_hex(10)}"), self._runtime.clock.now_ms())
        created = records.SessionCreated(sealed.model_dump(mode="json", context="reveal"))
        for record in (created, *warnings):
            step.record(record)
        rows = rows_for(step.records, step.state.seq, step.now_ms)
        change = Change(rows, vault.take_unsaved(), views.summary(step.state, project))
        await self._runtime.store.create(change)
        return step.state

    @asynccontextmanager
    async def use(
        self, project: str, session_id: str, *, to_stop: str | None = None
    ) -> AsyncIterator[Session]:
        """The session, taken over from its last owner if it is not ours yet."""
        key = (project, session_id)
        while loading := self._loading.get(key):
            await loading.wait()
        session = self._live.get(key) or await self._take_over(key, to_stop)
        with session.held():
            yield session

    async def keep_leases(self, *, resume: bool) -> None:
        """Renews ours, and takes up the sessions of dead workers that nobody came back for."""
        to_stop = None if resume else "abandoned"
        while True:
            await asyncio.sleep(LEASE_MS / 3000)
            held = [session.claim for session in self]
            try:
                lapsed = await self._runtime.store.renew(held, self._runtime.clock.now_ms())
            except StaylineError as error:
                lapsed = []
                log.warning("Leases could not be renewed", error=str(error))
            for project, session_id in lapsed:
                try:
                    with suppress(NotFound):
                        async with self.use(project, session_id, to_stop=to_stop):
                            pass
                except Exception:
                    log.exception("A session could not be recovered", session=session_id)

    async def _take_over(self, key: tuple[str, str], to_stop: str | None) -> Session:
        if self.closing:
            raise Unavailable("Stayline is shutting down. Try again shortly.")
        store, loaded = self._runtime.store, asyncio.Event()
        self._loading[key] = loaded
        try:
            claim = await store.claim(*key, self._worker)
            state = views.fold(claim.session_id, await store.rows(*key))
            vault = Vault(self._master_secret, await store.sealed_keys(claim))
        finally:
            del self._loading[key]
            loaded.set()
        session = self._live[key] = Session(self._runtime, claim, state, vault, self._release)
        session.feed(inputs.Recovered(to_stop))
        return session

    def _release(self, session: Session) -> None:
        del self._live[session.claim.project, session.claim.session_id]
