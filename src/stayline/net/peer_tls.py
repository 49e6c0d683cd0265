"""TLS between workers. Each derives the same key pair from one secret, and trusts only that."""

import os
import secrets
import ssl
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

_NAME = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Stayline worker")])
_ALWAYS = datetime(1950, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)


def certificate(key: Ed25519PrivateKey) -> bytes:
    """Workers trust its exact bytes, so they must stay the same in every release.

    Ed25519 signs with no randomness, and the dates are the widest that RFC 5280 has.
    """
    unsigned = x509.CertificateBuilder(_NAME, _NAME, key.public_key(), 1, *_ALWAYS)
    return unsigned.sign(key, None).public_bytes(serialization.Encoding.PEM)


def context(secret: bytes, *, server: bool) -> ssl.SSLContext:
    """`secret` has 32 bytes. The other end must prove that it has it too."""
    key, password = Ed25519PrivateKey.from_private_bytes(secret), secrets.token_hex().encode()
    ours = certificate(key)
    locked = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(password),
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    tls.minimum_version = ssl.TLSVersion.TLSv1_3
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_REQUIRED
    tls.load_verify_locations(cadata=ours.decode())
    with _as_file(ours) as certificate_file, _as_file(locked) as key_file:
        tls.load_cert_chain(certificate_file, key_file, password)
    if server:
        tls.num_tickets = 0  # Nothing resumes a session, and they cost CPU.
    return tls


@contextmanager
def _as_file(data: bytes) -> Iterator[str]:
    """`ssl` reads a key only from a path. A pipe's needs no disk, which may be full."""
    if sys.platform == "win32":
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "pem")).write_bytes(data)
            yield str(path)
    else:
        reading, writing = os.pipe()
        with os.fdopen(reading, "rb"):
            with os.fdopen(writing, "wb") as pipe:
                pipe.write(data)
            yield f"/dev/fd/{reading}"
