"""Finds out what this machine can enforce, and starts sandboxes that way."""

import asyncio
import fcntl
import json
import os
import secrets
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from stayline.protocol.errors import Unavailable, Unsupported, WorkspaceError
from stayline.protocol.workspace import Enforced, Limits, limits_in
from stayline.store.disk import NO_ROOM, spare_bytes
from stayline.workspace import bundle, programs
from stayline.workspace.bubblewrap import arguments, cgroups, seccomp, volumes
from stayline.workspace.bubblewrap.instance import LOG, SOCKET, Process, Sandbox, identify
from stayline.workspace.bubblewrap.volumes import Volume
from stayline.workspace.launcher import Plan
from stayline.workspace.sockets import short_path

_UIDS = range(1_900_000_000, 2_000_000_000)  # Above those that distributions and systemd assign.
_NOBODY = 65_534
_NICENESS = 5
_LEAST_DISK_MB = 16
_USER_NAMESPACE_FIXES = {
    "kernel/apparmor_restrict_unprivileged_userns": ("1", "0"),
    "kernel/unprivileged_userns_clone": ("0", "1"),
    "user/max_user_namespaces": ("0", "15000"),
}


class Bubblewrap:
    """`private` paths are hidden even if they lie among an image's files."""

    def __init__(self, scratch: Path, cgroup: str | None, private: Sequence[Path]) -> None:
        self._scratch, self._cgroup, self._private = scratch, cgroup, private
        self._program = programs.find("bwrap") or ""
        self._probing = asyncio.Lock()
        self._parent = cgroups.Group(2, {})
        self._means: dict[str, str] = {}
        self._children: set[Process] = set()

    async def check(self, asked: Limits) -> dict[str, str]:
        async with self._probing:
            self._means = self._means or await self._probe()
        fixes = {
            name: volumes.FIX if name == "disk_mb" else cgroups.FIX
            for name in Limits.model_fields
            if name not in self._means
        }
        for name in limits_in(asked).keys() & fixes.keys():
            raise Unsupported(
                f"The limit {name} cannot be enforced on this machine. Leave it out, or: "
                f"{fixes[name]}."
            )
        return fixes

    async def launch(self, plan: Plan) -> Sandbox:
        self._bury()
        unenforced = await self.check(plan.asked)
        limits = Limits(**limits_in(plan.defaults, plan.asked) | dict.fromkeys(unenforced))
        folder, instance_id = plan.folder, f"ins_{secrets.token_hex(8)}"
        volume = Volume(folder, _uid_for(folder), plan.home, plan.writable)
        await volume.make(None if volume.exists else _fitting(limits.disk_mb, folder))
        enforced = self._enforced(limits.model_copy(update={"disk_mb": volume.size_mb}), volume.uid)
        by_rlimit = limits.processes if enforced.by.get("processes") == "rlimit" else None
        command = [
            *(self._program, *arguments.sandbox(plan.image, volume, self._private), "--"),
            *(*plan.image.daemon_python, *bundle.daemon_arguments(volume.uid, by_rlimit or 0)),
        ]
        group = self._parent.child(instance_id)

        def start() -> Sandbox:
            for inside, content in arguments.own_files(volume.uid).items():
                (file := folder / Path(inside).name).write_bytes(content)
                file.chmod(0o644)
            outer, daemon = _spawn(volume.around(command), folder)
            self._children.add(identify(outer))
            sandbox = Sandbox(
                folder, instance_id, enforced, group, identify(outer), identify(daemon)
            )
            sandbox.save()
            # The daemon is still loading, and nothing else runs until we ask it to.
            group.make(limits)
            with suppress(ProcessLookupError):
                if daemon:
                    group.add(daemon)
            return sandbox

        starting = asyncio.ensure_future(asyncio.to_thread(start))
        try:
            return await asyncio.shield(starting)
        except BaseException as error:
            await asyncio.gather(starting, return_exceptions=True)
            if unfinished := self.find(folder):
                await unfinished.destroy()
            if isinstance(error, OSError):
                raise WorkspaceError(f"The workspace could not be set up: {error}.") from None
            raise

    def find(self, folder: Path) -> Sandbox | None:
        return Sandbox.load(folder)

    async def erase(self, folder: Path) -> None:
        await volumes.erase(folder)

    def _bury(self) -> None:
        """A sandbox that another worker has destroyed is still our child."""
        for child in list(self._children):
            if (now := identify(child[0])) != child:
                self._children.discard(child)
                with suppress(ChildProcessError):
                    if not now[1]:
                        os.waitpid(child[0], os.WNOHANG)

    def _enforced(self, limits: Limits, uid: int) -> Enforced:
        by = {name: means for name, means in self._means.items() if getattr(limits, name, True)}
        host_uid = os.geteuid() or uid
        return Enforced(
            isolation="bubblewrap", uid=host_uid, seccomp=True, by=by, **limits_in(limits)
        )

    async def _probe(self) -> dict[str, str]:
        """The means of each limit that can be enforced, and of pausing."""
        if not self._program:
            raise Unsupported("Workspaces need bubblewrap: apt install bubblewrap")
        trial = [*arguments.namespaces(_NOBODY), "--ro-bind", "/", "/", "--proc", "/proc"]
        trial += ["--size", "4096", "--tmpfs", "/dev"]
        said, limits_disk, _ = await asyncio.gather(
            programs.complaint(self._program, *trial, "true"),
            volumes.can_limit(self._scratch),
            asyncio.to_thread(lambda: (seccomp.program(), bundle.daemon_zip())),
        )
        if said:
            raise Unsupported(f"bubblewrap cannot isolate here ({said}). {_fix_for(said)}")
        if not limits_disk and spare_bytes(self._scratch) <= 0:  # Which is not to be remembered.
            raise Unavailable(f"No workspace can be started. {NO_ROOM}.")
        self._parent = cgroups.parent_group(self._cgroup)
        means = {"processes": "rlimit", "pause": "signal"}
        for name, controller in {**cgroups.CONTROLLERS, "pause": "freezer"}.items():
            if controller in self._parent.folders:
                means[name] = f"cgroup v{self._parent.version}"
        return means | ({"disk_mb": Volume.means()} if limits_disk else {})


