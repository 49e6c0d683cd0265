"""`stayline serve` and `stayline download`."""

import asyncio
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

import typer

from stayline.cli._common import AppOption, ConfigOption, DatabaseOption, DataOption, load_app, note
from stayline.cli._storage import Storage
from stayline.config.log import configure
from stayline.config.settings import Config
from stayline.engine import model_downloads
from stayline.engine.app import with_app
from stayline.engine.embed import load_config, open_database
from stayline.net.addresses import is_loopback
from stayline.net.outbound import Outbound
from stayline.protocol.errors import InvalidRequest, ProviderError, StaylineError
from stayline.providers._model_process.proxy import ModelProcess
from stayline.providers._model_process.wire import SOCKET_VARIABLE, private_socket_path
from stayline.providers._registry.catalog import Catalog
from stayline.store.blobs import open_blobs
from stayline.store.database import Database


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 picks a free one.")] = 8470,
    data: DataOption = None,
    config: ConfigOption = None,
    app: AppOption = None,
    database: DatabaseOption = None,
    workers: Annotated[
        int | None, typer.Option(min=1, max=256, help="Run this many, under a supervisor.")
    ] = None,
    advertise: Annotated[
        str | None,
        typer.Option(
            metavar="HOST", envvar="STAYLINE_ADVERTISE", help="Where other nodes reach this one."
        ),
    ] = None,
) -> None:
    """Run the server, and print the URL to talk at."""
    from stayline.cli import _worker
    from stayline.server.process.serve import listen, url_of

    if workers and sys.platform == "win32":
        raise InvalidRequest("--workers needs Linux or macOS. Leave the option out.")
    settings, storage, agents = (
        load_config(config),
        Storage.at(data, database),
        load_app(app),
    )
    folder = storage.folder
    configure(settings.log)
    if advertise and not storage.postgres:
        raise InvalidRequest(
            "--advertise is for several nodes, which need a PostgreSQL --database."
        )

    def announce(page_url: str) -> None:
        key = (
            "$STAYLINE_API_KEY"
            if os.getenv("STAYLINE_API_KEY")
            else f"in {folder.path / 'api_key'}"
        )
        base = page_url.partition("/#")[0]
        # The token is a credential. A container's terminal is a log too, and is not on loopback.
        terminal, local = sys.stdout.isatty(), is_loopback(host)
        shown = f"{base}/console"
        if terminal and local:
            shown = page_url
        elif terminal or (local and not settings.public_url):
            with suppress(OSError):  # A server starts on a full disk too.
                shown = folder.shortcut_to(page_url).as_uri()
        print(
            f"\nThe API key is {key}\nThe console is at {base}/console\nTalk at {shown}",
            flush=True,
        )

    with listen(host, port) as listener, folder.served_at(url_of(listener)):
        folder.master_secret()  # A new folder's is made before its database.
        bound = listener.getsockname()[0]
        _prepare(with_app(settings, agents), local_stands_in=is_loopback(bound))
        _warn_about_blobs(settings, storage)
        if storage.postgres:
            advertise = advertise or (socket.gethostname() if bound in ("0.0.0.0", "::") else bound)
        if not workers:
            _worker.run(
                _worker.serve_alone(settings, storage, listener, agents, advertise, announce)
            )
            return
        options = {
            "config": config and str(config),
            "data": str(folder.path),
            "app": app,
            "advertise": advertise or "127.0.0.1",
        }
        command = _worker.command(options)
        environment = os.environ | {_worker.DATABASE: database or ""}
        written = None if storage.postgres else open_database(settings, folder)
        try:
            asyncio.run(_supervise(command, environment, listener, written, workers, announce))
        finally:
            if written:
                written.close()


def _warn_about_blobs(config: Config, storage: Storage) -> None:
    if config.blobs.url:
        try:
            open_blobs(config.blobs, storage.folder.path)
        except StaylineError as error:
            note(f"Warning: no context or recording can be kept. {error}")
    elif storage.postgres and config.workspace.enabled:
        note(
            "Warning: [blobs] url is not set, so contexts and recordings are refused once there "
            "is a second node. Set it to an S3 bucket."
        )


async def _supervise(
    command: list[str],
    environment: dict[str, str],
    listener: socket.socket,
    database: Database | None,
    workers: int,
    announce: Callable[[str], None],
) -> None:
    from stayline.server.process.supervisor import Companion, Supervisor

    # It is started whatever the configuration says, since a client may ask for a local model.
    host = [sys.executable, "-m", "stayline.providers._model_process"]
    with private_socket_path() as path:
        companions = [Companion(host, ModelProcess(path).check)]
        environment = environment | {SOCKET_VARIABLE: str(path)}
        supervisor = Supervisor(command, environment, listener, database, companions)
        await supervisor.run(workers, announce)


def download(config: ConfigOption = None, app: AppOption = None) -> None:
    """Fetch the local models that the configuration needs, so that it runs offline."""
    for problem in _prepare(
        with_app(load_config(config), load_app(app)), local_stands_in=True
    ).values():
        raise ProviderError(problem)
    print("Every model is in place.")


def _prepare(config: Config, *, local_stands_in: bool) -> dict[str, str]:
    """Prints who serves each stage, and fetches models. Returns why some agents cannot start."""
    catalog, problems = Catalog(config, Outbound(), local_stands_in=local_stands_in), {}
    for name, agent in (agents := config.offered()).items():
        catalog.check(agent, by_operator=True)
        print(f"Agent {name}")
        try:
            for role, choices in catalog.choose(agent).items():
                chain = ", then ".join(model_downloads.describe(c.info) for c in choices)
                print(f"  {role:<7}{chain}")
            model_downloads.missing(catalog, [agent])
        except ProviderError as error:
            problems[name] = str(error)
    sys.stdout.flush()
    model_downloads.fetch(
        catalog, [agent for name, agent in agents.items() if name not in problems], note
    )
    return problems
