"""Agora's `asr`, `llm` and `tts` blocks as providers. A new vendor is a row in a table."""

from collections.abc import Collection, Mapping
from typing import Any

from stayline.protocol.errors import InvalidRequest
from stayline.protocol.llm_settings import options_from
from stayline.protocol.specs import ProviderSpec, Role
from stayline.server.dialects.agora.fields import Fields, given


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


# For each vendor, which is also our provider's name: its key under `params`, and ours.
_PARAMS: dict[Role, Mapping[str, Mapping[str, str]]] = {
    "listen": {
        "deepgram": {
            "key": "api_key",
            "url": "base_url",
            "punctuation": "punctuate",
            **_same("model", "language", "smart_format"),
        },
        "openai": {
            "input_audio_transcription.model": "model",
            "input_audio_transcription.prompt": "prompt",
            "input_audio_transcription.language": "language",
            **_same("api_key", "base_url"),
        },
    },
    "speak": {
        "elevenlabs": {
            "key": "api_key",
            **_same("base_url", "model_id", "voice_id", "sample_rate", "speed"),
            **_same("stability", "similarity_boost", "style", "use_speaker_boost"),
        },
        "minimax": {"key": "api_key", "url": "base_url", "model": "model"},
        "openai": _same("api_key", "base_url", "model", "voice", "instructions", "speed"),
    },
}
_SERVERS_OWN: dict[Role, Collection[str]] = {"listen": ("ares", "fengming"), "speak": ()}
_LLM_STYLES = {"openai": "openai"}
_LLM_VENDORS = ("openai", "custom")


def speech_provider(role: Role, block: Fields, preset_vendor: str | None) -> ProviderSpec | None:
    """None leaves the stage to the preset, or to the server's agent."""
    vendor = block.take("vendor", str) or preset_vendor
    if vendor is None or vendor in _SERVERS_OWN[role]:
        return None
    _check(block.name("vendor"), vendor, [*_PARAMS[role], *_SERVERS_OWN[role]])
    params = block.block("params")
    values = {ours: params.take(theirs, object) for theirs, ours in _PARAMS[role][vendor].items()}
    return ProviderSpec(provider=vendor, **given(**values))


def think_provider(llm: Fields, *, inherits: bool) -> ProviderSpec | None:
    """Where the model is inherited, only an address or a key replaces it."""
    style = llm.take("style", str) or "openai"
    _check(llm.name("style"), style, _LLM_STYLES)
    _check(llm.name("vendor"), llm.take("vendor", str) or "openai", _LLM_VENDORS)
    access = given(base_url=llm.take("url", str) or None, api_key=llm.take("api_key", str) or None)
    if inherits and not access:
        return None
    params = llm.take("params", dict[str, Any]) or {}
    if not access and not params:
        return None
    return ProviderSpec(provider=_LLM_STYLES[style], **access, **given(**options_from(params)))


def _check(field: str, value: str, served: Collection[str]) -> None:
    if value not in served:
        raise InvalidRequest(
            f"{field}: Stayline does not serve '{value}'. Choose from {', '.join(sorted(served))}, "
            "or name one of the server's agents in pipeline_id."
        )
