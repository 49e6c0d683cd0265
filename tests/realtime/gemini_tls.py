"""A TLS front for a stand-in, since Google's client will not use a plain socket."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec


def _certify(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=stand-in"), timedelta(days=1)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    private = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem.Encoding.PEM) + private)


async def _pipe(reader, writer):
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
    writer.close()


@asynccontextmanager
async def tls_front(base_url, folder):
    """Yields its URL, and a context that trusts nothing else."""
    _certify(path := folder / "stand-in.pem")
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(path)
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.load_verify_locations(path)

    async def forward(reader, writer):
        back_reader, back = await asyncio.open_connection("127.0.0.1", urlsplit(base_url).port)
        await asyncio.gather(_pipe(reader, back), _pipe(back_reader, writer))

    async with await asyncio.start_server(forward, "127.0.0.1", 0, ssl=serving) as server:
        yield f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}", trusting
