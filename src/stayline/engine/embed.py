"""An engine in the user's own process, where the user is the operator."""

from collections.abc import Iterator
from pathlib import Path

from stayline.config import file
from stayline.config.folder import DataFolder
from stayline.config.settings import Config
from stayline.engine.build import WiredEngine
from stayline.engine.engine import App, Engine
from stayline.protocol.base import KeyPath
from stayline.protocol.errors import InvalidRequest
from stayline.providers._registry.validation import mistakes, unknown_vendors
from stayline.store.database import Database
from stayline.store.sqlite import SqliteStore
from stayline.tools import rules


def load_config(path: str | Path | None) -> Config:
    return file.load(file.find(path), _mistakes_in)


def _mistakes_in(config: Config) -> Iterator[tuple[KeyPath, str]]:
    yield from unknown_vendors(config.vendors)
    for name, agent in config.agents.items():
        for path, message in (*mistakes(agent), *rules.mistakes(agent)):
            yield ("agents", name, *path), message


def open_database(config: Config, folder: DataFolder) -> Database:
    folder.create()
    return Database(folder.database, survive_power_loss=config.store.survives == "power_loss")


def embedded_engine(config: Config, data: str | Path | None, app: App | None = None) -> Engine:
    folder = DataFolder(data) if data else DataFolder.default(embedded=True)
    if url := folder.server_url():
        raise InvalidRequest(
            f"The server at {url} is using {folder.path}. Connect to it, or name another folder."
        )
    folder.create()
    secret = folder.master_secret()
    store = SqliteStore(open_database(config, folder))
    return WiredEngine(config, store, secret, folder=folder, fetches_models=True, app=app)
