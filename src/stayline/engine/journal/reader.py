"""Reads sessions from the store: with real values for their owner, and masked for others."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from stayline.config.log import log
from stayline.config.settings import MaskSettings
from stayline.core import State, apply, records
from stayline.engine.base.slices import map_in_slices, without_delaying
from stayline.engine.journal import views
from stayline.engine.journal.masking import Masker
from stayline.engine.journal.snapshots import Snapshots
from stayline.engine.journal.transcript import Transcript
from stayline.engine.journal.vault import Vault
from stayline.protocol.errors import ProviderError, StaylineError, Unreadable
from stayline.protocol.events import Event
from stayline.store.sessions import Row, Store
from stayline.store.words import keys_in

_PAGE = 500


@dataclass(frozen=True, slots=True)
class Loaded:
    state: State
    vault: Vault
    masker: Masker


class Reader:
    def __init__(self, store: Store, master_secret: bytes, settings: MaskSettings) -> None:
        self.snapshots = Snapshots(master_secret)
        self._store, self._master_secret, self._settings = store, master_secret, settings

    def new(self, session_id: str, sealed_keys: dict[str, bytes] | None = None) -> Loaded:
        vault = Vault(self._master_secret, sealed_keys)
        return Loaded(State(session_id), vault, Masker(self._settings, vault))

    def masks(self, text: str) -> bool:
        return self.new("").masker.text(text) != text

    async def load(self, project: str, session_id: str, *, every_task: bool = False) -> Loaded:
        """With its real values, and perhaps without its oldest history and tasks."""
        stored = await self._store.load(project, session_id)
        loaded = self.new(session_id, stored.sealed_keys)
        usable = None if every_task else stored.snapshot
        state = usable and self.snapshots.state_in(usable, session_id)
        loaded = Loaded(state, loaded.vault, loaded.masker) if state else loaded

        def fold(row: Row) -> None:
            with _reading(session_id, row):
                apply(loaded.state, _unsealed(row, loaded), row.at_ms)
                loaded.state.forget_old(tasks=not every_task)

        if stored.snapshot and not state:
            async for page in self._pages(project, session_id):
                await map_in_slices(fold, page, _size)
        else:
            await map_in_slices(fold, stored.rows, _size)
        chars = sum(len(str(value)) for value in loaded.state.spec.variables.values())
        await without_delaying(partial(loaded.masker.catch_up, loaded.state), chars)
        return loaded

    async def replay(
        self,
        project: str,
        session_id: str,
        transcript: Transcript[Any],
        upto: int | None = None,
        each: Callable[[records.Record, Row], object] = lambda *_: None,
    ) -> Loaded:
        """Masked, as it was after the record `upto`. `each` is given every record."""
        loaded = self.new(session_id, await self._store.sealed_keys(project, session_id))

        def fold(row: Row) -> None:
            with _reading(session_id, row):
                record = _shown(row, loaded)
                # An update may say that a variable is secret. A view masks its agent in any case.
                updates = isinstance(record, records.SessionUpdated)
                apply(loaded.state, _unsealed(row, loaded) if updates else record, row.at_ms)
                each(record, row)

        async for page in self._pages(project, session_id, upto):
            await transcript.take_settled(loaded.state)
            await map_in_slices(fold, page, _size)
        await transcript.take_rest(loaded.state)
        return loaded

    async def events(self, project: str, session_id: str, after: int, limit: int) -> list[Event]:
        loaded = self.new(session_id)

        def event(row: Row) -> Event:
            with _reading(session_id, row):
                return views.event_for(_shown(row, loaded), row.seq, row.at_ms)

        rows = await self._store.rows(project, session_id, after, limit)
        return await map_in_slices(event, rows, _size)

    async def resealed(self, project: str, session_id: str) -> tuple[list[Row], set[int]]:
        """New rows for those that hold a secret in the clear, and the words that only those had."""
        loaded = self.new(session_id, await self._store.sealed_keys(project, session_id))
        changed: list[Row] = []
        words_before, words_after = set[int](), set[int]()

        def reseal(row: Row) -> None:
            with _reading(session_id, row):
                record = records.decode(row.kind, row.version, row.data)
                shown = loaded.masker.record(record)
                words_before.update(keys_in(project, [row]))
                if shown is not record and row.version == 1:
                    row = Row(
                        row.seq, row.at_ms, *records.encode(record, shown, loaded.vault.seal_values)
                    )
                    changed.append(row)
                words_after.update(keys_in(project, [row]))

        async for page in self._pages(project, session_id):
            await map_in_slices(reseal, page, _size)
        return changed, words_before - words_after

    async def node(self, project: str, session_id: str) -> str:
        """Where its workspace is."""
        (first,) = await self._store.rows(project, session_id, limit=1)
        with _reading(session_id, first):
            created = records.decode(first.kind, first.version, first.data)
            assert isinstance(created, records.SessionCreated)
        return created.node

    async def _pages(
        self, project: str, session_id: str, upto: int | None = None
    ) -> AsyncIterator[list[Row]]:
        after = 0
        while True:
            limit = _PAGE if upto is None else min(_PAGE, upto - after)
            yield (page := await self._store.rows(project, session_id, after, limit))
            if len(page) < _PAGE:
                return
            after = page[-1].seq


def _size(row: Row) -> int:
    return len(row.data)


def _shown(row: Row, loaded: Loaded) -> records.Record:
    """It is masked again, as it may be older than the masking of cards, or than a pattern."""
    return loaded.masker.record(records.decode(row.kind, row.version, row.data))


def _unsealed(row: Row, loaded: Loaded) -> records.Record:
    try:
        return records.decode(row.kind, row.version, row.data, loaded.vault.unseal_values)
    except ProviderError:
        loaded.state.lacks_values = True
        return records.decode(row.kind, row.version, row.data)


@contextmanager
def _reading(session_id: str, row: Row) -> Iterator[None]:
    try:
        yield
    except StaylineError:
        raise
    except Exception as error:
        what = f"its record {row.seq} ({row.kind}) is damaged"
        log.error(
            f"A session cannot be read: {what}", session=session_id, cause=type(error).__name__
        )
        raise Unreadable(
            f"The session {session_id} cannot be read: {what}. Restore it from a backup, or "
            f"erase it with: stayline sessions delete {session_id}"
        ) from error
