"""Realtime as a voice: responses outside the conversation, each of which reads out its input."""

import asyncio
import itertools
from base64 import b64encode
from collections.abc import Callable
from typing import Any

from stayline.audio.pcm import Audio
from stayline.testing._stand_in_socket import Message, StandInSocket

Event = dict[str, Any]
_VOICES = {"alloy", "ash", "ballad", "cedar", "coral", "echo", "marin", "sage", "shimmer", "verse"}
_CHUNK_BYTES = 4_800
_TRANSCRIPT = "response.output_audio_transcript.delta"


class Reading:
    def __init__(self, socket: StandInSocket, speech: Callable[[str], Audio], wait_s: float):
        self._socket, self._speech, self._wait_s = socket, speech, wait_s
        self._ids = itertools.count(1)
        self._cancelled: dict[str, bool] = {}  # For each response that is active.

    async def run(self) -> None:
        await self._send({"type": "session.created", "session": {"type": "realtime"}})
        while True:
            message = await self._socket.receive()
            event = message if isinstance(message, dict) else {}
            match event:
                case {"type": "session.update", "session": {"type": "realtime"} as session}:
                    await self._update(event, session)
                case {"type": "response.create", "response": {"conversation": "none"} as asked}:
                    self._socket.tasks.create_task(self._respond(asked))
                case {"type": "response.cancel"} if event.get("response_id") in self._cancelled:
                    self._cancelled[event["response_id"]] = True
                case {"type": "response.cancel"}:
                    await self._refuse(event, "response_cancel_not_active", "It is not active.")
                case _:
                    said = "This stand-in only reads aloud. Use OpenAIRealtimeStandIn for more."
                    await self._refuse(event, "invalid_event", said)

    async def _update(self, event: Event, session: Event) -> None:
        output = session.get("audio", {}).get("output", {})
        if isinstance(voice := output.get("voice"), str) and voice not in _VOICES:
            await self._refuse(event, "invalid_value", f"There is no voice '{voice}'.")
        elif output.get("speed", 1) > 1.5:
            await self._refuse(event, "decimal_above_max_value", "speed may be 1.5 at most.")
        else:
            await self._send({"type": "session.updated", "session": session})

    async def _respond(self, asked: Event) -> None:
        await asyncio.sleep(self._wait_s)
        response_id = f"resp_{next(self._ids)}"
        response = {"id": response_id, "metadata": asked.get("metadata")}
        self._cancelled[response_id] = False
        await self._send({"type": "response.created", "response": response})
        await asyncio.sleep(self._wait_s)
        status = "cancelled" if self._cancelled.pop(response_id) else "completed"
        text = "".join(part["text"] for item in asked["input"] for part in item["content"])
        pcm = self._speech(text).pcm if status == "completed" else b""
        where = {"response_id": response_id, "item_id": "item", "output_index": 0}
        events: list[Event] = [
            {
                "type": "response.output_audio.delta",
                **where,
                "content_index": 0,
                "delta": b64encode(pcm[at : at + _CHUNK_BYTES]).decode(),
            }
            for at in range(0, len(pcm), _CHUNK_BYTES)
        ]
        if pcm:
            events.insert(0, events[0] | {"type": _TRANSCRIPT, "delta": text})
        events.append({"type": "response.done", "response": {**response, "status": status}})
        await self._socket.answer([self._stamped(event) for event in events])

    async def _refuse(self, event: Event, code: str, message: str) -> None:
        error = {"type": "invalid_request_error", "code": code, "message": message}
        await self._send({"type": "error", "error": {**error, "event_id": event.get("event_id")}})

    async def _send(self, event: Event) -> None:
        await self._socket.send(self._stamped(event))

    def _stamped(self, event: Event) -> Message:
        return {"event_id": f"event_{next(self._ids)}", **event}
