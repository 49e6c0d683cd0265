import json

import httpx2
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from stayline.testing import SimulatedCaller
from tests.servers import KEY, SCRIPTED, Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    config = f'allowed_origins = ["https://app.example"]\n{SCRIPTED}'
    with Server(tmp_path_factory.mktemp("server"), config) as server:
        yield server
    assert "Traceback" not in server.log


def socket(server, session_id, credential=KEY, **options):
    url = f"ws{server.url[4:]}/api/v1/sessions/{session_id}/socket"
    return connect(url, subprotocols=["bearer", credential], proxy=None, **options)


async def receive(ws, event_type):
    async for frame in ws:
        if isinstance(frame, str) and (event := json.loads(frame))["type"] == event_type:
            return event
    raise AssertionError(f"closed before {event_type}")


async def test_a_spoken_conversation_over_a_real_socket(server):
    session_id = server.create()
    async with SimulatedCaller(server.url, session_id, server.token(session_id)) as caller:
        for _ in range(2):
            await caller.say()
            await caller.next("turn.ended")
    assert [content for _, content in server.history(session_id)] == [
        "First question.",
        "You said: First question.",
        "Second question.",
        "You said: Second question.",
    ]
    assert caller.heard.duration_ms == 8 * 60


def test_only_the_probes_and_the_page_need_no_key(server):
    paths = server.api.get(f"{server.url}/openapi.json").json()["paths"]
    assert len(paths) > 8
    with httpx2.Client(base_url=server.url, trust_env=False, cookies={"token": KEY}) as anyone:
        for path, methods in {**paths, "/openapi.json": ["get"], "/": ["get"]}.items():
            for method in methods:
                status = anyone.request(method, path.replace("{session_id}", "x")).status_code
                assert status == (200 if path in ("/healthz", "/readyz", "/") else 401), path


def test_the_printed_token_starts_a_call_and_nothing_else(server):
    guest = {"Authorization": f"Bearer {server.page_url.partition('#token=')[2]}"}
    joined = server.api.post("join", headers=guest).json()
    assert server.api.get(f"sessions/{joined['session_id']}").json()["status"] == "running"
    assert server.api.get("sessions", headers=guest).status_code == 403
    assert server.api.post("sessions", headers=guest).status_code == 403
    again = server.api.post("join", headers={"Authorization": f"Bearer {joined['token']}"})
    assert again.json() == joined


@pytest.mark.parametrize(
    ("headers", "status", "names"),
    [
        ({"Origin": "https://other.example"}, 403, "allowed_origins"),
        ({"Origin": "null"}, 403, "allowed_origins"),
        ({"Host": "rebound.example"}, 403, "allowed_hosts"),
        ({"Origin": "https://app.example"}, 200, "sessions"),
    ],
)
def test_origin_and_host_are_checked(server, headers, status, names):
    response = server.api.get("sessions", headers=headers)
    assert response.status_code == status and names in response.text


@pytest.mark.parametrize(
    ("options", "status"),
    [({"credential": "wrong"}, 401), ({"origin": "https://other.example"}, 403)],
)
async def test_a_socket_is_refused_before_the_upgrade(server, options, status):
    with pytest.raises(InvalidStatus) as refused:
        await socket(server, server.create(), **options)
    assert refused.value.response.status_code == status


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("{", "not valid JSON"),
        ('{"name": "\\ud800"}', "not valid JSON"),
        ("[" * 5_000, "not valid JSON"),
        ("[]", "dictionary"),
        ('{"agent": {"instrucions": "x"}}', "agent.instrucions: unknown key. Did you mean"),
        ('{"agent": "suport"}', "no agent named 'suport'"),
        (" " * 5 * 2**20, "MiB"),
    ],
    ids=range(7),
)
def test_a_bad_body_gets_an_error_that_names_the_cause(server, body, message):
    response = server.api.post("sessions", content=body)
    assert response.status_code in (400, 404) and message in response.json()["error"]["message"]


async def test_a_malformed_message_costs_its_sender_an_error_and_no_more(server):
    session_id = server.create()
    async with socket(server, session_id) as ws:
        await ws.send(b"audio before hello")
        assert "hello" in (await receive(ws, "rejected"))["message"]
        await ws.send('{"type": "hello"}')
        for bad in (
            "nonsense",
            "[]",
            '{"type": "nope"}',
            '{"type": "hello"}',
            b"audio",
            "[" * 9_999,
        ):
            await ws.send(bad)
            assert (await receive(ws, "rejected"))["code"] == "invalid_request"
        await ws.send('{"type": "think", "id": "a", "txt": "Hi"}')
        rejected = await receive(ws, "rejected")
        assert rejected["id"] == "a" and "Did you mean 'text'" in rejected["message"]
        await ws.send(['{"type": "think",', ' "text": "Hi"}'])  # In two fragments.
        assert (await receive(ws, "turn.ended"))["text"] == "You said: Hi"

        with pytest.raises(ConnectionClosed):
            await ws.send(bytes(5 * 2**20))
            await ws.recv()
    assert server.api.get(f"sessions/{session_id}").json()["status"] == "running"


async def test_stop_over_the_socket_is_acknowledged_before_the_close(server):
    async with socket(server, server.create()) as ws:
        await ws.send('{"type": "hello", "role": "controller"}')
        await ws.send('{"type": "stop", "id": "bye"}')
        types = [json.loads(frame)["type"] async for frame in ws]
    assert types[0] == "ready" and types[-2:] == ["ack", "closed"]


def test_an_agent_that_cannot_start_does_not_stop_the_server(tmp_path):
    think = '{ provider = "local", model = "/nowhere/m.gguf" }'
    config = f"[agents.broken]\ntext_only = true\nthink = {think}"
    with Server(tmp_path, config) as server:
        assert server.page_url.endswith("&agent=broken")
        refused = server.api.post("sessions", json={"agent": "broken"})
        assert refused.status_code == 424 and "/nowhere" in refused.text
    assert "The agent broken cannot start" in server.log
