"""What no one may write, and what only the operator may. Nothing here connects."""

import pytest

from stayline.net.outbound import Outbound
from stayline.protocol.base import dotted
from stayline.protocol.errors import Forbidden
from stayline.protocol.specs import AgentSpec
from stayline.tools.rules import check_offered, mistakes

URL = "http://127.0.0.1:9/orders"


def with_tool(**http):
    return AgentSpec(tools=[{"name": "t", "http": {"url": URL, **http}}])


def with_server(**server):
    return AgentSpec(mcp_servers=[{"name": "s", **server}])


@pytest.mark.parametrize(
    ("agent", "where", "what"),
    [
        (with_tool(url="/orders"), "http.url", "whole"),
        (with_tool(url="ws://127.0.0.1:9"), "http.url", "whole"),
        (with_tool(url="http://127.0.0.1:99999"), "http.url", "port"),
        (with_tool(url="http://me:secret@127.0.0.1:9"), "http.url", "password"),
        (with_tool(url="{{args.url}}"), "http.url", "host"),
        (with_tool(url="http://127.0.0.1{{args.path}}"), "http.url", "host"),
        (with_tool(url="http://127.0.0.1:{{variables.port}}/"), "http.url", "host"),
        (with_tool(url=URL + "/{{id}}"), "http.url", "{{args.NAME}}"),
        (with_tool(body={"a": ["{{env.secret}}"]}), "http.body", "unknown placeholder"),
        (with_tool(method="GET", body={}), "http.body", "GET"),
        (with_tool(headers={"Host": "secret"}), "headers.host", "set by the server"),
        (with_tool(headers={"a": "secret\nb: c"}), "headers.a", "line break"),
        (with_server(url=URL + "/{{args.x}}"), "mcp_servers[0].url", "unknown placeholder"),
    ],
)
def test_mistakes(agent, where, what):
    ((path, message),) = mistakes(agent)
    assert dotted(path).endswith(where) and what in message and "secret" not in message


def test_every_placeholder_is_accepted():
    url = URL + "/{{args.id}}?user={{ variables.user }}"
    assert not list(mistakes(with_tool(url=url, headers={"x-id": "{{call_id}}"})))


def test_a_client_needs_an_allowed_address_or_the_operators_very_tool():
    for make in (with_tool, with_server):
        agent = make(url=URL, headers={"key": "one"})
        check_offered(agent, [], Outbound(["127.0.0.1:9"]))
        check_offered(agent, [make(url=URL, headers={"key": "one"})], Outbound())
        with pytest.raises(Forbidden, match="outbound"):
            check_offered(agent, [make(url=URL, headers={"key": "two"})], Outbound())


def test_a_command_comes_only_from_the_operator():
    offered = [with_server(command=["shop"])]
    check_offered(with_server(command=["shop"]), offered, Outbound())
    for changed in ({"command": ["shop", "-v"]}, {"command": ["shop"], "env": {"A": "b"}}):
        with pytest.raises(Forbidden, match="only the operator"):
            check_offered(with_server(**changed), offered, Outbound(["127.0.0.1"]))
