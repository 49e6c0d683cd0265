"""SQLite off the event loop: one thread that batches writes, and one that reads."""

import asyncio
import queue
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from stayline.protocol.errors import StaylineError, Unavailable
from stayline.store import sqlite_writes
from stayline.store.disk import Reserve
from stayline.store.migrations import migrate

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]
_Job = tuple[Work[Any], asyncio.Future[Any]]

_BUSY_S, _CHECKPOINT_MS = 4, 100
_RELEASE_BYTES = 2**14  # Small, since whatever is filling the disk gets what we do not use.
_OUT_OF_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)


class _DiskFull(Unavailable):
    pass


class Reader:
    def __init__(self, path: Path) -> None:
        try:
            self._db = _connect(path, survive_power_loss=False)
        except sqlite3.Error as error:
            raise Unavailable(f"Cannot open the database {path}: {error}.") from None
        self._thread = ThreadPoolExecutor(1, "stayline-store-read")

    async def read(self, work: Work[T]) -> T:
        try:
            return await asyncio.wrap_future(self._thread.submit(_read, work, self._db))
        except RuntimeError as error:
            if isinstance(error, StaylineError):
                raise
            raise Unavailable("The store is closed.") from None

    def close(self) -> None:
        self._thread.shutdown()
        self._db.close()


class Database:
    """With no path, the data is in memory and work is done at once, which suits virtual time."""

    def __init__(self, path: Path | None, *, survive_power_loss: bool = True) -> None:
        # Unbounded, but a session has one write in flight, and a request waits for its own.
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._closed = False
        try:
            self._writer = _connect(path, survive_power_loss)
            if isinstance(failure := _transact(self._writer, [migrate])[0], Exception):
                raise failure
        except sqlite3.Error as error:
            raise Unavailable(f"Cannot open the database {path}: {error}.") from None
        self._reader = Reader(path) if path else None
        if path:
            self._reserve = Reserve(path.parent)
            self._thread = threading.Thread(target=self._serve, name="stayline-store", daemon=True)
            self._thread.start()

    def write(self, work: Work[T]) -> asyncio.Future[T]:
        """Done once committed. If `work` raises, it alone is rolled back."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        if self._closed:
            future.set_exception(Unavailable("The store is closed."))
        elif self._thread:
            self._jobs.put((work, future))
        else:
            _settle([(work, future)], _transact(self._writer, [work]))
        return future

    async def read(self, work: Work[T]) -> T:
        return await self._reader.read(work) if self._reader else _read(work, self._writer)

    def close(self) -> None:
        """Blocks until the writes that were asked for are done."""
        self._closed = True
        if self._thread:
            self._jobs.put(None)
            self._thread.join()
            self._reserve.close()
        if self._reader:
            self._reader.close()
        self._writer.close()

    def _serve(self) -> None:
        while True:
            self._reserve.refill()
            taken = [self._jobs.get()]
            while not self._jobs.empty():
                taken.append(self._jobs.get())
            if jobs := [job for job in taken if job]:
                results = self._commit(works := [work for work, _ in jobs])
                if forget_deleted in works:
                    self._empty_log()
                with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
                    jobs[0][1].get_loop().call_soon_threadsafe(_settle, jobs, results)
            if None in taken:
                return

    def _commit(self, works: list[Work[Any]]) -> list[Any]:
        """On a full disk, it tries again: first as it is, then with ever more of the reserve."""
        # A small write might yet fit, and the server would pass for ready while calls fail.
        if self._reserve.spent and not any(map(_is_for_deleting, works)):
            return [_DiskFull("The database cannot be written: its disk is full.")] * len(works)
        results, size = _transact(self._writer, works), 0
        while refused := [at for at, each in enumerate(results) if isinstance(each, _DiskFull)]:
            to_delete = any(_is_for_deleting(works[at]) for at in refused)
            if size and not self._reserve.release(size, to_delete=to_delete):
                break
            with suppress(sqlite3.Error):  # The log can then be written over, and need not grow.
                self._writer.execute("PRAGMA wal_checkpoint(PASSIVE)")
            again = _transact(self._writer, [works[at] for at in refused])
            size = 2 * size or _RELEASE_BYTES
            for at, result in zip(refused, again, strict=True):
                results[at] = result
        return results

    def _empty_log(self) -> None:
        """Calls wait for this thread, so it does not wait long for a reader."""
        with suppress(sqlite3.Error):
            self._writer.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_MS}")
            try:
                self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                self._writer.execute(f"PRAGMA busy_timeout = {_BUSY_S * 1000}")


def forget_deleted(db: sqlite3.Connection) -> None:
    """Write this to have the log emptied afterwards: it holds old copies of deleted rows."""


def _is_for_deleting(work: Work[Any]) -> bool:
    """A session is taken before it is deleted."""
    return getattr(work, "func", work) in (sqlite_writes.take, sqlite_writes.delete, forget_deleted)


def _connect(path: Path | None, survive_power_loss: bool) -> sqlite3.Connection:
    db = sqlite3.connect(path or ":memory:", _BUSY_S, isolation_level=None, check_same_thread=False)
    db.execute("PRAGMA journal_mode = WAL")
    db.execute(f"PRAGMA synchronous = {'FULL' if survive_power_loss else 'NORMAL'}")
    db.execute("PRAGMA foreign_keys = ON")
    db.execute("PRAGMA secure_delete = ON")
    # SQLite's own lower() knows only ASCII.
    db.create_function("casefold", 1, lambda text: text and text.casefold(), deterministic=True)
    return db


def _read(work: Work[T], db: sqlite3.Connection) -> T:
    try:
        return work(db)
    except sqlite3.Error as error:
        raise Unavailable(f"The database cannot be read: {error}.") from None


def _transact(db: sqlite3.Connection, works: list[Work[Any]]) -> list[Any]:
    """Runs a batch in one transaction. Returns each result, or the error that took its place."""
    try:
        db.execute("BEGIN IMMEDIATE")
        results = [work(db) for work in works]
        db.execute("COMMIT")
    except Exception as error:
        with suppress(sqlite3.Error):
            db.execute("ROLLBACK")
        if len(works) > 1 and not isinstance(error, sqlite3.OperationalError):
            # One of them is at fault. That is rare, so pay for it here, not with savepoints.
            return [_transact(db, [work])[0] for work in works]
        if not isinstance(error, StaylineError):
            kind = (
                _DiskFull if getattr(error, "sqlite_errorcode", 0) in _OUT_OF_ROOM else Unavailable
            )
            return [kind(f"The database cannot be written: {error}.")] * len(works)
        return [error]
    return results


def _settle(jobs: list[_Job], results: list[Any]) -> None:
    for (_, future), result in zip(jobs, results, strict=True):
        if future.done():
            continue
        if isinstance(result, Exception):
            future.set_exception(result)
        else:
            future.set_result(result)
