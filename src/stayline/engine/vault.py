"""Vendors' keys at rest, sealed under the master secret."""

import secrets
from collections.abc import Callable
from typing import Any, TypeVar, cast

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import BaseModel, SecretStr

from stayline.engine.keys import derive
from stayline.protocol.errors import ProviderError

T = TypeVar("T")


class Vault:
    """One session's vendor keys. The journal holds only references to them."""

    def __init__(self, master: bytes, sealed: dict[str, bytes] | None = None) -> None:
        self._key = derive(master, "vendor keys")
        self._sealed = sealed or {}
        self._unsaved: dict[str, bytes] = {}

    def seal(self, spec: T) -> T:
        """The spec, with a reference in place of each key."""
        return _map_keys(spec, self._seal)

    def unseal(self, spec: T) -> T:
        return _map_keys(spec, self._unseal)

    def take_unsaved(self) -> dict[str, bytes]:
        unsaved, self._unsaved = self._unsaved, {}
        return unsaved

    def _seal(self, key: str) -> str:
        ref, nonce = f"sealed:{secrets.token_hex(8)}", secrets.token_bytes(12)
        sealed = nonce + AESGCM(self._key).encrypt(nonce, key.encode(), ref.encode())
        self._sealed[ref] = self._unsaved[ref] = sealed
        return ref

    def _unseal(self, ref: str) -> str:
        sealed = self._sealed[ref]
        try:
            return AESGCM(self._key).decrypt(sealed[:12], sealed[12:], ref.encode()).decode()
        except InvalidTag:
            raise ProviderError(
                "This session's vendor keys were sealed under another master secret. Restore "
                "STAYLINE_SECRET, or start a new session with this one's history."
            ) from None


def _map_keys(value: T, change: Callable[[str], str]) -> T:
    """A copy with every secret changed, wherever it is. Which fields were set stays the same."""
    mapped: Any = value
    if isinstance(value, SecretStr) and value:
        mapped = SecretStr(change(value.get_secret_value()))
    elif isinstance(value, list):
        mapped = [_map_keys(item, change) for item in value]
    elif isinstance(value, dict):
        mapped = {key: _map_keys(item, change) for key, item in value.items()}
    elif isinstance(value, BaseModel):
        given = {name: getattr(value, name) for name in value.model_fields_set & vars(value).keys()}
        mapped = value.model_copy(update=_map_keys(given, change))
    return cast(T, mapped)
