"""Ways that calls go wrong at their edges: playback reports, silent microphones, abrupt ends."""

import asyncio
import gc
import weakref

import pytest

from stayline.protocol import commands
from stayline.protocol.specs import AudioFormat
from stayline.sdk._channel import Inbox
from stayline.testing import ScriptedThink, babble


async def join(rig, **hello):
    formats = {"audio_in": AudioFormat(), "audio_out": AudioFormat()}
    hello = commands.Hello(**formats, **hello)
    return await rig.engine.connect(rig.channel._who, rig.id, hello, Inbox())


@pytest.mark.parametrize("ending", ["interrupt", "hang up"])
async def test_a_sentence_confirmed_just_as_the_reply_is_cut_is_stored_once(rig, ending):
    think = ScriptedThink(default="One two six ten. Red tan ash elm.")
    await rig.start(think=think, session={"stop_on_hang_up": True})
    caller = await join(rig, reports_playback=True)
    await rig.do(commands.Think(text="Go"))
    await asyncio.sleep(0.8)
    caller.receive(commands.Playback(reply=1, played_ms=800))
    if ending == "interrupt":
        caller.receive(commands.Interrupt())
    else:
        caller.disconnect()
    await asyncio.sleep(2)
    _, reply = await rig.channel.history(rig.id)
    assert (reply.content, reply.interrupted) == ("One two six ten.", True)


async def test_a_caller_who_sends_no_audio_is_not_idle_during_a_long_reply(rig):
    await rig.start(
        greeting="One two six ten red. " * 30,
        turn={"push_to_talk": True},
        reminder={"after": 10},
        session={"idle_timeout": 10},
    )
    caller = await join(rig)
    for _ in range(6):
        await asyncio.sleep(8)
        caller.receive(commands.KeepAlive())
    assert (await rig.channel.info(rig.id)).status == "running"
    greeting, reminder = await rig.channel.turns(rig.id)
    assert greeting.outcome == "ok" and greeting.ended_at_ms - greeting.started_at_ms >= 30_000
    assert reminder.started_at_ms - greeting.ended_at_ms == 10_000


async def test_calls_leave_nothing_behind_even_when_they_are_dropped(rig):
    tasks, sessions = asyncio.all_tasks(), weakref.WeakSet()
    for number in range(30):
        limits = {"stop_on_hang_up": True, "reconnect_timeout": 2}
        await rig.start(greeting="Hello there.", session=limits)
        caller = await join(rig, instance=f"caller {number}")
        sessions.update(rig.engine._owned)
        caller.receive_audio(babble(200).pcm)
        await asyncio.sleep(0.1)
        caller.disconnect(dropped=number % 3 == 0)
    del caller
    await asyncio.sleep(5)
    gc.collect()
    assert not sessions and asyncio.all_tasks() <= tasks
