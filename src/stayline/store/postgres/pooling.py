"""Finds a pooler that does not give each client a server connection of its own.

To work through one, each statement would need a transaction around it, for its settings. Its locks
would then last until the commit, and a node that froze before that would hold up a take-over.
"""

from contextlib import ExitStack
from typing import Any

import asyncpg

from stayline.store.postgres.url import DatabaseUrl

FIX = (
    "Use the database's direct address, or a pooler in session mode: pool_mode = session in "
    "PgBouncer, port 5432 at Supabase, the host without -pooler at Neon"
)
_ROUNDS = 4


async def shares_connections(url: DatabaseUrl) -> bool:
    """It leaves no setting or prepared statement behind, for the pool's other users to meet.

    Of two clients, each asks twice in a row. A pool that hands out the connection that was used
    last gives both the same, and one that takes them in turn gives one client two.
    """
    with ExitStack() as opened:
        opened.callback((first := await url.connect(statement_cache_size=0)).terminate)
        if (its_own := await _backend(first)) == first.get_server_pid():
            return False  # A pooler makes up the id that it greets a client with.
        opened.callback((second := await url.connect(statement_cache_size=0)).terminate)
        firsts, seconds = {its_own}, set[int]()
        for _ in range(_ROUNDS):
            for client, backends in ((first, firsts), (second, seconds)):
                backends.update([await _backend(client), await _backend(client)])
        return firsts == seconds or len(firsts) + len(seconds) > 2


async def _backend(connection: "asyncpg.Connection[Any]") -> int:
    return int(await connection.fetchval("SELECT pg_backend_pid()"))
