"""A link's token holds all that is needed to serve it, sealed. It fits in one DNS label."""

import base64
import hashlib
import struct
from dataclasses import dataclass

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

_VERSION = [b"link v1"]
_FIELDS = struct.Struct(">H6s4s")
_SESSION_PREFIX = "ses_"


@dataclass(frozen=True, slots=True)
class Grant:
    session_id: str
    run: bytes
    port: int
    expires_at_ms: int


def run_of(instance_id: str) -> bytes:
    """Tells one run of a session's workspace from its others."""
    return hashlib.sha256(instance_id.encode()).digest()[:4]


def seal(key: bytes, grant: Grant) -> str:
    fields = _FIELDS.pack(grant.port, grant.expires_at_ms.to_bytes(6), grant.run)
    session = bytes.fromhex(grant.session_id.removeprefix(_SESSION_PREFIX))
    return _spelled(AESSIV(key).encrypt(fields + session, _VERSION))


def unseal(key: bytes, token: str) -> Grant | None:
    try:
        sealed = base64.b32decode(token.upper() + "=" * (-len(token) % 8))
        if _spelled(sealed) != token or len(sealed) <= _FIELDS.size:
            return None
        content = AESSIV(key).decrypt(sealed, _VERSION)
    except (ValueError, InvalidTag):
        return None
    port, expiry, run = _FIELDS.unpack_from(content)
    return Grant(_SESSION_PREFIX + content[_FIELDS.size :].hex(), run, port, int.from_bytes(expiry))


def _spelled(sealed: bytes) -> str:
    return base64.b32encode(sealed).decode().rstrip("=").lower()
