"""Nodes that share a database but no bucket would each keep their own recordings and contexts."""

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


async def test_one_node_may_keep_them_on_its_disk_and_a_second_may_not(tmp_path, url):
    config = f"{SCRIPTED}record = true"
    with Server(tmp_path, config, "--database", url, STAYLINE_SECRET=SECRET) as server:
        server.api.get(f"{server.url}/readyz").raise_for_status()
        assert "[blobs] url is not set" in server.log
        server.create()
        server.api.post("contexts/create", json={"name": "notes"}).raise_for_status()
        await another_node_runs(url)
        session_id, file = server.create(agent={"record": False}), "contexts/notes/file?path=a"
        record = {"type": "update", "agent": {"record": True}}
        bound = {"agent": None, "workspace": {"contexts": [{"name": "notes"}]}}
        for refused in (
            server.api.post("sessions", json={}),
            server.api.post(f"sessions/{session_id}/commands", json=record),
            server.api.post("sessions", json=bound),
            server.api.post("contexts/create", json={"name": "more"}),
            server.api.put(file, content="a"),
        ):
            assert refused.is_error and "[blobs] url" in refused.text
    environment = clean_environment(STAYLINE_SECRET=SECRET, STAYLINE_API_KEY=KEY)
    command = ["serve", "--port", 0, "--data", server.data, "--database", url]
    done = stayline(*command, cwd=tmp_path, env=environment, succeeds=False, timeout=60)
    assert "[blobs] url" in done.stderr
