"""A `provider` and its `endpoint` as one of our providers. A new vendor is a row in a table."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from stayline.protocol.base import explain
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import ProviderSpec, Role
from stayline.providers._registry.vendors import VENDORS
from stayline.server.dialects.deepgram.endpoints import access
from stayline.server.dialects.fields import Fields, given

_TYPES: dict[Role, Mapping[str, str]] = {
    "listen": {"deepgram": "deepgram"},
    "think": {"open_ai": "openai", "anthropic": "anthropic", "google": "gemini", "groq": "groq"},
    "speak": {
        "deepgram": "deepgram",
        "eleven_labs": "elevenlabs",
        "cartesia": "cartesia",
        "open_ai": "openai",
    },
}
# Where a vendor's option is found, if not under our own name for it.
_RENAMED = {"reasoning_effort": "reasoning_mode"}
_RENAMED_FOR = {"cartesia": {"voice_id": "voice.id"}}


def provider_for(
    role: Role, entry: Fields, language: str | None, ignored: list[str]
) -> ProviderSpec | None:
    """None stands for the server's own stage."""
    provider = entry.block("provider")
    kind = provider.take("type", str)
    if not kind or kind == "local":
        return None
    provider.take("version", str)  # The model's name implies it.
    model = provider.take("model", str) or provider.take("model_id", str)
    if model and model.partition("/")[0] == "local":
        return None
    if not (vendor := _TYPES[role].get(kind)):
        raise InvalidRequest(
            f"{provider.name('type')}: Stayline does not serve '{kind}'. Choose from "
            f"{', '.join(_TYPES[role])}, or name the model 'local' for the server's own."
        )
    if vendor == "cartesia":
        provider.allow("voice.mode", "id")
    renamed = _RENAMED | _RENAMED_FOR.get(vendor, {})
    known = {"model": model, "model_id": model, "language": language}
    values: dict[str, Any] = {
        name: known.get(name) or provider.take(renamed.get(name, name), object)
        for name in VENDORS[vendor].roles[role].options.model_fields
    }
    try:
        values = access(vendor, entry.block("endpoint"), ignored) | given(**values)
        return ProviderSpec(provider=vendor, **values)
    except ValidationError as error:
        raise InvalidRequest(f"{entry.name('endpoint')}: {explain(error)}") from None
