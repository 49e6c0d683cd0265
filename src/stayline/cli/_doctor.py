"""`stayline doctor`: checks what sessions need, and says how to mend what is missing."""

import asyncio
import platform
import sqlite3
from collections.abc import Callable
from datetime import date
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from stayline.audio import silero
from stayline.audio.smart_turn import SmartTurn
from stayline.cli._common import (
    AppOption,
    ConfigOption,
    DatabaseOption,
    DataOption,
    load_app,
    note,
    run_until_signal,
    server_folder,
)
from stayline.cli._storage import Storage
from stayline.cli._workspace import examine
from stayline.config import file
from stayline.config.folder import DataFolder
from stayline.config.settings import Config
from stayline.engine import model_downloads
from stayline.engine.app import with_app
from stayline.engine.embed import load_config, open_database
from stayline.net.outbound import Outbound
from stayline.protocol.errors import StaylineError, Unavailable
from stayline.protocol.specs import AgentSpec
from stayline.providers._registry.catalog import Catalog
from stayline.providers._registry.retirements import retirements
from stayline.providers._registry.vendors import plug_ins
from stayline.store import postgres
from stayline.store.blobs import open_blobs
from stayline.text.terminal import indented


def doctor(
    config: ConfigOption = None,
    data: DataOption = None,
    port: Annotated[int, typer.Option(help="The port that the server is to use.")] = 8470,
    database: DatabaseOption = None,
    app: AppOption = None,
    live: Annotated[
        bool, typer.Option("--live", help="Also try each provider once, at a cost of cents.")
    ] = False,
) -> None:
    """Check this machine and the configuration."""
    print(
        f"Stayline {version('stayline')}, Python {platform.python_version()}, {platform.system()}"
    )
    folder, agents = server_folder(data), load_app(app)
    settings = served = Config()

    def check_config() -> str:
        nonlocal settings, served
        settings = load_config(config)
        served = with_app(settings, agents)
        return str(file.find(config) or "no file, so the defaults apply")

    config_is_good = _check("config", check_config)
    data_is_good = _check("data", partial(_data, folder, holds_database=not database))
    results = [
        config_is_good,
        data_is_good,
        _check("port", partial(_port, folder, port)),
        _check("voice detection", _voice_detection),
    ]
    if database:
        results.append(_check("database", partial(_database, data, database)))
    if settings.blobs.url:
        results.append(_check("blobs", partial(_blobs, settings, folder)))
    for plug_in in plug_ins():
        if isinstance(plug_in.outcome, str):
            _say("warn", f"vendor {plug_in.name}", plug_in.outcome)
        else:
            _say("ok", f"vendor {plug_in.name}", f"from {plug_in.package}")
    catalog = Catalog(settings, Outbound(), local_stands_in=True)
    for name, agent in served.offered().items() if config_is_good else ():
        results.append(_check(f"agent {name}", partial(_agent, catalog, agent)))
        for retirement in retirements(agent, settings, date.today()):
            _say("warn", f"agent {name}", retirement)
    if config_is_good and settings.carriers():
        results.append(_check("phone", partial(_phone, served, catalog.without_stand_ins())))
    if config_is_good and data_is_good:
        for verdict, subject, text in asyncio.run(examine.workspaces(settings, folder)):
            results.append(_say(verdict, subject, text))
    if config_is_good and live:
        if settings.carriers():
            results.append(_check("phone account", lambda: asyncio.run(_phone_account(settings))))
        results.append(_live(served))
    if not all(results):
        raise typer.Exit(1)


def _check(subject: str, look: Callable[[], str]) -> bool:
    try:
        return _say("ok", subject, look())
    except StaylineError as error:
        return _say("FAIL", subject, str(error))


def _say(verdict: examine.Verdict, subject: str, text: str) -> bool:
    print(indented(f"{verdict:<6}{subject}: {text}"))
    return verdict != "FAIL"


def _data(folder: DataFolder, *, holds_database: bool) -> str:
    folder.create()
    if holds_database:
        _sqlite(folder)
    folder.existing_secret()
    return str(folder.path)


def _database(data: Path | None, url: str) -> str:
    if not (storage := Storage.at(data, url)).postgres:
        return _sqlite(storage.folder)
    found = asyncio.run(postgres.examine(url))
    for warning in postgres.warnings_about(url):
        _say("warn", "database", warning)
    return found


def _sqlite(folder: DataFolder) -> str:
    if sqlite3.sqlite_version_info < (3, 35):
        raise Unavailable(f"SQLite is {sqlite3.sqlite_version}. Use a Python with 3.35 or later.")
    if folder.database.exists() and not folder.server_url():
        open_database(Config(), folder).close()
    return str(folder.database)


def _blobs(config: Config, folder: DataFolder) -> str:
    open_blobs(config.blobs, folder.path)
    return f"{config.blobs.url}, which was not contacted"


def _port(folder: DataFolder, port: int) -> str:
    from stayline.server.process.serve import listen

    if url := folder.server_url():
        return f"the server is running at {url}"
    listen("127.0.0.1", port).close()
    return f"{port} is free"


def _phone(config: Config, catalog: Catalog) -> str:
    from stayline.server.apis import configured_carrier

    carrier = configured_carrier(config, Outbound())
    assert carrier
    how, *needs = carrier.setup_advice()
    lines = [how]
    for number, name in carrier.settings.numbers.items():
        known = name in config.offered() or name == "default"
        if known:
            catalog.choose(config.resolve(AgentSpec(extends=name)))
        lines.append(f"{number} is answered by {name}{'' if known else ', which --app must load'}")
    return "\n".join([*lines, *needs])


async def _phone_account(config: Config) -> str:
    from stayline.server.apis import configured_carrier

    carrier = configured_carrier(config, outbound := Outbound(config.outbound.allow))
    assert carrier
    try:
        return await carrier.check_account()
    finally:
        await outbound.close()


def _live(config: Config) -> bool:
    from stayline.testing._live import check_providers, table

    note("Trying each provider. That takes a few seconds for each.")
    rows = run_until_signal(check_providers(config))
    print(f"\n{table(rows)}")
    return not any(row.failure for row in rows)


def _voice_detection() -> str:
    silero.load()
    SmartTurn().load()
    return "Silero and Smart Turn load"


def _agent(catalog: Catalog, agent: AgentSpec) -> str:
    stages = [choice.info for stage in catalog.choose(agent).values() for choice in stage]
    lines = [f"\n{stage.role:<7}{model_downloads.describe(stage)}" for stage in stages]
    if downloads := model_downloads.missing(catalog, [agent]):
        lines.append(
            f"\n`stayline download` or the first use fetches {model_downloads.sizes(downloads)}"
        )
    else:
        asyncio.run(model_downloads.load(catalog, [agent]))
    return "".join(lines)
