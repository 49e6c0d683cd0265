"""Version 2, against a folder laid out as the kernel lays it out."""

import os

from stayline import Limits
from stayline.workspace.bubblewrap.cgroups import parent_group


async def test_a_delegated_group_is_split_limited_frozen_and_measured(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    own = tmp_path / "sys/fs/cgroup/system.slice/voice.service"
    own.mkdir(parents=True)
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text("0::/system.slice/voice.service\n")
    (tmp_path / "sys/fs/cgroup/cgroup.controllers").write_text("cpu io memory pids")
    for name, text in {"controllers": "memory pids io", "procs": "77\n", "type": "domain"}.items():
        (own / f"cgroup.{name}").write_text(text)

    group = parent_group(None, tmp_path).child("one")
    assert set(group.folders) == {"memory", "pids", "freezer"}
    assert (own / "stayline-server/cgroup.procs").read_text() == "77"
    assert (own / "stayline/cgroup.subtree_control").read_text() == "+memory +pids"
    group.make(Limits(memory_mb=64, processes=20))
    group.add(99)
    folder = own / "stayline/one"
    assert {file.name: file.read_text() for file in folder.iterdir()} == {
        "memory.max": str(64 << 20),
        "memory.swap.max": "0",
        "pids.max": "20",
        "cgroup.procs": "99",
    }
    kernel = {
        "cgroup.events": "populated 1\nfrozen 1\n",
        "memory.current": "5000\n",
        "memory.stat": "anon 1\ninactive_file 1000\n",
        "memory.events": "oom 3\noom_kill 2\n",
        "cpu.stat": "usage_usec 2000000\n",
        "pids.current": "4\n",
    }
    for name, text in kernel.items():
        (folder / name).write_text(text)
    await group.freeze()
    assert (folder / "cgroup.freeze").read_text() == "1"
    assert group.usage() == {"memory_bytes": 4000, "oom_kills": 2, "cpu_seconds": 2, "processes": 4}
