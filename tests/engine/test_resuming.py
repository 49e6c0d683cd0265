"""How sessions leave a worker, and what their next owner finds."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from stayline.protocol import commands
from stayline.protocol.specs import AudioFormat
from stayline.sdk._channel import Inbox
from stayline.store.sessions import Fenced
from stayline.testing import ScriptedThink, babble


async def test_a_long_session_is_opened_from_a_snapshot_that_may_be_thrown_away(rig):
    await rig.start(think=(think := ScriptedThink()), text_only=True)
    for number in range(150):
        await rig.do(commands.Think(text=f"Turn {number}"))
        await asyncio.sleep(0.01)
    stored = await rig.engine._store.load("default", rig.id)
    assert stored.snapshot.seq > 800 and len(stored.rows) < 210

    for spoil in (False, True):
        if spoil:
            await rig.database.write(
                lambda db: db.execute("UPDATE snapshots SET data = zeroblob(99)")
            )
        rig.new_engine()
        await rig.do(commands.Think(text="Again"))
        await asyncio.sleep(0.01)
        assert "You said: Turn 149" in [message.content for message in think.prompts[-1].messages]
    assert len(await rig.history()) == 304


async def join(rig, instance, **more):
    hello = commands.Hello(
        audio_out=AudioFormat(), reports_playback=True, instance=instance, **more
    )
    inbox = Inbox()
    return await rig.engine.connect(rig.channel._who, rig.id, hello, inbox), inbox


async def test_an_unfinished_reply_goes_on_from_the_word_and_then_asks_the_model(rig):
    line = ["One two six ten. Red", {"wait_ms": 9_000}, " tan."]
    await rig.start(think=ScriptedThink({"cut off": "The end."}, default=line))
    await join(rig, "instance")
    await rig.do(commands.Think(text="Go"))
    await asyncio.sleep(0.5)
    rig.new_engine()
    await join(rig, "instance", resuming=True, playback={"reply": 1, "played_ms": 450})
    async with rig.caller() as caller:
        await caller.next("turn.ended")
    assert [text for _, text in await rig.history()] == ["Go", "One two six ten.", "The end."]
    assert caller.heard.duration_ms == 4 * 200


async def test_a_session_waits_a_set_time_for_its_caller(rig):
    await rig.start(session={"reconnect_timeout": 20, "stop_on_hang_up": True})
    for away_s, status in [(19, "running"), (21, "stopped")]:
        connection, _ = await join(rig, "instance")
        connection.disconnect(dropped=True)
        await asyncio.sleep(away_s)
        assert (await rig.channel.info(rig.id)).status == status
    assert (await rig.channel.info(rig.id)).reason == "caller_lost"
    _, inbox = await join(rig, "instance", resuming=True)
    assert [event async for event in inbox][-1].reason == "stopped"


async def test_a_caller_that_returns_before_the_stop_is_stored_is_told_of_it(rig, monkeypatch):
    async def slowly(claim, change):
        await asyncio.sleep(1)
        await append(claim, change)

    await rig.start()
    (await join(rig, "instance"))[0].disconnect(dropped=True)
    append = rig.engine._store.append
    monkeypatch.setattr(rig.engine._store, "append", lambda *a: asyncio.create_task(slowly(*a)))
    stopping = asyncio.create_task(rig.do(commands.Stop()))
    await asyncio.sleep(0.5)
    _, inbox = await join(rig, "instance", resuming=True, after=0)
    ready, *_, last, closed = [event async for event in inbox]
    assert (ready.status, last.status, closed.reason) == ("stopped",) * 3
    await stopping


async def test_a_caller_that_was_displaced_while_away_does_not_take_the_call_back(rig):
    await rig.start()
    (await join(rig, "first one"))[0].disconnect(dropped=True)
    await join(rig, "second one")
    _, inbox = await join(rig, "first one", resuming=True)
    assert [event async for event in inbox][-1].reason == "displaced"
    assert (await rig.channel.info(rig.id)).caller_connected


async def drain(rig, calls, *, taken):
    """When each caller was sent on, in seconds. The first is speaking all the while."""
    loop, left, old = asyncio.get_running_loop(), {}, rig.engine

    async def watch(number, session_id, caller):
        assert (await caller.next("closed")).reason == "moved"
        left[number] = loop.time() - began
        if taken:
            await rig.channel.execute(session_id, commands.KeepAlive())

    async with AsyncExitStack() as stack, asyncio.TaskGroup() as tasks:
        callers = []
        for number in range(calls):
            await rig.start()
            caller = rig.caller(audio=None) if number else rig.caller()
            callers.append(await stack.enter_async_context(caller))
            tasks.create_task(watch(number, rig.id, caller))
        speech = tasks.create_task(callers[0].say(babble(20_000)))
        await callers[0].next("user.speaking")
        speech.cancel()  # Its microphone goes on with the rest.
        rig.new_engine()
        began = loop.time()
        await old.drain(60)
    return [left[number] for number in range(calls)]


@pytest.mark.parametrize("calls", [2, 20])
async def test_a_drain_moves_calls_at_one_pace_and_a_speaker_last(rig, calls):
    speaker, *others = await drain(rig, calls, taken=True)
    assert others == pytest.approx([n * 0.12 for n in range(calls - 1)], abs=0.01)
    assert speaker == pytest.approx(calls * 0.12 + 3, abs=0.15)


async def test_a_drain_stops_pacing_when_nobody_takes_its_calls(rig):
    assert max(await drain(rig, 40, taken=False)) < 2


async def test_a_worker_that_froze_as_it_took_over_does_not_use_the_session(rig, monkeypatch):
    await rig.start(text_only=True)
    await rig.engine.let_go(stop_sessions=False)
    frozen = rig.new_engine()
    load = frozen._reader.load

    async def load_and_freeze(*key):
        loaded = await load(*key)
        await frozen._store.claim(*key, "another", 0, over=await frozen._store.owner(*key))
        await asyncio.sleep(2)
        return loaded

    monkeypatch.setattr(frozen._reader, "load", load_and_freeze)
    with pytest.raises(Fenced):
        async with frozen._owned.use("default", rig.id, frozen._router):
            pass
