"""The CPU that a take-over spends on its snapshot, its journal and its request to the last owner.

A session is grown by typed turns, and then loaded as a new owner would load it. The request is one
round trip over loopback, with both of its ends in this process.

Usage: python -m bench.take_over [--turns 10 1000] [--rounds 200]
"""

import argparse
import asyncio
import time
from collections.abc import Awaitable, Callable
from statistics import median

import uvloop

from stayline.config.settings import Config, MaskSettings
from stayline.engine.base.peers import Peers
from stayline.engine.build import WiredEngine
from stayline.engine.journal.reader import Reader
from stayline.net.peer_tcp import TcpNetwork
from stayline.protocol import commands
from stayline.protocol.principal import Principal
from stayline.protocol.specs import SessionSpec
from stayline.store.database import Database
from stayline.store.sqlite import SqliteStore

SECRET, WHO = bytes(32), Principal("operator")
THINK = {
    "provider": "stayline.testing:ScriptedThink",
    "default": "Yes, there is a table at seven. Would you like me to book it?",
}


async def cpu_ms(work: Callable[[], Awaitable[object]], rounds: int) -> float:
    took = []
    for _ in range(rounds):
        began = time.process_time()
        await work()
        took.append(time.process_time() - began)
    return median(took) * 1000


async def session_costs(turns: int, rounds: int) -> tuple[float, float, int]:
    """To load it, to write its snapshot, and that snapshot's size."""
    store = SqliteStore(Database(None))
    engine, reader = WiredEngine(Config(), store, SECRET), Reader(store, SECRET, MaskSettings())
    spec = SessionSpec.model_validate({"agent": {"text_only": True, "think": THINK}})
    session_id = (await engine.create(WHO, spec)).id
    await engine.execute(WHO, session_id, commands.Start())
    for turn in range(turns):
        question = commands.Think(text=f"Do you have a table for {turn} people tonight?")
        await engine.execute(WHO, session_id, question)
        while (await reader.load(WHO.project, session_id)).state.turn:  # noqa: ASYNC110
            await asyncio.sleep(0.001)
    state = (await reader.load(WHO.project, session_id)).state
    assert state.turn_count == turns

    async def snapshot() -> None:
        reader.snapshots.of(state)

    load_ms = await cpu_ms(lambda: reader.load(WHO.project, session_id), rounds)
    costs = load_ms, await cpu_ms(snapshot, rounds), len(reader.snapshots.of(state).data)
    await engine.close(stop_sessions=True)
    return costs


async def request_costs(rounds: int) -> tuple[float, float]:
    """On a new connection, and on one that was kept."""
    owner, *askers = (Peers(TcpNetwork("127.0.0.1", SECRET)) for _ in range(rounds + 1))
    await owner.listen()
    each = iter(askers)
    new_ms = await cpu_ms(lambda: next(each).is_dead(owner.name), rounds)
    kept_ms = await cpu_ms(lambda: askers[0].is_dead(owner.name), rounds)
    assert not await askers[0].is_dead(owner.name)
    for peers in (owner, *askers):
        await peers.close()
    return new_ms, kept_ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, nargs="+", default=[10, 1000])
    parser.add_argument("--rounds", type=int, default=200)
    options = parser.parse_args()
    print("  turns  load ms  snapshot ms  snapshot kB")
    for turns in options.turns:
        load_ms, write_ms, size = uvloop.run(session_costs(turns, options.rounds))
        print(f"{turns:>7} {load_ms:>8.2f} {write_ms:>12.2f} {size / 1000:>12.0f}")
    new_ms, kept_ms = uvloop.run(request_costs(options.rounds))
    print(f"A request: {new_ms:.2f} ms on a new connection, {kept_ms:.2f} ms on a kept one")


if __name__ == "__main__":
    main()
