import asyncio

import pytest

from stayline.protocol import commands
from stayline.protocol.errors import Forbidden, NotFound, WrongState
from stayline.protocol.principal import Principal
from stayline.testing import ScriptedRealtime, ScriptedThink

SCRIPT = {
    "waiting for a person": "I have asked.",
    "Result of": "News: {last}",
    "please": {"tool": "refund", "arguments": {"cents": 500}},
}
TOOLS = [{"name": "refund", "executor": "caller"}]


async def ask(rig, caller):
    await caller.type("please")
    assert (await caller.next("turn.ended")).text == "I have asked."
    (waiting,) = (await rig.channel.info(rig.id)).approvals
    assert (waiting.name, waiting.arguments) == ("refund", '{"cents": 500}')
    return waiting.call_id


@pytest.mark.parametrize("kind", ["think", "model"])
async def test_a_call_waits_through_talk_and_a_restart_and_then_runs_once(rig, kind):
    runs = []
    options = {"tools": {"refund": lambda cents: runs.append(cents) or "sent"}, "audio": None}
    stage = {kind: ScriptedThink(SCRIPT) if kind == "think" else ScriptedRealtime(replies=SCRIPT)}
    await rig.start(**stage, tools=TOOLS, require_approval=["refund"], session={"idle_timeout": 5})
    async with rig.caller(**options) as caller:
        call_id = await ask(rig, caller)
        await caller.type("Hello")
        assert (await caller.next("turn.ended")).text == "You said: Hello"
        await rig.do(commands.ToolResult(call_id=call_id, result="forged"))
        with pytest.raises(Forbidden):
            who = Principal("caller", session_id=rig.id)
            await rig.engine.execute(who, rig.id, commands.Approve(call_id=call_id))
    await asyncio.sleep(600)
    rig.new_engine()
    async with rig.caller(**options) as caller:
        assert not runs
        await rig.do(approval := commands.Approve(call_id=call_id))
        await rig.do(approval)
        assert "sent" in (await caller.next("turn.ended")).text
        with pytest.raises(WrongState):
            await rig.do(commands.Approve(call_id=call_id))
        with pytest.raises(NotFound):
            await rig.do(commands.Approve(call_id="nope"))
    assert runs == [500]


@pytest.mark.parametrize(
    ("ending", "told"), [("deny", "Too much"), ("wait", "in time"), ("stop", "ended")]
)
async def test_a_call_that_is_not_approved_never_runs(rig, ending, told):
    runs, tools = [], [TOOLS[0] | {"approval": True}]
    await rig.start(think=ScriptedThink(SCRIPT), tools=tools, approval_timeout=60)
    async with rig.caller(tools={"refund": runs.append}, audio=None) as caller:
        call_id = await ask(rig, caller)
        if ending == "deny":
            await rig.do(commands.Approve(call_id=call_id, approved=False, reason="Too much."))
        elif ending == "stop":
            await rig.do(commands.Stop())
        await asyncio.sleep(61)
    assert not runs and told in (await rig.history())[1][1]
