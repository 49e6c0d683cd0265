"""One process that serves: on its own, or as one of a supervisor's."""

import asyncio
import json
import os
import signal
import socket
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from stayline.cli._common import load_app, log_to_stderr
from stayline.cli._storage import Storage
from stayline.config.log import configure
from stayline.config.settings import Config
from stayline.engine.base import peer_messages
from stayline.engine.embed import load_config
from stayline.engine.engine import App
from stayline.protocol.errors import StaylineError, Unavailable
from stayline.server.process.serve import Server
from stayline.server.process.supervisor import report_to_supervisor
from stayline.store.migrations import MIGRATIONS

DATABASE = "STAYLINE_DATABASE"  # A URL may hold a password, so it is not put in an argument.
# A worker is started from the code now on disk, but writes through its supervisor and serves beside
# the workers that it started earlier.
_FORMATS = {"messages": peer_messages.VERSION, "sqlite": len(MIGRATIONS)}


def run(work: Coroutine[Any, Any, None]) -> None:
    if sys.platform == "win32":
        asyncio.run(work)
    else:
        import uvloop

        uvloop.run(work)


async def serve_alone(
    config: Config,
    storage: Storage,
    listener: socket.socket,
    app: App | None,
    advertise: str | None,
    on_ready: Callable[[str], None],
) -> None:
    server = Server(config, storage.folder, await storage.open(config), listener, app, advertise)
    server.on_ready = lambda: on_ready(server.page_url())
    if hang_up := getattr(signal, "SIGHUP", None):  # With nobody to take over, it is a stop.
        signal.signal(hang_up, server.handle_exit)
    await server.load_and_serve()


async def _serve_supervised(options: dict[str, Any], fds: list[int]) -> None:
    listener, beats, writes = (socket.socket(fileno=fd) for fd in fds)
    for inherited in (listener, beats, writes):
        inherited.set_inheritable(False)
    config, storage = (
        load_config(options["config"]),
        Storage.at(Path(options["data"]), os.getenv(DATABASE)),
    )
    configure(config.log)
    store, app = await storage.open(config, writes), load_app(options["app"])
    server = Server(config, storage.folder, store, listener, app, options["advertise"])
    reporting: list[asyncio.Task[None]] = []

    def report() -> None:
        reporting.append(asyncio.create_task(report_to_supervisor(beats, server.page_url())))

    server.on_ready, server.supervised = report, True
    await server.load_and_serve()


def command(options: dict[str, Any]) -> list[str]:
    """What a supervisor runs, to which it adds the descriptors."""
    argument = json.dumps({"formats": _FORMATS, "options": options})
    return [sys.executable, "-m", "stayline._supervised", argument]


def serve_supervised(argument: str, fds: str) -> None:
    log_to_stderr()
    try:
        if (given := json.loads(argument)).get("formats") != _FORMATS:
            raise Unavailable(
                "Another release of Stayline has been installed since this server started, and "
                "its workers cannot join the ones that run. Stop the server, and start it again."
            )
        run(_serve_supervised(given["options"], json.loads(fds)))
    except StaylineError as error:
        sys.exit(f"Error: {error}")
