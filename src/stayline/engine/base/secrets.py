"""The keys that follow from the master secret."""

import hmac


def derive(master: bytes, purpose: str) -> bytes:
    return hmac.digest(master, f"stayline {purpose} v1".encode(), "sha256")
