"""Push to talk across a drop: the SDK's own link to the real engine, over a line that fails."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from stayline.protocol import commands
from stayline.protocol.errors import Unavailable
from stayline.protocol.specs import AudioFormat
from stayline.sdk._channel import Inbox
from stayline.sdk._channel.resuming import ResumingLink
from stayline.testing import ScriptedListen, ScriptedThink, babble

AUDIO = AudioFormat(sample_rate=16_000)
ANSWER = "One two three four five six seven eight nine ten."
LINES = pytest.mark.parametrize("bits_per_s", [1e6, None], ids=["1 Mbit", "all at once"])


class Wire(Inbox):
    def __init__(self, line):
        super().__init__()
        self._line, self._outbox, self._connection = line, asyncio.Queue(), None
        self._carrying = asyncio.create_task(self._carry())

    def send(self, message):
        self._outbox.put_nowait(message)

    async def close(self, *, hang_up):
        self._carrying.cancel()
        await asyncio.wait([self._carrying])
        if self._connection:
            self._connection.disconnect(dropped=not hang_up)

    async def _carry(self):
        line, rig, hello = self._line, self._line.rig, await self._outbox.get()
        self._connection = await rig.engine.connect(rig.channel._who, rig.id, hello, line)
        while True:
            if not isinstance(message := await self._outbox.get(), bytes):
                self._connection.receive(message)
                continue
            if line.bits_per_s:
                await asyncio.sleep(len(message) * 8 / line.bits_per_s)
            self._connection.receive_audio(message)


class Line:
    """Also the server's sink. While `answers` is false, what the server sends is lost."""

    def __init__(self, rig, bits_per_s):
        self.rig, self.bits_per_s = rig, bits_per_s
        self.is_up = self.answers = True

    async def dial(self, _=None):
        if not self.is_up:
            raise Unavailable("The line is down.")
        self.wire, self.answers = Wire(self), True
        return self.wire

    def cut(self):
        self.is_up = False
        Inbox.close(self.wire)

    def send_event(self, event):
        if self.answers:
            self.wire.send_event(event)

    send_audio = send_event

    async def drain(self):
        pass

    def close(self):
        pass


@asynccontextmanager
async def calling(rig, bits_per_s, *lines):
    think = ScriptedThink(default=ANSWER)
    await rig.start(listen=ScriptedListen(lines), think=think, turn={"push_to_talk": True})
    line, hello = Line(rig, bits_per_s), commands.Hello(audio_in=AUDIO, audio_out=AUDIO)
    link = ResumingLink(line.dial, hello, inbox := Inbox(), patience_s=60)
    running = asyncio.create_task(link.run(await line.dial()))
    await inbox.ready()
    try:
        yield line, link
    finally:
        link.close()
        await running


def say(link, pcm):
    for at in range(0, len(pcm), 640):
        link.send(pcm[at : at + 640])


def take_turn(link, pcm):
    link.send(commands.StartTurn())
    say(link, pcm)
    link.send(commands.EndTurn())


@LINES
async def test_a_turn_spoken_in_an_outage_is_answered_whole(rig, bits_per_s):
    async with calling(rig, bits_per_s, "Count.") as (line, link):
        line.cut()
        take_turn(link, babble().pcm)
        say(link, bytes(AUDIO.bytes_in(3_000)))  # Its microphone stays on.
        await asyncio.sleep(0.1)
        line.is_up = True
        await asyncio.sleep(10)
    assert await rig.history() == [("user", "Count."), ("assistant", ANSWER)]


@LINES
@pytest.mark.parametrize("same_worker", [True, False])
async def test_a_start_turn_whose_answer_was_lost_is_not_obeyed_twice(rig, bits_per_s, same_worker):
    async with calling(rig, bits_per_s, "Count.") as (line, link):
        line.answers = False
        take_turn(link, babble().pcm)
        await asyncio.sleep(1)
        assert await rig.events("user.said")
        if not same_worker:
            rig.new_engine()
        await asyncio.sleep(10)
    assert [event.outcome for event in await rig.events("turn.ended")] == ["ok"]
    assert (await rig.history())[-1] == ("assistant", ANSWER)


@LINES
async def test_an_old_end_turn_does_not_end_the_next_turn(rig, bits_per_s):
    async with calling(rig, bits_per_s, "First.", "Second.") as (line, link):
        take_turn(link, babble().pcm)
        await asyncio.sleep(10)
        line.cut()
        link.send(commands.StartTurn())
        say(link, babble().pcm)
        await asyncio.sleep(0.1)
        line.is_up = True
        await asyncio.sleep(5)
        assert len(await rig.events("user.said")) == 1, "the button is still down"
        link.send(commands.EndTurn())
        await asyncio.sleep(10)
    assert [text for _, text in await rig.history()] == ["First.", ANSWER, "Second.", ANSWER]
