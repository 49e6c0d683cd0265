"""A chat turn on the local models: through the server, against the same stages run in turn.

Usage: python -m bench.local [--silence-ms 500] [--rounds 3]
"""

import argparse
import asyncio
import time
from contextlib import aclosing
from statistics import median
from typing import cast

from bench.servers import KEY, running
from bench.speech import RATE, clip
from stayline.audio.endpointer import Edge, Endpointer
from stayline.audio.pcm import Audio
from stayline.audio.silero import VoiceStream, score
from stayline.config.settings import Config
from stayline.net.outbound import Outbound
from stayline.protocol import commands
from stayline.protocol.specs import AgentSpec, SessionSpec
from stayline.protocol.turns import TurnSettings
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
]
LEAD_IN = bytes(RATE * 2)  # A second of silence, in which the server finishes its prefill.


def end_of_turn(text: str, settings: TurnSettings) -> tuple[float, Audio]:
    """How long after the clip the same detector ends the turn, and the audio that it hands on."""
    stream, endpointer, speech = VoiceStream(RATE), Endpointer(settings), LEAD_IN + clip(text).pcm
    stream.buffer += speech + bytes(RATE * 4)
    read, utterance = 0, b""
    while True:
        read += stream.window
        chance = score([stream])[0]
        edge = endpointer.step(stream.pop_window(), chance)
        if edge is Edge.PAUSED:
            utterance += endpointer.take()
        elif edge is Edge.ENDED and read > len(speech):
            return (read - len(speech)) / 32, Audio(utterance, RATE)


class InTurn:
    """Waits, transcribes, thinks as far as the first clause and speaks it, with no gaps."""

    async def open(self, agent: AgentSpec) -> None:
        stages = Catalog(Config(), Outbound(), local_stands_in=False).choose(agent)
        self._agent, self._providers = agent, [choices[0].provider for choices in stages.values()]

    async def latency_ms(self, text: str) -> float:
        listen, think, speak = cast(tuple[Listen, Think, Speak], self._providers)
        for provider in self._providers:
            await provider.open(Prompt(self._agent.instructions))
        wait_ms, utterance = end_of_turn(text, self._agent.turn)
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


async def through_server(channel: RemoteChannel, agent: AgentSpec, text: str) -> float:
    session = await channel.create(SessionSpec(agent=agent))
    await channel.execute(session.id, commands.Start())
    async with SimulatedCaller(channel, session.id) as caller:
        await caller.say(Audio(LEAD_IN + clip(text).pcm, RATE))
        await caller.until(lambda: caller.latencies_ms)
        await channel.execute(session.id, commands.Stop())
    return caller.latencies_ms[0]


async def compare(url: str, silence_ms: int, rounds: int) -> None:
    agent = AgentSpec(turn=TurnSettings(silence_ms=silence_ms))
    channel, in_turn, served, serial = RemoteChannel(url, KEY), InTurn(), [], []
    await in_turn.open(agent)
    for text in QUESTIONS * rounds:  # The two take turns, so that drift hits both alike.
        served.append(await through_server(channel, agent, text))
        await asyncio.sleep(0.5)
        serial.append(await in_turn.latency_ms(text))
    await channel.close()
    print(
        f"silence {silence_ms} ms, {len(served)} turns each: server {median(served):.0f} ms, "
        f"in turn {median(serial):.0f} ms, ratio {median(served) / median(serial):.2f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--silence-ms", type=int, nargs="+", default=[TurnSettings().silence_ms, 224]
    )
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with running("") as server:
        for silence_ms in options.silence_ms:
            asyncio.run(compare(server.url, silence_ms, options.rounds))


if __name__ == "__main__":
    main()
