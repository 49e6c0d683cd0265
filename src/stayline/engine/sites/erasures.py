"""Deletions that a node missed while it was lost.

A node never erases files only because their session is missing, since it may have been given the
wrong database. So each is noted in the store, as an empty session in a project of the node's own.
"""

import secrets
from contextlib import suppress

from stayline.core.records import SessionCreated
from stayline.engine.journal import rows_for
from stayline.protocol.errors import NotFound
from stayline.protocol.specs import SessionFilter
from stayline.protocol.views import SessionSummary
from stayline.store.sessions import Change, Store
from stayline.workspace.keeper import Keeper


async def note(store: Store, node: str, session_id: str, now_ms: int) -> None:
    summary = SessionSummary(
        id=f"era_{secrets.token_hex(10)}",
        project=_project(node),
        name=session_id,
        channel=None,
        labels={},
        status="stopped",
        created_at_ms=now_ms,
        started_at_ms=None,
        stopped_at_ms=None,
    )
    await store.create(Change(rows_for([SessionCreated({})], 1, now_ms), summary=summary))


async def collect(store: Store, node: str, keeper: Keeper) -> None:
    """Passes them on to the keeper, which erases each once its session is gone."""
    while notes := (await store.find(_project(node), SessionFilter())).sessions:
        for each in notes:
            assert each.name
            keeper.intend_to_erase(each.name)
            with suppress(NotFound):  # Another worker of the node was quicker.
                await store.delete(each.project, each.id)


def _project(node: str) -> str:
    return f"to erase on {node}"
