"""Reads a provider's settings under the names that its vendor's manifest gives for a dialect."""

from collections.abc import Iterable
from typing import Any

from stayline.providers._interfaces.manifest import Alias
from stayline.server.dialects.fields import Fields, given


def take_settings(block: Fields, alias: Alias, keys: Iterable[str]) -> dict[str, Any]:
    for field, value in alias.implied.items():
        block.allow(field, value)
    taken = (key for key in keys if key not in alias.without)
    return given(**{key: block.take(alias.fields.get(key, key), object) for key in taken})
