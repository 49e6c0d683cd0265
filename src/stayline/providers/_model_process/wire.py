"""Where the model process listens, and what is said there.

Each request has a connection of its own. So hanging up cancels it, and a worker that stops reading
holds up nobody else. The model process sends `Signal.READY`, reads one `Request`, and answers with
any items and then `Signal.DONE` or an error. `Signal.CHECK` is answered in the same way.

Messages are pickles, so both ends insist on a folder that only their own user can enter.
"""

import asyncio
import os
import pickle
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from stayline.protocol.base import Input
from stayline.providers._shared.adapter import Adapter

SOCKET_VARIABLE = "STAYLINE_MODEL_SOCKET"  # Set by the supervisor, for its children.
_LONGEST_PATH = 103  # In bytes, on macOS. Linux allows 107.
_PREFIX, _NAME = "stayline-", "models"


class Signal(Enum):
    READY = "ready"
    CHECK = "check"
    DONE = "done"


@dataclass(frozen=True, slots=True)
class Request:
    """A call of one adapter's method.

    After an `open`, the adapter is kept under `handle` until that request's connection closes.
    """

    handle: str
    kind: type[Adapter[Any]]
    options: Input
    language: str
    method: str
    arguments: tuple[object, ...]


@dataclass(frozen=True, slots=True)
class Connection:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    @property
    def ended(self) -> bool:
        return self.reader.at_eof() or self.writer.is_closing()

    async def send(self, message: object) -> None:
        """Raises `ConnectionError` if the other end has gone, as does `receive`."""
        if self.writer.is_closing():
            raise ConnectionResetError
        data = pickle.dumps(message)
        self.writer.write(len(data).to_bytes(4) + data)
        await self.writer.drain()

    async def receive(self) -> Any:
        try:
            size = int.from_bytes(await self.reader.readexactly(4))
            return pickle.loads(await self.reader.readexactly(size))
        except asyncio.IncompleteReadError:
            raise ConnectionResetError from None

    def close(self) -> None:
        self.writer.close()


@contextmanager
def private_socket_path() -> Iterator[Path]:
    """A path that is short enough for a socket, in a new folder that is removed afterwards."""
    sample = Path(tempfile.gettempdir(), f"{_PREFIX}12345678", _NAME)
    parent = None if len(bytes(sample)) <= _LONGEST_PATH else "/tmp"
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent) as folder:
        yield Path(folder, _NAME)


def check_private(path: Path) -> None:
    """If the folder was ever removed, anyone could have made another by its name."""
    folder = path.parent.lstat()
    if folder.st_uid != os.getuid() or folder.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise PermissionError(f"{path.parent} is open to other users")
