"""A `provider` and its `endpoint` as one of our providers."""

from dataclasses import replace

from pydantic import ValidationError

from stayline.protocol.base import explain
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import ProviderSpec, Role
from stayline.providers._registry.vendors import known_to, vendors
from stayline.server.dialects.aliases import take_settings
from stayline.server.dialects.deepgram.endpoints import access
from stayline.server.dialects.fields import Fields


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
    if kind not in (known := known_to("deepgram", role)):
        raise InvalidRequest(
            f"{provider.name('type')}: Stayline does not serve '{kind}'. Choose from "
            f"{', '.join(known)}, or name the model 'local' for the server's own."
        )
    name, alias = known[kind]
    keys = vendors()[name].stages[role].options.model_fields
    read = {"model": model, "model_id": model, "language": language}
    values = {key: read[key] for key in keys if read.get(key)}
    alias = replace(alias, fields={"reasoning_effort": "reasoning_mode", **alias.fields})
    values |= take_settings(provider, alias, (key for key in keys if key not in values))
    try:
        values = access(vendors()[name], role, entry.block("endpoint"), ignored) | values
        return ProviderSpec(provider=name, **values)
    except ValidationError as error:
        raise InvalidRequest(f"{entry.name('endpoint')}: {explain(error)}") from None
