"""`stayline serve` and `stayline download`."""

import asyncio
import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

from stayline.cli._common import AppOption, ConfigOption, DataOption, load_app, note, server_folder
from stayline.config.folder import DataFolder
from stayline.config.settings import Config
from stayline.engine import models
from stayline.engine.app import App, with_app
from stayline.engine.embed import load_config
from stayline.net.outbound import Outbound, is_loopback
from stayline.protocol.errors import InvalidRequest, ProviderError
from stayline.providers._catalog import Catalog


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 picks a free one.")] = 8470,
    data: DataOption = None,
    config: ConfigOption = None,
    app: AppOption = None,
    database: Annotated[str | None, typer.Option(metavar="URL", help="sqlite:///PATH")] = None,
    workers: Annotated[int, typer.Option(help="Only 1 is supported.")] = 1,
) -> None:
    """Run the server, and print the URL to talk at."""
    from stayline.server.serve import listen, url_of

    if workers != 1:
        raise InvalidRequest("--workers: this release runs one worker. Leave the option out.")
    settings, folder, agents = load_config(config), server_folder(data), load_app(app)
    if database:
        if not database.startswith("sqlite:///"):
            raise InvalidRequest("--database: this release supports only sqlite:///PATH.")
        folder.database = Path(database.removeprefix("sqlite:///")).absolute()
    with listen(host, port) as listener, folder.served_at(url_of(listener)):
        _prepare(with_app(settings, agents), local_stands_in=is_loopback(listener.getsockname()[0]))
        if sys.platform == "win32":
            asyncio.run(_serve(settings, folder, listener, agents))
        else:
            import uvloop

            uvloop.run(_serve(settings, folder, listener, agents))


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
                print(f"  {role:<7}{', then '.join(models.describe(c.info) for c in choices)}")
            models.missing(catalog, [agent])
        except ProviderError as error:
            problems[name] = str(error)
    sys.stdout.flush()
    models.fetch(catalog, [agent for name, agent in agents.items() if name not in problems], note)
    return problems


async def _serve(
    config: Config, folder: DataFolder, listener: socket.socket, app: App | None
) -> None:
    from stayline.server.serve import Server

    server = Server(config, folder, listener, app)
    key = "$STAYLINE_API_KEY" if os.getenv("STAYLINE_API_KEY") else f"in {folder.path / 'api_key'}"
    server.on_ready = lambda: print(
        f"\nThe API key is {key}\nTalk at {server.page_url()}", flush=True
    )
    await server.load_and_serve()
