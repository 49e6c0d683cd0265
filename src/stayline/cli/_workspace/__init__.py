"""`stayline workspace`: a shell, a command, files and images."""

from stayline.cli._workspace.commands import app

__all__ = ["app"]
