"""Contexts: named stores of files that outlive sessions, and syncing them with workspaces."""

from stayline.workspace.contexts.catalog import Contexts
from stayline.workspace.contexts.syncing import forget, sync_in, sync_out

__all__ = ["Contexts", "forget", "sync_in", "sync_out"]
