"""The settings that a connection starts with."""

from collections.abc import Mapping
from typing import Any

from stayline.protocol.fields import base_language
from stayline.protocol.prompt import Prompt
from stayline.providers._shared.extra import deep_merged
from stayline.providers._shared.schemas import offered
from stayline.providers._vendors.openai.manifest import OpenAIRealtimeOptions

SAMPLE_RATE = 24_000
_PCM = {"format": {"type": "audio/pcm", "rate": SAMPLE_RATE}}
_TAKE_LISTS = ("gpt-transcribe", "gpt-live-transcribe")
_TAKE_NO_PROMPT = ("gpt-4o-transcribe-diarize", "gpt-realtime-whisper")


def session_update(
    options: OpenAIRealtimeOptions, prompt: Prompt, extra: Mapping[str, Any]
) -> dict[str, Any]:
    session = {
        "type": "realtime",
        "instructions": prompt.instructions,
        "output_modalities": ["audio"],
        "tools": [{"type": "function", **offered(tool)} for tool in prompt.tools],
        "audio": {
            "input": {
                "transcription": _transcription(options.transcription_model, prompt),
                "turn_detection": {
                    "type": "server_vad",
                    "create_response": True,
                    "interrupt_response": True,
                },
            },
            "output": {"voice": options.voice}
            | ({"speed": options.speed} if options.speed else {}),
        },
    }
    formats = {"audio": {"input": _PCM, "output": _PCM}}  # Over `extra`: we convert no other.
    return {"type": "session.update", "session": deep_merged(session, extra, formats)}


def _transcription(model: str, prompt: Prompt) -> dict[str, Any]:
    code, terms = base_language(prompt.language), list(prompt.keyterms)
    hints: dict[str, Any] = {"language": code}
    if model.startswith(_TAKE_LISTS):
        hints = {"languages": [code], "keywords": terms}
    elif not model.startswith(_TAKE_NO_PROMPT):
        hints["prompt"] = ", ".join(terms)
    return {"model": model} | {name: hint for name, hint in hints.items() if hint}
