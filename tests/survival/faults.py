"""One fault, met by four calls at once: in mid-utterance, in mid-reply, and in two tools."""

import asyncio
import signal
from collections import defaultdict
from contextlib import AsyncExitStack
from itertools import groupby

import numpy as np
import psutil

from stayline import Agent, Stayline, tool
from stayline.testing import SimulatedCaller, babble
from tests.servers import KEY
from tests.survival.app import COUNT, WORD_MS

APP = ("--app", "tests.survival.app:agent")


def pid_of(info):
    return int(info.worker.split("_")[1])


async def history(session):
    return [(m.role, m.content) for m in await session.get_history()]


async def survive(url, fault, ledger):
    client, booked, booking = Stayline(url, KEY), [], asyncio.Event()

    @tool
    async def book() -> str:
        booked.append(1)
        await booking.wait()
        return "table 7"

    async with AsyncExitStack() as calls:
        by_worker, seen = defaultdict(list), defaultdict(list)
        while not any(len(each) == 4 for each in by_worker.values()):
            session = Agent(client).create_async_session(metadata={"ledger": str(ledger)})
            session.on("turn.ended", seen[id(session)].append)
            await calls.enter_async_context(session)
            token = await session.caller_token(ttl=10)
            caller = await calls.enter_async_context(SimulatedCaller(url, session.id, token))
            by_worker[pid := pid_of(await session.get_info())].append((session, caller))
        (speaking, speaker), (hearing, hearer), (paying, payer), (asking, asker) = by_worker[pid]

        await asking.update(tools=[book])
        await asyncio.gather(asker.type("please book"), hearer.type("count"))
        await hearer.until(lambda: hearer.heard.duration_ms > 300 and booked)
        await payer.type("please charge")
        speech = asyncio.create_task(speaker.say(babble(1_500)))
        await speaker.next("user.speaking")
        await hearer.until(ledger.exists)
        (victim := psutil.Process(pid)).send_signal(fault)
        try:
            await asker.until(lambda: len(asker.seen("ready")) > 1)
            booking.set()
            await speech
            await asyncio.gather(*(each.next("turn.ended") for each in (speaker, hearer, asker)))
        finally:
            if fault == signal.SIGSTOP:
                victim.resume()
        await payer.next("turn.ended")

        assert await history(speaking) == [
            ("user", "I spoke for 1500 ms!"),
            ("assistant", "You said: I spoke for 1500 ms!"),
        ]
        assert await history(hearing) == [("user", "count"), ("assistant", COUNT)]
        runs = [(n, len(list(run))) for n, run in groupby(np.frombuffer(hearer.heard.pcm, "<i2"))]
        assert [n for n, _ in runs] == list(range(1, 25))
        assert all(WORD_MS <= length // 16 <= 2 * WORD_MS for _, length in runs), runs
        assert (await history(asking))[1] == ("tool", "table 7") and booked == [1]
        outcome = (await history(paying))[1][1]
        assert "unknown" in outcome if fault == signal.SIGKILL else outcome == "charged"
        assert len(ledger.read_text().split()) == 1

        for session, caller in by_worker[pid]:
            assert pid_of(await session.get_info()) != pid
            numbers = [event.seq for event in caller.events if hasattr(event, "seq")]
            assert numbers == sorted(set(numbers))
    assert all(len(seen[id(session)]) == 1 for session, _ in by_worker[pid])
