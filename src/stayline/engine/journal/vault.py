"""Secrets at rest, sealed under the master secret."""

import base64
import secrets
from collections.abc import Callable
from typing import Any, TypeVar, cast

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import BaseModel, SecretStr

from stayline.engine.base.secrets import derive
from stayline.protocol.errors import ProviderError

T = TypeVar("T")
_NONCE_BYTES = 12
_VALUES = "masked values"


def encrypt(key: bytes, data: bytes, label: str) -> bytes:
    nonce = secrets.token_bytes(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, data, label.encode())


def decrypt(key: bytes, sealed: bytes, label: str) -> bytes | None:
    """None if it was sealed under another key or label."""
    try:
        return AESGCM(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], label.encode())
    except InvalidTag:
        return None


def another_secret() -> ProviderError:
    return ProviderError(
        "This session's vendor keys or masked values were sealed under another master secret. "
        "Restore STAYLINE_SECRET, or start a new session with this one's history."
    )


class Vault:
    """One session's secrets. The journal holds a key's reference, and a masked value sealed."""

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

    def resolve(self, text: str) -> str:
        """What it refers to, if it is a reference."""
        return self._unseal(text) if text in self._sealed else text

    def seal_values(self, text: str) -> str:
        return base64.b64encode(encrypt(self._key, text.encode(), _VALUES)).decode()

    def unseal_values(self, sealed: str) -> str:
        return self._opened(base64.b64decode(sealed), _VALUES)

    def _seal(self, key: str) -> str:
        ref = f"sealed:{secrets.token_hex(8)}"
        self._sealed[ref] = self._unsaved[ref] = encrypt(self._key, key.encode(), ref)
        return ref

    def _unseal(self, ref: str) -> str:
        return self._opened(self._sealed[ref], ref)

    def _opened(self, sealed: bytes, label: str) -> str:
        if (data := decrypt(self._key, sealed, label)) is None:
            raise another_secret()
        return data.decode()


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
