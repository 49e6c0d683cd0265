"""A voice agent with a workspace."""

import pytest

from stayline import Agent, InvalidRequest, NotFound, ToolContext, Workspace, tool
from stayline.events import IncomingCall
from stayline.testing import ScriptedListen, ScriptedSpeak, ScriptedThink, SimulatedCaller


async def test_a_spoken_request_runs_a_command_and_its_result_is_said(client):
    think = ScriptedThink(
        {
            "six times": {"tool": "shell", "arguments": {"command": "echo $((6*7)) | tee a.txt"}},
            "42": ["It is {last}.", {"tool": "show_file", "arguments": {"path": "a.txt"}}],
            "shown": "It is on your screen.",
        }
    )
    listen, speak = ScriptedListen(["What is six times seven?"]), ScriptedSpeak(word_ms=30)
    agent = Agent(client, stt=listen, llm=think, tts=speak)
    async with (
        agent.create_async_session(workspace=True) as session,
        SimulatedCaller(session) as caller,
    ):
        await caller.say()
        assert (await caller.next("turn.ended")).text == "It is 42. It is on your screen."
        shown = await caller.next("file.shown")
    assert (shown.name, shown.media_type) == ("a.txt", "text/plain")
    assert await session.get_shown_file(shown.file_id) == b"42\n"
    with pytest.raises(NotFound):
        await session.get_shown_file("../uid")


def test_the_agent_gets_only_the_chosen_tools_and_bounded_text(client):
    @tool
    def note(text: str, ctx: ToolContext) -> str:
        return ctx.workspace.fs.write("note.txt", text).path

    think = ScriptedThink(
        {
            "flood": {"tool": "shell", "arguments": {"command": "seq 100000"}},
            "save": {"tool": "write_file", "arguments": {"path": "a", "content": ""}},
            "remember": {"tool": "note", "arguments": {"text": "milk"}},
        },
        default="Done.",
    )
    agent = Agent(client, llm=think, text_only=True, tools=[note])
    with agent.create_session(workspace=Workspace(tools=["shell", "env"])) as session:
        for request in ("flood", "save", "remember"):
            session.think(request).wait()
        assert {t.name for t in think.prompts[0].tools} == {"note", "shell", "get_env", "set_env"}
        flood, write, _ = [m for m in session.get_history() if m.role == "tool"]
        assert len(flood.content) < 8_100 and flood.content.endswith("100000")
        assert "no tool named 'write_file'" in write.content
        assert session.fs.read("note.txt") == "milk"
        session.pause()
        session.resume()
        assert session.think("Hello").wait().text == "Done."
    with pytest.raises(InvalidRequest, match="Did you mean 'shell'"):
        agent.create_session(workspace=Workspace(tools=["shel"])).start()


def test_the_services_are_tools(either_box):
    box = either_box
    tools = {each.name: each for each in box.list_mcp_tools()}
    assert tools["shell"].input_schema["required"] == ["command"]
    assert all(each.description for each in tools.values())
    assert [box.get_mcp_server_for_tool(name) for name in ("read_file", "nope")] == ["fs", ""]
    failed = box.call_mcp_tool("shell", {"command": "echo oops >&2; exit 2"})
    assert (failed.is_error, failed.text) == (True, "oops\nExit code 2.")
    assert failed.data["exit_code"] == 2
    assert "path: is required" in box.call_mcp_tool("read_file").text
    with pytest.raises(NotFound, match="Did you mean 'shell'"):
        box.call_mcp_tool("shel")


async def test_an_agents_own_workspace_outlasts_a_hook_and_a_second_run(client):
    class CallHooks:
        def register_hooks(self, registry):
            registry.add_callback(IncomingCall, lambda call: call.labels.update(seen="yes"))

    async def count():
        yield "count"

    think = ScriptedThink(
        {"count": {"tool": "shell", "arguments": {"command": "echo >> n; wc -l < n"}}}, "{last}"
    )
    agent = Agent(client, llm=think, workspace=True, hooks=[CallHooks()])
    await agent.run([count()], text_only=True)
    await agent.run([count()], session_id=agent.session_id, text_only=True)
    assert [m["content"].strip() for m in agent.messages if m["role"] == "tool"] == ["1", "2"]
