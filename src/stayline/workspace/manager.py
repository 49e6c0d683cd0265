"""Checks, launches, ends and erases this node's workspaces."""

import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from stayline.config.log import log
from stayline.config.settings import Config
from stayline.protocol.errors import (
    Forbidden,
    InvalidRequest,
    StaylineError,
    Unavailable,
    Unsupported,
)
from stayline.protocol.operations.base import Operation, R
from stayline.protocol.specs import AgentSpec
from stayline.protocol.workspace import HOME, Limits, Workspace, added_folders, limits_in
from stayline.workspace import egress, services
from stayline.workspace.handle import WorkspaceHandle
from stayline.workspace.images import Images
from stayline.workspace.launcher import Image, Instance, Plan
from stayline.workspace.links import Links
from stayline.workspace.links.visits import Connect
from stayline.workspace.node import RUNNING, TO_ERASE, Node, OnTasks
from stayline.workspace.pauses import Pauses
from stayline.workspace.services import tools

DEFAULT_LIMITS = Limits(memory_mb=1024, cpus=1, processes=512, disk_mb=2048)
MAX_LIMITS = Limits(memory_mb=8192, cpus=4, processes=4096, disk_mb=20_480)
_IN_USE = "in-use.lock"
SYNCED_IN = "synced-in"  # Since the session last started.

IsActive = Callable[[str], Awaitable[bool | None]]


@dataclass(frozen=True, slots=True)
class Environment:
    config: Config
    data: Path
    link_key: bytes
    connect: Connect
    on_tasks: OnTasks
    address: tuple[str, int] | None = None
    """The host and port of the API, unless embedded."""
    private: Sequence[Path] = ()


def home_of(spec: Workspace, image: Image) -> str:
    return spec.home if image.has_room_for(spec.home) else HOME


