"""A chat turn on the local models: through the server, against the same stages run in turn.

Usage: python -m bench.local [--turns 10]
"""

import argparse
import asyncio
import time
from collections import defaultdict
from contextlib import aclosing
from statistics import median
from typing import cast

from bench.servers import KEY, running
from bench.speech import RATE, clip
from stayline.audio.pcm import Audio
from stayline.config.settings import Config
from stayline.net.outbound import Outbound
from stayline.protocol import commands
from stayline.protocol.specs import AgentSpec, SessionSpec
from stayline.providers import ChatMessage, Listen, Prompt, Speak, Think
from stayline.providers._registry.catalog import Catalog
from stayline.sdk._channel.remote import RemoteChannel
from stayline.testing import SimulatedCaller
from stayline.text.clauses import ClauseSplitter
from stayline.text.speakable import speakable

QUESTIONS = [
    "Hello, how are you today?",
    "What is the capital of France?",
    "Can you help me with something?",
    "What color is the sky?",
    "How many days are in a week?",
    "I had a long day.",
    "My favorite color is green.",
    "Tell me a joke.",
    "What should I cook tonight?",
    "Why do leaves fall?",
]  # None is asked twice, or the model would have it cached.
LEAD_IN = bytes(RATE * 2)  # A second of silence.


class InTurn:
    """Waits `silence_ms`, transcribes, thinks as far as the first clause and speaks it."""

    def __init__(self, agent: AgentSpec) -> None:
        stages = Catalog(Config(), Outbound(), local_stands_in=False).choose(agent)
        self._agent, self._providers = agent, [choices[0].provider for choices in stages.values()]

    async def latency_ms(self, text: str) -> float:
        listen, think, speak = cast(tuple[Listen, Think, Speak], self._providers)
        for provider in self._providers:
            await provider.open(Prompt(self._agent.instructions))
        wait_ms, utterance = (
            self._agent.turn.silence_ms,
            Audio(LEAD_IN[:9_600] + clip(text).pcm, RATE),
        )
        await asyncio.sleep(1 + clip(text).duration_ms / 1000)

        start, splitter, clauses = time.monotonic(), ClauseSplitter(), []
        words = await listen.transcribe(utterance, "en")
        prompt = Prompt(self._agent.instructions, (ChatMessage("user", words),))
        async with aclosing(think.think(prompt)) as parts:
            async for part in parts:
                if clauses := splitter.feed(str(part)):
                    break
        async with aclosing(
            speak.speak(speakable((clauses or splitter.finish())[0]), "en")
        ) as audio:
            await anext(audio)
            return wait_ms + (time.monotonic() - start) * 1000


async def through_server(channel: RemoteChannel, agent: AgentSpec, text: str) -> dict[str, float]:
    """The wait at the caller's ear, and the server's account of it."""
    session = await channel.create(SessionSpec(agent=agent))
    await channel.execute(session.id, commands.Start())
    async with SimulatedCaller(channel, session.id) as caller:
        await caller.say(Audio(LEAD_IN + clip(text).pcm, RATE))
        await caller.until(lambda: caller.latencies_ms)
        await channel.execute(session.id, commands.Interrupt())
        turn = await caller.next("turn.ended")
        await channel.execute(session.id, commands.Stop())
    return {"server": caller.latencies_ms[0], **turn.stages_ms}


async def compare(url: str, turns: int) -> None:
    agent, channel, times = AgentSpec(), RemoteChannel(url, KEY), defaultdict(list)
    in_turn = InTurn(agent)
    await in_turn.latency_ms("Good morning.")  # Loads the models.
    for text in QUESTIONS[:turns]:  # The two take turns, so that drift hits both alike.
        await asyncio.sleep(0.5)
        measured = await through_server(channel, agent, text)
        await asyncio.sleep(0.5)
        measured["in turn"] = await in_turn.latency_ms(text)
        print(f"{text:34}{_listed(measured)}", flush=True)
        for name, ms in measured.items():
            times[name].append(ms)
    await channel.close()
    medians = {name: median(each) for name, each in times.items()}
    print(f"{'Median':34}{_listed(medians)}\nRatio {medians['server'] / medians['in turn']:.2f}")


def _listed(times: dict[str, float]) -> str:
    return ", ".join(f"{name} {ms:.0f} ms" for name, ms in times.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=len(QUESTIONS))
    options = parser.parse_args()
    with running("") as server:
        asyncio.run(compare(server.url, options.turns))


if __name__ == "__main__":
    main()
