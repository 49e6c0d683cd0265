"""`llm.tools` and `llm.mcp_servers`."""

import pytest
from agora_agent import Agent, OpenAI

from stayline.testing import SimulatedCaller
from tests.agora.projects import place, unique
from tests.tools.backends import closed_port


def tool(url, **server):
    return {
        "type": "function",
        "function": {"name": "find", "parameters": {"type": "object", "properties": {}}},
        "server": {"method": "POST", "url": url, **server},
    }


def join(rest, **llm):
    properties = {"channel": "tools", "advanced_features": {"enable_tools": True}, "llm": llm}
    body = {"name": unique("name"), "pipeline_id": "clerk", "properties": properties}
    return rest.post("join", json=body)


async def ask(server, agent_id, text):
    async with SimulatedCaller(server.url, agent_id, server.token(agent_id)) as caller:
        response = server.api.post(
            f"sessions/{agent_id}/commands", json={"type": "think", "text": text}
        )
        assert response.is_success, response.text
        await caller.next("turn.ended")
    return server.history(agent_id)[-1][1]


async def test_a_rest_tool(server, rest, web):
    find = tool(
        web.url + "/orders/{{args.id}}",
        headers={"X-Key": "secret-key", "X-Call": "{{tool_call_id}}"},
        body={"order": {"id": "{{args.id}}", "for": "{{template_variables.who}}"}},
        timeout_ms=2_500,
    )
    joined = join(rest, tools=[find], template_variables={"who": "Ada"}).json()
    assert joined["ignored"] == []
    assert await ask(server, joined["agent_id"], "find it") == "You said: done"
    seen = web.seen[-1]
    assert (seen.target, seen.body) == ("/orders/7", {"order": {"id": 7, "for": "Ada"}})
    assert seen.headers["x-call"] == seen.headers["idempotency-key"]
    kept = server.api.get(f"sessions/{joined['agent_id']}")
    assert kept.json()["agent"]["tools"][0]["timeout"] == 2.5 and "secret-" not in kept.text


async def test_an_mcp_server(server, rest, shop):
    joined = join(rest, mcp_servers=[{"name": "shop", "endpoint": f"{shop}/mcp"}]).json()
    assert await ask(server, joined["agent_id"], "the total") == "You said: sum 3"


async def test_the_official_clients_tools_reach_the_model(server, client, vendor, web, shop):
    llm = OpenAI(
        model="gpt-4o-mini",
        tools=[tool(web.url)],
        mcp_servers=[{"name": "shop", "endpoint": f"{shop}/mcp", "allowed_tools": ["add"]}],
    )
    agent = Agent(client=client, pipeline_id="support").with_llm(llm).with_tools()
    session = agent.create_session(**place())
    session.start()
    assert session.get_info().ignored == []
    await ask(server, session.id, "Hello")
    body = [request.body for request in vendor.requests if request.role == "think"][-1]
    assert [each["function"]["name"] for each in body["tools"]] == ["find", "add"]
    session.stop()


@pytest.mark.parametrize(
    ("change", "status", "detail"),
    [
        ({"method": "GET", "body": {"a": 1}}, 400, "GET has no body"),
        ({"method": None}, 400, "llm.tools[0].server.method"),
        ({"timeout_ms": 0}, 400, "llm.tools[0]: timeout"),
        ({"headers": {"a": "{{secret-x}}"}}, 400, "unknown placeholder"),
        ({}, 403, "[outbound] allow"),
    ],
)
def test_refusals(rest, web, change, status, detail):
    with closed_port() as not_allowed:
        response = join(rest, tools=[tool(web.url if change else not_allowed, **change)])
    assert response.status_code == status and detail in response.json()["detail"]
    assert "secret-" not in response.text
