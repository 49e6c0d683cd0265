"""What all the workspaces of a node share. It holds nothing that a later server could not find."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from typing import Any

from stayline.config.settings import Config
from stayline.protocol.operations.base import Operation, Result
from stayline.workspace.contexts import Contexts
from stayline.workspace.launcher import Instance, Launcher

RUNNING, TO_ERASE = "running", "to-erase"
_FOLDER, _SHARED = "workspaces", "shared"

OnTasks = Callable[[str, str, Operation[Any]], Awaitable[Result]]
"""Answers an operation on the tasks of a project's session."""


def images_in_use(data: Path) -> dict[str, list[str]]:
    """For each session that runs or is paused in this data folder: its image's id, then layers."""
    found = {}
    for mark in (data / _FOLDER / RUNNING).glob("*"):
        with suppress(FileNotFoundError):
            found[mark.name] = mark.read_text().split()
    return found


class Node:
    """As much of the manager as a workspace's services use."""

    def __init__(
        self,
        config: Config,
        data: Path,
        address: tuple[str, int] | None,
        launcher: Launcher,
        on_tasks: OnTasks,
    ) -> None:
        self.config, self.settings = config, config.workspace
        self.data, self.address = data, address
        self.launcher, self.on_tasks = launcher, on_tasks
        self.contexts = Contexts(config.blobs, data)
        self.leaving = False
        """This worker is ending. What it cancels from now on goes on in the workspace."""
        self._folder = data / _FOLDER
        self.shared = self._folder / _SHARED
        """For the locks and sockets by which this node's workers work together."""
        for marks in (RUNNING, TO_ERASE, _SHARED):
            (self._folder / marks).mkdir(parents=True, exist_ok=True)
        self._folder.chmod(0o700)

    def folder_of(self, session_id: str) -> Path:
        return self._folder / session_id

    def find(self, session_id: str) -> Instance | None:
        found = self.launcher.find(self.folder_of(session_id))
        return found if found and found.alive() else None

    def running(self) -> list[str]:
        """The sessions whose workspaces were launched here, and have not been cleared away."""
        return self._marked(RUNNING)

    def lock(self, name: str) -> AbstractAsyncContextManager[None]:
        """To launch, pause or end a workspace, take the lock that is named by its session's id."""
        from stayline.workspace.node_lock import node_lock

        return node_lock(self.shared / f"{name}.lock", expendable=bool(self.address))

    def _mark(self, kind: str, session_id: str) -> Path:
        return self._folder / kind / session_id

    def _marked(self, kind: str) -> list[str]:
        """Marks are kept apart, so that nothing has to walk every stopped workspace."""
        return [mark.name for mark in (self._folder / kind).glob("*")]
