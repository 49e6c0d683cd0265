"""The model process. It runs the adapters that workers name, and ends when its input does."""

import asyncio
import inspect
import logging
import os
import signal
import sys
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

from stayline.net.outbound import Outbound
from stayline.protocol.errors import ProviderError, StaylineError
from stayline.providers._model_process.wire import (
    SOCKET_VARIABLE,
    Connection,
    Request,
    Signal,
    check_private,
)
from stayline.providers._shared.adapter import Adapter, Endpoint
from stayline.providers._vendors.local.worker import check_models

_HUNG_S = 330  # Longer than the supervisor gives it, so this ends only an orphan.


class Host:
    def __init__(self) -> None:
        self._endpoint = Endpoint(Outbound())
        self._opened: dict[str, Adapter[Any]] = {}
        self._serving: set[asyncio.Task[None]] = set()

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._serving.add(task := asyncio.create_task(self._serve(Connection(reader, writer))))
        task.add_done_callback(self._serving.discard)

    async def _serve(self, worker: Connection) -> None:
        try:
            await worker.send(Signal.READY)
            answering = asyncio.create_task(self._answer(await worker.receive(), worker))
            try:
                await worker.reader.read()  # Nothing more is sent, so this waits for it to hang up.
            finally:
                answering.cancel()
        except ConnectionError:
            pass
        finally:
            worker.close()

    async def _answer(self, request: Request | Signal, worker: Connection) -> None:
        with suppress(ConnectionError):
            try:
                if isinstance(request, Request):
                    await self._call(request, worker)
                else:
                    check_models()
                    await worker.send(Signal.DONE)
            except StaylineError as error:
                await worker.send(error)
            except Exception as error:
                if not worker.ended:
                    logging.exception("A local model raised")
                    await worker.send(ProviderError(f"{type(error).__name__}: {error}"))

    async def _call(self, request: Request, worker: Connection) -> None:
        adapter = self._opened.get(request.handle) or request.kind(
            request.options, self._endpoint, request.language
        )
        outcome = getattr(adapter, request.method)(*request.arguments)
        if inspect.isasyncgen(outcome):
            async with aclosing(outcome) as items:
                async for item in items:
                    await worker.send(item)
        else:
            await worker.send(await outcome)
        if request.method != "open":
            await worker.send(Signal.DONE)
            return
        self._opened[request.handle] = adapter
        try:
            await worker.send(Signal.DONE)
            await asyncio.Future()  # Cancelled when the worker hangs up.
        finally:
            del self._opened[request.handle]
            await adapter.close()


async def _serve(path: Path) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()

    def orphaned() -> None:
        """The supervisor may have been killed, and then it cannot tidy up."""
        loop.remove_reader(sys.stdin)
        with suppress(OSError):
            path.unlink()
            path.parent.rmdir()
        stopping.set()

    path.parent.mkdir(0o700, exist_ok=True)
    check_private(path)
    server = await asyncio.start_unix_server(Host().accept, path)
    loop.add_reader(sys.stdin, orphaned)
    loop.add_signal_handler(signal.SIGTERM, stopping.set)
    while not stopping.is_set():
        signal.alarm(_HUNG_S)
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), 1)
    server.close()


def serve() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")
    asyncio.run(_serve(Path(os.environ[SOCKET_VARIABLE])))
