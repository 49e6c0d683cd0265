import asyncio
import socket

import pytest

from stayline.config.settings import StoreSettings
from stayline.store.database import Database
from stayline.store.postgres import open_store
from stayline.store.shared import SharedDatabase, write_for
from stayline.store.sqlite import SqliteStore
from tests.postgres import Postgres


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def _database(postgres):
    return postgres.url("store")


@pytest.fixture
def url(postgres, _database):
    """Of an empty database. Emptying one is quicker than making one."""
    postgres.start()
    postgres.sql("DROP SCHEMA IF EXISTS stayline CASCADE", url=_database)
    return _database


@pytest.fixture
async def on_postgres(url):
    """Opens the store, as one more worker would."""
    opened = []

    async def connect(**settings):
        opened.append(store := await open_store(url, StoreSettings(**settings)))
        return store

    yield connect
    for store in opened:
        await store.close()


@pytest.fixture
async def on_sqlite(tmp_path):
    opened = []

    async def connect():
        opened.append(SqliteStore(Database(tmp_path / "db", survive_power_loss=False)))
        return opened[-1]

    yield connect
    for store in opened:
        await store.close()


@pytest.fixture
async def on_shared_sqlite(tmp_path):
    database, opened, writers = Database(tmp_path / "db", survive_power_loss=False), [], []

    async def connect():
        ours, theirs = socket.socketpair()
        writers.append(asyncio.create_task(write_for(theirs, database)))
        opened.append(store := SqliteStore(SharedDatabase(tmp_path / "db", ours)))
        await store.check()
        return store

    yield connect
    for store in opened:
        await store.close()
    await asyncio.gather(*writers)
    database.close()


@pytest.fixture(params=["sqlite", "shared_sqlite", "postgres"])
def connect(request):
    return request.getfixturevalue(f"on_{request.param}")


@pytest.fixture
async def store(connect):
    return await connect()
