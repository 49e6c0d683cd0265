"""A session whose journal is damaged is named as such, harms no other, and can be deleted."""

import asyncio

import pytest

from stayline.protocol import commands
from stayline.protocol.errors import NotFound, Unavailable, Unreadable


async def stored_session(rig, change):
    await rig.start(text_only=True)
    await rig.do(commands.Think(text="Hello"))
    await asyncio.sleep(0.01)
    await rig.engine.let_go(stop_sessions=False)
    await rig.database.write(lambda db: db.execute(change))
    rig.new_engine().keep_leases(resume=True)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE journal SET data = 'not JSON' WHERE kind = 'UserSaid'",
        "UPDATE journal SET data = '{\"other\": 1}' WHERE kind = 'ReplyStarted'",
        "UPDATE journal SET data = '{\"spec\": 1}' WHERE seq = 1",
        "UPDATE journal SET kind = 'UserSa1d' WHERE kind = 'UserSaid'",
        "DELETE FROM journal WHERE kind = 'TurnStarted'",
    ],
)
async def test_a_damaged_session(rig, damage):
    await stored_session(rig, damage)
    await asyncio.sleep(30)
    for read in (rig.channel.info, rig.channel.history, rig.channel.turns):
        with pytest.raises(Unreadable, match=f"{rig.id} cannot be read.*sessions delete"):
            await read(rig.id)
    with pytest.raises(Unreadable):
        await rig.do(commands.Stop())
    await rig.engine.delete(rig.channel._who, rig.id)
    with pytest.raises(NotFound):
        await rig.channel.info(rig.id)


async def test_one_from_a_newer_release_is_left_untouched(rig):
    await stored_session(rig, "UPDATE journal SET version = 99 WHERE kind = 'UserSaid'")
    with pytest.raises(Unavailable, match="newer Stayline"):
        await rig.engine.delete(rig.channel._who, rig.id)
