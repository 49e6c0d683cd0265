"""The Python client's part in the scenarios that the JavaScript client runs too."""

import asyncio

from pydantic import TypeAdapter
from websockets.asyncio.client import connect

from stayline.protocol import commands
from stayline.protocol.specs import AudioFormat
from stayline.sdk._channel.resuming import ResumingLink
from stayline.sdk._channel.socket import SocketWire
from tests.reconnecting.script import FRAME_SAMPLES, RATE, each_scenario, play

COMMAND = TypeAdapter(commands.AnyCommand)


class Client:
    def __init__(self):
        self._events = []

    async def open(self, url):
        async def dial(_=None):
            return SocketWire(await connect(url, proxy=None))

        hello = commands.Hello(audio_in=AudioFormat(sample_rate=RATE))
        self._link = ResumingLink(dial, hello, self, patience_s=30)
        self._running = asyncio.create_task(self._link.run(await dial()))

    async def command(self, fields):
        self._link.send(COMMAND.validate_python(fields))

    async def speak(self, levels):
        for level in levels:
            self._link.send(level.to_bytes(2, "little") * FRAME_SAMPLES)

    async def aclose(self):
        self._link.close()
        await self._running

    async def told(self):
        return self._events

    def send_event(self, event):
        self._events.append(event.model_dump())

    def close(self):
        pass


@each_scenario
async def test_scenario(steps):
    await play(steps, Client())


async def test_an_end_turn_that_outlasts_its_audio_is_still_answered():
    """Only here does anyone wait for its answer."""
    steps = [
        {"user": ["audio 0-200", "end_turn", "audio 200-51000"]},
        {"sent": ["audio 0-200", "end_turn 1", "audio 200-51000"]},
        {"drop": True},
        {"hello": {"audio_from_ms": 1_000}},
        {"ready": 1},
        {"sent": ["end_turn 1", "audio 1000-51000"]},
    ]
    await play(steps, Client())
