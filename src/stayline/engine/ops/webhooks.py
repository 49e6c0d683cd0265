"""Webhooks, signed as https://www.standardwebhooks.com says, and sent at least once.

Each is noted in the same commit as its record. The note only points into the journal, so a delete
leaves nothing of a session behind.
"""

import asyncio
import base64
import hashlib
import hmac
import json
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import httpx2

from stayline.config.log import log
from stayline.config.settings import WebhookEvent, WebhookSettings
from stayline.core import records
from stayline.engine.base.clock import Clock
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.journal import views
from stayline.engine.journal.reader import Reader
from stayline.engine.journal.transcript import Transcript
from stayline.engine.ops.metrics import Metrics
from stayline.net.outbound import Outbound
from stayline.protocol.errors import NotFound, StaylineError, Unavailable, Unreadable
from stayline.protocol.phone import UNDER_WAY
from stayline.protocol.views import Message
from stayline.store.sessions import Claim, KeyValue, Row, Store, no_such

RETRIES_S = (1, 5, 30, 120, 600, 1_800, 3_600, 3 * 3_600, 6 * 3_600, 12 * 3_600)
_KIND = "webhook"
_POLL_S, _SEND_S, _LEASE_S, _LAST_S = 1, 10, 20, 3
_AT_ONCE = 32
_TIMED_OUT = "its receiver is not answering in time"
_ABOUT = {"id", "project", "name", "channel", "labels", "status", "metadata", "variables", "phone"}


def event_of(record: records.Record) -> WebhookEvent | None:
    match record:
        case records.StatusChanged(is_start=True):
            return "session.started"
        case records.StatusChanged(is_end=True):
            return "session.ended"
        case records.TransferRequested():
            return "transfer.requested"
        case records.LineChanged(leg="transfer") if record.status not in UNDER_WAY:
            return "transfer.ended"
        case records.ApprovalRequested():
            return "approval.requested"
        case records.ProblemReported(severity="error"):
            return "error"
    return None


