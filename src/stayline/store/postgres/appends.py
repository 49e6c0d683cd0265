"""Sends the appends of all the sessions that are waiting as one statement."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

from stayline.config.log import log
from stayline.store.postgres import writes
from stayline.store.postgres.connections import BadData, Connections
from stayline.store.sessions import Change, Claim, Fenced

_BATCH_SESSIONS = 256
_BATCH_BYTES = 8 * 2**20  # So that a batch of large changes still meets its deadline.


class _Job(NamedTuple):
    claim: Claim
    change: Change
    stored: asyncio.Future[None]


class Appends:
    def __init__(self, database: Connections) -> None:
        self._database = database
        # Unbounded, but a session has one write in flight.
        self._waiting: list[_Job] = []
        self._sending: asyncio.Task[None] | None = None
        self._failing = False

    def add(self, claim: Claim, change: Change) -> asyncio.Future[None]:
        self._waiting.append(job := _Job(claim, change, asyncio.Future()))
        if not self._sending or self._sending.done():
            self._sending = asyncio.create_task(self._send_waiting())
        return job.stored

    async def close(self) -> None:
        """Waits for the appends that were asked for."""
        if self._waiting:
            await asyncio.wait([job.stored for job in self._waiting])
        self._database.close()
        if self._sending:
            await self._sending

    async def _send_waiting(self) -> None:
        while batch := self._next_batch():
            try:
                await self._send(batch)
            except Exception as error:
                if not self._failing:
                    log.error(f"Journals are not being written. {error}")
                self._failing = True
                _fail(self._waiting, error)  # Or each batch would wait out a deadline of its own.
                self._waiting.clear()
            else:
                if self._failing:
                    log.warning("Journals are being written again")
                self._failing = False
                del self._waiting[: len(batch)]

    def _next_batch(self) -> list[_Job]:
        """A statement can update a session only once."""
        batch: dict[int, _Job] = {}
        size = 0
        for job in self._waiting:
            if job.claim.number in batch or len(batch) == _BATCH_SESSIONS or size > _BATCH_BYTES:
                break
            batch[job.claim.number] = job
            size += sum(len(row.data) for row in job.change.rows)
            size += len(job.change.snapshot.data) if job.change.snapshot else 0
        return list(batch.values())

    async def _send(self, batch: list[_Job]) -> None:
        values = writes.to_append([(job.claim, job.change) for job in batch])
        try:
            stored = {place for (place,) in await self._database.run(writes.APPEND, *values)}
        except BadData as error:
            if half := len(batch) // 2:
                await self._send(batch[:half])
                await self._send(batch[half:])
            else:
                log.error(str(error), session=batch[0].claim.session_id)
                _fail(batch, error)
            return
        for place, job in enumerate(batch, 1):
            if place not in stored:
                _fail([job], Fenced())
            elif not job.stored.done():
                job.stored.set_result(None)


def _fail(jobs: Iterable[_Job], error: Exception) -> None:
    for job in jobs:
        if not job.stored.done():
            job.stored.set_exception(error)
