"""Copies the blobs while a server changes them. It takes no lock, so no call waits for it."""

import io
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from pathlib import Path

from stayline.engine.ops.backup.archive import BLOBS, Writer
from stayline.protocol.errors import Unavailable
from stayline.workspace.contexts import manifest

_ATTEMPTS = 200


class BlobCopier:
    def __init__(self, root: Path, writer: Writer, warn: Callable[[str], None]) -> None:
        self._root, self._writer, self._warn = root, writer, warn
        self._copied: set[str] = set()

    def copy(self, sessions: Container[str]) -> list[str]:
        """Returns the keys that belong in a restored folder."""
        keys = []
        for folder in self._children("recordings/v1"):
            if folder.rpartition("/")[2] in sessions:  # Nothing would ever erase a later one's.
                keys += self._as_it_is(folder)
        for project in self._children("contexts"):
            keys += self._contexts(project)
        for other in set(self._children("")) - {"recordings", "contexts"}:
            keys += self._as_it_is(other)
        return keys

    def _contexts(self, project: str) -> Iterator[str]:
        named: dict[str, dict[str, bytes]] = {}
        for key, record in self._names(project).items():
            try:
                named.setdefault(manifest.decode(record)[0]["id"], {})[key] = record
            except Unavailable as error:
                self._warn(f"{key} is left out, with its files. {error}")
        for context_id, names in named.items():
            if keys := self._context(f"{project}/{context_id}"):
                yield from keys
                yield from (self._put(key, record) for key, record in names.items())

    def _names(self, project: str) -> dict[str, bytes]:
        """If one has gone since the listing, its context may have a new name."""
        for _ in range(_ATTEMPTS):
            with suppress(FileNotFoundError):
                keys = self._children(f"{project}/names")
                return {key: (self._root / key).read_bytes() for key in keys}
        raise _too_busy(project)

    def _context(self, folder: str) -> list[str]:
        """One whole revision. A blob never changes, so each attempt copies only what is new."""
        key, before = f"{folder}/manifest", None
        for _ in range(_ATTEMPTS):
            try:
                stored = (self._root / key).read_bytes()
                blobs = manifest.Manifest.decode(stored).blobs.values()
            except FileNotFoundError:
                return []
            except Unavailable as error:
                self._warn(f"{folder} is copied as it is. {error}")
                return self._as_it_is(folder)
            found = [k for blob in blobs if self._copy(k := f"{folder}/blobs/{blob.name}")]
            missing = len(blobs) - len(found)
            if missing and stored != before:
                before = stored
                continue
            if missing:  # No commit took them away.
                self._warn(f"{folder} has lost {missing} of its files. The rest are copied.")
            return [*found, *self._as_it_is(f"{folder}/labels"), self._put(key, stored)]
        raise _too_busy(folder)

    def _as_it_is(self, key: str) -> list[str]:
        if (self._root / key).is_dir():
            return [found for child in self._children(key) for found in self._as_it_is(child)]
        return [key] if self._copy(key) else []

    def _children(self, folder: str) -> list[str]:
        try:
            names = [path.name for path in (self._root / folder).iterdir()]
        except FileNotFoundError:
            return []
        return sorted(f"{folder}/{name}".lstrip("/") for name in names if name[0] != ".")

    def _copy(self, key: str) -> bool:
        if key not in self._copied:
            try:
                file = (self._root / key).open("rb")
            except FileNotFoundError:
                return False
            with file:
                self._writer.add(f"{BLOBS}/{key}", file)
            self._copied.add(key)
        return True

    def _put(self, key: str, data: bytes) -> str:
        self._writer.add(f"{BLOBS}/{key}", io.BytesIO(data))
        return key


def _too_busy(folder: str) -> Unavailable:
    return Unavailable(f"{folder} changes faster than it can be copied. Try again.")
