import asyncio
import itertools

import pytest

from stayline.core.session.lifecycle import TRANSITIONS
from stayline.protocol import commands
from stayline.protocol.errors import NotFound, Unavailable, WrongState
from stayline.protocol.specs import SessionFilter
from stayline.sdk._channel import Inbox
from stayline.testing import ScriptedSpeak, ScriptedThink

LONG = "One two six ten. Red tan ash elm. Cat dog owl bee."


async def test_a_session_stops_and_starts_again_with_its_history(rig):
    await rig.start()
    await rig.do(commands.Think(text="One"))
    await asyncio.sleep(1)
    for _ in range(2):
        await rig.do(commands.Stop())
    with pytest.raises(WrongState, match="Cannot say in stopped state"):
        await rig.do(commands.Say(text="Hi"))
    await rig.do(commands.Start())
    await rig.do(commands.Think(text="Two"))
    await asyncio.sleep(1)
    assert [content for role, content in await rig.history() if role == "user"] == ["One", "Two"]
    statuses = ["idle", *(event.status for event in await rig.events("session.status"))]
    assert set(itertools.pairwise(statuses)) <= {(a, b) for (a, _), b in TRANSITIONS.items()}


async def test_a_repeated_command_does_nothing_more_even_on_another_worker(rig):
    await rig.start()
    command = commands.Say(text="Once.")
    await rig.do(command)
    await rig.do(command)
    await asyncio.sleep(1)
    rig.new_engine()
    await rig.do(command)
    await asyncio.sleep(1)
    assert await rig.history() == [("assistant", "Once.")]


@pytest.mark.parametrize(
    ("first", "priority", "said"),
    [
        ({}, "INTERRUPT", ["One two six ten.", "Next."]),
        ({}, "APPEND", [LONG, "Next."]),
        ({}, "IGNORE", [LONG]),
        ({"interruptable": False}, "INTERRUPT", [LONG, "Next."]),
    ],
)
async def test_say_while_the_agent_is_speaking(rig, first, priority, said):
    await rig.start()
    async with rig.caller():
        await rig.do(commands.Say(text=LONG, **first))
        await asyncio.sleep(0.95)
        await rig.do(commands.Say(text="Next.", priority=priority))
        await asyncio.sleep(5)
    assert [content for _, content in await rig.history()] == said


async def test_injected_text_joins_the_turn_being_spoken(rig):
    await rig.start()
    async with rig.caller() as caller:
        speaking = asyncio.create_task(caller.say())
        await caller.next("user.speaking")
        await rig.do(commands.Think(text="(A member.)", on_listening="inject"))
        await speaking
        await caller.next("turn.ended")
    assert (await rig.history())[0] == ("user", "(A member.) Hello.")


async def test_an_update_lets_the_reply_finish_and_applies_to_the_next(rig):
    think, voice = (
        ScriptedThink(default=["Old, and", {"wait_ms": 2_000}, " slow."]),
        ScriptedSpeak(),
    )
    await rig.start(think=think)
    async with rig.caller() as caller:
        await caller.type("One")
        await rig.do(commands.Update(agent={"instructions": "New.", "speak": rig.spec(voice)}))
        assert (await caller.next("turn.ended")).text == "Old, and slow."
        assert not voice.texts
        await caller.type("Two")
        await caller.next("turn.ended")
    assert think.prompts[-1].instructions == "New." and voice.texts


async def test_the_idle_timer_waits_for_callers_and_keep_alives(rig):
    await rig.start(session={"idle_timeout": 10})
    async with rig.caller(audio=None):
        await asyncio.sleep(30)
    await asyncio.sleep(8)
    await rig.do(commands.KeepAlive())
    await asyncio.sleep(8)
    assert (await rig.channel.info(rig.id)).status == "running"
    await asyncio.sleep(3)
    info = await rig.channel.info(rig.id)
    assert (info.status, info.reason) == ("stopped", "idle_timeout")


async def test_the_maximum_duration_ends_even_a_busy_call(rig):
    await rig.start(session={"max_duration": 1})
    async with rig.caller() as caller:
        await rig.do(commands.Say(text=LONG))
        assert (await caller.next("closed")).reason == "stopped"
    assert (await rig.channel.info(rig.id)).reason == "max_duration"
    assert await rig.history() == [("assistant", "One two six ten. Red")]


