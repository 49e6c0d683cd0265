"""The read-only file systems that workspaces start from."""

from stayline.workspace.images.registry import Images

__all__ = ["Images"]
