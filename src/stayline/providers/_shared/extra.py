"""The fields that a user passes to a vendor unchecked."""

from collections.abc import Mapping, Set
from typing import Any

from stayline.protocol.errors import InvalidRequest


def refuse_reserved(extra: Mapping[str, Any], reserved: Set[str]) -> None:
    if names := sorted(reserved & extra.keys()):
        raise InvalidRequest(
            f"extra cannot set {', '.join(names)}, which Stayline sets itself. Leave it out."
        )


def deep_merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Each layer over the last, object by object. A null leaves its field out."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            if value is None:
                merged.pop(name, None)
            elif isinstance(value, dict) and isinstance(merged.get(name), dict):
                merged[name] = deep_merged(merged[name], value)
            else:
                merged[name] = value
    return merged
