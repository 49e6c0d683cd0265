"""Reads a recording of Gemini Live."""

import json
import re
from base64 import b64decode, urlsafe_b64decode

from bench.live_replay.recording import Json, Outcome
from stayline.protocol.specs import ToolSpec
from stayline.providers import Audio, ChatMessage, Prompt, ToolCall
from stayline.providers._vendors.gemini.live import GeminiLiveModel
from stayline.providers._vendors.gemini.manifest import GeminiLiveOptions
from stayline.testing._gemini_live.wire import camel

ADAPTER = GeminiLiveModel
MEANT = re.compile(  # Where our messages differ from the recorded client's on purpose.
    r"systemInstruction\.role"  # Optional.
    r"|functionDeclarations\.\d+\.description"  # An empty one is the tool's name.
    r"|functionDeclarations\.\d+\.parameters\.type"  # A tool with no arguments has no parameters.
)


def tidied(message: Json) -> Json:
    return camel(message)


def start(sent: list[Json], received: list[Json]) -> tuple[GeminiLiveOptions, Prompt, int]:
    """The options, the prompt, and how many of the client's messages these stand for."""
    setup, first = sent[0]["setup"], sent[1].get("clientContent", {})
    instructions = setup.get("systemInstruction", {"parts": [{"text": ""}]})["parts"][0]["text"]
    tools = tuple(
        ToolSpec(**declared | {"parameters": _json_schema(declared["parameters"])})
        for tool in setup.get("tools", ())
        for declared in tool["functionDeclarations"]
    )
    history = _messages(first) if first and not first["turnComplete"] else ()
    options = GeminiLiveOptions(model=setup["model"])
    return options, Prompt(instructions, history, tools), 1 + bool(history)


def meaning(sent: Json) -> tuple[Audio | tuple[ChatMessage, ...], bool]:
    """What the client passed on, and whether it asked for a response."""
    if streamed := sent.get("realtimeInput"):
        return Audio(urlsafe_b64decode(streamed["audio"]["data"]), 16_000), False
    if content := sent.get("clientContent"):
        return _messages(content), content["turnComplete"]
    return tuple(
        ChatMessage("tool", each["response"]["output"], answers=ToolCall("", ref=each["id"]))
        for each in sent["toolResponse"]["functionResponses"]
    ), True


def is_audio(sent: Json) -> bool:
    return "realtimeInput" in sent


def frame(received: Json, ours: list[Json]) -> bytes:
    return json.dumps(received).encode()


def outcome(received: list[Json]) -> Outcome:
    told, heard = Outcome(), ""
    for message in received:
        content = message.get("serverContent", {})
        told.text += content.get("outputTranscription", {}).get("text", "")
        heard += content.get("inputTranscription", {}).get("text", "")
        for part in content.get("modelTurn", {}).get("parts", ()):
            told.audio += b64decode(part.get("inlineData", {}).get("data", ""))
        for call in message.get("toolCall", {}).get("functionCalls", ()):
            told.calls.append((call["name"], call["args"], call["id"]))
        if usage := message.get("usageMetadata"):
            written = usage.get("responseTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
            told.tokens.append((usage["promptTokenCount"], written))
        if "toolCall" in message or "turnComplete" in content:
            told.end_response()
    told.user_words = heard.split()
    return told


def _messages(content: Json) -> tuple[ChatMessage, ...]:
    return tuple(
        ChatMessage("user" if turn["role"] == "user" else "assistant", turn["parts"][0]["text"])
        for turn in content["turns"]
    )


def _json_schema(schema: Json) -> Json:
    """As `@tool` would have written it."""
    fields = {name: _json_schema(each) for name, each in schema.get("properties", {}).items()}
    plain = {name: value for name, value in schema.items() if name != "nullable"}
    plain |= {"type": schema["type"].lower()} | ({"properties": fields} if fields else {})
    return {"anyOf": [plain, {"type": "null"}]} if schema.get("nullable") else plain
