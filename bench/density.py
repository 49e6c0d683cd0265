"""End of speech to first audio, at the client, with instant providers and one core for the server.

Usage: python -m bench.density [--calls 80] [--seconds 60]
"""

import argparse
import asyncio
import json
import os
import random
import struct
import time
from dataclasses import dataclass, field

import httpx2
import numpy as np
import psutil
import uvloop
from websockets.asyncio.client import ClientConnection, connect

from bench import floor
from bench.servers import KEY, Running, running
from bench.speech import BOOKING, FRAME_BYTES, FRAME_S, clip

CYCLE_FRAMES = 301  # A question every 6.02 s, so that its phase against the 32 ms window varies.
REPORT_FRAMES = 10
SILENCE = bytes(FRAME_BYTES)
CONFIG = f"""
[server]
max_load = 1

[agents.default]
instructions = "You take restaurant bookings by phone."
listen = {{ provider = "stayline.testing:ScriptedListen" }}
speak = {{ provider = "stayline.testing:ScriptedSpeak" }}
turn = {{ silence_ms = 200, adaptive = false, min_speech_ms = 200, threshold = {floor.THRESHOLD} }}

[agents.default.think]
provider = "stayline.testing:ScriptedThink"
default = "Yes, there is a table at seven. Would you like me to book it?"
"""
HELLO = json.dumps({"type": "hello", "audio_in": {}, "audio_out": {}, "reports_playback": True})


@dataclass
class Results:
    latencies_ms: list[float] = field(default_factory=list)
    lateness_ms: list[float] = field(default_factory=list)
    missed: int = 0
    underruns: int = 0


class Caller:
    """Asks a question every cycle, and plays what comes back against the clock."""

    def __init__(self, socket: ClientConnection, native: bool, results: Results) -> None:
        self._socket, self._native, self._results = socket, native, results
        self._first_audio_at: float | None = None
        self._plays_until = 0.0
        self._reply, self._received_ms, self._reported_ms = 0, 0.0, 0

    async def listen(self) -> None:
        async for frame in self._socket:
            if isinstance(frame, str):
                continue
            now, duration_ms = time.monotonic(), len(frame) // 32
            if self._first_audio_at is None:
                self._first_audio_at, self._received_ms, self._reported_ms = now, 0, 0
            elif now > self._plays_until + FRAME_S:
                self._results.underruns += 1
            if self._native:
                self._reply = struct.unpack_from("<I", frame, 4)[0]
            self._received_ms += duration_ms
            self._plays_until = max(now, self._plays_until) + duration_ms / 1000

    async def talk(self, first_line: int, cycles: int) -> None:
        due = time.monotonic()
        for cycle in range(cycles + 2):
            pcm = clip(BOOKING[(first_line + cycle) % len(BOOKING)]).pcm
            ended_at, self._first_audio_at = due + len(pcm) / FRAME_BYTES * FRAME_S, None
            for frame in range(CYCLE_FRAMES):
                due += FRAME_S
                await asyncio.sleep(due - time.monotonic())
                now = time.monotonic()
                await self._socket.send(pcm[frame * FRAME_BYTES :][:FRAME_BYTES] or SILENCE)
                if frame % REPORT_FRAMES == 0:
                    self._results.lateness_ms.append((now - due) * 1000)
                    await self._report(now)
            if not 0 < cycle <= cycles:
                continue  # Others are dialling or hanging up, so the load is not full.
            if self._first_audio_at is None or self._first_audio_at < ended_at:
                self._results.missed += 1
            else:
                self._results.latencies_ms.append((self._first_audio_at - ended_at) * 1000)

    async def _report(self, now: float) -> None:
        played_ms = round(self._received_ms - max(0, self._plays_until - now) * 1000)
        if self._native and played_ms > self._reported_ms:
            self._reported_ms = played_ms
            report = {"type": "playback", "reply": self._reply, "played_ms": played_ms}
            await self._socket.send(json.dumps(report))


async def measure(
    server: Running, native: bool, calls: int, seconds: float
) -> tuple[Results, float]:
    """Returns what the callers saw, and the share of a core that the server used."""
    results, cycle_s, dice = Results(), CYCLE_FRAMES * FRAME_S, random.Random(1)
    cycles, headers = round(seconds / cycle_s), {"Authorization": f"Bearer {KEY}"}

    async def call(number: int) -> None:
        await asyncio.sleep(cycle_s * (number + dice.random()) / calls if calls > 1 else 0)
        path = ""
        if native:
            created = await http.post(f"{server.url}/api/v1/sessions")
            path = f"/api/v1/sessions/{created.json()['id']}/socket"
        url = f"ws{server.url[4:]}{path}"
        async with connect(url, additional_headers=headers, compression=None, proxy=None) as socket:
            if native:
                await socket.send(HELLO)
            caller = Caller(socket, native, results)
            listening = asyncio.create_task(caller.listen())
            await caller.talk(number, cycles)
            listening.cancel()

    async with httpx2.AsyncClient(headers=headers, trust_env=False, timeout=30) as http:
        everyone = asyncio.gather(*map(call, range(calls)))
        await asyncio.sleep(cycle_s)
        before = sum(server.process.cpu_times()[:2])
        await asyncio.sleep(cycles * cycle_s)
        busy = (sum(server.process.cpu_times()[:2]) - before) / (cycles * cycle_s)
        await everyone
    return results, busy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=80)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--only", choices=["single", "load"])
    options = parser.parse_args()
    server_core, client_core = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, {client_core})
    for line in BOOKING:
        clip(line)

    print("server    calls  turns  p50 ms  p95 ms  missed  underruns  core  other load  client lag")
    for calls in {"single": [1], "load": [options.calls], None: [1, options.calls]}[options.only]:
        for name, config in (("floor", None), ("stayline", CONFIG)):
            with running(config, server_core) as server:
                own_before = sum(server.process.cpu_times()[:2])
                start, core_before = time.monotonic(), psutil.cpu_times(percpu=True)[server_core]
                seen, busy = uvloop.run(measure(server, bool(config), calls, options.seconds))
                core = psutil.cpu_times(percpu=True)[server_core]
                used = sum(
                    getattr(core, k) - getattr(core_before, k) for k in ("user", "system", "steal")
                )
                own = sum(server.process.cpu_times()[:2]) - own_before
                other = max(0, used - own) / (time.monotonic() - start)
            p50, p95 = np.percentile(seen.latencies_ms or [np.nan], [50, 95])
            print(
                f"{name:<9} {calls:>5} {len(seen.latencies_ms):>6} {p50:>7.0f} {p95:>7.0f}"
                f" {seen.missed:>7} {seen.underruns:>10} {busy:>5.0%} {other:>11.0%}"
                f" {np.percentile(seen.lateness_ms, 99):>8.0f} ms",
                flush=True,
            )


if __name__ == "__main__":
    main()
