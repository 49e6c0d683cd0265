"""What a token that is signed with the certificate reaches."""

import pytest
from agora_agent import Agent
from agora_agent.agentkit.token import generate_convo_ai_token, generate_rtc_token

from tests.agora.projects import APP, CERTIFICATE, aimed_at, place, unique

CALLS = [
    ("GET", "", None),
    ("GET", "/history", None),
    ("GET", "/turns", None),
    ("POST", "/speak", {"text": "Hi."}),
    ("POST", "/think", {"text": "Hi."}),
    ("POST", "/interrupt", None),
    ("POST", "/update", {"properties": {}}),
    ("POST", "/leave", None),
]


def signed(channel, uid, generate=generate_convo_ai_token):
    token = generate(APP, CERTIFICATE, channel, uid)
    return {"headers": {"Authorization": f"agora token={token}"}, "auth": None}


def started(client, **where):
    return Agent(client=client, pipeline_id="support").create_session(**where).start()


def join(rest, credential, channel, name):
    body = {"name": name, "pipeline_id": "support", "properties": {"channel": channel}}
    return rest.post("join", json=body, **credential)


@pytest.mark.parametrize(
    ("own_channel", "uid", "generate", "users", "detail"),
    [
        (False, 1, generate_convo_ai_token, ["100"], "for the channel 'elsewhere'"),
        (False, 100, generate_rtc_token, ["100"], "an end user's"),
        (True, 1, generate_rtc_token, ["100"], "an end user's"),
        (True, 100, generate_convo_ai_token, ["100"], "a user of the channel"),
        (True, 7, generate_convo_ai_token, ["*"], "a user of the channel"),
    ],
)
def test_only_the_agents_own_token_reaches_it(
    client, rest, own_channel, uid, generate, users, detail
):
    agent_id = started(client, **(where := place(remote_uids=users)))
    other = signed(where["channel"] if own_channel else "elsewhere", uid, generate)
    for method, path, body in CALLS:
        refused = rest.request(method, f"agents/{agent_id}{path}", json=body, **other)
        assert (refused.status_code, refused.json().get("reason")) == (403, "InvalidPermission")
        assert detail in refused.json()["detail"]
    own = signed(where["channel"], 1)
    for method, path, body in CALLS:
        assert rest.request(method, f"agents/{agent_id}{path}", json=body, **own).is_success


def test_a_token_lists_and_joins_only_its_own_channel(client, rest):
    ours, theirs = place(), place()
    our_id, their_id = started(client, **ours), started(client, **theirs)
    token = signed(ours["channel"], 1)

    listed = rest.get("agents", **token).json()
    assert [each["agent_id"] for each in listed["data"]["list"]] == [our_id]
    assert listed["meta"]["total"] == 1
    assert their_id not in rest.get("agents", params={"channel": theirs["channel"]}, **token).text
    assert join(rest, token, theirs["channel"], unique("name")).status_code == 403
    assert join(rest, token, ours["channel"], unique("name")).is_success


def test_the_clients_token_for_stopping_does_only_that(client, rest):
    agent_id = started(client, **place())
    assert rest.get(f"agents/{agent_id}/history", **signed("stop", 0)).status_code == 403
    assert agent_id not in rest.get("agents", **signed("stop", 0)).text
    for in_a_channel_named_stop in (signed("stop", 100), signed("stop", 0, generate_rtc_token)):
        assert rest.post(f"agents/{agent_id}/leave", **in_a_channel_named_stop).status_code == 403
    client.stop_agent(agent_id)
    assert rest.get(f"agents/{agent_id}").json()["status"] == "STOPPED"


def test_a_client_that_is_given_its_token_runs_a_session(server):
    where = place()
    token = generate_convo_ai_token(APP, CERTIFICATE, where["channel"], 1)
    client = aimed_at(server, auth_token=token)
    session = Agent(client=client, pipeline_id="support").create_session(**where)
    agent_id = session.start()
    assert [each.agent_id for each in client.agents.list(APP).items] == [agent_id]
    session.stop()
    assert client.agents.get(APP, agent_id).status == "STOPPED"
