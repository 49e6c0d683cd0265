"""What the client sends. No I/O."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any

from stayline.protocol.prompt import ChatMessage, Prompt, ToolCall
from stayline.protocol.specs import ToolSpec
from stayline.providers._shared.extra import deep_merged
from stayline.providers._vendors.gemini.live.schema import parameters_of
from stayline.providers._vendors.gemini.manifest import GeminiLiveOptions
from stayline.providers._vendors.gemini.wire import version_of

Json = dict[str, Any]
RECITE = "[Say the following word for word, and nothing else.]\n"


def setup(
    prompt: Prompt, options: GeminiLiveOptions, handle: str | None, extra: Mapping[str, Any]
) -> Json:
    speech: Json = {}
    instructions = prompt.instructions.strip()
    if options.voice:
        speech["voiceConfig"] = {"prebuiltVoiceConfig": {"voiceName": options.voice}}
    generation = {
        "responseModalities": ["AUDIO"],
        "temperature": options.temperature,
        "speechConfig": speech or None,
        # Such a model refuses a setup with no level, and this is its least.
        "thinkingConfig": {"thinkingLevel": "LOW"} if "thinking" in options.model else None,
    }
    behavior = {"behavior": "BLOCKING"} if _must_ask_to_block(options.model, extra) else {}
    tools = [_declaration(tool) | behavior for tool in prompt.tools]
    resumption = {"handle": handle} if handle else {}
    fields: Json = {
        "model": f"models/{options.model.removeprefix('models/')}",
        "generationConfig": deep_merged(generation),
        "systemInstruction": {"parts": [{"text": instructions.strip()}]} if instructions else None,
        "tools": [{"functionDeclarations": tools}] if tools else None,
        "inputAudioTranscription": {},
        "outputAudioTranscription": {},
        "contextWindowCompression": {"slidingWindow": {}},
        "sessionResumption": resumption if resumable(prompt, options, handle) else None,
    }
    return {"setup": deep_merged(fields, extra)}


def resumable(prompt: Prompt, options: GeminiLiveOptions, handle: str | None) -> bool:
    """A resume can lose seeded history without a sign, so a seeded session is seeded again."""
    return bool(options.handle_lifetime and (handle or not seed(prompt.messages)))


def _must_ask_to_block(model: str, extra: Mapping[str, Any]) -> bool:
    """From 3.8 on, a model talks on without a call's result unless it is told to wait.

    One that reasons in the background cannot wait, and refuses a setup that tells it to.
    """
    level: Any = extra
    for name in ("generationConfig", "thinkingConfig", "thinkingLevel"):
        level = level.get(name) if isinstance(level, Mapping) else None
    reasons = "thinking" in model or str(level).upper() in ("LOW", "MEDIUM", "HIGH")
    return version_of(model) >= (3, 8) and not reasons


def _declaration(tool: ToolSpec) -> Json:
    declared: Json = {"name": tool.name, "description": tool.description or tool.name}
    if (parameters := parameters_of(tool.parameters)) != {"type": "OBJECT"}:
        declared["parameters"] = parameters
    return declared


def seed(history: Sequence[ChatMessage]) -> Json | None:
    """History as turns of text, which any model takes. It is left open, so nothing is answered."""
    turns: list[Json] = []
    for message in history:
        if text := as_text(message).strip():
            role = "model" if message.role == "assistant" else "user"
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "parts": []})
            turns[-1]["parts"].append({"text": text})
    return {"clientContent": {"turns": turns, "turnComplete": False}} if turns else None


def as_text(message: ChatMessage) -> str:
    """A call is named only with its result: a model would learn to say one that it seemed to."""
    if call := message.answers:
        return f"[You called {call.name} with {call.arguments}. Result: {message.content}]"
    return message.content


def user_turn(texts: Sequence[str], image: Json | None = None, *, complete: bool) -> Json:
    shown: list[Json] = [{"inlineData": image}] if image else []
    turn = {"role": "user", "parts": [*shown, *({"text": text} for text in texts)]}
    return {"clientContent": {"turns": [turn], "turnComplete": complete}}


def results(outputs: Sequence[tuple[ToolCall, str]], texts: Sequence[str]) -> Json:
    """`texts` ride on the last result. Sent apart, they would cancel the calls or the response."""
    answers: list[Json] = [
        {"id": call.ref, "name": call.name, "response": {"output": output}}
        for call, output in outputs
    ]
    if texts:
        answers[-1]["response"]["conversation_since_the_call"] = list(texts)
    return {"toolResponse": {"functionResponses": answers}}


def blob(data: bytes, media_type: str) -> Json:
    return {"data": b64encode(data).decode(), "mimeType": media_type}
