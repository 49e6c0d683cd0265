"""A connection's items, and the vendor's rules for changing them."""

from base64 import b64decode

from stayline.testing._openai_realtime.output import BYTES_PER_MS, Event

_MAX_CALL_ID = 32
_CONTENT = {
    "system": {"input_text"},
    "user": {"input_text", "input_audio", "input_image"},
    "assistant": {"output_text"},
}


class Refused(Exception):
    """Answered with an `error` event. The connection stays open."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Conversation:
    def __init__(self) -> None:
        self._items: dict[str, Event] = {}
        self._audio_ms: dict[str, int] = {}

    @property
    def has_audio(self) -> bool:
        return bool(self._audio_ms)

    def note(self, event: Event) -> None:
        """Takes each event that goes to the client."""
        if event["type"] in ("conversation.item.added", "conversation.item.done"):
            self._items[event["item"]["id"]] = event["item"]
        elif event["type"] == "response.output_audio.delta":
            added_ms = len(b64decode(event["delta"])) // BYTES_PER_MS
            self._audio_ms[event["item_id"]] = self._audio_ms.get(event["item_id"], 0) + added_ms

    def create(self, item: Event) -> list[Event]:
        calls = {each.get("call_id") for each in self._items.values()}
        if item["type"] == "message":
            if not {part["type"] for part in item["content"]} <= _CONTENT[item["role"]]:
                raise Refused("invalid_value", "This role cannot have that kind of content.")
        elif len(item["call_id"]) > _MAX_CALL_ID:
            raise Refused("string_above_max_length", "call_id may have 32 characters.")
        elif item["type"] == "function_call" and item["call_id"] in calls:
            raise Refused("invalid_value", "Another call has this call_id.")
        elif item["type"] == "function_call_output" and item["call_id"] not in calls:
            raise Refused("invalid_tool_call_id", "No call here has this call_id.")
        return [{"type": f"conversation.item.{step}", "item": item} for step in ("added", "done")]

    def usage(self, output: list[Event]) -> Event:
        written = len(str(output)) // 4
        read = max(0, len(str(self._items)) // 4 - written)
        return {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}

    def retrieve(self, item_id: str) -> Event:
        return {"type": "conversation.item.retrieved", "item": self._item(item_id)}

    def delete(self, item_id: str) -> Event:
        del self._items[self._item(item_id)["id"]]
        return {"type": "conversation.item.deleted", "item_id": item_id}

    def truncate(self, item_id: str, content_index: int, end_ms: int) -> Event:
        item = self._item(item_id)
        if item_id not in self._audio_ms or content_index != 0:
            raise Refused("unsupported_content_type", "Only the model's audio can be truncated.")
        if not 0 <= end_ms <= self._audio_ms[item_id]:
            raise Refused("invalid_value", f"The audio lasts {self._audio_ms[item_id]} ms.")
        self._audio_ms[item_id] = end_ms
        self._items[item_id] = {**item, "content": [{"type": "output_audio"}]}
        where = {"item_id": item_id, "content_index": 0, "audio_end_ms": end_ms}
        return {"type": "conversation.item.truncated", **where}

    def _item(self, item_id: str) -> Event:
        if item_id not in self._items:
            raise Refused("item_not_found", "No item here has this id.")
        return self._items[item_id]