class Webhooks:
    def __init__(
        self,
        settings: Sequence[WebhookSettings],
        store: Store,
        outbound: Outbound,
        clock: Clock,
        metrics: Metrics,
        reader: Reader,
    ) -> None:
        self._targets = {
            hashlib.sha256(f"{s.project} {s.url}".encode()).hexdigest()[:12]: s for s in settings
        }
        self._store, self._outbound, self._clock, self._metrics = store, outbound, clock, metrics
        self._reader, self._sending = reader, BackgroundTasks()
        self._hanging: dict[str, asyncio.Lock] = {}  # The targets whose last try timed out.

    def notes_for(
        self, claim: Claim, made: Sequence[records.Record], rows: Sequence[Row]
    ) -> Iterator[KeyValue]:
        for record, row in zip(made, rows, strict=True) if self._targets else ():
            yield from self._notes(claim, event_of(record), row.seq, row.at_ms)

    def notes_for_delete(self, claim: Claim) -> list[KeyValue]:
        """Of an active session, which has no end of its own."""
        return list(self._notes(claim, "session.ended", 0, self._clock.now_ms()))

    async def keep(self) -> None:
        """Any worker sends any note. One that it takes comes due again if it dies."""
        while self._targets:
            more = await self._send_due()
            await asyncio.sleep(0.05 if more else _POLL_S)

    async def close(self) -> None:
        """An embedded engine closes as its last session ends, and may never be opened again."""
        if self._targets:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_S):
                    await self._send_due()
            await self._sending.close(grace=_LAST_S)

    def _notes(self, claim: Claim, kind: str | None, seq: int, at_ms: int) -> Iterator[KeyValue]:
        for name, target in self._targets.items():
            if target.project == claim.project and kind in target.events:
                data = {"version": 1, "to": name, "session": claim.session_id, "seq": seq}
                key = f"msg_{claim.session_id}_{seq}_{at_ms}_{name}"  # A restore repeats a seq.
                about = json.dumps(data | {"type": kind, "at_ms": at_ms})
                yield KeyValue(_KIND, key, claim.project, self._clock.now_ms(), about)

    async def _send_due(self) -> bool:
        """Returns whether more may be waiting."""
        now_ms, room = self._clock.now_ms(), _AT_ONCE - len(self._sending)
        due: list[KeyValue] = []
        with suppress(Unavailable):
            due = await self._store.take_notes(_KIND, now_ms, now_ms + _LEASE_S * 1000, room)
        for note in due:
            self._sending.spawn(self._deliver(note))
        return len(due) == room

    async def _deliver(self, note: KeyValue) -> None:
        data = json.loads(note.data)
        tries = data.get("tries", 0)
        with suppress(Unavailable):
            try:
                body = await self._body(note.project, data["session"], data["seq"])
            except (NotFound, Unreadable) as error:
                if data.get("type") != "session.ended":
                    await self._store.drop_note(_KIND, note.key)
                    return
                session = {"id": data["session"], "project": note.project}
                bare = {"type": data["type"], "at_ms": data["at_ms"], "session": session}
                reason = "deleted" if isinstance(error, NotFound) else error.code
                body = json.dumps(bare | {"reason": reason}).encode()
            problem = "this worker has no such webhook"
            if data["to"] in self._targets:
                problem = await self._try(data["to"], note.key, body)
            if problem and tries < len(RETRIES_S):
                log.warning(f"A webhook will be sent again: {problem}", webhook=note.key)
                due_at_ms = self._clock.now_ms() + RETRIES_S[tries] * 1000
                again = json.dumps(data | {"tries": tries + 1})
                await self._store.put_note(note._replace(due_at_ms=due_at_ms, data=again))
            else:
                if problem:
                    log.error(f"A webhook was given up: {problem}", webhook=note.key)
                await self._store.drop_note(_KIND, note.key)
            self._metrics.webhooks.labels("failed" if problem else "sent").inc()

    async def _body(self, project: str, session_id: str, seq: int) -> bytes:
        """The session as it was then, so that each try sends the same."""
        last: deque[tuple[records.Record, Row]] = deque(maxlen=1)
        history = Transcript(_as_json)
        loaded = await self._reader.replay(
            project, session_id, history, seq, lambda *each: last.append(each)
        )
        if not last:
            raise no_such(session_id)
        ((record, row),), info = last, views.info(loaded.state, project, loaded.masker)
        body: dict[str, Any] = {
            "type": event_of(record),
            "at_ms": row.at_ms,
            "session": info.model_dump(mode="json", include=_ABOUT),
            "event": views.event_for(record, row.seq, row.at_ms).model_dump(mode="json"),
        }
        if body["type"] != "session.ended":
            return json.dumps(body).encode()
        body |= {"reason": info.reason, "usage": info.usage.model_dump()}
        said = [text for is_tool, text in history.messages if not is_tool]
        called = [text for is_tool, text in history.messages if is_tool]
        lists = f', "transcript": [{", ".join(said)}], "tools": [{", ".join(called)}]}}'
        return (json.dumps(body).removesuffix("}") + lists).encode()

    async def _try(self, name: str, message_id: str, body: bytes) -> str:
        """A receiver that hangs gets one at a time, or it would take up the others' room."""
        if (alone := self._hanging.get(name, asyncio.Lock())).locked():
            return _TIMED_OUT
        async with alone:
            problem = await self._post(self._targets[name], message_id, body)
        if problem == _TIMED_OUT:
            self._hanging.setdefault(name, alone)
        else:
            self._hanging.pop(name, None)
        return problem

    async def _post(self, target: WebhookSettings, message_id: str, body: bytes) -> str:
        """Returns what went wrong, without the URL, which may hold a secret."""
        timestamp = str(self._clock.now_ms() // 1000)
        digest = hmac.digest(target.key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
        headers = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": timestamp,
            "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
        }
        try:
            async with (
                asyncio.timeout(_SEND_S),
                self._outbound.http.stream(
                    "POST", target.url, content=body, headers=headers
                ) as got,
            ):
                return "" if got.is_success else f"its receiver answered {got.status_code}"
        except (TimeoutError, httpx2.TimeoutException):
            return _TIMED_OUT
        except (httpx2.HTTPError, OSError, StaylineError) as error:
            return f"its receiver did not answer ({type(error).__name__})"


def _as_json(message: Message) -> tuple[bool, str]:
    """With whether it is a tool's."""
    if message.tool:
        return True, json.dumps(message.tool.model_dump() | {"result": message.content})
    return False, json.dumps(message.model_dump(exclude={"tool"}))
