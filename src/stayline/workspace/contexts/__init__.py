"""Contexts: named stores of files that outlive sessions, and syncing them with workspaces."""

from stayline.workspace.contexts.catalog import Contexts

__all__ = ["Contexts"]
