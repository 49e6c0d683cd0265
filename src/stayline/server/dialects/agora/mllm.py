"""Agora's `mllm` block as a speech-to-speech model and its prompt."""

from typing import Any
from urllib.parse import parse_qsl

from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import PastMessage, ProviderSpec
from stayline.server.dialects.agora.tools import tool_settings
from stayline.server.dialects.agora.vendors import check_served
from stayline.server.dialects.fields import Fields, given

# For each vendor, which is also our provider's name: its key under `params`, and ours.
_PARAMS = {
    "gemini": {"voice": "voice", "temperature": "temperature"},
    "openai": {
        "voice": "voice",
        "speed": "speed",
        "input_audio_transcription.model": "transcription_model",
    },
}
_ROLES = {"user": "user", "assistant": "assistant", "model": "assistant"}


def is_enabled(properties: Fields) -> bool:
    mllm = properties.block("mllm")
    enabled = mllm.take("enable", bool)
    if enabled is None:
        enabled = properties.take("advanced_features.enable_mllm", bool)
    elif enabled:
        properties.allow("advanced_features.enable_mllm", True)
    return any(mllm.unread()) if enabled is None else enabled


def settings(properties: Fields) -> tuple[dict[str, Any], list[PastMessage]]:
    """The agent's fields, and the conversation so far."""
    mllm = properties.block("mllm")
    model = _provider(mllm)
    prompt, history = _messages(mllm)
    if instructions := mllm.take("params.instructions", str):
        prompt.insert(0, instructions)
    fields = given(
        model=model,
        instructions="\n\n".join(prompt) or None,
        greeting=mllm.take("greeting_message", str),
        failure_message=mllm.take("failure_message", str),
        max_history=mllm.take("max_history", int),
        language=mllm.take("params.input_audio_transcription.language", str),
    )
    return fields | tool_settings(properties, mllm), history


def _provider(mllm: Fields) -> ProviderSpec:
    vendor = mllm.require("vendor", str)
    check_served(mllm.name("vendor"), vendor, _PARAMS)
    for field in ("input_modalities", "output_modalities"):
        for usual in (["audio"], ["audio", "text"], ["text", "audio"]):
            mllm.allow(field, usual)
    params = mllm.block("params")
    params.allow("transcribe_agent", True)
    params.allow("transcribe_user", True)
    url, _, query = (mllm.take("url", str) or "").partition("?")
    in_url = dict(parse_qsl(query))
    model = params.take("model", str) or in_url.get("model", "")
    values = given(
        base_url=(url.partition("/ws/")[0] if vendor == "gemini" else url) or None,
        api_key=mllm.take("api_key", str) or in_url.get("key"),
        model=model.removeprefix("models/") or None,
        **{ours: params.take(theirs, object) for theirs, ours in _PARAMS[vendor].items()},
    )
    return ProviderSpec(provider=vendor, **values)


def _messages(mllm: Fields) -> tuple[list[str], list[PastMessage]]:
    prompt, history = [], []
    for index, message in enumerate(mllm.take("messages", list[dict[str, Any]]) or []):
        role, text = str(message.get("role")), _text(message.get("content", message.get("parts")))
        if text and role in ("system", "developer"):
            prompt.append(text)
        elif text and role in _ROLES:
            history.append(PastMessage.model_validate({"role": _ROLES[role], "content": text}))
        else:
            field = mllm.name(f"messages[{index}]")
            raise InvalidRequest(f"{field}: give text, in the role system, user or assistant.")
    return prompt, history


def _text(content: object) -> str:
    """Either vendor may hold a message's text in a list of parts."""
    if isinstance(content, list):
        return "\n".join(_text(p.get("text")) for p in content if isinstance(p, dict)).strip()
    return content if isinstance(content, str) else ""
