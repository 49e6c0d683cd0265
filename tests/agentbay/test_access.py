"""What each credential opens, and where it must not show."""

import json

import httpx2
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from stayline import Stayline
from tests.servers import KEY


def act(server, action, key=KEY, **fields):
    query = {"Action": action, "Authorization": f"Bearer {key}"}
    return httpx2.post(server.url, params=query, data=fields, trust_env=False, timeout=60)


def test_a_token_opens_its_own_session_and_nothing_more(server):
    mine, other = (act(server, "CreateMcpSession").json()["Data"] for _ in range(2))
    token = mine["Token"]

    def call(session):
        url, headers = f"{session['LinkUrl']}/callTool", {"X-Access-Token": token}
        return server.api.post(url, json={"tool": "get_env"}, headers=headers).status_code

    assert (call(mine), call(other)) == (200, 401)
    with pytest.raises(InvalidStatus, match="401"):
        connect(other["WsUrl"], additional_headers={"X-Access-Token": token}, proxy=None)
    assert act(server, "ListSession", token).status_code == 401
    assert (
        server.api.get("sessions", headers={"Authorization": f"Bearer {token}"}).status_code == 401
    )
    assert act(server, "ListSession", server.token(mine["SessionId"])).status_code == 403


@pytest.mark.parametrize("key", [KEY, "a-wrong-key"])
@pytest.mark.parametrize("action", ["SyncContext", "CreateMcpSession", "NoSuchAction"])
def test_a_refusal_quotes_and_logs_no_query(server, action, key):
    response = act(server, action, key, SessionId="ses_none", Labels="{")
    assert 400 <= response.status_code < 500 and response.json()["Message"]
    assert key not in response.text + server.log


def test_a_scheme_in_the_host_does_not_pass_a_foreign_name(server):
    response = server.api.post(server.url, headers={"Host": "http://other.example"})
    assert response.status_code == 403


@pytest.mark.parametrize("image", [{}, {"ImageId": "linux_latest"}])
def test_a_listing_pages_and_counts(server, image):
    labels = {"Labels": f'{{"listed": "{len(image)}"}}'}
    made = [act(server, "CreateMcpSession", **labels).json()["Data"]["SessionId"] for _ in range(3)]
    first = act(server, "ListSession", MaxResults=2, **labels, **image).json()
    rest = act(server, "ListSession", NextToken=first["NextToken"], **labels, **image).json()
    assert [each["SessionId"] for each in first["Data"] + rest["Data"]] == made[::-1]
    assert (first["TotalCount"], rest["TotalCount"], rest["NextToken"]) == (3, 3, "")
    for session_id in made:
        act(server, "ReleaseMcpSession", SessionId=session_id)


@pytest.mark.parametrize("replay", ["True", "False"])
def test_a_session_is_kept_until_its_files_are_synced(server, replay):
    context = act(server, "GetContext", Name=f"kept-{replay}", AllowCreate="True").json()["Data"]
    bound = json.dumps([{"ContextId": context["Id"], "Path": "/tmp/data"}])
    made = act(server, "CreateMcpSession", PersistenceDataList=bound, EnableRecord=replay)
    session_id = made.json()["Data"]["SessionId"]
    with Stayline(server.url, KEY) as client:
        box = client.sessions.attach(session_id)
        box.command.run("echo kept > /tmp/data/a; chmod 0 /tmp/data/a")
        refusal = act(server, "ReleaseMcpSession", SessionId=session_id).json()["Message"]
        assert "cannot be read" in refusal
        assert replay == "True" or f"DELETE /api/v1/sessions/{session_id}" in refusal
        box.command.run("chmod 644 /tmp/data/a")
        box.pause()
        assert act(server, "ReleaseMcpSession", SessionId=session_id).json()["Success"]
        assert client.contexts.read(f"kept-{replay}", "tmp/data/a") == "kept\n"
