"""One session of the stand-in: the client's events, turn detection, and responses."""

import asyncio
import json
import math
import re
import time
from base64 import b64decode
from collections.abc import Iterable, Iterator
from typing import Any

from stayline.audio.pcm import Audio
from stayline.providers._shared.extra import deep_merged
from stayline.testing._openai.schemas import check_schema
from stayline.testing._openai_realtime import output
from stayline.testing._openai_realtime.conversation import Conversation, Refused
from stayline.testing._openai_realtime.output import Event
from stayline.testing._openai_realtime.settings import Settings
from stayline.testing._replies import words
from stayline.testing._stand_in import Rejected, Request
from stayline.testing._stand_in_socket import Message, StandInSocket

_LOUD = 0.02
_LEAST_COMMIT_MS = 100
_QUOTED_END = re.compile(r'"(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-f]{4})*"$')


class Connection:
    def __init__(self, vendor: Settings, request: Request, socket: StandInSocket) -> None:
        self._vendor, self._request, self._socket = vendor, request, socket
        self._conversation = Conversation()
        self._session: Event = {
            "type": "realtime",
            "model": request.body["model"][-1],
            "audio": {"input": {"turn_detection": {"type": "server_vad"}}, "output": {}},
        }
        self._heard_ms = self._buffered_ms = self._quiet_ms = 0
        self._speech: str | None = None  # The item that the user is speaking.
        self._active: Event | None = None
        self._cancelled: asyncio.Future[str] = asyncio.Future()
        self._turn_waits = False

    async def run(self) -> None:
        await asyncio.sleep(self._vendor.setup_delay_s)
        self._session["expires_at"] = math.floor(time.time() + self._vendor.connection_limit)
        self._socket.tasks.create_task(self._expire())
        await self._send({"type": "session.created", "session": self._session})
        while True:
            message = await self._socket.receive()
            event = message if isinstance(message, dict) else {}
            try:
                await self._take(event)
            except Refused as refused:
                await self._complain(refused.code, str(refused), event.get("event_id"))
            except Rejected as rejected:
                await self._complain("invalid_value", str(rejected), event.get("event_id"))
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                said = f"A field is missing or wrong: {error!r}."
                await self._complain("invalid_value", said, event.get("event_id"))

    async def _take(self, event: Event) -> None:
        items = self._conversation
        match event.get("type"):
            case "session.update":
                await self._update(event["session"])
            case "input_audio_buffer.append":
                await self._hear(Audio(b64decode(event["audio"]), output.SAMPLE_RATE))
            case "input_audio_buffer.commit":
                if self._buffered_ms < _LEAST_COMMIT_MS:
                    raise Refused("input_audio_buffer_commit_empty", "There is too little audio.")
                await self._commit()
            case "input_audio_buffer.clear":
                self._buffered_ms, self._speech = 0, None
                await self._send({"type": "input_audio_buffer.cleared"})
            case "conversation.item.create":
                await self._send(*items.create({"id": self._id("item"), **event["item"]}))
            case "conversation.item.retrieve":
                await self._send(items.retrieve(event["item_id"]))
            case "conversation.item.delete":
                await self._send(items.delete(event["item_id"]))
            case "conversation.item.truncate":
                where = event["item_id"], event["content_index"], event["audio_end_ms"]
                await self._send(items.truncate(*where))
            case "response.create":
                if self._vendor._race_next_request and not self._active:
                    self._vendor._race_next_request = False
                    await self._begin({})
                if self._active:
                    code = "conversation_already_has_active_response"
                    raise Refused(code, "Wait for the active response to end.")
                await self._begin(event.get("response") or {})
            case "response.cancel":
                if not self._active or event.get("response_id") not in (None, self._active["id"]):
                    raise Refused("response_cancel_not_active", "No such response is active.")
                self._cancel("client_cancelled")
            case _:
                raise Refused("invalid_event", "This type of event is not served.")

    async def _update(self, changes: Event) -> None:
        if changes["type"] != "realtime":
            raise Refused("invalid_value", "session.type must be realtime.")
        for tool in changes.get("tools", ()):
            check_schema(tool["name"], tool.get("parameters"))
        session = deep_merged(self._session, changes)
        voices = [each["audio"]["output"].get("voice") for each in (session, self._session)]
        if self._conversation.has_audio and voices[0] != voices[1]:
            raise Refused("cannot_update_voice", "The model has already spoken.")
        self._session = session
        await self._send({"type": "session.updated", "session": session})

    async def _hear(self, audio: Audio) -> None:
        began_ms = self._heard_ms
        self._heard_ms += audio.duration_ms
        self._buffered_ms += audio.duration_ms
        if not (detection := self._session["audio"]["input"].get("turn_detection")):
            return
        loud = abs(audio.floats()).max(initial=0) > _LOUD
        self._quiet_ms = 0 if loud else self._quiet_ms + audio.duration_ms
        silence_ms = detection.get("silence_duration_ms", self._vendor.silence_ms)
        if loud and not self._speech:
            self._speech = self._id("item")
            where = {"item_id": self._speech, "audio_start_ms": began_ms}
            await self._send({"type": "input_audio_buffer.speech_started", **where})
            if detection.get("interrupt_response", True):
                self._cancel("turn_detected")
        elif self._speech and not loud and self._quiet_ms >= silence_ms:
            where = {"item_id": self._speech, "audio_end_ms": self._heard_ms}
            await self._send({"type": "input_audio_buffer.speech_stopped", **where})
            await self._commit()
            if detection.get("create_response", True):
                self._turn_waits = bool(self._active)
                if not self._active:
                    await self._begin({})

    async def _commit(self) -> None:
        item_id, seconds = self._speech or self._id("item"), self._buffered_ms / 1000
        self._speech, self._buffered_ms = None, 0
        item = {"type": "message", "role": "user", "content": [{"type": "input_audio"}]}
        committed = {"type": "input_audio_buffer.committed", "item_id": item_id}
        await self._send(committed, *self._conversation.create({"id": item_id, **item}))
        if self._session["audio"]["input"].get("transcription"):
            self._socket.tasks.create_task(self._transcribe(item_id, seconds))

    async def _transcribe(self, item_id: str, seconds: float) -> None:
        text = self._vendor._transcripts.next(self._request)
        await asyncio.sleep(self._vendor.transcript_delay_s)
        kind = "conversation.item.input_audio_transcription"
        where = {"item_id": item_id, "content_index": 0}
        usage = {"type": "duration", "seconds": seconds}
        await self._send(
            *({"type": f"{kind}.delta", **where, "delta": word} for word in words(f" {text}")),
            {"type": f"{kind}.completed", **where, "transcript": text, "usage": usage},
        )

    async def _begin(self, asked: Event) -> None:
        response: Event = {"object": "realtime.response", "id": self._id("resp"), "output": []}
        response["metadata"] = asked.get("metadata")
        self._active, self._cancelled = response, asyncio.Future()
        begun = {**response, "status": "in_progress"}
        await self._send({"type": "response.created", "response": begun})
        self._socket.tasks.create_task(self._respond(response, str(asked.get("instructions", ""))))

    def _cancel(self, reason: str) -> None:
        if self._active and not self._cancelled.done():
            self._cancelled.set_result(reason)

    async def _respond(self, response: Event, instructions: str) -> None:
        vendor, details = self._vendor, dict[str, Any](type="completed")
        if vendor._poisoned is self._request:
            error = {"type": "server_error", "message": "The server could not respond."}
            details = {"type": "failed", "error": error}
        elif not self._cancelled.done():
            events = list(self._output(response["id"], instructions))
            stall_ms, vendor._stall_after_ms = vendor._stall_after_ms, None
            kept = events if stall_ms is None else list(_up_to(events, stall_ms))
            await self._socket.answer(self._stamped(kept))
            items = [e["item"] for e in kept if e["type"] == "response.output_item.done"]
            response = {**response, "output": items}
            if len(kept) < len(events):
                await self._cancelled
        await asyncio.sleep(vendor.done_delay_s)
        if self._cancelled.done():
            details = {"type": "cancelled", "reason": self._cancelled.result()}
        status, usage = details["type"], self._conversation.usage(response["output"])
        why = None if status == "completed" else details
        ended = {**response, "status": status, "status_details": why, "usage": usage}
        limit = {"name": "tokens", "limit": 1_000_000, "remaining": 999_000, "reset_seconds": 0.06}
        await self._send(
            {"type": "response.done", "response": ended},
            {"type": "rate_limits.updated", "rate_limits": [limit]},
        )
        self._active = None
        if self._turn_waits:
            self._turn_waits = False
            await self._begin({})

    def _output(self, response_id: str, instructions: str) -> Iterator[Event]:
        if quoted := _QUOTED_END.search(instructions):
            text, calls = json.loads(quoted[0], strict=False), list[Any]()
        else:
            text, calls = self._vendor._reply(self._request)
        items = [output.speech(self._id("item"), text, self._vendor.ms_per_char)] if text else []
        items += [output.call(self._id("item"), self._id("call"), call) for call in calls]
        for index, event in output.overlapped(items):
            where = {"response_id": response_id, "output_index": index}
            yield event | where if event["type"].startswith("response.") else event

    async def _expire(self) -> None:
        await asyncio.sleep(self._vendor.connection_limit)
        await self._complain("session_expired", "The session has reached its time limit.", None)
        await self._socket.close(1001)

    async def _complain(self, code: str, message: str, event_id: str | None) -> None:
        error = {"type": "invalid_request_error", "code": code, "message": message}
        await self._send({"type": "error", "error": {**error, "event_id": event_id}})

    async def _send(self, *events: Event) -> None:
        await self._socket.send(*self._stamped(events))

    def _stamped(self, events: Iterable[Event]) -> list[Message]:
        stamped = [{"event_id": self._id("event"), **event} for event in events]
        for event in stamped:
            self._conversation.note(event)
        self._vendor._sent += stamped
        return [*stamped]

    def _id(self, kind: str) -> str:
        return f"{kind}_{next(self._vendor._ids)}"


def _up_to(events: Iterable[Event], audio_ms: int) -> Iterator[Event]:
    for event in events:
        if audio_ms <= 0:
            return
        if event["type"] == "response.output_audio.delta":
            audio_ms -= len(b64decode(event["delta"])) // output.BYTES_PER_MS
        yield event
