"""Everyone who is not of the project `acme` tries every route and socket of every dialect."""

import base64
import json
import shlex
from contextlib import suppress
from fnmatch import fnmatchcase
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.commands import stayline
from tests.ops.endpoints import (
    AGORA,
    CONTEXT,
    FILE,
    NETWORK,
    body_for,
    http_endpoints,
    socket_endpoints,
)
from tests.programs import need
from tests.servers import KEY, SCRIPTED, Server
from tests.workspace.waiting import eventually

SECRET = "what-acme-keeps"
PATIENT = {"idle_timeout": 0, "reconnect_timeout": 0}
ACME_APP, RIVAL_APP = "a" * 32, "c" * 32
CONFIG = f"""
public_url = "http://localhost"
limits.requests_per_second = 100_000
twilio = {{ account_sid = "AC1", auth_token = "t", project = "acme", may_call = [] }}
{SCRIPTED}
""" + "".join(
    f"""
    [[agora.projects]]
    app_id = "{app}"
    app_certificate = "{app}"
    project = "{project}"
    customer_id = "{project}"
    customer_secret = "secret"
    """
    for project, app in (("acme", ACME_APP), ("rival", RIVAL_APP))
)

OPEN = [
    *("GET /healthz", "GET /readyz"),
    *("GET /", "GET /stayline.js", "GET /stayline/{name}", "GET /static/{name}"),
    *("GET /console", "GET /console/{name}"),
    "GET /v1/agent/settings/think/models",  # The same on every server.
    *(f"* *{AGORA}/{path}*" for path in ("projects/{app_id}/call", "phone-numbers")),  # All 501.
]
ANY_TOKEN = ["GET /openapi.json"]
A_CALLER = [*ANY_TOKEN, "POST /api/v1/join"]
ITS_OWN_CALLER = [*A_CALLER, "GET */shown/{file_id}"]
# These name nothing of acme's, and answer about the key's own project.
ANOTHER_PROJECT = [
    *A_CALLER,
    *("* /api/v1/sessions", "GET /api/v1/agents", "POST /v1/auth/grant"),
    *("POST */contexts/create", "POST */contexts/list", "POST */network/describe"),
    *("*=CreateMcpSession", "*=ListSession", "*=ListMcpTools", "*=*Network", "*=ListContexts"),
    *("*SkillMetaData", "*=GetSessionDetail"),  # To it, a session of acme's is one that never was.
]
ANOTHER_APP = [f"POST *{AGORA}/*/join", f"GET *{AGORA}/*/agents"]
NATIVE_SOCKET = "/api/v1/sessions/{session_id}/socket"
MAY = {
    "no key": [],
    "a made-up key": [],
    "a revoked key": [],
    "its caller's token": [],
    "its grant": [],
    "its AgentBay token": [],
    "its signed file URL": [],
    "its replay link": [],
    "the session's caller": [*ITS_OWN_CALLER, NATIVE_SOCKET, "/twilio/stream"],
    "another session's caller": [*A_CALLER, "/twilio/stream"],
    "another project's key": [*ANOTHER_PROJECT, "/v1/agent/converse"],
    "the default project's key": [*ANOTHER_PROJECT, "/v1/agent/converse", "GET /metrics"],
    "another project's Agora app": ANOTHER_APP,
}


def bearer(credential):
    return {"Authorization": f"Bearer {credential}"}


