"""Names the vendor's responses, keeps to one at a time, and cuts them."""

import json
from base64 import b64decode
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from stayline.audio.pcm import Audio, WholeSamples
from stayline.protocol.prompt import ToolCall
from stayline.providers._interfaces.realtime import (
    RealtimeEvent,
    ResponseBegan,
    ResponseEnded,
    ResponsePart,
    TokensUsed,
)
from stayline.providers._shared.http import Route
from stayline.providers._vendors.openai.realtime.session import SAMPLE_RATE

_NAME = "stayline_response"
BUSY = "conversation_already_has_active_response"
_BYTES_PER_MS = SAMPLE_RATE * 2 // 1000
_KEPT = 16  # A response that has ended may still be playing, and so may still be cut.
_MOST_BLIND_TRIES = 3


@dataclass(slots=True, eq=False)
class _Response:
    name: str
    script: str | None = None
    id: str = ""
    request: str = ""  # The id of the event that asked for it.
    blind_tries: int = 0
    cut: bool = False
    whole: WholeSamples = field(default_factory=WholeSamples)
    audio_bytes: dict[str, int] = field(default_factory=dict)  # By item, in the order of play.
    unwanted: dict[str, None] = field(default_factory=dict)  # Items to delete once it has ended.


class Responses:
    def __init__(
        self,
        route: Route,
        send: Callable[[dict[str, Any]], None],
        emit: Callable[[RealtimeEvent], None],
    ) -> None:
        self._route, self._send, self._emit = route, send, emit
        self._waiting: deque[_Response] = deque()
        self._asked: _Response | None = None
        self._active: dict[str, _Response] = {}
        self._ended: deque[_Response] = deque(maxlen=_KEPT)
        self._requests = count(1)

    def ask(self, name: str, script: str | None) -> None:
        self._waiting.append(_Response(name, script))
        self._ask_next()

    def cut(self, name: str, heard_ms: int) -> None:
        self._waiting = deque(each for each in self._waiting if each.name != name)
        known = (self._asked, *self._active.values(), *self._ended)
        response = next((each for each in known if each and each.name == name), None)
        if not response or response.cut:
            return
        response.cut, active = True, response.id in self._active
        if active:
            self._send({"type": "response.cancel", "response_id": response.id})
        for number, (item, size) in enumerate(response.audio_bytes.items(), 1):
            received_ms = size // _BYTES_PER_MS
            growing = active and number == len(response.audio_bytes)
            if heard_ms <= 0:
                response.unwanted[item] = None
            elif heard_ms < received_ms or growing:  # Truncating costs the item its transcript.
                where = {"content_index": 0, "audio_end_ms": min(heard_ms, received_ms)}
                self._send({"type": "conversation.item.truncate", "item_id": item, **where})
            heard_ms -= received_ms
        if not active:
            self._delete_unwanted(response)

    def created(self, body: dict[str, Any]) -> bool:
        """Returns whether this response answers what the user has said."""
        if self._asked and (body.get("metadata") or {}).get(_NAME) == self._asked.name:
            response, self._asked = self._asked, None
        else:
            response = _Response(body["id"])
            self._emit(ResponseBegan(response.name))
        response.id = body["id"]
        self._active[response.id] = response
        if response.cut:
            self._send({"type": "response.cancel", "response_id": response.id})
        return response.script is None and not response.cut

    def progressed(self, event: dict[str, Any]) -> None:
        if not (response := self._active.get(event["response_id"])):
            return
        if response.cut:
            self._note_late(response, event)
            return
        match event["type"]:
            case "response.output_audio.delta":
                pcm, item = b64decode(event["delta"]), event["item_id"]
                response.audio_bytes[item] = response.audio_bytes.get(item, 0) + len(pcm)
                if pcm := response.whole.feed(pcm):
                    self._emit(ResponsePart(response.name, Audio(pcm, SAMPLE_RATE)))
            case "response.output_audio_transcript.delta" | "response.output_text.delta":
                self._emit(ResponsePart(response.name, str(event["delta"])))
            case "response.output_item.added":
                if event["item"]["type"] == "message" and response.audio_bytes:
                    self._emit(ResponsePart(response.name, " "))
            case "response.output_item.done" if event["item"]["type"] == "function_call":
                item = event["item"]
                if item.get("status") == "incomplete":
                    response.unwanted[item["id"]] = None
                else:
                    call = ToolCall(item["name"], item["arguments"] or "{}", item["call_id"])
                    self._emit(ResponsePart(response.name, call))

    def done(self, body: dict[str, Any]) -> None:
        if usage := body.get("usage"):
            counts = (int(usage.get(name) or 0) for name in ("input_tokens", "output_tokens"))
            self._emit(TokensUsed(*counts))
        if response := self._active.pop(body["id"], None):
            self._ended.append(response)
            self._delete_unwanted(response)
            status, error = body.get("status"), None
            if status == "failed":
                details = (body.get("status_details") or {}).get("error") or {}
                error = self._failure(details)
            self._emit(ResponseEnded(response.name, status == "cancelled", error))
        self._ask_next()

    def refused(self, error: dict[str, Any]) -> None:
        """Takes any error, and acts on one that answers our request for a response."""
        response, busy = self._asked, error.get("code") == BUSY
        if not response:
            return
        unnamed = not error.get("event_id") and (busy or error.get("type") == "server_error")
        if not unnamed and error.get("event_id") != response.request:
            return
        self._asked = None
        response.blind_tries += not self._active  # No end of a response is known to wait for.
        if not busy or response.blind_tries >= _MOST_BLIND_TRIES:
            self._emit(ResponseEnded(response.name, error=self._failure(error)))
        elif not response.cut:
            self._waiting.appendleft(response)
        self._ask_next()

    def _ask_next(self) -> None:
        if self._asked or self._active or not self._waiting:
            return
        response = self._asked = self._waiting.popleft()
        response.request = f"ask_{next(self._requests)}"
        body: dict[str, Any] = {"metadata": {_NAME: response.name}}
        if response.script is not None:
            quoted = json.dumps(response.script, ensure_ascii=False)
            # With no context to reply to, the model is less apt to add words of its own.
            body |= {"input": [], "tool_choice": "none"}
            body["instructions"] = f"Say exactly this, and nothing else: {quoted}"
        self._send({"type": "response.create", "event_id": response.request, "response": body})

    def _note_late(self, response: _Response, event: dict[str, Any]) -> None:
        """Nobody will hear an item that comes after the cut, or run its call."""
        item = event.get("item_id") or (event.get("item") or {}).get("id")
        if item and item not in response.audio_bytes:
            response.unwanted[item] = None

    def _delete_unwanted(self, response: _Response) -> None:
        for item in response.unwanted:
            self._send({"type": "conversation.item.delete", "item_id": item})
        response.unwanted.clear()

    def _failure(self, error: dict[str, Any]) -> str:
        said = error.get("message") or error.get("code") or error.get("type") or ""
        return str(self._route.error("failed to respond", said))
