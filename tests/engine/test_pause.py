import asyncio

import pytest

from stayline.protocol import commands
from stayline.protocol.errors import WrongState
from stayline.testing import ScriptedListen


async def test_a_pause_cuts_the_reply_hears_nothing_and_goes_on_with_the_history(rig):
    await rig.start(greeting="one two three four five six", listen=ScriptedListen(["Hello."]))
    async with rig.caller() as caller:
        await asyncio.sleep(0.7)
        await rig.do(commands.Pause())
        await caller.say()
        with pytest.raises(WrongState, match="paused"):
            await rig.do(commands.Say(text="Hi"))
        await asyncio.sleep(5)
        await rig.do(commands.Resume())
        await caller.say()
        await caller.until(lambda: len(caller.seen("turn.ended")) == 2)
    cut, *rest = await rig.history()
    assert cut[1].startswith("one") and "six" not in cut[1]
    assert rest == [("user", "Hello."), ("assistant", "You said: Hello.")]


async def test_a_pause_survives_a_restart_and_has_a_limit(rig):
    await rig.start(session={"pause_timeout": 1_000})
    await rig.do(commands.Pause())
    await asyncio.sleep(900)
    rig.new_engine()
    await rig.do(commands.KeepAlive())
    assert (await rig.channel.info(rig.id)).status == "paused"
    await asyncio.sleep(2_000)
    assert (await rig.channel.info(rig.id)).reason == "pause_timeout"