def query_value(url, name):
    return parse_qs(urlsplit(url).query)[name][0]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    need("bwrap")
    with Server(tmp_path_factory.mktemp("access"), CONFIG) as server:

        def keys(*arguments):
            return stayline("keys", *arguments, "--data", server.data).stdout.strip()

        def ask(method, path, key, **request):
            response = server.api.request(method, path, headers=bearer(key), **request)
            assert response.is_success, response.text
            return response.json()

        def act(action, **fields):
            form = {"Action": action, "Authorization": f"Bearer {doomed}", **fields}
            return ask("POST", server.url, doomed, data=form)["Data"]

        owner, doomed, rival = (keys("create", "--project", p) for p in ("acme", "acme", "rival"))
        context = ask("POST", "contexts/create", owner, json={"name": CONTEXT})["id"]
        ask("PUT", f"contexts/{CONTEXT}/file?path={FILE}", owner, content=SECRET)
        spec = {
            "agent": {"instructions": SECRET},
            # With the rival's app as its label, only the project keeps that app from it.
            "labels": {"agora.app_id": RIVAL_APP, "note": SECRET},
            "channel": "agentbay",
            **PATIENT,
            "workspace": {"contexts": CONTEXT, "network": NETWORK, "enable_browser_replay": True},
        }
        info = ask("POST", "sessions", doomed, json=spec)
        session, other = (
            f"sessions/{info['id']}",
            ask("POST", "sessions", owner, json=PATIENT)["id"],
        )
        ask("POST", f"{session}/workspace/fs/show", owner, json={"path": FILE})
        (shown,) = (e for e in ask("GET", f"{session}/events", owner) if e["type"] == "file.shown")
        serve = {"command": "python3 -m http.server 8000"}
        ask("POST", f"{session}/workspace/command/start", owner, json=serve)
        link = ask("POST", f"{session}/workspace/system/link", doomed, json={"port": 8000})["url"]

        def token(path, key):
            return ask("POST", f"{path}/tokens", key, json={"ttl": 3600})["token"]

        file_url = act("GetContextFileDownloadUrl", ContextId=context, FilePath=FILE)["Url"]
        replay_url = ask("POST", f"{session}/replay/link", doomed)["url"]
        grant = ask("POST", f"{server.url}/v1/auth/grant", doomed, json={"ttl_seconds": 3600})
        revoked = {
            "a revoked key": doomed,
            "its caller's token": token(session, doomed),
            "its grant": grant["access_token"],
            "its AgentBay token": act("GetSession", SessionId=info["id"])["Token"],
            "its signed file URL": query_value(file_url, "signature"),
            "its replay link": query_value(replay_url, "token"),
        }
        world = SimpleNamespace(server=server, owner=owner, info=info, context=context, link=link)
        world.names = {
            **dict.fromkeys(("session_id", "agent_id"), info["id"]),
            **dict.fromkeys(("name", "rest", "number"), "a"),
            "context": CONTEXT,
            "file_id": shown["file_id"],
            "app_id": ACME_APP,
        }
        for name, endpoint in {
            "its AgentBay token": "POST /agentbay/sessions/{session_id}/callTool",
            "its signed file URL": "GET /agentbay/file",
            "its replay link": "GET /api/v1/sessions/{session_id}/replay/watch",
        }.items():
            assert request_to(world, endpoint, revoked[name]).status_code == 200, (
                "it works until revoked"
            )
        keys("revoke", doomed.split("_")[1])
        while server.api.get("sessions", headers=bearer(doomed)).status_code != 401:
            pass
        world.credentials = revoked | {
            "no key": "",
            "a made-up key": f"{owner[:-8]}{'z' * 8}",
            "the session's caller": token(session, owner),
            "another session's caller": token(f"sessions/{other}", owner),
            "another project's key": rival,
            "the default project's key": KEY,
            "another project's Agora app": base64.b64encode(b"rival:secret").decode(),
        }
        yield world
        for key in (owner, rival, KEY):
            for each in ask("GET", "sessions", key)["sessions"]:
                server.api.delete(f"sessions/{each['id']}", headers=bearer(key))


def request_to(world, endpoint, credential, **names):
    """Asks about acme's things, with the credential in each place where a dialect has one."""
    method, path = endpoint.split(" ")
    path, _, action = path.partition("?Action=")
    scheme = "Basic" if AGORA in path else "Bearer"
    headers = {
        "Authorization": f"{scheme} {credential}",
        "X-Access-Token": credential,
        "X-Twilio-Signature": credential,
    }
    query = {"token": credential, "signature": credential, "context": world.context, "path": FILE}
    request = {"json": body_for(endpoint)} if method in ("POST", "PUT") else {}
    if action:
        form = {"Action": action, "Authorization": f"Bearer {credential}", "NetworkId": NETWORK}
        form |= {"Id": world.context, "ContextId": world.context, "Name": CONTEXT, "FilePath": FILE}
        form |= {"Args": json.dumps({"path": FILE})}
        if action != "ListContexts":
            form["SessionId"] = world.info["id"]
        request = {"data": form | ({"Name": "read_file"} if action == "CallMcpTool" else {})}
    url = world.server.url + path.format(**world.names | names)
    given = httpx2.Request(
        method, url, params=query, headers=headers if credential else {}, **request
    )
    return world.server.api.send(given)


def first_answer(world, endpoint, credential):
    """What a client that opens as its dialect should is first told. None if it is refused."""
    start = {
        "streamSid": "MZ1",
        "callSid": "CA" + "1" * 8,
        "customParameters": {"token": credential},
    }
    opening = {
        NATIVE_SOCKET: [{"type": "hello"}],
        "/v1/agent/converse": [{"type": "Settings", "agent": "default"}],
        "/agentbay/sessions/{session_id}/socket": [
            {"invocationId": "1", "target": "pty", "data": {"method": "pty.list"}}
        ],
        "/twilio/stream": [
            {"event": "start", "start": start},
            {"event": "dtmf", "dtmf": {"digit": "1"}},
            {"event": "dtmf", "dtmf": {"digit": "#"}},
        ],
    }[endpoint]
    url = world.server.url.replace("http", "ws") + endpoint.format(**world.names)
    headers = bearer(credential) | {"X-Access-Token": credential} if credential else {}
    try:
        with connect(url, additional_headers=headers, proxy=None) as ws, suppress(ConnectionClosed):
            for message in opening:
                ws.send(json.dumps(message))
            while '"Welcome"' in (answer := ws.recv(60)):
                pass
            message = json.loads(answer)
            kind = message.get("type") or message.get("data", {}).get("phase")
            return None if kind in ("rejected", "Error", "error") else answer
    except InvalidStatus as refusal:
        assert refusal.response.status_code == 401
    return None


