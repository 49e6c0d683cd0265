"""A link's token holds all that is needed to serve it, sealed. It fits in one DNS label."""

import base64
import hashlib
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

CONTROL, WATCH = -1, -2
"""In place of a port, these lead to the desktop's live view."""
# By the port's sign, which the token has no room for.
_VERSIONS = {1: [b"link v1"], -1: [b"view v1"]}
_FIELDS = struct.Struct(">H6s4s")
_SESSION_PREFIX = "ses_"

asking_key: ContextVar[Callable[[], Awaitable[str]]] = ContextVar("asking_key")
"""Finds the id of the key behind the operation that is under way. Several of them make links."""


@dataclass(frozen=True, slots=True)
class Grant:
    session_id: str
    run: bytes
    port: int
    expires_at_ms: int


def run_of(instance_id: str, key_id: str) -> bytes:
    """Stands for one run of a workspace and the key that asked, as there is no room for either."""
    return hashlib.sha256(f"{instance_id}{key_id}".encode()).digest()[:4]


def way_in(port: int) -> tuple[str, dict[str, int]]:
    """The daemon's operation that takes a visitor to a grant's port, and its arguments."""
    if port in (CONTROL, WATCH):
        return "viewer.attend", {"view_only": port == WATCH}
    return "net.connect", {"port": port}


def seal(key: bytes, grant: Grant) -> str:
    fields = _FIELDS.pack(abs(grant.port), grant.expires_at_ms.to_bytes(6), grant.run)
    session = bytes.fromhex(grant.session_id.removeprefix(_SESSION_PREFIX))
    return _spelled(AESSIV(key).encrypt(fields + session, _VERSIONS[-1 if grant.port < 0 else 1]))


def unseal(key: bytes, token: str) -> Grant | None:
    try:
        sealed = base64.b32decode(token.upper() + "=" * (-len(token) % 8))
    except ValueError:
        return None
    if _spelled(sealed) != token or len(sealed) <= _FIELDS.size:
        return None
    for sign, version in _VERSIONS.items():
        with suppress(ValueError, InvalidTag):
            content = AESSIV(key).decrypt(sealed, version)
            port, expiry, run = _FIELDS.unpack_from(content)
            session_id = _SESSION_PREFIX + content[_FIELDS.size :].hex()
            return Grant(session_id, run, sign * port, int.from_bytes(expiry))
    return None


def _spelled(sealed: bytes) -> str:
    return base64.b32encode(sealed).decode().rstrip("=").lower()
