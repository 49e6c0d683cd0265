"""What a model's connection restart adds to the wait for the next reply, at the client.

Usage: python -m bench.restarts [--turns 8] [--setup-ms 300]
"""

import argparse
import asyncio
import time
from collections.abc import Callable
from statistics import median

from bench.servers import KEY, running
from bench.speech import BOOKING, clip
from stayline import Agent, Stayline
from stayline.net.outbound import Outbound
from stayline.providers import Prompt
from stayline.providers._shared.adapter import Endpoint
from stayline.providers._vendors.gemini.live import GeminiLiveModel
from stayline.providers._vendors.gemini.manifest import GeminiLiveOptions
from stayline.testing import GeminiLiveStandIn, SimulatedCaller

CONFIG = """
[vendors.gemini]
api_key = "bench"
base_url = "{url}"

[agents.default]
model = "gemini"
"""


async def connect_ms(vendor: GeminiLiveStandIn) -> float:
    """The vendor's own time to accept a connection and its setup."""
    model = GeminiLiveModel(
        GeminiLiveOptions(), Endpoint(Outbound(), vendor.base_url, "bench"), "en"
    )
    times = []
    for _ in range(5):
        start = time.monotonic()
        connection = await model.connect(Prompt(""), None)
        times.append((time.monotonic() - start) * 1000)
        await connection.close()
    return median(times)


async def compare(url: str, vendor: GeminiLiveStandIn, turns: int) -> None:
    def nothing() -> None:
        pass

    # What happens just before the caller speaks, and just before the model would have answered.
    cases: dict[str, tuple[Callable[[], None], Callable[[], None]]] = {
        "no restart": (nothing, nothing),
        "planned, as the caller starts": (lambda: vendor.go_away(50), nothing),
        "unplanned, as the caller starts": (vendor.drop, nothing),
        "unplanned, as the reply is due": (nothing, vendor.drop),
    }
    waits: dict[str, list[int]] = {name: [] for name in cases}
    print(f"the vendor's own connect time: {await connect_ms(vendor):.0f} ms")
    session = Agent(Stayline(url, KEY)).create_async_session()
    async with session, SimulatedCaller(session) as caller:
        for _ in range(turns):
            for name, (before, after) in cases.items():
                before()
                await asyncio.sleep(0.02)
                await caller.say(clip(BOOKING[1]))
                if waits["no restart"]:
                    await asyncio.sleep(min(waits["no restart"]) / 1000 - 0.04)
                after()
                assert (await caller.next("turn.ended")).outcome == "ok"
                waits[name].append(caller.latencies_ms[-1])
                await asyncio.sleep(0.3)
        assert len(caller.seen("connection.restarted")) == 3 * turns
    base = median(waits["no restart"])
    for name, seen in waits.items():
        wait = median(seen)
        print(f"{name:<32} median {wait:4.0f} ms ({wait - base:+4.0f}), most {max(seen)} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=8)
    parser.add_argument("--setup-ms", type=int, default=300)
    options = parser.parse_args()
    vendor = GeminiLiveStandIn(["A question."], ["Yes."], setup_delay_s=options.setup_ms / 1000)
    with vendor, running(CONFIG.format(url=vendor.base_url)) as server:
        asyncio.run(compare(server.url, vendor, options.turns))


if __name__ == "__main__":
    main()
