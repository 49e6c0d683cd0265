"""Nodes that share a database but no bucket would each keep a part of a recording."""

import time

import pytest

from stayline.config.settings import StoreSettings
from stayline.store.postgres import open_store
from stayline.store.sessions import LEASE_MS
from tests.commands import stayline
from tests.servers import KEY, SCRIPTED, Server, clean_environment

SECRET = "a-secret-for-the-tests"
pytestmark = pytest.mark.slow


async def another_node_runs(url):
    store = await open_store(url, StoreSettings())
    await store.renew("worker", "elsewhere", [], round(time.time() * 1000) + 10 * LEASE_MS)
    await store.close()


async def test_one_node_may_record_to_its_disk_and_a_second_may_not(tmp_path, url):
    config = f"{SCRIPTED}record = true"
    with Server(tmp_path, config, "--database", url, STAYLINE_SECRET=SECRET) as server:
        server.api.get(f"{server.url}/readyz").raise_for_status()
        server.create()
        await another_node_runs(url)
        refused = server.api.post("sessions", json={})
        assert refused.is_error and "[blobs] url" in refused.text
        server.create(agent={"record": False})
    environment = clean_environment(STAYLINE_SECRET=SECRET, STAYLINE_API_KEY=KEY)
    command = ["serve", "--port", 0, "--data", server.data, "--database", url]
    done = stayline(*command, cwd=tmp_path, env=environment, succeeds=False, timeout=60)
    assert "[blobs] url" in done.stderr
