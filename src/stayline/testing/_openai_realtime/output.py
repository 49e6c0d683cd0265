"""The events in which a response's speech and calls go out."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from typing import Any

from stayline.protocol.prompt import ToolCall
from stayline.testing._replies import words
from stayline.testing._sounds import tone

Event = dict[str, Any]
SAMPLE_RATE = 24_000
BYTES_PER_MS = SAMPLE_RATE * 2 // 1000
_CHUNK_MS = 100


def speech(item_id: str, text: str, ms_per_char: int) -> Iterator[Event]:
    item = {"id": item_id, "type": "message", "role": "assistant"}
    where, part = {"item_id": item_id, "content_index": 0}, {"type": "audio", "transcript": ""}
    yield from _added({**item, "content": []})
    yield {"type": "response.content_part.added", **where, "part": part}
    for word in words(text):
        yield {"type": "response.output_audio_transcript.delta", **where, "delta": word}
        for left_ms in range(len(word) * ms_per_char, 0, -_CHUNK_MS):
            audio = b64encode(tone(min(left_ms, _CHUNK_MS), SAMPLE_RATE).pcm).decode()
            yield {"type": "response.output_audio.delta", **where, "delta": audio}
    yield {"type": "response.output_audio.done", **where}
    yield {"type": "response.output_audio_transcript.done", **where, "transcript": text}
    yield {"type": "response.content_part.done", **where, "part": {**part, "transcript": text}}
    yield from _done({**item, "content": [{"type": "output_audio", "transcript": text}]})


def call(item_id: str, call_id: str, made: ToolCall) -> Iterator[Event]:
    item = {"id": item_id, "type": "function_call", "call_id": call_id, "name": made.name}
    where, whole = {"item_id": item_id, "call_id": call_id}, {"arguments": made.arguments}
    yield from _added({**item, "arguments": ""})
    for piece in words(made.arguments):
        yield {"type": "response.function_call_arguments.delta", **where, "delta": piece}
    yield {"type": "response.function_call_arguments.done", **where, "name": made.name, **whole}
    yield from _done(item | whole)


def overlapped(items: Iterable[Iterable[Event]]) -> Iterator[tuple[int, Event]]:
    """Each item's events, with its index. An item is closed only after the next has begun."""
    closing: list[tuple[int, Event]] = []
    for index, events in enumerate(items):
        earlier, closing = closing, []
        for event in events:
            if event["type"].endswith(".done"):
                closing.append((index, event))
            else:
                yield index, event
        yield from earlier
    yield from closing


def _added(item: Event) -> Iterator[Event]:
    for kind in ("response.output_item.added", "conversation.item.added"):
        yield {"type": kind, "item": {**item, "status": "in_progress"}}


def _done(item: Event) -> Iterator[Event]:
    for kind in ("conversation.item.done", "response.output_item.done"):
        yield {"type": kind, "item": {**item, "status": "completed"}}
