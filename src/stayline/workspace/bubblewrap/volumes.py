"""Where a workspace's files are: in a file system of a fixed size, or else in a plain folder.

The file system is a sparse file. It is mounted where only the workspace can see it, so it is
unmounted when the workspace ends, however that happens. Root mounts it by a loop device, and anyone
else by FUSE.
"""

import asyncio
import hashlib
import os
import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from stayline.protocol.errors import WorkspaceError
from stayline.protocol.workspace import HOME, ROOT
from stayline.store.blobs_disk import flush_folder
from stayline.workspace import programs

_PARTS = {ROOT: "workspace", HOME: "home", "/tmp": "tmp"}
FIX = "Run the server as root, or install fuse2fs and e2fsprogs and let its user open /dev/fuse"
_MKFS = "-q -F -m 0 -b 4096 -i 8192 -I 256 -O ^resize_inode,sparse_super2"
_MKFS_EXTENDED = "lazy_itable_init=1,lazy_journal_init=1,nodiscard,num_backup_sb=0,root_owner=0:0"


@dataclass(frozen=True, slots=True)
class Volume:
    folder: Path
    uid: int
    home: str = HOME
    writable: Sequence[str] = ()

    @property
    def parts(self) -> dict[str, str]:
        """The name in the volume of each writable folder."""
        added = {path: hashlib.sha256(path.encode()).hexdigest()[:16] for path in self.writable}
        return _PARTS | {self.home: _PARTS[HOME]} | added

    @property
    def root(self) -> Path:
        return self.folder / "volume"

    @property
    def size_mb(self) -> int | None:
        return self._image.stat().st_size >> 20 if self._image.exists() else None

    @property
    def exists(self) -> bool:
        return self.root.exists() or self._image.exists()

    @staticmethod
    def means() -> str:
        return "loop device" if os.geteuid() == 0 else "FUSE"

    async def make(self, size_mb: int | None) -> None:
        """Does nothing to one that exists, which keeps the size that it was made with."""
        if size_mb and not self.exists:
            with (draft := self.folder / "volume.draft").open("wb") as file:
                file.truncate(size_mb << 20)
            # fuse2fs writes no journal, and warns of one.
            journal = "-J size=4" if os.geteuid() == 0 else "-O ^has_journal"
            options = f"{_MKFS} {journal} -E {_MKFS_EXTENDED}".split()
            if said := await programs.complaint("mkfs.ext4", *options, draft):
                raise WorkspaceError(f"The workspace's disk could not be made: {said}")
            draft.rename(self._image)
        if not self.root.exists():
            self.root.mkdir()
            for folder in (self.folder, self.folder.parent):
                await asyncio.to_thread(flush_folder, folder)

    def around(self, command: list[str]) -> list[str]:
        """A command that runs this one with the volume in place."""
        root, image = shlex.quote(str(self.root)), shlex.quote(str(self._image))
        owner = f"-o {self.uid} -g {self.uid}" if os.geteuid() == 0 else ""
        parts = " ".join(f"{root}/{name}" for name in _PARTS.values())
        fill = f"{{ [ -d {root}/tmp ] || install -d {owner} {parts}; }}"
        if chosen := [f"{root}/{name}" for at, name in self.parts.items() if at not in _PARTS]:
            # A client chose their paths, which may be where the daemon's Python looks for its
            # libraries. Closed at each start, they cannot be read while it is still root.
            fill += f" && install -d -m 700 {owner} {' '.join(chosen)}"
        if not self.size_mb:
            return ["/bin/sh", "-c", f'{fill} && exec "$@"', "sh", *command]
        unshare = [programs.find("unshare") or "unshare", "--mount"]
        if os.geteuid() == 0:
            mount = f"mount -n -t ext4 -o loop,nosuid,nodev,noinit_itable {image} {root}"
            script = f'{mount} && {fill} && exec "$@"'
        else:
            # The lock lasts until fuse2fs has written all, and keeps the next mount waiting.
            fuse2fs = shlex.quote(programs.find("fuse2fs") or "fuse2fs")
            # With no journal, one that a power cut left half written must be mended first.
            check = f"{{ e2fsck -p {image} || e2fsck -y {image} || true; }} >/dev/null"
            serve = f"{fuse2fs} -o fakeroot {image} {root}"
            mount = f"(flock -w 30 9 && {check} && {serve}) 3>&- 4>&- 9<{image}"
            mount += f" && mountpoint -q {root}"  # fuse2fs can fail and yet exit with 0.
            script = f'{mount} && {{ {fill} && "$@"; code=$?; umount -l {root}; exit $code; }}'
            unshare += ["--user", "--map-root-user"]
        return [*unshare, "/bin/sh", "-c", script, "sh", *command]

    @property
    def _image(self) -> Path:
        return self.folder / "volume.img"


async def can_limit(near: Path) -> bool:
    """Whether a volume of a fixed size can be made and mounted here."""
    with tempfile.TemporaryDirectory(dir=near) as folder:
        volume = Volume(Path(folder), os.geteuid())
        try:
            await volume.make(16)
        except (WorkspaceError, OSError):
            return False
        return not await programs.complaint(*volume.around(["true"]))


async def erase(folder: Path) -> None:
    """Call once its processes have ended. Neither program follows a link that it comes upon."""
    if await programs.complaint("rm", "-rf", "--", folder, timeout=600):
        await programs.complaint("chmod", "-R", "u+rwX", "--", folder, timeout=600)
        if said := await programs.complaint("rm", "-rf", "--", folder, timeout=600):
            raise WorkspaceError(f"The workspace's files could not be erased: {said}")
