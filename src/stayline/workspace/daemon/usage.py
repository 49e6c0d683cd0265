"""What the workspace uses, as seen from inside. Where there is a cgroup, the server prefers it."""

import os
from contextlib import suppress

from . import net
from .env import WRITABLE


def measure(walk_disk: bool) -> dict[str, float]:
    ticks = pages = threads = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            ticks += sum(map(int, fields[11:15]))
            threads, pages = threads + int(fields[17]), pages + int(fields[21])
    return {
        "cpu_seconds": ticks / os.sysconf("SC_CLK_TCK"),
        "memory_bytes": pages * os.sysconf("SC_PAGE_SIZE"),
        "processes": threads,
        "disk_bytes": _walked() if walk_disk else _on_volume(),
        **net.traffic,
    }


def _on_volume() -> int:
    volume = os.statvfs("/workspace")
    return (volume.f_blocks - volume.f_bfree) * volume.f_frsize


def _walked() -> int:
    total = 0
    for root in WRITABLE:
        for folder, _, names in os.walk(root):
            for name in names:
                with suppress(OSError):
                    total += os.lstat(os.path.join(folder, name)).st_blocks * 512
    return total


OPERATIONS = {"measure": measure}
