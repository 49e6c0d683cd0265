"""A session's MCP endpoint, with the official client against a real server."""

import asyncio
from base64 import b64decode
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from tests.servers import KEY

CALL = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "tools/call",
    "params": {"name": "shell", "arguments": {"command": "echo hi"}},
}


@pytest.fixture(scope="module")
def session(server):
    session_id = server.create(agent=None, workspace=True)
    yield session_id
    server.api.delete(f"sessions/{session_id}")


@pytest.fixture
def connect(server, session):
    @asynccontextmanager
    async def connect(mode="auto"):
        url = server.api.get(f"sessions/{session}").json()["workspace"]["mcp_url"]
        headers = {"Authorization": f"Bearer {KEY}"}
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode) as client,
        ):
            yield client

    return connect


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_tools_are_listed_and_called(connect, mode):
    async with connect(mode) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert {"shell", "run_code", "read_file", "git_clone"} <= tools.keys()
        assert tools["run_code"].input_schema["required"] == ["code"]
        assert all(tool.description for tool in tools.values())

        calls = (client.call_tool("shell", {"command": f"echo {n}"}) for n in range(4))
        for n, result in enumerate(await asyncio.gather(*calls)):
            assert (result.content[0].text, result.is_error) == (str(n), False)
            assert result.structured_content["stdout"] == f"{n}\n"

        failed = await client.call_tool("shell", {"command": "exit 3"})
        assert failed.is_error and failed.structured_content["exit_code"] == 3
        mistaken = await client.call_tool("shell", {"comand": "true"})
        assert mistaken.is_error and "Did you mean 'command'" in mistaken.content[0].text
        with pytest.raises(MCPError, match="Did you mean 'shell'"):
            await client.call_tool("shel")


async def test_files_come_as_images_and_resources(connect):
    async with connect() as client:
        write = r"printf '\211PNG' > a.png; printf 'é,b' > 'a b.csv'; printf '\377\0' > a.zip"
        await client.call_tool("shell", {"command": write})
        image, text, binary = [
            (await client.call_tool("show_file", {"path": name})).content[1]
            for name in ("a.png", "a b.csv", "a.zip")
        ]
    assert (image.type, image.mime_type) == ("image", "image/png")
    assert b64decode(image.data) == b"\x89PNG"
    assert (text.resource.text, text.resource.uri) == ("é,b", "workspace:///a%20b.csv")
    assert b64decode(binary.resource.blob) == b"\xff\0"


async def test_a_paused_workspace_says_so(server, session, connect):
    async with connect() as client:
        server.api.post(f"sessions/{session}/commands", json={"type": "pause"}).raise_for_status()
        refused = await client.call_tool("shell", {"command": "true"})
        assert refused.is_error and "Resume it first" in refused.content[0].text
        server.api.post(f"sessions/{session}/commands", json={"type": "resume"}).raise_for_status()
        assert not (await client.call_tool("shell", {"command": "true"})).is_error


def test_a_call_needs_no_earlier_request(server, session):
    answer = server.api.post(f"sessions/{session}/mcp", json=CALL)
    assert answer.json()["result"]["content"][0]["text"] == "hi"
    assert "mcp-session-id" not in answer.headers
    assert server.api.get(f"sessions/{session}/mcp").status_code == 405
    headers = {"Content-Type": "application/json"}
    broken = server.api.post(f"sessions/{session}/mcp", content="{", headers=headers)
    assert broken.json()["error"]["code"] == -32700


def test_who_is_refused(server, session):
    def status(session_id, credential):
        headers = {"Authorization": f"Bearer {credential}"}
        return server.api.post(f"sessions/{session_id}/mcp", json=CALL, headers=headers).status_code

    assert status(session, "wrong") == 401
    assert status(session, server.token(session)) == 403
    assert status("ses_absent", KEY) == 404
    assert status(server.create(), KEY) == 400
