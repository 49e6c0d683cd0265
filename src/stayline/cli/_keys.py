"""`stayline keys`: create, list and revoke. They work on the database, with or without a server."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from datetime import datetime
from typing import Annotated, TypeVar

import typer
from pydantic import TypeAdapter, ValidationError

from stayline.cli._common import DatabaseOption, DataOption, JsonOption, note
from stayline.cli._storage import Storage
from stayline.config.settings import Config
from stayline.engine.auth import api_keys
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.fields import Project
from stayline.protocol.principal import DEFAULT_PROJECT
from stayline.store.sessions import Store
from stayline.text.terminal import one_line

T = TypeVar("T")
app = typer.Typer(
    help="API keys. Each sees only its own project.", no_args_is_help=True, rich_markup_mode=None
)


@app.command()
def create(
    project: Annotated[str, typer.Option(help="It is made by its first use.")] = DEFAULT_PROJECT,
    name: Annotated[str, typer.Option(help="To remind you whose it is.")] = "",
    data: DataOption = None,
    database: DatabaseOption = None,
) -> None:
    """Make a key, and print it. Only its hash is kept, so it cannot be shown again."""
    try:
        TypeAdapter(Project).validate_python(project)
    except ValidationError:
        raise InvalidRequest("--project: use up to 64 small letters, digits, - and _.") from None
    key, secret = _in_store(
        Storage.at(data, database), lambda store: api_keys.create(store, project, name, _now_ms())
    )
    _let_workers_notice()
    note(f"The key {key.id}, for the project {project}:")
    print(secret)


@app.command("list")
def list_keys(
    data: DataOption = None, database: DatabaseOption = None, as_json: JsonOption = False
) -> None:
    """List the keys, oldest first."""
    storage = Storage.at(data, database)
    keys = _in_store(storage, api_keys.every) if storage.exists() else []
    if as_json:
        shown = ("id", "project", "name", "created_at_ms", "revoked_at_ms")
        print(json.dumps([{name: asdict(key)[name] for name in shown} for key in keys], indent=2))
        return
    for key in keys:
        print(_row(key))
    if not storage.exists():
        note(_no_database(storage))
    elif not keys:
        note("There are none, but for STAYLINE_API_KEY or the data folder's api_key.")


@app.command()
def revoke(
    key_id: Annotated[str, typer.Argument(metavar="KEY_ID")],
    data: DataOption = None,
    database: DatabaseOption = None,
) -> None:
    """End a key, the tokens that it made, and their open sockets."""
    if not (storage := Storage.at(data, database)).exists():
        raise InvalidRequest(_no_database(storage))
    _in_store(storage, lambda store: api_keys.revoke(store, key_id, _now_ms()))
    _in_store(storage, api_keys.Revocations(storage.folder).reconcile)
    _let_workers_notice()


def review_restored(storage: Storage) -> None:
    """Revokes again the keys that the folder remembers, and names all that still work."""
    keys, revived = _in_store(storage, api_keys.Revocations(storage.folder).reconcile)
    if revived:
        print("These keys were revoked after the backup, and stay revoked:")
        print(*map(_row, revived), sep="\n")
    if active := [key for key in keys if not key.revoked_at_ms]:
        print("These keys work. If one has been revoked, do it again: stayline keys revoke KEY_ID")
        print(*map(_row, active), sep="\n")


def _row(key: api_keys.ApiKey) -> str:
    made = f"{datetime.fromtimestamp(key.created_at_ms / 1000):%Y-%m-%d}"
    state = "revoked" if key.revoked_at_ms else "active"
    return one_line(f"{key.id}  {made}  {state:<7}  {key.project}  {key.name}".rstrip())


def _no_database(storage: Storage) -> str:
    path = storage.folder.database
    return f"There is no database at {path}, so no keys. Give the server's --data or --database."


def _in_store(storage: Storage, work: Callable[[Store], Awaitable[T]]) -> T:
    async def run() -> T:
        store = await storage.open(Config())
        try:
            return await work(store)
        finally:
            await store.close()

    return asyncio.run(run())


def _let_workers_notice() -> None:
    time.sleep(2 * api_keys.REFRESH_S)


def _now_ms() -> int:
    return time.time_ns() // 10**6
