"""What starts, freezes, measures and destroys a workspace. All else goes through its daemon."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from stayline.protocol.workspace import HOME, Enforced, Limits, is_within


@dataclass(frozen=True, slots=True)
class Image:
    """A read-only file system, and how to run Python in it."""

    id: str
    mounts: dict[str, Path]
    """The host's file or folder for each path inside, outermost first."""
    symlinks: dict[str, str]
    """The target of each link inside."""
    daemon_python: list[str]
    """The command that runs Python 3.11 or later."""
    daemon_env: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    python: dict[str, Any] | None = None
    """The arguments of the daemon's `venv.prepare`, if users get a Python."""
    hidden: list[str] = field(default_factory=list)
    """Folders inside that are to look empty."""
    layers: list[str] = field(default_factory=list)
    """The names of the stored folders that must stay while it is in use."""

    def has_room_for(self, folder: str) -> bool:
        """Whether a folder can be mounted there through no link, and hide none of its files."""
        if any(is_within(folder, link) or is_within(link, folder) for link in self.symlinks):
            return False
        for inside, source in self.mounts.items():
            if is_within(folder, inside):
                there = source.resolve() / Path(folder).relative_to(inside)
                if there.resolve() != there or not there.is_dir() or any(there.iterdir()):
                    return False
            elif is_within(inside, folder):
                return False
        return True


@dataclass(frozen=True, slots=True)
class Plan:
    folder: Path
    """The workspace's own folder on this host. Its files are kept there between instances."""
    image: Image
    asked: Limits
    """To be enforced, or refused."""
    defaults: Limits
    """To be enforced where that is possible."""
    home: str = HOME
    """Where the home folder is shown too."""
    writable: Sequence[str] = ()
    """More folders, none within another, that the image has room for."""


class Instance(Protocol):
    """One run of a workspace. It outlives the process that launched it."""

    id: str
    enforced: Enforced

    def alive(self) -> bool: ...

    async def connect(self) -> socket.socket:
        """A new connection to the daemon."""

    def open_network(self) -> int | None:
        """A descriptor of its network namespace, for the caller to close. None if it has ended."""

    async def freeze(self) -> None:
        """Does nothing if `enforced.by["pause"]` is "signal": then the daemon does it."""

    async def thaw(self) -> None: ...

    def usage(self) -> dict[str, float]:
        """Those fields of `Metrics` that can be measured from outside."""

    async def destroy(self) -> None:
        """Ends every process, frozen or not, and keeps the files."""

    def start_failure(self) -> str:
        """Why it did not start, and the fix."""


class Launcher(Protocol):
    async def check(self, asked: Limits) -> dict[str, str]:
        """Raises `Unsupported`, or else returns the fix for each limit that it cannot enforce."""

    async def launch(self, plan: Plan) -> Instance: ...

    def find(self, folder: Path) -> Instance | None:
        """The last instance that was launched in this folder and not destroyed."""

    async def erase(self, folder: Path) -> None: ...
