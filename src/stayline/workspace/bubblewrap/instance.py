"""A running sandbox. All about it is in a file, so any process of the server can take it up."""

import asyncio
import json
import os
import signal
import socket
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from stayline.protocol.errors import WorkspaceError
from stayline.protocol.workspace import Enforced
from stayline.workspace.bubblewrap.cgroups import Group
from stayline.workspace.sockets import short_path

LOG, SOCKET = "daemon.log", "daemon.sock"
_RECORD = "instance.json"
_DESTROY_S = 30

Process = tuple[int, str]
"""A process id, and what tells its process from a later one with that id."""


def identify(pid: int) -> Process:
    """The second part is empty if it has ended."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        if fields[0] != b"Z" or int(fields[17]) > 1:
            boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
            return pid, f"{boot} {fields[19].decode()}"
    return pid, ""


class Sandbox:
    """`daemon` is the first process inside. `outer` is what we started, and ends after it."""

    def __init__(
        self,
        folder: Path,
        id: str,
        enforced: Enforced,
        group: Group,
        outer: Process,
        daemon: Process,
    ) -> None:
        self.id, self.enforced, self.group = id, enforced, group
        self._folder, self._outer, self._daemon = folder, outer, daemon

    @classmethod
    def load(cls, folder: Path) -> "Sandbox | None":
        try:
            record = json.loads((folder / _RECORD).read_text())
        except (FileNotFoundError, ValueError):  # Only a power cut tears it, and ends all too.
            return None
        enforced, group = Enforced(**record["enforced"]), Group(**record["group"])
        outer, daemon = tuple(record["outer"]), tuple(record["daemon"])
        return cls(folder, record["id"], enforced, group, outer, daemon)

    def save(self) -> None:
        record = {
            "version": 1,
            "id": self.id,
            "enforced": self.enforced.model_dump(),
            "group": asdict(self.group),
            "outer": self._outer,
            "daemon": self._daemon,
        }
        (draft := self._folder / f"{_RECORD}.draft").write_text(json.dumps(record))
        draft.rename(self._folder / _RECORD)

    def alive(self) -> bool:
        return _runs(self._daemon)

    async def connect(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        connection.setblocking(False)
        try:
            with short_path(self._folder / SOCKET) as path:
                connection.connect(path)  # A local socket connects at once, or is full.
        except OSError:
            connection.close()
            raise
        return connection

    def open_network(self) -> int | None:
        try:
            namespace = os.open(f"/proc/{self._daemon[0]}/ns/net", os.O_RDONLY)
        except OSError:
            if self.alive():
                raise
            return None
        if self.alive():  # Or else the id may be another process's by now.
            return namespace
        os.close(namespace)
        return None

    async def freeze(self) -> None:
        if "freezer" in self.group.folders:
            await self.group.freeze()

    async def thaw(self) -> None:
        self.group.thaw()

    def usage(self) -> dict[str, float]:
        return self.group.usage()

    async def destroy(self) -> None:
        if self.alive():  # The kernel then kills all else in its namespace.
            with suppress(ProcessLookupError):
                os.kill(self._daemon[0], signal.SIGKILL)
        self.group.thaw()
        try:
            async with asyncio.timeout(_DESTROY_S):
                while self.alive() or _runs(self._outer) or not self.group.remove():  # noqa: ASYNC110
                    await asyncio.sleep(0.003)
        except TimeoutError:
            raise WorkspaceError(f"The workspace's processes outlasted {_DESTROY_S} s.") from None
        with suppress(ChildProcessError):  # An earlier server started it.
            os.waitpid(self._outer[0], os.WNOHANG)  # noqa: ASYNC222
        (self._folder / _RECORD).unlink(missing_ok=True)

    def start_failure(self) -> str:
        with (self._folder / LOG).open("rb") as log:
            return log.read(2**16).decode(errors="replace").strip()[-500:]


def _runs(process: Process) -> bool:
    return bool(process[1]) and identify(process[0]) == process
