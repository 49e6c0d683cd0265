"""Providers that the operator has written, which a spec names as `module:Class`."""

import pkgutil

from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import ProviderSpec, Role
from stayline.providers._interfaces.realtime import Realtime
from stayline.providers._interfaces.stages import Listen, Provider, Speak, Think

BASES: dict[Role, type[Provider]] = {
    "listen": Listen,
    "think": Think,
    "speak": Speak,
    "model": Realtime,
}


def make_custom(role: Role, spec: ProviderSpec) -> Provider:
    """An instance of the operator's own class, made from the spec's keys."""
    try:
        make = pkgutil.resolve_name(spec.provider)
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidRequest(f"cannot import {spec.provider}: {error}") from None
    key = spec.api_key and spec.api_key.get_secret_value()
    headers = {name: value.get_secret_value() for name, value in spec.headers.items()}
    common = {"api_key": key, "base_url": spec.base_url, "extra": spec.extra, "headers": headers}
    try:
        provider = make(**spec.options, **{name: value for name, value in common.items() if value})
    except Exception as error:
        raise InvalidRequest(f"{spec.provider} could not be made: {error!r}") from None
    if not isinstance(provider, BASES[role]):
        raise InvalidRequest(f"{spec.provider} must be a subclass of {BASES[role].__name__}")
    return provider
