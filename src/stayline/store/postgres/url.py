"""Reads a URL as libpq and hosting services write it, for a driver that knows fewer options.

asyncpg sends an option that it does not know to the server, as a setting. A server refuses that,
and a pooler may ignore it. So each is honoured here, refused, or named in a warning.
"""

import os
import ssl
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import asyncpg

from stayline.protocol.errors import InvalidRequest

# fmt: off
_VARIABLES = {
    "channel_binding": "PGCHANNELBINDING", "connect_timeout": "PGCONNECT_TIMEOUT",
    "gssencmode": "PGGSSENCMODE", "require_auth": "PGREQUIREAUTH", "requirepeer": "PGREQUIREPEER",
    "ssl_max_protocol_version": "PGSSLMAXPROTOCOLVERSION", "sslcert": "PGSSLCERT",
    "ssl_min_protocol_version": "PGSSLMINPROTOCOLVERSION", "sslcrl": "PGSSLCRL",
    "sslcrldir": "PGSSLCRLDIR", "sslmode": "PGSSLMODE", "sslrootcert": "PGSSLROOTCERT",
}
_WITHOUT_EFFECT = {
    "client_encoding", "fallback_application_name", "keepalives", "keepalives_count",
    "keepalives_idle", "keepalives_interval", "load_balance_hosts", "tcp_user_timeout",
    # Other drivers' options, which hosting services add.
    "connection_limit", "pgbouncer", "pool_timeout", "schema", "supa",
}
# fmt: on
_MET_ANYWAY = {
    "channel_binding": ("disable", "prefer"),
    "gssencmode": ("disable", "prefer"),
    "sslcertmode": ("allow",),
    "sslcompression": ("0",),
    "sslsni": ("1",),
}
_TLS_DETAILS = {"sslcert", "sslcrl", "ssl_max_protocol_version", "ssl_min_protocol_version"}
_DRIVERS = {"gsslib", "sslkey", "sslmode", "sslnegotiation", "sslpassword", "sslrootcert"}
_ABOUT_SECURITY = ("channel_binding", "gss", "hostaddr", "oauth", "require", "scram", "ssl")
_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_NO_BINDING = (
    "The database's URL has channel_binding=require, which the driver cannot do. TLS is required "
    "in its place. To be sure of the server, set sslmode=verify-full, and remove channel_binding."
)


@dataclass(frozen=True, slots=True)
class DatabaseUrl:
    warnings: list[str]
    connect_timeout_s: int
    """0 if the URL gives none."""
    _for_driver: str = field(repr=False)
    _name: str
    _tls: ssl.SSLContext | None

    @classmethod
    def parse(cls, url: str) -> "DatabaseUrl":
        address, options = _split(url)
        warnings = _settle_mode(options)
        if unused := sorted(options.keys() & _WITHOUT_EFFECT):
            warnings.append(f"In the database's URL, these have no effect: {', '.join(unused)}.")
        for name, value in list(options.items()):
            if name in unused or value in _MET_ANYWAY.get(name, ()):
                del options[name]
            elif name.startswith(_ABOUT_SECURITY) and name not in _DRIVERS | _TLS_DETAILS:
                raise _refusal(f"Stayline cannot honour {name}. Remove it, or connect another way")
        if not (timeout := options.pop("connect_timeout", "0")).isdecimal():
            raise _refusal("connect_timeout takes whole seconds")
        tls, name = _system_trust(options), options.pop("application_name", "stayline")
        return cls(warnings, int(timeout), f"{address}?{urlencode(options)}", name, tls)

    async def connect(self, **more: Any) -> "asyncpg.Connection[Any]":
        settings = {"application_name": self._name}
        try:
            connection: asyncpg.Connection[Any] = await asyncpg.connect(
                self._for_driver, ssl=self._tls, server_settings=settings, **more
            )
        except OSError:  # A bad certificate is a ValueError too.
            raise
        except (ValueError, OverflowError, IndexError):
            raise _bad_url() from None
        return connection


def _split(url: str) -> tuple[str, dict[str, str]]:
    """Refuses one whose password would be taken in part for something else, and be in errors."""
    try:
        parts = urlsplit(url)
        given = dict(parse_qsl(parts.query, strict_parsing=True))
    except ValueError:
        raise _bad_url() from None
    if "#" in url or not url.count("@") == parts.netloc.count("@") <= 1:
        raise _bad_url()
    usual = {name: value for name, key in _VARIABLES.items() if (value := os.getenv(key))}
    if given.get("ssl") == "true":  # As JDBC writes it.
        usual["sslmode"] = "require"
        del given["ssl"]
    return url.partition("?")[0], usual | given


def _settle_mode(options: dict[str, str]) -> list[str]:
    """Sets the `sslmode` that the other options call for. Returns any warning."""
    if options.get("sslrootcert") == "system":
        # Anyone can get a certificate from a public authority, so the name must be checked too.
        if options.setdefault("sslmode", "verify-full") != "verify-full":
            raise _refusal("sslrootcert=system needs sslmode=verify-full")
    elif (mode := options.get("sslmode", "prefer")) not in _MODES:
        raise _refusal(f"sslmode is one of {', '.join(_MODES)}")
    elif mode in ("allow", "prefer") and options.get("channel_binding") == "require":
        options["sslmode"] = "require"
    if options.get("channel_binding") != "require":
        return []
    if options["sslmode"] == "disable":
        raise _refusal("channel_binding=require needs TLS, which sslmode=disable turns off")
    del options["channel_binding"]
    return [_NO_BINDING]


def _system_trust(options: dict[str, str]) -> ssl.SSLContext | None:
    """None where the driver sets TLS up itself, from files."""
    for name in ("sslrootcert", "sslcert", "sslkey", "sslcrl"):
        path = options.get(name, "system")
        if path != "system" and not os.access(path, os.R_OK):
            raise _refusal(f"the file that {name} names, {path}, cannot be read")
    mode, root = options.get("sslmode", ""), options.get("sslrootcert")
    if not root and mode.startswith("verify"):
        at_home = Path(os.path.expanduser("~"), ".postgresql/root.crt").exists()  # noqa: PTH111
        root = None if at_home else "system"
    if root != "system":
        return None
    others = ["sslmode=verify-ca"] if mode == "verify-ca" else sorted(options.keys() & _TLS_DETAILS)
    if others:
        raise _refusal(f"with {others[0]}, give the authority's certificate as sslrootcert=FILE")
    return _system_context()


@cache
def _system_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["postgresql"])
    return context


def _refusal(why: str) -> InvalidRequest:
    return InvalidRequest(f"The database's URL is not valid: {why}.")


def _bad_url() -> InvalidRequest:
    return InvalidRequest(
        "The database's URL is not valid. Write postgresql://USER:PASSWORD@HOST:PORT/NAME, "
        "percent-encode any of @ / ? # [ ] in it, and check the options after it."
    )
