"""What a fault costs the callers, and what a long history costs a take-over.

Usage: python -m bench.survival [--calls 56] [--faults 3] [--database URL]
"""

import argparse
import asyncio
import os
import secrets
import signal
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import psutil
import uvloop

from bench.servers import KEY, Running, running
from bench.speech import BOOKING, clip
from bench.survival_app import REPLY, WORD_MS
from stayline.config.settings import Config
from stayline.engine.embed import embedded_engine
from stayline.protocol import commands
from stayline.protocol.specs import SessionSpec
from stayline.sdk._channel.embedded import EmbeddedChannel
from stayline.sdk._channel.remote import RemoteChannel
from stayline.testing import SimulatedCaller

FAULTS = {
    "SIGKILL": signal.SIGKILL,
    "SIGTERM": signal.SIGTERM,
    "SIGHUP": signal.SIGHUP,
    "SIGSTOP": signal.SIGSTOP,
}
WORDS, WORD_SAMPLES = len(REPLY.split()), WORD_MS * 16
SETTLE_S, TURN_S = 9, 6


@dataclass
class Turn:
    """`silence_ms` is all the time, from the end of the question, in which nothing played."""

    silence_ms: float
    moved: bool
    lost: int
    repeated: int
    tool_froze: bool


def take(mark: Path) -> bool:
    """Removes it, and returns whether it was there."""
    if found := mark.exists():
        mark.unlink()
    return found


async def talk(
    url: str, channel: RemoteChannel, ledger: Path, turns: list[Turn], done: asyncio.Event
) -> int:
    """Asks again and again. Returns how many acknowledged entries are not in the history."""
    session_id = (await channel.create(SessionSpec(metadata={"ledger": str(ledger)}))).id
    await channel.execute(session_id, commands.Start())
    mark = Path(f"{ledger}.{session_id}")
    async with SimulatedCaller(url, session_id, KEY) as caller:
        while not done.is_set():
            sockets, heard = len(caller.seen("ready")), len(caller._played)
            await caller.say(clip(BOOKING[0]))
            asked = time.monotonic()
            while (await caller.next("turn.ended")).outcome == "interrupted":
                pass
            # A turn that moved can end while the caller still has its last word to play.
            await caller.until(lambda: not caller._to_play or None)
            samples = np.frombuffer(caller._played[heard:], "<i2")
            silence_ms = (time.monotonic() - asked) * 1000 - len(samples) / 16
            counts = np.bincount(samples, minlength=WORDS + 1)[1:]
            lost, repeated = (
                (counts < 0.9 * WORD_SAMPLES).sum(),
                (counts > 1.5 * WORD_SAMPLES).sum(),
            )
            moved = len(caller.seen("ready")) > sockets
            turns.append(Turn(silence_ms, moved, int(lost), int(repeated), take(mark)))
    told = Counter(
        e.text for kind in ("user.said", "turn.ended") for e in caller.seen(kind) if e.text
    )
    stored = Counter(message.content for message in await channel.history(session_id))
    await channel.execute(session_id, commands.Stop())
    return (told - stored).total()


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def busiest(server: Running) -> psutil.Process:
    return max(server.process.children(), key=lambda worker: len(worker.net_connections()))


def is_whole(server: Running) -> bool:
    """Both workers serve, and none is on its way in or out. Else a fault would be a second one."""
    try:
        workers = [p for p in server.process.children() if "stayline._supervised" in p.cmdline()]
        ports = [sum(c.status == "LISTEN" for c in p.net_connections()) for p in workers]
    except psutil.NoSuchProcess:
        return False
    return ports == [2, 2]  # The API's, and one for the other workers.


