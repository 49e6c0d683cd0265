"""One session's writes: in order, one batch in flight, with work that waits for the commit."""

import asyncio
from collections import deque
from collections.abc import Callable

from stayline.config.log import log
from stayline.core import Step, records
from stayline.engine.journal.masking import Masker
from stayline.engine.journal.vault import Vault
from stayline.protocol.errors import Unavailable
from stayline.store.sessions import Change, Claim, Fenced, Row, Store

RETRY_S = 0.25
FAILING_AFTER_S = 5  # Then the session apologises and stops.
LOST_AFTER_S = 25  # Then it is let go, and whoever opens it next sees what was stored.


def rows_for(step: Step, masker: Masker, vault: Vault) -> tuple[list[Row], list[records.Record]]:
    """The step's records as they are stored, and as they are shown."""
    shown, first = list(map(masker.record, step.records)), step.state.seq - len(step.records) + 1
    pairs = enumerate(zip(step.records, shown, strict=True), first)
    return [
        Row(seq, step.now_ms, *records.encode(*pair, vault.seal_values)) for seq, pair in pairs
    ], shown


class Journal:
    def __init__(
        self,
        store: Store,
        claim: Claim,
        seq: int,
        *,
        on_failing: Callable[[], None],
        on_lost: Callable[[Unavailable], None],
    ) -> None:
        self.claim = claim
        self.stored_seq = self._last_seq = seq
        self._store, self._on_failing, self._on_lost = store, on_failing, on_lost
        self._loop = asyncio.get_running_loop()
        self._waiting = Change()
        self._callbacks: deque[tuple[int, Callable[[], object]]] = deque()
        self._watchdog: asyncio.TimerHandle | None = None  # Set while a batch is in flight.
        self._closed = False

    def append(self, change: Change) -> None:
        self._waiting.rows += change.rows
        self._waiting.notes += change.notes
        self._waiting.sealed_keys |= change.sealed_keys
        self._waiting.summary = change.summary or self._waiting.summary
        self._waiting.snapshot = change.snapshot or self._waiting.snapshot
        self._last_seq = change.rows[-1].seq
        if not self._watchdog:
            self._send_waiting()

    def when_stored(self, callback: Callable[[], object]) -> None:
        """Calls back, in order, once all that was appended so far is committed."""
        if self._callbacks or self.stored_seq < self._last_seq:
            self._callbacks.append((self._last_seq, callback))
        else:
            callback()

    def close(self) -> None:
        self._closed = True
        self._callbacks.clear()
        if self._watchdog:
            self._watchdog.cancel()

    def _send_waiting(self) -> None:
        self._watch(0)
        change, self._waiting = self._waiting, Change()
        self._send(change)

    def _send(self, change: Change) -> None:
        if not self._closed:
            written = self._store.append(self.claim, change)
            written.add_done_callback(lambda _: self._written(change, written.exception()))

    def _written(self, change: Change, error: BaseException | None) -> None:
        if self._closed:
            return
        if isinstance(error, Fenced):
            self._on_lost(error)
        elif error:
            self._loop.call_later(RETRY_S, self._send, change)
        else:
            assert self._watchdog
            self._watchdog.cancel()
            self._watchdog, self.stored_seq = None, change.rows[-1].seq
            if self._waiting.rows:
                self._send_waiting()
            while self._callbacks and self._callbacks[0][0] <= self.stored_seq:
                try:
                    self._callbacks.popleft()[1]()
                except Exception:
                    log.exception(
                        "Work that waited for a commit failed", session=self.claim.session_id
                    )

    def _watch(self, waited_s: int) -> None:
        """Counts second by second, so that time spent frozen is not blamed on the store."""
        self._watchdog = self._loop.call_later(1, self._watch, waited_s + 1)
        if waited_s == FAILING_AFTER_S:
            self._on_failing()
        elif waited_s == LOST_AFTER_S:
            lost = "The journal cannot be written. Check the database and its disk."
            self._on_lost(Unavailable(lost))