class WorkspaceManager(Node):
    def __init__(self, given: Environment) -> None:
        if sys.platform != "linux":
            raise Unsupported(
                "Workspaces need Linux. Run `stayline serve` on a Linux machine or in a VM, and "
                "connect to it. All else works here."
            )
        from stayline.workspace.bubblewrap import Bubblewrap

        data, config = given.data, given.config
        launcher = Bubblewrap(data, config.workspace.cgroup, [data, *given.private])
        super().__init__(config, data, given.address, launcher, given.on_tasks)
        self.orphan_s = 3_600 if given.address else 20
        self.images = Images(data)
        self.links = Links(self, given.link_key, given.connect)
        self._warned = False

    def handle_for(self, project: str, session_id: str, spec: Workspace) -> WorkspaceHandle:
        return WorkspaceHandle(self, self.links, project, session_id, spec)

    def image_for(self, spec: Workspace) -> Image:
        return self.images.get(spec.image or self.settings.image)

    async def check(self, spec: Workspace, *, by_operator: bool) -> None:
        """Refuses what cannot be done here, and what only the operator may ask for."""
        if not self.settings.enabled:
            raise Forbidden("Workspaces are turned off. The operator can set [workspace] enabled.")
        self.image_for(spec)
        tools.chosen(spec.tools)
        tools.for_tasks(spec.tasks.tools)
        self.config.resolve(AgentSpec(extends=spec.tasks.agent))
        if not by_operator:
            egress.check_offered(spec.allow_hosts, self.config)
            ceiling = limits_in(MAX_LIMITS, self.settings.max_limits)
            for name, value in limits_in(spec.limits).items():
                if value > ceiling[name]:
                    raise Forbidden(
                        f"limits.{name} may be at most {ceiling[name]}. The operator can raise "
                        "that in [workspace.max_limits]."
                    )
        unenforced = await self.launcher.check(
            Limits(**limits_in(self.settings.limits, spec.limits))
        )
        if unenforced and not self._warned:
            self._warned = True
            names = ", ".join(unenforced)
            log.warning(f"Workspaces have no limit on {names}. `stayline doctor` has the fix.")

    async def launch(self, handle: WorkspaceHandle) -> Instance:
        if len(self.running()) >= self.settings.max_running:
            raise Unavailable(
                f"{self.settings.max_running} workspaces are running. Stop one and try again, or "
                "have the operator raise [workspace] max_running."
            )
        asked = Limits(**limits_in(self.settings.limits, handle.spec.limits))
        image, added = self.image_for(handle.spec), added_folders(handle.spec)
        taken = [folder for folder in (handle.spec.home, *added) if not image.has_room_for(folder)]
        if taken:
            message = f"{', '.join(taken)} cannot be written: the image has something else there."
            handle.warn("workspace_folder_read_only", message)
        writable = [folder for folder in added if folder not in taken]
        plan = Plan(
            handle.folder, image, asked, DEFAULT_LIMITS, home_of(handle.spec, image), writable
        )
        uses = " ".join([plan.image.id, *plan.image.layers])
        try:
            self._mark(RUNNING, handle.session_id).write_text(uses)
            instance = await self.launcher.launch(plan)
        except BaseException:
            self._mark(RUNNING, handle.session_id).unlink(missing_ok=True)
            raise
        wanted_mb, disk_mb = limits_in(DEFAULT_LIMITS, asked)["disk_mb"], instance.enforced.disk_mb
        if disk_mb and disk_mb < wanted_mb:
            handle.warn(
                "workspace_disk_small",
                f"The workspace's disk has {disk_mb} MiB, though disk_mb is {wanted_mb}. The host "
                "had no more room when it was made, or the limit was lower then.",
            )
        return instance

    def hold(self, session_id: str) -> IO[bytes]:
        """Keeps the workspace from being reaped, until this is closed or the process ends."""
        import fcntl

        (folder := self.folder_of(session_id)).mkdir(mode=0o700, exist_ok=True)
        lock = (folder / _IN_USE).open("ab")
        fcntl.flock(lock, fcntl.LOCK_SH)
        return lock

    async def call(self, project: str, operation: Operation[R]) -> R:
        """For an operation that needs no session."""
        if operation.needs_session or not (handler := services.handler_for(operation)):
            raise InvalidRequest(f"{operation.op} needs a session.")
        return await handler(self, project, operation)

    def intend_to_erase(self, session_id: str) -> None:
        """So that `reap` finishes the job if we do not."""
        self._mark(TO_ERASE, session_id).touch()

    async def erase(self, session_id: str) -> None:
        await self.destroy(session_id)
        await self.launcher.erase(self.folder_of(session_id))
        self._mark(TO_ERASE, session_id).unlink(missing_ok=True)

    async def destroy(self, session_id: str) -> None:
        if instance := self.launcher.find(self.folder_of(session_id)):
            await instance.destroy()
        Pauses(self.folder_of(session_id)).end()
        self._mark(RUNNING, session_id).unlink(missing_ok=True)

    async def reap(self, is_active: IsActive) -> None:
        """Ends workspaces that have no active session. `is_active` gives None if there is none.

        Files are erased only if that was asked for, since the database may merely be another.
        """
        for session_id in {*self.running(), *self._marked(TO_ERASE)}:
            try:
                if not await is_active(session_id):
                    await self._reap(session_id, is_active)
            except (StaylineError, OSError) as error:
                log.warning(f"A workspace could not be reaped: {error}", session=session_id)

    async def close(self) -> None:
        await self.links.close()

    async def _reap(self, session_id: str, is_active: IsActive) -> None:
        async with self.lock(session_id):
            active = await is_active(session_id)  # It may have been started while we waited.
            if active is None and self._mark(TO_ERASE, session_id).exists():
                await self.erase(session_id)
            elif not active and not self._in_use(session_id):
                if active is not None:  # It stopped without us, as if its last sync had failed.
                    (self.folder_of(session_id) / SYNCED_IN).unlink(missing_ok=True)
                await self.destroy(session_id)

    def _in_use(self, session_id: str) -> bool:
        import fcntl

        try:
            with suppress(FileNotFoundError), (self.folder_of(session_id) / _IN_USE).open() as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return False
