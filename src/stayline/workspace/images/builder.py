"""Adds, builds and removes images. A change takes effect in one step, or leaves nothing."""

import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from stayline.config.folder import DataFolder
from stayline.config.log import log
from stayline.protocol.errors import InvalidRequest, Unsupported, WorkspaceError, WrongState
from stayline.store.blobs_disk import flush_folder
from stayline.store.disk import require_room
from stayline.workspace import programs
from stayline.workspace.images import packages, root
from stayline.workspace.images.host import HOST
from stayline.workspace.images.registry import ID, Description, Images, sharing_images
from stayline.workspace.images.unpack import STDIN, unpack
from stayline.workspace.node import images_in_use


class ImageBuilder:
    def __init__(self, data: Path) -> None:
        self._images, self._sharing = Images(data), sharing_images(data)

    def add(self, image_id: str, source: Path, *, replace: bool = False) -> Description:
        """`source` is a root file system: a folder, a tarball, or - for one on standard input."""
        if source != STDIN and not source.exists():
            raise InvalidRequest(f"There is no folder or file {source}.")
        if source != STDIN and self._images.folder.resolve().is_relative_to(source.resolve()):
            raise InvalidRequest(f"{source} holds the data folder, which no workspace may see.")
        with self._making(image_id, replace) as layer:
            unpack(source, unpacked := layer.with_suffix(".draft"))
            root.settle(unpacked).rename(layer)
            return self._commit(image_id, source, layer, root=layer.name)

    def build(
        self, image_id: str, requirements: Path, base: str = HOST, *, replace: bool = False
    ) -> Description:
        if not requirements.exists():
            raise InvalidRequest(f"There is no file {requirements}.")
        with self._making(image_id, replace) as layer:
            if not (python := self._images.get(base).python):
                raise InvalidRequest(f"The image '{base}' has no python3. Name another in --from.")
            below = None if base == HOST else self._images.describe(base)
            its_root = below.root if below else None
            platforms = root.wheel_platforms(self._images.layers / its_root) if its_root else []
            packages.install(requirements, layer, python["version"], platforms)
            return self._commit(
                image_id,
                requirements,
                layer,
                base=below.base if below and base == image_id else base,
                root=its_root,
                packages=(layer.name, *(below.packages if below else ())),
                python=python["version"],
            )

    def remove(self, image_id: str) -> None:
        if image_id == HOST:
            raise InvalidRequest(f"The image '{HOST}' is built in, and cannot be removed.")
        with self._changing():
            with suppress(WorkspaceError):  # One that is damaged can still be removed.
                self._images.describe(image_id)
            if built := [other.id for other in self._readable() if other.base == image_id]:
                raise WrongState(
                    f"'{image_id}' is the base of {', '.join(built)}. Remove those first."
                )
            if using := [who for who, used in self._in_use().items() if used[:1] == [image_id]]:
                raise WrongState(
                    f"'{image_id}' is in use by {', '.join(using)}. Stop each first: "
                    "stayline sessions stop SESSION_ID"
                )
            self._images.file_of(image_id).unlink()

    @contextmanager
    def _making(self, image_id: str, replace: bool) -> Iterator[Path]:
        """Gives the path for a new layer."""
        if sys.platform != "linux":
            raise Unsupported("Images need Linux. Make them on the machine that runs the server.")
        if image_id == HOST:
            raise InvalidRequest(f"The image '{HOST}' is built in. Choose another id.")
        if not ID.fullmatch(image_id):
            raise InvalidRequest(
                "An image's id is up to 128 letters, digits and any of . _ : -, and starts with a "
                "letter or a digit."
            )
        with self._changing():
            if self._images.file_of(image_id).exists() and not replace:
                raise InvalidRequest(f"There is an image '{image_id}' already. Add --replace.")
            require_room(self._images.layers, 0)
            yield self._images.layers / secrets.token_hex(8)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        DataFolder(self._sharing[0]).create()
        try:
            for folder in (self._images.folder, self._images.layers):
                folder.mkdir(exist_ok=True)
                folder.chmod(0o755)  # Root may be doing this for a server that is not root.
            lock = filelock.FileLock(self._images.folder / "lock")
            try:
                lock.acquire(timeout=1)
            except filelock.Timeout:
                log.warning("Waiting for another command that is changing the images.")
                lock.acquire()
            try:
                yield
            finally:
                self._sweep()
                lock.release()
        except OSError as error:
            raise InvalidRequest(f"The images are unchanged: {error}") from None

    def _commit(self, image_id: str, source: Path, layer: Path, **fields: Any) -> Description:
        require_room(layer, 0)  # pip does not ask.
        described = Description(
            id=image_id,
            source="standard input" if source == STDIN else _as_text(source.absolute()),
            created_at_ms=time.time_ns() // 10**6,
            size_bytes=sum({s.st_ino: s.st_size for s in map(os.lstat, layer.rglob("*"))}.values()),
            **fields,
        )
        (draft := layer.with_suffix(".json")).write_text(described.model_dump_json(), "utf-8")
        draft.chmod(0o644)
        if subprocess.run([programs.find("sync") or "sync", "-f", layer]).returncode:
            raise OSError("The new one could not be written to the disk.")
        draft.replace(self._images.file_of(image_id))
        flush_folder(self._images.folder)
        return described

    def _sweep(self) -> None:
        """Deletes what nothing uses: of this change, of a killed one, or of a replaced image."""
        if len(described := self._readable()) < len(self._images.ids()):
            return  # Any layer might belong to the one that cannot be read.
        needed = {name for each in described for name in each.layers}
        needed.update(*(used[1:] for used in self._in_use().values()))
        for entry in self._images.layers.iterdir():
            if entry.is_file():
                entry.unlink()
            elif entry.name not in needed:
                shutil.rmtree(entry, ignore_errors=True)

    def _readable(self) -> list[Description]:
        found = []
        for image_id in self._images.ids():
            with suppress(WorkspaceError):
                found.append(self._images.describe(image_id))
        return found

    def _in_use(self) -> dict[str, list[str]]:
        return {who: used for data in self._sharing for who, used in images_in_use(data).items()}


def _as_text(path: Path) -> str:
    return os.fsencode(path).decode(errors="replace")
