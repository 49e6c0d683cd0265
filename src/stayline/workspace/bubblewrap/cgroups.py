"""Limits, freezing and measuring by control groups, of either version."""

import asyncio
import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stayline.protocol.workspace import Limits

CONTROLLERS = {"memory_mb": "memory", "cpus": "cpu", "processes": "pids"}
FIX = (
    "Let the server's user manage a cgroup: put Delegate=yes in its systemd unit, or run "
    "`systemd-run --user --scope -p Delegate=yes stayline serve`, or have root make one for that "
    "user and name it in [workspace] cgroup"
)
_V1 = ("memory", "cpu", "cpuacct", "pids", "freezer")
_PERIOD_US = 100_000


@dataclass(frozen=True, slots=True)
class Group:
    """A group's folder for each controller that it has. In version 2 they are all the same."""

    version: int
    folders: dict[str, str]

    def child(self, name: str) -> "Group":
        return Group(self.version, {c: f"{folder}/{name}" for c, folder in self.folders.items()})

    def make(self, limits: Limits) -> None:
        for folder in self._each():
            folder.mkdir(exist_ok=True)
        for controller, name, value, required in self._settings(limits):
            if controller in self.folders:
                with suppress(*([] if required else [OSError])):
                    self._file(controller, name).write_text(str(value))

    def add(self, pid: int) -> None:
        for folder in self._each():
            (folder / "cgroup.procs").write_text(str(pid))

    async def freeze(self) -> None:
        """Returns once every process has stopped."""
        while not self._set_frozen(True):  # noqa: ASYNC110
            await asyncio.sleep(0.001)

    def thaw(self) -> None:
        with suppress(FileNotFoundError, KeyError):
            self._set_frozen(False)

    def usage(self) -> dict[str, float]:
        if self.version == 2:
            sources = {
                "memory_bytes": ("memory", "memory.current", None, 1),
                "cache": ("memory", "memory.stat", "inactive_file", 1),
                "oom_kills": ("memory", "memory.events", "oom_kill", 1),
                "cpu_seconds": ("freezer", "cpu.stat", "usage_usec", 1e-6),
            }
        else:
            sources = {
                "memory_bytes": ("memory", "memory.usage_in_bytes", None, 1),
                "cache": ("memory", "memory.stat", "total_inactive_file", 1),
                "oom_kills": ("memory", "memory.oom_control", "oom_kill", 1),
                "cpu_seconds": ("cpuacct", "cpuacct.usage", None, 1e-9),
            }
        sources["processes"] = ("pids", "pids.current", None, 1)
        found: dict[str, float] = {}
        for field, (controller, name, key, scale) in sources.items():
            with suppress(OSError, KeyError, ValueError):
                words = self._file(controller, name).read_text().split()
                found[field] = int(words[words.index(key) + 1 if key else 0]) * scale
        if cache := found.pop("cache", 0):
            found["memory_bytes"] = max(found["memory_bytes"] - cache, 0)
        return found

    def remove(self) -> bool:
        """False while the last processes are still leaving."""
        for folder in self._each():
            try:
                folder.rmdir()
            except OSError as error:
                if error.errno == errno.EBUSY:
                    return False
        return True

    def _settings(self, limits: Limits) -> Iterator[tuple[str, str, object, bool]]:
        """Each as its controller, file and value, and whether every kernel has it."""
        two = self.version == 2
        if limits.memory_mb:
            size = limits.memory_mb << 20
            yield "memory", "memory.max" if two else "memory.limit_in_bytes", size, True
            swap = ("memory.swap.max", 0) if two else ("memory.memsw.limit_in_bytes", size)
            yield "memory", *swap, False
        if limits.cpus:
            quota = round(limits.cpus * _PERIOD_US)
            rate = f"{quota} {_PERIOD_US}" if two else quota
            yield "cpu", "cpu.max" if two else "cpu.cfs_quota_us", rate, True
        if limits.processes:
            yield "pids", "pids.max", limits.processes, True

    def _set_frozen(self, frozen: bool) -> bool:
        if self.version == 2:
            self._file("freezer", "cgroup.freeze").write_text(str(int(frozen)))
            return "frozen 1" in self._file("freezer", "cgroup.events").read_text()
        state = self._file("freezer", "freezer.state")
        state.write_text("FROZEN" if frozen else "THAWED")
        return state.read_text().strip() == "FROZEN"

    def _file(self, controller: str, name: str) -> Path:
        return Path(self.folders[controller], name)

    def _each(self) -> list[Path]:
        return list(map(Path, dict.fromkeys(self.folders.values())))


def parent_group(named: str | None, system: Path = Path("/")) -> Group:
    """Where workspaces' groups go, with the controllers that this user can have. Maybe none.

    All of them together weigh half as much as the server does, since its calls cannot wait.
    """
    top = system / "sys/fs/cgroup"
    own: dict[str, str] = {}
    with suppress(OSError):
        for line in (system / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own |= dict.fromkeys(controllers.split(","), path.lstrip("/"))
    named = named and named.removeprefix("/sys/fs/cgroup").strip("/")
    if (top / "cgroup.controllers").exists():
        # Root keeps out of its service's group, all of which systemd kills on a restart.
        here = "" if os.geteuid() == 0 else own.get("", "").removesuffix("stayline-server")
        return _version_2(top / (named or here))
    folders = {}
    for controller in _V1:
        folder = (top / controller).resolve() / (named or own.get(controller, "")) / "stayline"
        if not folder.parent.exists() and not named:  # A container sees its own group as the top.
            folder = (top / controller).resolve() / "stayline"
        with suppress(OSError):
            folder.mkdir(exist_ok=True)
            if os.access(folder / "cgroup.procs", os.W_OK):
                folders[controller] = str(folder)
            if controller == "cpu":
                (folder / "cpu.shares").write_text("512")
    return Group(1, folders)


def _version_2(base: Path) -> Group:
    folder = base / "stayline"
    try:
        if not os.access(base / "cgroup.procs", os.W_OK):
            return Group(2, {})
        offered = (base / "cgroup.controllers").read_text().split()
        usable = [controller for controller in CONTROLLERS.values() if controller in offered]
        enable = " ".join(f"+{controller}" for controller in usable)
        if (base / "cgroup.type").exists():  # Only the root may have both processes and limits.
            _move_out(base, base / "stayline-server")
        folder.mkdir(exist_ok=True)
        for each in (base, folder) if usable else ():
            (each / "cgroup.subtree_control").write_text(enable)
    except OSError:
        return Group(2, {})
    with suppress(OSError):
        (folder / "cpu.weight").write_text("50")
    return Group(2, dict.fromkeys([*usable, "freezer"], str(folder)))


def _move_out(group: Path, leaf: Path) -> None:
    for pid in (group / "cgroup.procs").read_text().split():
        leaf.mkdir(exist_ok=True)
        with suppress(ProcessLookupError):
            (leaf / "cgroup.procs").write_text(pid)
