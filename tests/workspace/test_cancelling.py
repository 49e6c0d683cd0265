"""What its user has given up on does not go on in the workspace."""

import asyncio
import signal
import subprocess
import sys

import httpx2
import pytest

from stayline import Stayline
from stayline.testing import ScriptedThink
from tests.programs import need
from tests.servers import KEY
from tests.workspace.waiting import eventually

# It has a child that shuts its ears, and would go on to its next step if only `sleep` were killed.
STUBBORN = "(trap '' TERM; touch began; exec sleep 91) & sleep 91; touch next"
CELL = "import time; open('began', 'w').close(); time.sleep(91)"


@pytest.fixture(params=["client", "remote"])
async def box(request):
    async with request.getfixturevalue(request.param).create_async_session(workspace=True) as box:
        yield box


async def until(box, command):
    done = await box.command.run(f"until {command}; do sleep .02; done", timeout=20)
    assert done.success, command


async def cancel(box, call):
    running = asyncio.ensure_future(call)
    await until(box, "[ -e began ]")
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running


async def assert_ended(box):
    await until(box, "! pgrep -x -f 'sleep 91'")
    assert not await box.fs.exists("next")


async def test_a_command(box):
    other = await box.command.start("sleep 92")
    for call in (
        box.command.run(STUBBORN),
        box.command.run(STUBBORN, on_stdout=print),
        box.call_mcp_tool("shell", {"command": STUBBORN}),
    ):
        await cancel(box, call)
        await assert_ended(box)
        await box.fs.delete("began")
    assert (await other.read()).exit_code is None


async def test_however_early_it_is_cancelled(box):
    for delay_ms in range(24):
        streams = {"on_stdout": print} if delay_ms % 2 else {}
        running = asyncio.create_task(box.command.run("sleep 91", **streams))
        await asyncio.sleep(delay_ms / 2000)
        running.cancel()
        await asyncio.wait([running])
    await assert_ended(box)


async def test_a_command_that_is_cancelled_in_a_pause(box):
    running = asyncio.create_task(box.command.run(STUBBORN))
    await until(box, "[ -e began ]")
    await box.pause()
    running.cancel()
    await asyncio.wait([running])
    await box.resume()
    await assert_ended(box)


async def test_a_cell_that_a_tool_runs(box):
    await cancel(box, box.call_mcp_tool("run_code", {"code": CELL}))
    assert (await asyncio.wait_for(box.code.run("time.__name__"), 30)).text == "'time'"


async def test_git_which_leaves_no_lock(box):
    need("git")
    await box.git.init()
    await box.git.set_config(".", "filter.slow.clean", "touch began; sleep 91")
    await box.fs.write(".gitattributes", "a.txt filter=slow")
    await box.fs.write("a.txt", "a")
    await cancel(box, box.git.add(".", "a.txt"))
    await assert_ended(box)
    await until(box, "[ ! -e .git/index.lock ]")


async def test_a_task_and_its_call(client):
    think = ScriptedThink({"begin": {"tool": "shell", "arguments": {"command": STUBBORN}}})
    async with client.create_async_session(workspace=True) as box:
        await cancel(box, box.tasks.run("Begin", llm=think))
        await assert_ended(box)
        assert [task.status for task in await box.tasks.list()] == ["cancelled"]


@pytest.mark.parametrize("api", ["native", "mcp", "agentbay"])
async def test_a_client_that_hangs_up(server, remote, api):
    async with remote.create_async_session(workspace=True) as box:
        at, arguments = f"/api/v1/sessions/{box.id}", {"command": STUBBORN}
        call = {"method": "tools/call", "params": {"name": "shell", "arguments": arguments}}
        action = {"Action": "CallMcpTool", "SessionId": box.id, "Name": "shell"}
        action |= {"Authorization": f"Bearer {KEY}", "Args": f'{{"command": "{STUBBORN}"}}'}
        path, body = {
            "native": (f"{at}/workspace/command/run", {"json": arguments}),
            "mcp": (f"{at}/mcp", {"json": {"jsonrpc": "2.0", "id": 1, **call}}),
            "agentbay": ("/", {"data": action}),
        }[api]
        headers = {"Authorization": f"Bearer {KEY}", "Accept": "application/json"}
        async with httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http:
            await cancel(box, http.post(server.url + path, **body))
        await assert_ended(box)
    assert "Traceback" not in server.log


def test_ctrl_c_in_sync_code(server):
    with Stayline(server.url, KEY) as client, client.create_session(workspace=True) as box:
        script = (
            "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
            f"from stayline import Stayline\nclient = Stayline({server.url!r}, {KEY!r})\n"
            f"client.sessions.attach({box.id!r}).command.run({STUBBORN!r})"
        )
        with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as user:
            eventually(lambda: box.fs.exists("began") or user.poll() is not None)
            user.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in user.communicate()[1]
        eventually(lambda: not box.command.run("pgrep -x -f 'sleep 91'").success, timeout=20)
