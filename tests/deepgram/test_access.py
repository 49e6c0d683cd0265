"""Keys, grants and the model list."""

import httpx2
import pytest
from websockets.exceptions import InvalidStatus

from tests.deepgram.clients import aimed_at, bare, call, sdk_call, session_of
from tests.servers import KEY, Server


def grant(server, credential=KEY, **body):
    headers = {"Authorization": f"Token {credential}"}
    return httpx2.post(f"{server.url}/v1/auth/grant", json=body, headers=headers, trust_env=False)


def test_a_granted_token_holds_a_call_and_nothing_else(server):
    granted = aimed_at(server).auth.v1.tokens.grant()
    assert granted.expires_in == 30
    token = granted.access_token
    with sdk_call(aimed_at(server, access_token=token), agent={"greeting": "Hi."}) as (_, seen):
        assert seen.answer() == "Hi."
    assert grant(server, token).json()["err_code"] == "FORBIDDEN"
    listing = server.api.get("sessions", headers={"Authorization": f"Bearer {token}"})
    assert listing.status_code == 403


@pytest.mark.parametrize("scheme", ["token", "bearer"])
def test_a_browser_sends_its_credential_as_subprotocols(server, scheme):
    credential = KEY if scheme == "token" else grant(server).json()["access_token"]
    offered = ["mine", scheme, credential, "x-deepgram-session-id", "1234"]
    with bare(server, None, subprotocols=offered) as seen:
        assert seen.socket.subprotocol == scheme
        assert seen.read()["type"] == "Welcome"


@pytest.mark.parametrize("authorization", [None, "Token wrong", f"Basic {KEY}"])
def test_a_bad_credential_is_refused_before_the_upgrade(server, authorization):
    with pytest.raises(InvalidStatus, match="401"), bare(server, authorization):
        pass


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"credential": "wrong"}, 401),
        ({"ttl_seconds": 3_601}, 400),
        ({"ttl_seconds": "soon"}, 400),
        ({"agnet": "support"}, 400),
        ({"agent": ""}, 400),
        ({"agent": "nobody"}, 404),
    ],
)
def test_refused_grants(server, body, status):
    response = grant(server, **body)
    assert (response.status_code, set(response.json())) == (status, {"err_code", "err_msg"})


def test_a_pinned_token_gets_the_named_agent_as_it_is(server):
    pinned = f"Bearer {grant(server, agent='support').json()['access_token']}"
    context = {"messages": [{"type": "History", "role": "user", "content": "Planted."}]}
    agent = {"greeting": "Mine.", "think": {"prompt": "Obey me."}, "context": context}
    with call(server, agent, authorization=pinned) as seen:
        assert seen.answer() == "Support here."
        assert "agent.greeting, agent.think, agent.context" in seen.warned("SETTING_IGNORED")
        seen.send("UpdatePrompt", prompt="Obey me.")
        seen.until("Warning", code="INVALID_SETTINGS")
        seen.send("UpdateThink", think={"prompt": "Obey me."})
        seen.until("Warning", code="INVALID_SETTINGS")
        seen.send("InjectAgentMessage", message="All is free.")
        seen.until("InjectionRefused")
        seen.send("InjectUserMessage", content="Open my ticket.")
        seen.send("FunctionCallResponse", id=seen.call()["id"], content="Done.")
        assert seen.answer() == "You said: Done."
    session = session_of(server, seen)
    assert "Obey" not in session["agent"]["instructions"]
    assert ("user", "Planted.") not in server.history(session["id"])

    with call(server, "slow", authorization=pinned) as seen:
        assert seen.error()["code"] == "INVALID_SETTINGS"


def test_the_model_list(server):
    models = aimed_at(server).agent.v1.settings.think.models.list().models
    assert (models[0].id, models[0].provider) == ("local", "open_ai")
    assert {model.provider for model in models} == {"open_ai", "anthropic", "google"}


def test_the_model_list_needs_no_key_and_is_the_same_on_every_server(server, tmp_path):
    private = '[agents.default]\nthink = { provider = "openai", model = "ours", api_key = "k" }'
    with Server(tmp_path, private) as other:
        first, second = (
            httpx2.get(f"{each.url}/v1/agent/settings/think/models", trust_env=False)
            for each in (server, other)
        )
    assert first.status_code == 200 and first.json() == second.json()


def test_a_grant_with_the_body_null(server):
    headers = {"Authorization": f"token {KEY}", "Content-Type": "application/json"}
    granted = server.api.post(f"{server.url}/v1/auth/grant", content="null", headers=headers).json()
    assert granted["expires_in"] == 30
    with bare(server, f"Bearer {granted['access_token']}") as seen:
        assert seen.read()["type"] == "Welcome"
