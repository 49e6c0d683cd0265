"""Starts, pauses and stops one workspace. Each step can be repeated, by any worker.

Whoever takes a step must have the workspace's lock: see `Node.lock`.
"""

import asyncio
from contextlib import suppress
from typing import IO

from stayline.protocol.errors import StaylineError, SyncFailed, WorkspaceError
from stayline.protocol.workspace import HOME, is_saved_at_stop, is_within
from stayline.store.blobs_disk import flush_folder
from stayline.workspace import egress, networks, replay
from stayline.workspace.client import Exchange, Lost
from stayline.workspace.contexts import syncing
from stayline.workspace.contexts.bindings import bound_to
from stayline.workspace.handle import WorkspaceHandle
from stayline.workspace.launcher import Image, Instance
from stayline.workspace.manager import SYNCED_IN, WorkspaceManager, home_of
from stayline.workspace.programs import SYSTEM_PATH

SYNC_S = 600
_BOOT_S = 30
_ANSWER_S = 10
_ENVIRONMENT = {
    "USER": "user",
    "LOGNAME": "user",
    "LANG": "C.UTF-8",
    "PATH": f"{HOME}/.venv/bin:{HOME}/.local/bin:{SYSTEM_PATH}",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}


class Lifecycle:
    def __init__(self, manager: WorkspaceManager, handle: WorkspaceHandle) -> None:
        self._manager, self.handle = manager, handle
        self._attendance: Exchange | None = None
        self._egress: asyncio.Task[None] | None = None
        self._replay: asyncio.Task[None] | None = None
        self._in_use: IO[bytes] | None = None
        self._synced_in = handle.folder / SYNCED_IN
        self._unsynced = handle.folder / "unsynced"  # It may have changes that no context has.

    @property
    def attended(self) -> bool:
        """By this worker."""
        return not (self._attendance is None or self._attendance.reader.at_eof())

    @property
    def running(self) -> bool:
        return self.attended and not self.handle.pauses.begun and self._synced_in.exists()

    async def run(self) -> None:
        """Starts, thaws or takes up the workspace."""
        was_up = self._synced_in.exists()
        launched = await self._run()
        if not was_up:
            await self._sync(inward=True)
            self._unsynced.touch()
            self._synced_in.touch()
            if bound_to(self.handle):
                await asyncio.to_thread(flush_folder, self.handle.folder)
        elif launched:
            message = "The workspace had ended, and was started again with its files."
            self.handle.warn("workspace_restarted", message)

    async def pause(self) -> None:
        handle = self.handle
        if (self.attended and handle.pauses.frozen) or not (instance := self._find()):
            return
        await replay.catch_up(self._manager, handle.session_id)
        handle.pauses.begin()
        await instance.thaw()  # A server that has gone may have left it frozen, or half so.
        # With a freezer, the daemon is told only so that it stops its clock.
        with suppress(*([] if self._by_signal else [StaylineError])):
            await self._attend()
            await handle.ask("system.pause", {"by_signal": self._by_signal}, _ANSWER_S)
        async with handle.within(_BOOT_S):
            await instance.freeze()
        handle.pauses.complete()

    async def stop(self) -> None:
        """If the sync fails, that is raised once the processes have ended."""
        try:
            await replay.catch_up(self._manager, self.handle.session_id)
            if self._has_unsynced():
                await self._run()
                await self._end_processes()
                await self._sync(inward=False)
            self._unsynced.unlink(missing_ok=True)
        except StaylineError as error:
            raise sync_failed(error) from None
        finally:
            self._synced_in.unlink(missing_ok=True)
            await self._destroy()
            self.let_go()

    async def sync_for_delete(self) -> None:
        """Leaves the workspace as it was, so that nothing is lost if this fails."""
        was_up, paused = self._synced_in.exists(), self.handle.pauses.begun
        if not self._has_unsynced():
            return
        try:
            await self._run()
            await self._sync(inward=False)
            if was_up:  # Now that the store is known to work, take what was written meanwhile.
                await self._end_processes()
                await self._sync(inward=False)
        except StaylineError as error:
            raise sync_failed(error) from None
        finally:
            if paused:
                await self.pause()
            elif not was_up:
                await self._destroy()
                self.let_go()

    def let_go(self) -> None:
        """The workspace goes on, for whoever takes it up next."""
        self._leave()
        if self._in_use:
            self._in_use.close()
        self._in_use = self.handle.instance = None

    async def _run(self) -> bool:
        handle = self.handle
        if self.attended and not handle.pauses.begun:
            return False
        if instance := self._find():
            handle.pauses.begin()
            await instance.thaw()
            with suppress(Lost):
                await self._attend()
                await handle.ask("system.resume", {"by_signal": self._by_signal}, _ANSWER_S)
                handle.pauses.end()
                return False
        await self._destroy()
        handle.instance = instance = await self._manager.launch(handle)
        try:
            await self._prepare_tmp()
            await self._attend()
        except BaseException as error:
            await self._destroy()
            if isinstance(error, Lost):
                why = instance.start_failure() or "it was killed"
                raise WorkspaceError(f"The workspace did not start: {why}") from None
            raise
        return True

    async def _prepare_tmp(self) -> None:
        """A new instance empties /tmp, but for changes that belong in a context."""
        handle = self.handle
        bound = [b for b in bound_to(handle) if is_within(b.path, "/tmp")]
        unsynced = self._unsynced.exists()
        if kept := [b.path for b in bound if unsynced or not (b.sync_at_stop or b.read_only)]:
            await handle.ask("system.keep_in_tmp", {"folders": kept}, _BOOT_S)
        emptied = [b for b in bound if not any(is_within(b.path, folder) for folder in kept)]
        await syncing.forget(handle, emptied)

    def _find(self) -> Instance | None:
        self._in_use = self._in_use or self._manager.hold(self.handle.session_id)
        return self.handle.find()

    async def _attend(self) -> None:
        if self.attended:
            return
        self._leave()
        handle, image = self.handle, self._manager.image_for(self.handle.spec)
        setup = {
            "variables": _environment(handle, image),
            "python": image.python,
            "proxy_port": egress.PROXY_PORT if handle.spec.allow_hosts else None,
            "orphan_s": self._manager.orphan_s,
        }
        async with handle.within(_BOOT_S):
            attendance, _ = await handle.tunnel("system.attend", setup)
        try:
            if handle.spec.network:
                await networks.join(handle, handle.spec.network)
        except BaseException:
            attendance.close()
            raise
        self._attendance = attendance
        if handle.spec.allow_hosts:
            self._egress = asyncio.create_task(egress.serve(handle))
        if handle.spec.enable_browser_replay:
            self._replay = replay.begin(handle)

    def _leave(self) -> None:
        if self._attendance:
            self._attendance.close()
        if self._egress:
            self._egress.cancel()
        if self._replay:
            self._replay.cancel()
        self._attendance = self._egress = self._replay = None

    async def _end_processes(self) -> None:
        with suppress(StaylineError):  # Killed, the browser would lose its latest cookies.
            await self.handle.ask("browser.stop", {}, _BOOT_S)
        await self.handle.ask("system.end_processes", {}, _ANSWER_S)

    async def _destroy(self) -> None:
        self._leave()
        self.handle.instance = None
        await self._manager.destroy(self.handle.session_id)

    async def _sync(self, *, inward: bool) -> None:
        if bound_to(self.handle):
            async with self.handle.within(SYNC_S):
                await (syncing.sync_in if inward else syncing.sync_out)(self.handle)

    def _has_unsynced(self) -> bool:
        writes = any(map(is_saved_at_stop, bound_to(self.handle)))
        return writes and self._unsynced.exists()

    @property
    def _by_signal(self) -> bool:
        return bool(self.handle.instance and self.handle.instance.enforced.by["pause"] == "signal")


def _environment(handle: WorkspaceHandle, image: Image) -> dict[str, str]:
    own = {name: value.get_secret_value() for name, value in handle.spec.env.items()}
    home = {"HOME": home_of(handle.spec, image)}
    return _ENVIRONMENT | home | image.env | egress.environment(handle.spec.allow_hosts) | own


def sync_failed(error: StaylineError) -> SyncFailed:
    return SyncFailed(
        f"{str(error).rstrip('.')}. The workspace's files are kept. Try again, or give them up "
        "with delete(sync_context=False)."
    )