def is_refusal(answer):
    """AgentBay's client expects a 400, or a tool's failure in a 200."""
    agentbays = ("InvalidMcpSession.NotFound", "Stayline does not support", "There is no session")
    return answer.status_code in (401, 403, 404) or any(each in answer.text for each in agentbays)


def among(patterns, endpoints):
    return {
        endpoint
        for endpoint in endpoints
        if any(fnmatchcase(endpoint, pattern) for pattern in patterns)
    }


@pytest.mark.parametrize("visitor", MAY)
def test_a_visitor_gets_only_what_is_listed(world, visitor):
    credential, endpoints = world.credentials[visitor], http_endpoints()
    guarded = [endpoint for endpoint in endpoints if endpoint not in among(OPEN, [endpoint])]
    answers = [(endpoint, request_to(world, endpoint, credential)) for endpoint in endpoints]
    answers += [
        (d, request_to(world, d, credential, app_id=RIVAL_APP)) for d in guarded if AGORA in d
    ]

    let_in, unclear = set(), {}
    for endpoint, answer in answers:
        answered = answer.is_success and not is_refusal(answer)
        if answered and endpoint in guarded:
            let_in.add(endpoint)
        elif endpoint in guarded and not is_refusal(answer):
            unclear[endpoint] = answer.text
        its_own = visitor == "the session's caller" and endpoint in among(
            ITS_OWN_CALLER, [endpoint]
        )
        ids = [world.info["id"], world.context, world.info["workspace"]["vpc_id"]]
        hidden = [] if its_own else [SECRET, *ids] if answered else [SECRET]
        assert not [each for each in hidden if each in answer.text], endpoint
    for endpoint in socket_endpoints():
        if answer := first_answer(world, endpoint, credential):
            let_in.add(endpoint)
            assert SECRET not in answer
    assert not unclear
    assert let_in == among(MAY[visitor], [*guarded, *socket_endpoints()])

    def owners(path):
        return world.server.api.get(path, headers=bearer(world.owner))

    session = f"sessions/{world.info['id']}"
    assert owners(session).json()["status"] == "running"
    for place in (f"{session}/workspace", f"contexts/{CONTEXT}"):
        assert owners(f"{place}/file?path={FILE}").text == SECRET


def test_each_entry_of_the_lists_names_an_endpoint():
    endpoints = [*http_endpoints(), *socket_endpoints()]
    listed = {*OPEN, *(pattern for patterns in MAY.values() for pattern in patterns)}
    assert not [pattern for pattern in listed if not among([pattern], endpoints)]


def test_a_link_falls_with_the_key_that_asked_for_it(world):
    api, session = world.server.api, f"sessions/{world.info['id']}"
    key = stayline(
        "keys", "create", "--project", "acme", "--data", world.server.data
    ).stdout.strip()
    eventually(lambda: api.get(session, headers=bearer(key)).is_success)

    def link(key, port):
        asked = f"{session}/workspace/system/link"
        return api.post(asked, json={"port": port}, headers=bearer(key)).json()["url"]

    endless = "import socket, time; s = socket.create_server(('', 8001)); c = s.accept()[0]; "
    endless += r"c.send(b'HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n.'); time.sleep(600)"
    serve = {"command": f"python3 -c {shlex.quote(endless)}"}
    api.post(f"{session}/workspace/command/start", json=serve, headers=bearer(key))
    view_url = api.get(session, headers=bearer(world.owner)).json()["workspace"]["resource_url"]
    with httpx2.Client(trust_env=False, timeout=60) as browser:
        for url in (world.link + FILE, world.info["workspace"]["resource_url"]):
            assert "revoked" in (answer := browser.get(url)).text and answer.status_code == 410
        eventually(lambda: browser.get(link(world.owner, 8000) + FILE).text == SECRET)
        assert browser.get(view_url).status_code not in (401, 403, 404, 410)

        request = browser.build_request("GET", link(key, 8001))
        while (answer := browser.send(request, stream=True)).status_code == 502:  # It is starting.
            answer.close()
        assert answer.status_code == 200
        stayline("keys", "revoke", key.split("_")[1], "--data", world.server.data)
        with pytest.raises((httpx2.RemoteProtocolError, httpx2.ReadError)):
            answer.read()
