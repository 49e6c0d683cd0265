"""Runs single statements, each with a deadline, on connections that are replaced when they fail."""

import asyncio
import re
import ssl
from collections.abc import Mapping
from typing import Any

import asyncpg

from stayline.protocol.errors import Unavailable
from stayline.store.postgres import pooling
from stayline.store.postgres.url import DatabaseUrl

DEADLINE_S = 4.0  # Short enough for a journal to try a new connection before it apologises.
_SETTINGS = {
    "search_path": "stayline",
    # Fencing counts on a statement that has waited for a row seeing its latest version.
    "default_transaction_isolation": "read committed",
    # Every statement has an index to walk, and a plan made for a small table outlives it.
    "enable_seqscan": "off",
    "enable_mergejoin": "off",
    "jit": "off",
    # Or the connections of a node that has vanished keep their places for hours.
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "3",
}
# A stricter choice of the operator's, such as remote_apply, is kept.
_CONFIGURE = """
    SELECT set_config(name, value, false) FROM unnest($1::text[], $2::text[]) AS t (name, value)
    WHERE (name, value) <> ('synchronous_commit', 'on') OR current_setting(name) = 'off'
"""
_BAD_DATA = (
    asyncpg.DataError,
    asyncpg.IntegrityConstraintViolationError,
    asyncpg.ProgramLimitExceededError,
)
_FAILURES = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
_POOLED = (asyncpg.InvalidSQLStatementNameError, asyncpg.DuplicatePreparedStatementError)
_UNKNOWN_OPTION = ("unrecognized configuration parameter", "unsupported startup parameter")
_ESCAPE = re.compile("\1([01])")


class BadData(Unavailable):
    """The database works, but refuses these values."""


class Connections:
    """Not asyncpg's pool, which waits on a hung server when it takes a connection back."""

    def __init__(
        self, url: str, size: int, settings: Mapping[str, str], deadline_s: float | None = None
    ) -> None:
        self._url, self._deadline_s = DatabaseUrl.parse(url), deadline_s or DEADLINE_S
        timeout = {"statement_timeout": str(round(self._deadline_s * 1000))}
        self._settings = {**_SETTINGS, **timeout, **settings}
        self._places = asyncio.Semaphore(size)
        self._idle: list[asyncpg.Connection[Any]] = []
        self._closed = False

    async def run(self, statement: str, *values: Any) -> list[Any]:
        """Returns its rows. After `Unavailable`, a write may or may not have been committed."""
        try:
            async with asyncio.timeout(self._deadline_s), self._places:
                return [_unescaped(row) for row in await self._fetch(statement, _escaped(values))]
        except _BAD_DATA as error:  # Its message would quote the values.
            raise BadData(f"The database refuses this data: {type(error).__name__}.") from None
        except _FAILURES as error:
            self._drop_idle()  # They lead to the same server, which may have been replaced.
            raise _unusable(error, self._deadline_s) from None

    def close(self) -> None:
        self._closed = True
        self._drop_idle()

    async def _fetch(self, statement: str, values: list[Any]) -> list[asyncpg.Record]:
        if self._closed:
            raise Unavailable("The store is closed.")
        self._idle = [connection for connection in self._idle if not connection.is_closed()]
        connection, reusable = self._idle.pop() if self._idle else await self._connect(), False
        try:
            rows: list[asyncpg.Record] = await connection.fetch(statement, *values)
            reusable = True
            return rows
        except _BAD_DATA:
            reusable = True
            raise
        finally:
            if reusable and not self._closed:
                self._idle.append(connection)
            else:
                connection.terminate()

    async def _connect(self) -> "asyncpg.Connection[Any]":
        connection = await self._url.connect()
        try:
            await connection.execute(_CONFIGURE, [*self._settings], [*self._settings.values()])
        except BaseException:
            connection.terminate()
            raise
        return connection

    def _drop_idle(self) -> None:
        while self._idle:
            self._idle.pop().terminate()


async def check_address(url: str) -> None:
    """Comes first, so `connect_timeout` gives a database that sleeps the time to wake."""
    parsed = DatabaseUrl.parse(url)
    deadline_s = parsed.connect_timeout_s + DEADLINE_S
    try:
        async with asyncio.timeout(deadline_s):
            shared = await pooling.shares_connections(parsed)
    except _FAILURES as error:
        raise _unusable(error, deadline_s, *parsed.warnings) from None
    if shared:
        raise Unavailable(
            "The database's address is a pooler in transaction or statement mode, "
            f"which Stayline cannot work through. {pooling.FIX}."
        )


def _unusable(error: Exception, deadline_s: float, *notes: str) -> Unavailable:
    cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    if isinstance(error, TimeoutError):
        cause = f"it did not answer within {deadline_s:g} s"
    elif isinstance(error, ssl.SSLCertVerificationError):
        cause = (
            f"its certificate is not trusted ({error.verify_message.rstrip('.')}). Use the host's "
            "name that is in it, and give its authority's certificate as sslrootcert=FILE"
        )
    elif isinstance(error, _POOLED):
        cause += f". A pooler in transaction mode does this. {pooling.FIX}"
    elif cause.startswith(_UNKNOWN_OPTION):
        cause += ". Remove that option from the URL"
    return Unavailable(" ".join([f"The database cannot be used: {cause}.", *notes]))


def _escaped(value: Any) -> Any:
    """PostgreSQL's text cannot hold NUL. JSON has neither it nor our escape, so stays readable."""
    if isinstance(value, str):
        return value.replace("\1", "\x011").replace("\0", "\x010")
    return list(map(_escaped, value)) if isinstance(value, list | tuple) else value


def _unescaped(value: Any) -> Any:
    if isinstance(value, str):
        return _ESCAPE.sub(lambda found: chr(int(found[1])), value) if "\1" in value else value
    is_sequence = isinstance(value, list | tuple | asyncpg.Record)
    return list(map(_unescaped, value)) if is_sequence else value
