"""Deletions that a node missed while it was lost.

A node never erases files only because their session is missing, since it may have been given the
wrong database. So each is noted in the store.
"""

from stayline.store.sessions import KeyValue, Store
from stayline.workspace.manager import WorkspaceManager


async def note(store: Store, node: str, session_id: str, now_ms: int) -> None:
    await store.put_note(KeyValue(_kind(node), session_id, "", now_ms, "{}"))


async def collect(store: Store, node: str, manager: WorkspaceManager) -> None:
    """Passes them on to the manager, which erases each once its session is gone."""
    for each in await store.notes(_kind(node)):
        manager.intend_to_erase(each.key)
        await store.drop_note(each.kind, each.key)


def _kind(node: str) -> str:
    return f"to erase on {node}"
