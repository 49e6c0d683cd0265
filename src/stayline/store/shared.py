"""SQLite for several workers. One process writes, so a frozen worker can hold no lock.

Work goes to the writer as a pickle, over a socket that only it and its own child have.
"""

import asyncio
import pickle
import socket
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from stayline.protocol.errors import Unavailable
from stayline.store.database import Database, Reader, Work

T = TypeVar("T")


class SharedDatabase:
    """A worker's end. `gone` is set once the writer has."""

    def __init__(self, path: Path, to_writer: socket.socket) -> None:
        self.gone = asyncio.Event()
        self._reader = Reader(path)
        self._numbers = count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._unsent: asyncio.Queue[bytes] = asyncio.Queue()
        self._talking = asyncio.create_task(self._talk(to_writer))

    def write(self, work: Work[T]) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        if self.gone.is_set():
            future.set_exception(_gone())
        else:
            self._waiting[number := next(self._numbers)] = future
            self._unsent.put_nowait(_framed((number, work)))
        return future

    async def read(self, work: Work[T]) -> T:
        return await self._reader.read(work)

    def close(self) -> None:
        self._talking.cancel()
        self._reader.close()

    async def _talk(self, to_writer: socket.socket) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=to_writer)

        async def send() -> None:
            while True:
                writer.write(await self._unsent.get())

        sending = asyncio.create_task(send())
        try:
            while message := await _read(reader):
                if not (future := self._waiting.pop(message[0])).done():
                    failed = isinstance(message[1], Exception)
                    (future.set_exception if failed else future.set_result)(message[1])
        finally:
            sending.cancel()
            writer.close()
            self.gone.set()
            for future in self._waiting.values():
                if not future.done():
                    future.set_exception(_gone())


async def write_for(worker: socket.socket, database: Database) -> None:
    """The writer's end. Returns when the worker has gone."""
    reader, writer = await asyncio.open_unix_connection(sock=worker)

    def answer(number: int, written: asyncio.Future[Any]) -> None:
        outcome = written.exception() or written.result()
        if not writer.is_closing():
            writer.write(_framed((number, outcome)))

    try:
        while message := await _read(reader):
            database.write(message[1]).add_done_callback(partial(answer, message[0]))
    finally:
        writer.close()


def _gone() -> Unavailable:
    return Unavailable("The process that writes the database has gone.")


def _framed(message: tuple[int, Any]) -> bytes:
    return len(data := pickle.dumps(message)).to_bytes(4) + data


async def _read(reader: asyncio.StreamReader) -> Any:
    with suppress(asyncio.IncompleteReadError, OSError):
        return pickle.loads(await reader.readexactly(int.from_bytes(await reader.readexactly(4))))