async def measure(server: Running, calls: int, faults: int, kinds: list[str], ledger: Path) -> None:
    channel, done = RemoteChannel(server.url, KEY), asyncio.Event()
    turns: list[Turn] = []
    talking = []
    for _ in range(calls):
        talking.append(asyncio.create_task(talk(server.url, channel, ledger, turns, done)))
        await asyncio.sleep(5 / calls)
    await asyncio.sleep(3)
    turns.clear()
    sides = [[server.process, *server.process.children()], [psutil.Process()]]
    before = [cpu_seconds(side) for side in sides]
    await asyncio.sleep(10)
    used = [(cpu_seconds(side) - start) / 10 for side, start in zip(sides, before, strict=True)]
    print(f"{calls} calls use {used[0]:.0%} of the server's core, and {used[1]:.0%} of their own")
    usual = median(turn.silence_ms for turn in turns)
    print("fault    turns  dead air p50     p95     max  words lost  repeated  bystanders p95")

    def report(name: str, hit: list[Turn], others: list[Turn]) -> None:
        air = np.percentile([turn.silence_ms - usual for turn in hit] or [np.nan], [50, 95, 100])
        beside = np.percentile([turn.silence_ms - usual for turn in others] or [np.nan], 95)
        lost, repeated = sum(t.lost for t in hit + others), sum(t.repeated for t in hit + others)
        times = " ".join(f"{each:>7.0f}" for each in air)
        print(
            f"{name:<8} {len(hit):>5}      {times} {lost:>11} {repeated:>9} {beside:>15.0f}",
            flush=True,
        )

    report("none", list(turns), [])
    for name in kinds:
        turns.clear()
        for _ in range(faults):
            victim = (
                server.process if name == "SIGHUP" else await asyncio.to_thread(busiest, server)
            )
            victim.send_signal(FAULTS[name])
            await asyncio.sleep(SETTLE_S)
            if name == "SIGSTOP":
                victim.resume()
            async with asyncio.timeout(120):
                while not await asyncio.to_thread(is_whole, server):  # noqa: ASYNC110
                    await asyncio.sleep(1)
            await asyncio.sleep(TURN_S)
        moved = [t for t in turns if t.moved]
        report(name, moved, [t for t in turns if not t.moved])
        if name == "SIGSTOP":  # A frozen tool's outcome is not given up while it may yet come.
            report(" in tool", [t for t in moved if t.tool_froze], [])
            report(" others", [t for t in moved if not t.tool_froze], [])
    done.set()
    missing, starts = (
        sum(await asyncio.gather(*talking)),
        Counter((await asyncio.to_thread(ledger.read_text)).split()),
    )
    twice = sum(count > 1 for count in starts.values())
    print(f"Acknowledged and lost: {missing}. Tools started twice: {twice} of {len(starts)}")
    await channel.close()


async def resume_ms(folder: str, turns: int) -> float:
    """From a new worker's first command until it runs, at each distance from a snapshot."""
    agent = {"text_only": True, "think": "stayline.testing:ScriptedThink"}
    channel = EmbeddedChannel(embedded_engine(Config(), folder))
    session_id, times = (await channel.create(SessionSpec.model_validate({"agent": agent}))).id, []
    await channel.execute(session_id, commands.Start())
    for turn in range(turns + 5):
        if turn >= turns - 5 - 20 * (turns > 100):
            await channel.engine.close(stop_sessions=False)
            channel = EmbeddedChannel(embedded_engine(Config(), folder))
            began = time.perf_counter()
            await channel.execute(session_id, commands.KeepAlive())
            while (await channel.info(session_id)).status != "running":  # noqa: ASYNC110
                await asyncio.sleep(0)
            times.append((time.perf_counter() - began) * 1000)
        await channel.execute(session_id, commands.Think(text=f"This is question number {turn}."))
        await asyncio.sleep(0.002)
    await channel.close()
    return median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=56, help="Enough to half fill a core.")
    parser.add_argument("--faults", type=int, default=3, help="Of each kind.")
    parser.add_argument("--kinds", nargs="*", choices=list(FAULTS), default=list(FAULTS))
    parser.add_argument("--database", help="An empty PostgreSQL database, for the faults.")
    options = parser.parse_args()
    server_core, client_core = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, {client_core})
    with tempfile.TemporaryDirectory(dir=Path.home()) as folder:
        short, long = (uvloop.run(resume_ms(folder, turns)) for turns in (10, 1_000))
        print(f"Resuming after 10 turns: {short:.1f} ms. After 1,000: {long:.1f} ms")
        flags = ["--workers", "2", "--app", "bench.survival_app:agent"]
        if options.database:
            flags += ["--database", options.database]
            os.environ.setdefault("STAYLINE_SECRET", secrets.token_hex(16))
        with running("[server]\nmax_load = 1", server_core, *flags) as server:
            ledger = Path(folder, "ledger")
            uvloop.run(measure(server, options.calls, options.faults, options.kinds, ledger))


if __name__ == "__main__":
    main()
