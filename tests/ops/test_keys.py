"""Keys, their projects and their limits."""

import asyncio
import json
from contextlib import ExitStack
from unittest.mock import Mock

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from stayline import Agent, NotFound, RateLimited, Stayline, Unauthorized
from stayline.config.folder import DataFolder
from stayline.config.settings import Config, LimitSettings
from stayline.engine.auth.quotas import Quotas
from stayline.engine.embed import open_database
from stayline.protocol.principal import Principal
from stayline.store.sqlite import SqliteStore
from tests.commands import stayline
from tests.postgres import Postgres
from tests.servers import KEY, SCRIPTED, Server, clean_environment
from tests.workspace.waiting import eventually

SECRET = {"STAYLINE_SECRET": "5" * 64}


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def server(request, tmp_path_factory):
    folder, config = tmp_path_factory.mktemp("keys"), f"limits.active_sessions = 2\n{SCRIPTED}"
    with ExitStack() as running:
        options = []
        if request.param == "postgres":
            postgres = running.enter_context(Postgres(tmp_path_factory.mktemp("postgres")))
            options = ["--database", postgres.url("keys")]
        server = running.enter_context(Server(folder, config, *options, **SECRET))
        server.storage = ["--data", server.data, *options]
        yield server


def keys(server, *arguments, **options):
    environment = clean_environment(STAYLINE_API_KEY=KEY, **SECRET)
    return stayline("keys", *arguments, *server.storage, env=environment, **options)


def test_a_key_sees_its_own_project_until_it_is_revoked(server):
    key = keys(server, "create", "--project", "acme", "--name", "Their app").stdout.strip()
    (listed,) = json.loads(keys(server, "list", "--json").stdout)
    assert (listed["project"], listed["name"]) == ("acme", "Their app")
    assert not any(
        key[-20:].encode() in file.read_bytes() for file in server.data.glob("stayline.db*")
    )

    theirs, ours = Stayline(server.url, key), Stayline(server.url, KEY)
    session = Agent(theirs).create_session()
    session_id = session.start()
    assert [found.id for found in theirs.sessions.list()] == [
        session_id
    ] and not ours.sessions.list()
    with pytest.raises(NotFound):
        ours.sessions.get(session_id)
    headers = {"Authorization": f"Bearer {session.caller_token(ttl=600)}"}
    session.detach()

    url = f"{server.url.replace('http', 'ws')}/api/v1/sessions/{session_id}/socket"
    with connect(url, additional_headers=headers, proxy=None) as socket:
        socket.send('{"type": "hello"}')
        assert "ready" in socket.recv(10)
        keys(server, "revoke", listed["id"])
        with pytest.raises(ConnectionClosed):
            while socket.recv(10):
                pass
    with pytest.raises(Unauthorized, match="revoked"):
        theirs.sessions.list()
    assert server.api.post("join", headers=headers).status_code == 401
    assert "keys list" in keys(server, "revoke", "nothing", succeeds=False).stderr


def test_each_key_has_only_so_many_active_sessions(server):
    first, _ = server.create(), server.create()
    refused = server.api.post("sessions")
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert "active_sessions" in refused.text
    server.api.post(f"sessions/{first}/commands", json={"type": "stop"})
    server.create()
    assert server.api.post(f"sessions/{first}/commands", json={"type": "start"}).status_code == 429
    url = f"{server.url.replace('http', 'ws')}/api/v1/sessions/{first}/socket"
    with connect(url, additional_headers={"Authorization": f"Bearer {KEY}"}, proxy=None) as socket:
        socket.send('{"type": "hello", "role": "controller"}')
        socket.recv(60)
        socket.send('{"type": "start"}')
        assert json.loads(socket.recv(60))["code"] == "rate_limited"

    key = keys(server, "create", "--project", "default").stdout.strip()
    other = {"Authorization": f"Bearer {key}"}
    eventually(lambda: server.api.get("sessions", headers=other).is_success)
    again = server.api.post(f"sessions/{first}/commands", json={"type": "start"}, headers=other)
    assert again.status_code == 200
    assert [server.api.post("sessions", headers=other).status_code for _ in "12"] == [201, 429]


def test_postgres_names_all_that_the_nodes_must_share():
    refused = stayline("keys", "list", "--database", "postgresql://127.0.0.1/x", succeeds=False)
    assert "set STAYLINE_SECRET and STAYLINE_API_KEY" in refused.stderr


@pytest.mark.looptime
async def test_requests_may_burst_and_are_then_held_to_the_rate():
    key = Principal("client")
    quotas = Quotas(LimitSettings(requests_per_second=10), None, None, Mock(refused=lambda e: e))
    for _ in range(50):
        quotas.spend_request(key)
    with pytest.raises(RateLimited, match="10 requests a second"):
        quotas.spend_request(key)
    quotas.spend_request(key.delegate("caller", "ses_1"))
    await asyncio.sleep(0.1)
    quotas.spend_request(key)
    with pytest.raises(RateLimited):
        quotas.spend_request(key)


async def test_who_started_a_session_is_forgotten_once_it_has_gone(tmp_path):
    store, clock = (
        SqliteStore(open_database(Config(), DataFolder(tmp_path))),
        Mock(now_ms=lambda: 0),
    )
    quotas = Quotas(LimitSettings(), store, clock, Mock())
    await quotas.started(Principal("client", key_id="a"), "ses_gone", again=False)
    assert len(await store.notes("started by")) == 1
    clock.now_ms = lambda: 60_000
    await quotas.forget_ended()
    assert not await store.notes("started by")
    await store.close()
