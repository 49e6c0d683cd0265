"""MCP servers made with the official package, over both transports."""

import asyncio
import os
import sys

import pytest

from stayline.tools import mcp_server
from tests.tools.backends import MCP_COMMAND


def assert_gone(pid):
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid), 0)


async def check_the_shop(box):
    add = next(tool for tool in box.found if tool.name == "add")
    assert (add.executor, add.description) == ("worker", "Adds two numbers.")
    assert add.parameters["required"] == ["a", "b"]
    assert await box.run("add", {"a": 1, "b": 2}, "call-1") == ("ok", "sum 3")
    assert await box.run("orders_find", {}, "call-2") == ("ok", "call-2")
    outcome, text = await box.run("refuse", {}, "call-3")
    assert outcome == "error" and "out of stock" in text
    together = await asyncio.gather(box.run("meet", {}, "call-4"), box.run("meet", {}, "call-5"))
    assert together == [("ok", "met")] * 2
    assert box.warnings == []


@pytest.mark.parametrize("path", ["mcp", "older"])
async def test_over_http(toolbox, shop, path):
    headers = {"authorization": "Bearer {{variables.key}}"}
    server = {"name": "shop", "url": f"{shop}/{path}", "headers": headers}
    box = await toolbox({"key": "secret-token"}, mcp_servers=[server])
    await check_the_shop(box)
    assert (await box.run("credentials", {}, "call-6"))[1].startswith("Bearer [hidden]")
    assert (await box.run("large", {}, "call-7"))[0] == "unknown"
    assert await box.run("add", {"a": 1, "b": 1}, "call-8") == ("ok", "sum 2")


async def test_a_forgotten_session_is_opened_again(toolbox, shop):
    box = await toolbox(mcp_servers=[{"name": "shop", "url": f"{shop}/older"}])
    assert (await box.run("forget", {}, "call-1"))[1] != "0"
    assert await box.run("add", {"a": 1, "b": 1}, "call-2") == ("ok", "sum 2")


async def test_over_stdio_through_a_crash(toolbox, monkeypatch):
    monkeypatch.setenv("STAYLINE_SECRET", "not-for-children")
    monkeypatch.setattr(mcp_server, "CONNECT_S", 60)
    server = {"name": "shop", "command": MCP_COMMAND, "env": {"SHOP_KEY": "secret-key"}}
    box = await toolbox(mcp_servers=[server])
    await check_the_shop(box)
    assert await box.run("credentials", {}, "call-6") == ("ok", "[hidden] None")
    _, first = await box.run("pid", {}, "call-7")
    assert await box.run("complain", {}, "call-7a") == ("error", "session_id is required")
    assert await box.run("pid", {}, "call-7b") == ("ok", first)
    assert (await box.run("crash", {}, "call-8"))[0] == "unknown"
    outcome, second = await box.run("pid", {}, "call-9")
    assert outcome == "ok" and second != first
    await box.close()
    assert_gone(first)
    assert_gone(second)


async def test_what_cannot_be_offered_is_warned_about(toolbox, shop, web, nowhere, tmp_path):
    box = await toolbox(
        tools=[{"name": "refuse"}],
        mcp_servers=[
            {"name": "shop", "url": f"{shop}/mcp", "allowed_tools": ["add", "refuse", "typo"]},
            {"name": "twin", "url": f"{shop}/mcp", "allowed_tools": ["add"]},
            {"name": "down", "url": nowhere},
            {"name": "moved", "url": f"{web.url}/?status=307&to=/new"},
            {"name": "absent", "command": [str(tmp_path / "absent")]},
        ],
    )
    assert [tool.name for tool in box.found] == ["add"]
    assert box.runs("add") and not box.runs("refuse") and not box.runs("pid")
    assert sorted((code, message.split("'")[1]) for code, message in box.warnings) == [
        ("mcp_tools_left_out", "shop"),
        ("mcp_tools_left_out", "twin"),
        ("mcp_tools_missing", "shop"),
        ("mcp_unavailable", "absent"),
        ("mcp_unavailable", "down"),
        ("mcp_unavailable", "moved"),
    ]
    assert any("its program was not found" in message for _, message in box.warnings)
    assert "/new" not in [seen.target for seen in web.seen]


@pytest.mark.parametrize(
    ("status", "fix"),
    [(401, "key in `headers`"), (403, "allowed"), (404, "/mcp"), (405, "SSE"), (502, "own log")],
)
async def test_a_refusal_gives_its_status_and_the_fix(toolbox, web, status, fix):
    box = await toolbox(mcp_servers=[{"name": "shop", "url": f"{web.url}/?status={status}"}])
    [(_, message)] = box.warnings
    assert f"HTTP {status}" in message and fix in message


async def test_a_key_that_ends_in_mid_session_is_named_in_that_call_alone(toolbox, shop):
    box = await toolbox(mcp_servers=[{"name": "shop", "url": f"{shop}/mcp"}])
    await box.run("revoke", {}, "call-1")
    outcome, text = await box.run("add", {"a": 1, "b": 1}, "call-2")
    assert outcome == "error" and "HTTP 401 Unauthorized" in text and "`headers`" in text
    assert await box.run("add", {"a": 1, "b": 1}, "call-3") == ("ok", "sum 2")


async def test_a_silent_server_is_given_up_on(toolbox, web, monkeypatch):
    monkeypatch.setattr(mcp_server, "CONNECT_S", 0.2)
    box = await toolbox(
        mcp_servers=[
            {"name": "mute", "command": [sys.executable, "-c", "import sys; sys.stdin.read()"]},
            {"name": "slow", "url": f"{web.url}/hold"},
        ]
    )
    assert ["did not answer" in message for _, message in box.warnings] == [True, True]
