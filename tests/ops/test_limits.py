"""Past each limit comes a refusal that names it, in the dialect's own form."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager, contextmanager

import pytest
import uvicorn
from starlette.responses import StreamingResponse
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from stayline.config.settings import Config
from stayline.server.http import guard
from stayline.server.process import http_limits
from stayline.text.template import fill
from tests.agora.projects import APP, PROJECTS
from tests.servers import KEY, SCRIPTED, Server

MIB = 2**20
BEARER = {"Authorization": f"Bearer {KEY}"}
AGORA, CUSTOMER = f"/api/conversational-ai-agent/v2/projects/{APP}", ("customer", "customer-secret")
DEEPGRAM = "/v1/agent/converse"
SETTINGS = json.dumps({"type": "Settings", "agent": "default"})
JOIN = {"name": "a", "pipeline_id": "default", "properties": {"channel": "a"}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    config = f"server.max_load = 1\n{SCRIPTED}{PROJECTS}"
    with Server(tmp_path_factory.mktemp("limits"), config) as server:
        yield server


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    config = f"limits = {{ requests_per_second = 2, active_sessions = 1 }}\n{SCRIPTED}{PROJECTS}"
    with Server(tmp_path_factory.mktemp("strict"), config) as server:
        server.session_id = server.create(idle_timeout=0)
        yield server


def opened(server, path, **options):
    url = server.url.replace("http", "ws") + path
    return connect(url, additional_headers=BEARER, proxy=None, max_size=None, **options)


@contextmanager
def native(server, session_id, hello=None, **options):
    with opened(server, f"/api/v1/sessions/{session_id}/socket", **options) as ws:
        ws.send(json.dumps({"type": "hello", **(hello or {})}))
        told(ws, "ready")
        yield ws


def told(ws, kind):
    while isinstance(frame := ws.recv(60), bytes) or json.loads(frame)["type"] != kind:
        pass
    return json.loads(frame)


def agentbay(server, action):
    return server.api.post(server.url, data={"Action": action, **BEARER})


def agora(server, method, path, **request):
    return server.api.request(method, server.url + AGORA + path, auth=CUSTOMER, **request)


def test_one_session_too_many(strict):
    assert agora(strict, "POST", "/join", json=JOIN).is_success  # An app has a limit of its own.
    refused = agora(strict, "POST", "/join", json=JOIN | {"name": "b"})
    assert (refused.status_code, refused.json()["reason"]) == (429, "ConcurrencyLimitExceeded")
    assert "active_sessions" in refused.json()["detail"]
    refused = agentbay(strict, "CreateMcpSession")
    assert (refused.status_code, refused.json()["Code"]) == (429, "rate_limited")
    assert "active_sessions" in refused.json()["Message"]
    with opened(strict, DEEPGRAM) as ws:
        ws.send(SETTINGS)
        error = told(ws, "Error")
    assert error["code"] == "TOO_MANY_REQUESTS" and "active_sessions" in error["description"]


def test_a_start_that_is_sent_again_is_not_refused_for_its_own_session(tmp_path):
    with Server(tmp_path, f"limits.active_sessions = 1\n{SCRIPTED}") as server:
        path = f"sessions/{server.api.post('sessions?start=false', json={}).json()['id']}/commands"
        for _ in range(2):
            assert server.api.post(path, json={"type": "start", "id": "once"}).is_success


def test_too_many_commands_on_a_socket(strict):
    with native(strict, strict.session_id) as ws:
        for _ in range(50):
            ws.send('{"type": "keep_alive"}')
        assert told(ws, "rejected")["code"] == "rate_limited"


@pytest.mark.parametrize(
    ("ask", "form"),
    [
        (lambda s: s.api.get("sessions"), '{"error":{"code":"rate_limited"'),
        (lambda s: s.api.post(f"{s.url}/v1/auth/grant"), '{"err_code":"TOO_MANY_REQUESTS"'),
        (lambda s: agentbay(s, "ListSession"), '{"Success":false,"Code":"rate_limited"'),
        (lambda s: agora(s, "GET", "/agents"), '{"reason":"ConcurrencyLimitExceeded"'),
    ],
    ids=["native", "deepgram", "agentbay", "agora"],
)
def test_too_many_requests(strict, ask, form):
    refused = next(answer for _ in range(500) if not (answer := ask(strict)).is_success)
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert refused.text.startswith(form) and "requests_per_second" in refused.text


def test_opening_a_socket_counts_as_a_request(strict):
    with pytest.raises(InvalidStatus) as refused:
        for _ in range(500):
            with opened(strict, DEEPGRAM):
                pass
    assert refused.value.response.status_code == 429


@pytest.mark.parametrize(
    "path", ["/api/v1/sessions", "/", "/v1/auth/grant", f"{AGORA}/join", "/twilio/voice"]
)
def test_a_body_over_4_mib(server, path):
    refused = server.api.post(server.url + path, content=b" " * (4 * MIB + 1))
    assert refused.status_code == 400 and "over 4 MiB" in refused.text


def test_a_message_over_4_mib(server):
    with native(server, server.create()) as ws, pytest.raises(ConnectionClosed) as closed:
        ws.send('{"type": "keep_alive"}'.ljust(4 * MIB))
        told(ws, "ack")
        ws.send([" " * 4 * MIB, " "])
        told(ws, "nothing")
    assert closed.value.rcvd.code == 1009


def test_over_10_000_values(server):
    many, why, session_id = [[]] * 5_001, "over 10,000 JSON values", server.create()
    for refused in (
        server.api.post("sessions", json={"history": [{"role": "user", "content": ""}] * 3_400}),
        server.api.post("sessions", json={"agent": {"instructions": "{{a}}" * 10_001}}),
        server.api.post(f"sessions/{session_id}/mcp", json=many),
        agora(server, "POST", "/join", json=JOIN | {"more": many}),
    ):
        assert refused.status_code == 400 and why in refused.text
    result = {"type": "tool_result", "call_id": "a", "result": many}
    with native(server, session_id) as ws:
        for message in ({"id": "mine"} | result, result | {"id": "mine"}):
            ws.send(json.dumps(message))
            assert why in (refusal := told(ws, "rejected"))["message"] and refusal["id"] == "mine"
    with opened(server, DEEPGRAM) as ws:
        ws.send(json.dumps({"type": "Settings", "more": many}))
        assert why in told(ws, "Error")["description"]


def test_what_is_in_a_string_is_no_value(server):
    metadata = {"csv": '"a\\",[1],{b}\\' * 50_000, "rows": [[1, "a,b"]] * 3_000}
    assert server.api.post("sessions", json={"metadata": metadata}).json()["metadata"] == metadata


def test_a_form_of_over_1_000_fields(server):
    assert "over 1,000 fields" in server.api.post(server.url, content="a=b&" * 1_001).text


def test_over_1_000_variables(server):
    variables = dict.fromkeys(map(str, range(1_001)), "")
    assert "over 1,000" in server.api.post("sessions", json={"variables": variables}).text


def test_a_callers_limits_are_smaller_than_a_keys(server):
    session_id = server.create()
    caller = {"Authorization": f"Bearer {server.token(session_id)}"}
    path, large = f"sessions/{session_id}/commands", '{"type": "keep_alive"}'.ljust(MIB + 1)
    assert server.api.post(path, content=large).is_success
    assert "up to 1 MiB" in server.api.post(path, content=large, headers=caller).text
    url = f"ws{server.url[4:]}/api/v1/sessions/{session_id}/socket"
    with connect(url, additional_headers=caller, proxy=None) as ws:
        ws.send('{"type": "hello"}')
        told(ws, "ready")
        ws.send(large)
        assert "up to 1 MiB" in told(ws, "rejected")["message"]
        for _ in range(40):  # Never so many at once that they are refused for that.
            for _ in range(50):
                ws.send('{"type": "keep_alive"}')
            answers = [next_answer(ws) for _ in range(50)]
            if refusals := [each["message"] for each in answers if each["type"] == "rejected"]:
                break
    assert "caller_commands_per_second" in refusals[0]


def next_answer(ws):
    while (message := json.loads(ws.recv(60)))["type"] not in ("ack", "rejected"):
        pass
    return message


def test_a_burst_of_messages_is_answered_whole_and_in_order(server):
    with native(server, server.create(), max_queue=None) as ws:
        for number in range(5_000):
            ws.send(json.dumps({"type": "say", "id": str(number)}))
        assert [int(next_answer(ws)["id"]) for _ in range(5_000)] == list(range(5_000))


def test_nesting_past_200_levels(server):
    def nested(levels):
        return '{"metadata": {"a": ' + "[" * (levels - 2) + "1" + "]" * (levels - 2) + "}}"

    deepest = server.api.post("sessions", content=nested(200))
    assert deepest.status_code == 201, deepest.text
    for view in ("", "/events", "/export"):
        assert server.api.get(f"sessions/{deepest.json()['id']}{view}").is_success
    for refused in (
        server.api.post("sessions", content=nested(201)),
        server.api.post(f"{server.url}/v1/auth/grant", content=nested(201)),
        agora(server, "POST", "/join", content=nested(201)),
    ):
        assert refused.status_code == 400 and "recursion limit" in refused.text
    with opened(server, DEEPGRAM) as ws:
        ws.send(nested(201))
        assert "recursion limit" in told(ws, "Error")["description"]


def test_text_over_20_000_characters(server):
    too_long, why = "a" * 20_001, "at most 20000 characters"
    session_id = agora(server, "POST", "/join", json=JOIN).json()["agent_id"]
    for refused in (
        server.api.post(f"sessions/{session_id}/commands", json={"type": "say", "text": too_long}),
        server.api.post("sessions", json={"agent": {"greeting": too_long}}),
        agora(server, "POST", f"/agents/{session_id}/think", json={"text": too_long}),
    ):
        assert refused.status_code == 400 and why in refused.text
    with opened(server, DEEPGRAM) as ws:
        ws.send(SETTINGS)
        ws.send(json.dumps({"type": "InjectUserMessage", "content": too_long}))
        assert why in told(ws, "Warning")["description"]


def test_variables_that_would_fill_the_memory(server):
    prompt, variables = "{{a}}" * 4_001, {"a": "a" * 1_000}
    spec = {"agent": {"instructions": prompt}, "variables": variables}
    assert "over 4,000,000 characters" in server.api.post("sessions", json=spec).text
    assert fill(prompt, variables) == prompt  # As when an update brings the slots.


def test_audio_over_a_minute_ahead(server):
    audio = bytes(61 * 2 * 24_000)
    with native(server, server.create(), {"audio_in": {"sample_rate": 24_000}}) as ws:
        ws.send(audio)
        assert "Over 60 s of audio" in told(ws, "rejected")["message"]
    with opened(server, DEEPGRAM) as ws:
        ws.send(SETTINGS)
        told(ws, "SettingsApplied")
        ws.send(audio)
        assert told(ws, "Warning")["code"] == "AUDIO_DROPPED"


def test_a_client_that_stops_reading_is_dropped(server):
    """Each of these messages is quoted in its refusal, so what is unread grows as fast."""
    session_id, message = server.create(), json.dumps({"type": "say", "x" * MIB: 1})
    with native(server, session_id, {"role": "controller"}, max_queue=1, close_timeout=0) as ws:
        with pytest.raises(ConnectionClosed):
            for _ in range(100):  # The kernel's buffers take some tens of MiB at most.
                ws.send(message)
        assert server.api.get(f"sessions/{session_id}").json()["status"] == "running"


def test_headers_over_64_kib(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as client:
        client.sendall(b"GET /healthz HTTP/1.1\r\nCookie: ".ljust(64 * 1024 + 1, b"a"))
        assert b"over 64 KiB" in client.makefile("rb").read()


@pytest.mark.parametrize(
    ("sent", "why"),
    [
        (b"", b"No whole request"),
        (b"GET / HTTP/1.1\r\nHost: local", b"No whole request"),
        (b"POST / HTTP/1.0\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{", b"did not come"),
    ],
    ids=["nothing", "head", "body"],
)
async def test_a_request_that_never_ends(monkeypatch, sent, why):
    monkeypatch.setattr(http_limits, "HEAD_S", 30 if b"\r\n\r\n" in sent else 0.05)
    monkeypatch.setattr(guard, "BODY_S", 0.05)
    async with asking(guard.GuardMiddleware(None, guard.Guard(Config())), sent) as reader:
        assert why in await reader.read()


async def test_an_idle_connection_is_closed_at_our_own_limit(monkeypatch):
    monkeypatch.setattr(http_limits, "IDLE_S", 0)
    async with asking(StreamingResponse([]), b"GET / HTTP/1.1\r\nHost: a\r\n\r\n") as reader:
        assert b"200 OK" in await asyncio.wait_for(reader.read(), 60)


async def test_a_download_that_nobody_reads_is_ended(monkeypatch):
    monkeypatch.setattr(http_limits, "UNREAD_S", 0.05)
    released = asyncio.Event()

    async def app(scope, receive, send):
        await StreamingResponse(bytes(MIB) for _ in range(1_000))(scope, receive, send)
        released.set()

    async with asking(app, b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"):
        await asyncio.wait_for(released.wait(), 60)


@asynccontextmanager
async def asking(app, sent):
    config = uvicorn.Config(
        app, interface="asgi3", ws="none", log_config=None, timeout_keep_alive=600
    )
    state = uvicorn.server.ServerState()
    async with await asyncio.get_running_loop().create_server(
        lambda: http_limits.BoundedHttp(config, state, {}), "127.0.0.1"
    ) as listener:
        reader, writer = await asyncio.open_connection(*listener.sockets[0].getsockname())
        writer.write(sent)
        yield reader
        writer.close()
