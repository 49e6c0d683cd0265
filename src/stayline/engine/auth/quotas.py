"""How much one key or token may ask: requests on each worker, and active sessions on all."""

import asyncio
import json
from collections import Counter, OrderedDict
from contextlib import suppress

from stayline.config.settings import LimitSettings
from stayline.engine.base.clock import Clock, SteadyClock
from stayline.engine.ops.metrics import Metrics
from stayline.protocol.errors import RateLimited, Unavailable
from stayline.protocol.principal import Principal
from stayline.protocol.specs import SessionFilter
from stayline.protocol.views import ACTIVE
from stayline.store.sessions import KeyValue, Store

_BURST_S = 5
_REMEMBERED = 10_000
_STARTED = "started by"
_SWEEP_S = 60
_PAGE = 1_000
_SESSIONS_PER_MS = 5  # A count is reused for a time in step with what it cost.


class Quotas:
    """A session counts against the key that last started it. With no note, that is the server's."""

    def __init__(
        self,
        settings: LimitSettings,
        store: Store,
        clock: Clock,
        metrics: Metrics,
        first_key_id: str = "",
    ) -> None:
        self._settings, self._store, self._clock, self._metrics = settings, store, clock, metrics
        self._steady = SteadyClock()
        self._first_key_id = first_key_id
        self._full_at_ms: OrderedDict[object, float] = OrderedDict()
        self._counts: dict[str, tuple[int, Counter[str]]] = {}  # By project, with their expiry.
        self._counting = asyncio.Lock()

    def spend_request(self, who: Principal) -> None:
        """A token has an allowance of its own, so that a visitor cannot use up the key's."""
        if _is_limited(who):
            self._spend((who.key_id, who.kind, who.session_id), "requests_per_second")

    def spend_end_users_command(self, session_id: str) -> None:
        self._spend(session_id, "caller_commands_per_second")

    def _spend(self, holder: object, setting: str) -> None:
        rate, now_ms = getattr(self._settings, setting), self._steady.now_ms()
        full_at_ms = max(self._full_at_ms.get(holder, 0), now_ms) + 1000 / rate
        if full_at_ms > now_ms + _BURST_S * 1000:
            raise self._metrics.refused(
                RateLimited(
                    f"This key or token has passed {rate:g} requests a second. Slow down, or have "
                    f"the operator raise [limits] {setting}."
                )
            )
        self._full_at_ms[holder] = full_at_ms
        self._full_at_ms.move_to_end(holder)
        if len(self._full_at_ms) > _REMEMBERED:
            self._full_at_ms.popitem(last=False)

    async def check_sessions(self, who: Principal) -> None:
        most = self._settings.active_sessions
        if (
            _is_limited(who)
            and await self._store.count_active(who.project) >= most  # Or else no key of it can be.
            and (await self._active_by_key(who.project))[who.key_id] >= most
        ):
            raise self._metrics.refused(
                RateLimited(
                    f"This key has {most} active sessions. Stop some, or have the operator raise "
                    "[limits] active_sessions."
                )
            )

    async def started(self, who: Principal, session_id: str, *, again: bool) -> None:
        if known := self._counts.get(who.project):
            known[1][who.key_id] += 1
        if _is_limited(who) and (who.key_id != self._first_key_id or again):
            due_at_ms = self._clock.now_ms() + _SWEEP_S * 1000
            data = json.dumps({"version": 1, "key": who.key_id})
            with suppress(Unavailable):  # The start itself outlasts a short outage.
                await self._store.put_note(
                    KeyValue(_STARTED, session_id, who.project, due_at_ms, data)
                )

    async def starter_of(self, session_id: str) -> str:
        notes = await self._store.notes(_STARTED)
        return self._starter(next((note for note in notes if note.key == session_id), None))

    async def keep(self) -> None:
        while True:
            with suppress(Unavailable):
                await self.forget_ended()
            await asyncio.sleep(_SWEEP_S)

    async def forget_ended(self) -> None:
        store, now_ms = self._store, self._clock.now_ms()
        while due := await store.take_notes(_STARTED, now_ms, now_ms + _SWEEP_S * 1000, _PAGE):
            for note in due:
                if await store.status(note.key) not in ACTIVE:
                    await store.drop_note(_STARTED, note.key)

    async def _active_by_key(self, project: str) -> Counter[str]:
        async with self._counting:
            until_ms, counts = self._counts.get(project, (0, Counter()))
            if self._steady.now_ms() >= until_ms:
                counts = await self._count(project)
                until_ms = self._steady.now_ms() + counts.total() // _SESSIONS_PER_MS
                self._counts[project] = until_ms, counts
            return counts

    async def _count(self, project: str) -> Counter[str]:
        notes = {note.key: note for note in await self._store.notes(_STARTED)}
        counts, cursor = Counter[str](), None
        while True:
            wanted = SessionFilter(status=list(ACTIVE), limit=_PAGE, cursor=cursor)
            page = await self._store.find(project, wanted)
            counts.update(self._starter(notes.get(session.id)) for session in page.sessions)
            if not (cursor := page.next_cursor):
                return counts

    def _starter(self, note: KeyValue | None) -> str:
        return (json.loads(note.data)["key"] if note else "") or self._first_key_id


def _is_limited(who: Principal) -> bool:
    """The operator's own code is not, unless it acts for a key or for the phone line."""
    return who.kind != "operator" or bool(who.key_id)
