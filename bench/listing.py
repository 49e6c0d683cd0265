"""The cost of each kind of listing among 10,000 stored sessions, and among 100,000.

A server runs on each store, and the two take turns to answer the same request.

Usage: python -m bench.listing [--sessions 10000 100000] [--rounds 30] [--postgres]
"""

import argparse
import asyncio
import os
import secrets
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import uvloop

from bench import archive
from bench.meters import NO_RATE_LIMIT, client, cpu_ms, leave_a_core
from bench.servers import KEY, Running, running
from stayline.config.folder import DataFolder
from stayline.config.settings import StoreSettings
from stayline.engine.auth import api_keys
from stayline.store.database import Database
from stayline.store.postgres import open_store
from stayline.store.sessions import Store
from stayline.store.sqlite import SqliteStore

IDLE_S = 10
CASE_S = 3  # A slow case gets fewer rounds.
CONFIG = f"""{NO_RATE_LIMIT}
[store]
retention_days = 3650

[[agora.projects]]
app_id = "{archive.APP_ID}"
app_certificate = "{"c" * 32}"
customer_id = "bench"
customer_secret = "{KEY}"
"""


@dataclass
class Filled:
    server: Running
    http: httpx2.AsyncClient
    sessions: int
    second_key: str


def native(**query: Any) -> dict[str, Any]:
    return {"method": "GET", "url": "/api/v1/sessions", "params": query}


def agora(**query: Any) -> dict[str, Any]:
    url = f"/api/conversational-ai-agent/v2/projects/{archive.APP_ID}/agents"
    return {"method": "GET", "url": url, "params": query, "auth": ("bench", KEY)}


def agentbay(**fields: str) -> dict[str, Any]:
    query = {"Action": "ListSession", "Authorization": f"Bearer {KEY}"}
    return {"method": "POST", "url": "/", "params": query, "data": fields}


def cases(store: Filled) -> dict[str, dict[str, Any]]:
    live = ["starting", "running", "paused", "stopping"]
    began_s = time.time() - store.sessions * archive.EVERY_MS / 1000
    return {
        "first page": native(),
        "deep page": native(cursor=500),
        "status: common": native(status="stopped"),
        "status: live, few": native(status=live),
        "label: common": native(label="shop=shop-3"),
        "label: one": native(label="user=user-23"),
        "common label, live": native(label="shop=shop-3", status=live),
        "name: one": native(name="call-23"),
        "name: none": native(name="nobody"),
        "channel: one": native(channel="room-23"),
        "search: common": native(text="my parcel"),
        "search: one": native(text="my zeppelin"),
        "search: none": native(text="refund"),
        "second project": native() | {"headers": {"Authorization": f"Bearer {store.second_key}"}},
        "Agora: last 2 hours": agora(),
        "Agora: 2 old hours": agora(from_time=began_s + 3600, to_time=began_s + 10_800),
        "Agora: running, ever": agora(from_time=0, state=2),
        "AgentBay: active": agentbay(),
        "Agora: all, counted": agora(from_time=0),
        "AgentBay: ended, counted": agentbay(Status="DELETED"),
        "search: common, no phrase": native(text="parcel my"),
    }


def listed(reply: Any) -> int:
    if "meta" in reply:
        return len(reply["data"]["list"])
    return len(reply["Data" if "Data" in reply else "sessions"])


def show(name: str, found: object, *pairs: Any) -> None:
    figures = "".join(f"{small:>10.2f}{large:>9.2f}{large / small:>7.2f}" for small, large in pairs)
    print(f"{name:<26}{found:>6}{figures}", flush=True)


async def measure(stores: list[Filled], rounds: int) -> None:
    before = [cpu_ms(each.server.process) for each in stores]
    show("start", "", before)
    await asyncio.sleep(IDLE_S)  # Leases, keys, retention and the rest are looked at meanwhile.
    after = [cpu_ms(each.server.process) for each in stores]
    show("idle, a second", "", np.subtract(after, before) / IDLE_S)

    async def timed(store: Filled, name: str) -> tuple[float, float, int]:
        request = cases(store)[name]
        cpu, began = cpu_ms(store.server.process), time.perf_counter()
        reply = await store.http.request(**request)
        took_ms = (time.perf_counter() - began) * 1000
        return cpu_ms(store.server.process) - cpu, took_ms, listed(reply.json())

    for name in cases(stores[0]):
        seen, ends = list[Any](), time.monotonic() + CASE_S
        while len(seen) < rounds and (len(seen) < 3 or time.monotonic() < ends):
            seen.append([await timed(store, name) for store in stores])
        cpu, wall, found = np.median(seen, axis=0).T
        assert found[0] == found[1], f"{name}: the answers differ, so their costs do not compare"
        show(name, int(found[0]), cpu, wall)


async def fill(folder: DataFolder, url: str | None, sessions: int) -> str:
    """Returns a key of the second project."""
    store: Store = (
        await open_store(url, StoreSettings(survives="crash"))
        if url
        else SqliteStore(Database(folder.database, survive_power_loss=False))
    )
    try:
        await archive.fill(store, folder.node(), sessions)
        return (await api_keys.create(store, archive.SECOND_PROJECT, "bench", 0))[1]
    finally:
        await store.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, nargs=2, default=[10_000, 100_000])
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--postgres", action="store_true", help="Its own CPU is not counted.")
    options = parser.parse_args()
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=Path.home())))
        urls: list[str | None] = [None, None]
        if options.postgres:
            from tests.postgres import Postgres

            postgres = stack.enter_context(Postgres(root))
            urls = [postgres.url("small"), postgres.url("large")]
            os.environ["STAYLINE_SECRET"] = secrets.token_hex(32)
        folders = [DataFolder(root / name) for name in ("small", "large")]
        keys = []
        for folder, url, sessions in zip(folders, urls, options.sessions, strict=True):
            folder.create()
            keys.append(uvloop.run(fill(folder, url, sessions)))
        core, stores = leave_a_core(), []
        for folder, url, sessions, key in zip(folders, urls, options.sessions, keys, strict=True):
            where = ["--data", str(folder.path), *(["--database", url] if url else [])]
            server = stack.enter_context(running(CONFIG, core, *where))
            stores.append(Filled(server, client(server.url), sessions, key))
        sizes = "{:>10,}{:>9,}  ratio".format(*options.sessions)
        print(f"{'':32}{'server CPU, ms':>26}{'wall time, ms':>26}")
        print(f"{'':<26}{'listed':>6}{sizes}{sizes}")
        uvloop.run(measure(stores, options.rounds))


if __name__ == "__main__":
    main()