def _fix_for(complaint: str) -> str:
    if "Unknown option" in complaint:
        return "Install bubblewrap 0.7 or later."
    for name, (blocks, allows) in _USER_NAMESPACE_FIXES.items():
        with suppress(OSError):
            if os.geteuid() and Path("/proc/sys", name).read_text().strip() == blocks:
                return f"Allow user namespaces: sudo sysctl {name.replace('/', '.')}={allows}"
    return (
        "In a container, allow it to make namespaces: --security-opt seccomp=unconfined "
        "--security-opt apparmor=unconfined --security-opt systempaths=unconfined, as a user "
        "other than root."
    )


def _fitting(size_mb: int | None, folder: Path) -> int | None:
    """A disk that the host has no room for would fail at any write, and could be damaged."""
    if (spare_mb := spare_bytes(folder) >> 20) < _LEAST_DISK_MB:
        raise Unavailable(f"No workspace can be made. {NO_ROOM}.")
    return size_mb and min(size_mb, spare_mb)


def _uid_for(folder: Path) -> int:
    """Under root, each workspace is a user of its own, and keeps it as long as its files."""
    if os.geteuid():
        return 1000
    if not (kept := folder / "uid").exists() or not kept.read_text():
        every_uid = Path("/proc/self/uid_map").read_text().split()[2] == str(2**32 - 1)
        with kept.open("w") as file:
            file.write(str(secrets.choice(_UIDS) if every_uid else _NOBODY))
            file.flush()
            os.fsync(file.fileno())
    return int(kept.read_text())


def _spawn(command: list[str], folder: Path) -> tuple[int, int]:
    """The ids of the process that was started, and of the daemon, which is 0 if it never ran."""
    with ExitStack() as ours:
        listener = ours.enter_context(socket.socket(socket.AF_UNIX))
        (folder / SOCKET).unlink(missing_ok=True)
        with short_path(folder / SOCKET) as path:
            listener.bind(path)
        listener.listen(1024)
        log = ours.enter_context((folder / LOG).open("wb"))
        rules = ours.enter_context(os.fdopen(os.memfd_create("seccomp"), "w+b", buffering=0))
        rules.write(seccomp.program())
        rules.seek(0)
        read_end, write_end = os.pipe()
        info = ours.enter_context(os.fdopen(read_end, "rb", buffering=0))
        given = {1: log.fileno(), 2: log.fileno(), 3: listener.fileno()}
        given |= {arguments.INFO_FD: write_end, arguments.SECCOMP_FD: rules.fileno()}
        with ExitStack() as copies:
            copies.callback(os.close, write_end)
            files: list[tuple[object, ...]] = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
            for number, fd in given.items():  # Above the numbers that they are to take.
                copies.callback(os.close, copy := fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 10))
                files.append((os.POSIX_SPAWN_DUP2, copy, number))
            environment = {"PATH": programs.SYSTEM_PATH}
            outer = os.posix_spawn(
                command[0], command, environment, file_actions=files, setsid=True, setsigmask=()
            )
        told = b""
        while b"}" not in told and (more := info.read(4096)):
            told += more
        daemon = int(json.loads(told)["child-pid"]) if told else 0
        with suppress(OSError):
            if daemon:
                os.setpriority(os.PRIO_PROCESS, daemon, _NICENESS)
        return outer, daemon
