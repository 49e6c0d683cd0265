"""The real SQLite store in memory, at the far end of a slow and unreliable link."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from random import Random
from typing import Any

from stayline.core.journal import records
from stayline.engine.journal.vault import Vault
from stayline.protocol.errors import StaylineError, Unavailable
from stayline.store.database import Database
from stayline.store.sessions import Change, Claim
from stayline.store.sqlite import SqliteStore


class CheckedStore:
    """The store itself, and an account of what it has committed."""

    def __init__(self, random: Random, tell: Callable[..., None], secret: bytes) -> None:
        self._unseal = Vault(secret).unseal_values
        self.store = SqliteStore(Database(None))
        self.journals: dict[str, list[tuple[records.Record, int]]] = defaultdict(list)
        self.claims: dict[str, Claim] = {}
        self.refuses_until = self.stalls_until = 0.0
        self.context = copy_context()
        self._random, self._tell = random, tell
        self._slowest_s = random.choice((0.002, 0.02, 0.06))

    def delay_s(self) -> float:
        return self._random.random() * self._slowest_s

    def records(self, session_id: str) -> list[records.Record]:
        return [record for record, _ in self.journals[session_id]]

    def perform(self, method: str, *args: Any, **options: Any) -> Any:
        """In memory, no method has anything to wait for."""
        try:
            getattr(self.store, method)(*args, **options).__await__().send(None)
        except StopIteration as done:
            result = done.value
        if method == "append":
            claim = args[0]
            assert claim == self.claims[claim.session_id], "5: an owner wrote after it was replaced"
            self._note(claim.session_id, args[1])
        elif method == "create":
            self._note(args[0].summary.id, args[0])
        elif isinstance(result, Claim):
            last = self.claims.get(result.session_id)
            assert not last or last.epoch < result.epoch, "5: an epoch has two owners"
            self.claims[result.session_id] = result
            self._tell("store", result)
        return result

    def _note(self, session_id: str, change: Change) -> None:
        journal = self.journals[session_id]
        for row in change.rows:
            record = records.decode(row.kind, row.version, row.data, self._unseal)
            journal.append((record, row.at_ms))
            assert row.seq == len(journal), "3: the journal has a gap"
            self._tell("store", session_id, row.seq, journal[-1][0])


class StoreLink:
    """One worker's `Store`. A request that it has sent is carried out even if it then dies."""

    def __init__(self, shared: CheckedStore) -> None:
        self._shared, self._free_at = shared, 0.0
        self._loop = asyncio.get_running_loop()

    def __getattr__(self, method: str) -> Callable[..., asyncio.Future[Any]]:
        return partial(self._ask, method)

    async def close(self) -> None:
        """The others still need it."""

    def _ask(self, method: str, *args: Any, **options: Any) -> asyncio.Future[Any]:
        shared, answer = self._shared, self._loop.create_future()
        due = self._loop.time() + shared.delay_s()
        self._free_at = max(self._free_at, due, shared.stalls_until)
        work = partial(shared.perform, method, *args, **options)
        self._loop.call_at(self._free_at, self._serve, work, answer, context=shared.context)
        return answer

    def _serve(self, work: Callable[[], Any], answer: asyncio.Future[Any]) -> None:
        try:
            if self._loop.time() < self._shared.refuses_until:
                raise Unavailable("The database is down.")
            settle = partial(answer.set_result, work())
        except StaylineError as error:
            settle = partial(answer.set_exception, error)
        self._loop.call_later(self._shared.delay_s(), lambda: answer.done() or settle())