async def test_replay_has_no_gap_or_repeat_while_new_events_arrive(rig):
    await rig.start()
    for number in range(60):
        await rig.do(commands.Think(text=f"Turn {number}"))
    inbox = Inbox()
    link = await rig.channel.connect(rig.id, commands.Hello(role="controller", after=3), inbox)
    link.send(commands.Think(text="Meanwhile"))
    await asyncio.sleep(1)
    await rig.do(commands.Stop())
    numbers = [event.seq async for event in inbox if hasattr(event, "seq")]
    assert len(numbers) > 300 and numbers == list(range(4, 4 + len(numbers)))


async def test_a_slow_replay_does_not_let_an_ack_overtake_its_events(rig, monkeypatch):
    async def slowly():
        await asyncio.sleep(1)

    await rig.start()
    monkeypatch.setattr(inbox := Inbox(), "drain", slowly)
    link = await rig.channel.connect(rig.id, commands.Hello(role="controller", after=0), inbox)
    link.send(commands.Stop())
    seen = [event.status if event.type == "session.status" else event.type async for event in inbox]
    assert seen[-4:] == ["stopping", "stopped", "ack", "closed"]


@pytest.mark.parametrize("instance, answers", [("reconnects", []), (None, ["ack"])])
async def test_after_a_failed_replay_only_a_client_that_cannot_ask_again_is_answered(
    rig, monkeypatch, instance, answers
):
    async def failing():
        await asyncio.sleep(1)
        raise Unavailable("The database is down.")

    await rig.start()
    monkeypatch.setattr(inbox := Inbox(), "drain", failing)
    hello = commands.Hello(role="controller", after=0, instance=instance)
    (await rig.channel.connect(rig.id, hello, inbox)).send(commands.KeepAlive())
    seen = [event.type async for event in inbox]
    assert seen[seen.index("rejected") :] == ["rejected", *answers, "closed"]


async def test_a_new_owner_fences_the_old_one_and_finishes_its_reply(rig):
    await rig.start()
    async with rig.caller() as first:
        await rig.do(commands.Say(text=LONG))
        await asyncio.sleep(1)
        rig.new_engine()
        async with rig.caller() as second:
            with pytest.raises(Unavailable, match="taken this session over"):
                await first.type("Stale.")
            assert (await first.next("closed")).reason == "moved"
            assert (await second.next("turn.ended")).text == LONG
    assert second.events[0].epoch > first.events[0].epoch
    assert "Stale." not in str(await rig.events())


@pytest.mark.parametrize(("resume", "reason"), [(True, "idle_timeout"), (False, "abandoned")])
async def test_leases_find_a_session_that_nobody_came_back_for(rig, resume, reason):
    await rig.start(session={"idle_timeout": 60})
    await rig.engine.let_go(stop_sessions=False)
    rig.new_engine().keep_leases(resume=resume)
    await asyncio.sleep(90)
    info = await rig.channel.info(rig.id)
    assert (info.status, info.reason) == ("stopped", reason)


async def test_a_held_lease_keeps_other_workers_away(rig):
    rig.new_engine()
    await rig.start()
    rig.engine.keep_leases(resume=True)
    rig.new_engine().keep_leases(resume=False)
    await asyncio.sleep(90)
    assert (await rig.channel.info(rig.id)).status == "running"


async def test_listing_filters_and_pages(rig):
    ids = [await rig.start(session={"labels": {"team": "a", "n": str(n % 2)}}) for n in range(5)]
    await rig.do(commands.Stop())

    async def find(**wanted):
        page = await rig.channel.find(SessionFilter(**wanted))
        return [session.id for session in page.sessions], page.next_cursor

    first, cursor = await find(limit=2, labels={"team": "a", "n": "0"})
    assert first == [ids[4], ids[2]]
    assert await find(limit=2, labels={"team": "a", "n": "0"}, cursor=cursor) == ([ids[0]], None)
    assert await find(status=["stopped"]) == ([ids[4]], None)


async def test_delete_ends_the_call_and_erases_every_row(rig):
    await rig.start(
        session={"labels": {"a": "b"}}, speak={"provider": "openai", "api_key": "k"}, text_only=True
    )
    async with rig.caller() as caller:
        await rig.channel.delete(rig.id)
        assert (await caller.next("closed")).reason == "deleted"
    with pytest.raises(NotFound):
        await rig.history()
    dump = await rig.database.read(lambda db: list(db.iterdump()))
    assert [line for line in dump if line.startswith("INSERT") and "sequence" not in line] == []
