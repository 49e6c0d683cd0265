"""Reads a recording of OpenAI's Realtime API."""

import json
import re
from base64 import b64decode
from itertools import takewhile

from bench.live_replay.recording import Json, Outcome
from stayline.protocol.specs import ToolSpec
from stayline.providers import Audio, ChatMessage, Prompt, ToolCall
from stayline.providers._vendors.openai.manifest import OpenAIRealtimeOptions
from stayline.providers._vendors.openai.realtime import OpenAIRealtimeModel

ADAPTER = OpenAIRealtimeModel
MEANT = re.compile(r"output_modalities")  # Some recorded clients asked for text. We never do.


def tidied(message: Json) -> Json | None:
    """Leaves out the note that we add after a seeded history."""
    return None if message.get("item", {}).get("role") == "system" else message


def start(sent: list[Json], received: list[Json]) -> tuple[OpenAIRealtimeOptions, Prompt, int]:
    """The options, the prompt, and how many of the client's messages these stand for."""
    session = sent[0]["session"]
    options = OpenAIRealtimeOptions(
        model=received[0]["session"]["model"],
        transcription_model=session["audio"]["input"]["transcription"]["model"],
    )
    tools = tuple(
        ToolSpec(**{name: value for name, value in tool.items() if name != "type"})
        for tool in session.get("tools", ())
    )
    items = [event["item"] for event in takewhile(lambda event: "item" in event, sent[1:])]
    history = tuple(map(_message, items[:-1]))
    return options, Prompt(session["instructions"], history, tools), 1 + len(history)


def meaning(sent: Json) -> tuple[Audio | tuple[ChatMessage, ...], bool]:
    """What the client passed on, and whether it asked for a response."""
    if is_audio(sent):
        pcm = b64decode(sent["audio"])  # The recorder cut each chunk short, anywhere.
        return Audio(pcm[: len(pcm) // 2 * 2], 24_000), False
    return ((_message(sent["item"]),), False) if "item" in sent else ((), True)


def is_audio(sent: Json) -> bool:
    return sent["type"] == "input_audio_buffer.append"


def frame(received: Json, ours: list[Json]) -> str:
    """The vendor echoes a request's metadata, and the recorded client sent none."""
    asked = [event["response"] for event in ours if event["type"] == "response.create"]
    if asked and "response" in received:
        echoed = received["response"] | {"metadata": asked[-1]["metadata"]}
        received = received | {"response": echoed}
    return json.dumps(received)


def outcome(received: list[Json]) -> Outcome:
    """From the summaries, where there are any, and not from the pieces that the adapter reads."""
    told = Outcome()
    for event in received:
        if event["type"] == "response.output_audio.delta":
            told.audio += b64decode(event["delta"])
        elif event["type"] == "conversation.item.input_audio_transcription.completed":
            told.user_words += event["transcript"].split()
        elif event["type"] == "response.done":
            told.end_response()
            usage = event["response"]["usage"]
            told.tokens.append((usage["input_tokens"], usage["output_tokens"]))
            for item in event["response"]["output"]:
                if item["type"] == "function_call":
                    call = item["name"], json.loads(item["arguments"]), item["call_id"]
                    told.calls.append(call)
                for part in item.get("content", ()):
                    told.text += part.get("transcript") or part["text"]
    return told


def _message(item: Json) -> ChatMessage:
    if item["type"] == "function_call_output":
        return ChatMessage("tool", item["output"], answers=ToolCall("", ref=item["call_id"]))
    return ChatMessage(item["role"], item["content"][0]["text"])
