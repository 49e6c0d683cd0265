"""What the device tests do in a process of their own. Each prints what it saw, as JSON."""

import asyncio
import ctypes.util
import json
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import numpy as np
import psutil

from stayline import Agent, StaylineError, events
from stayline.audio.pcm import Audio
from stayline.providers import Speak
from stayline.testing import tone
from tests.programs import spoken

GREETING = "Thank you for calling the help desk and please tell me what I can do for you today."


class Espeak(Speak):
    async def speak(self, text, language):
        yield await asyncio.to_thread(spoken, text)


def voice(audio):
    return events.AgentAudio(audio, reply=1, offset_ms=0)


def loud_ms(pcm):
    frames = Audio(pcm, 16_000).floats()[: len(pcm) // 320 * 160].reshape(-1, 160)
    return int((np.abs(frames).max(axis=1) > 0.02).sum()) * 10


@asynccontextmanager
async def listening():
    """Collects what comes out of the speaker."""
    from stayline.io import Microphone

    heard = bytearray()

    async def listen(ear):
        async for audio in ear:
            heard.extend(audio.pcm)

    async with Microphone("ear", echo_cancellation=False) as ear:
        task = asyncio.create_task(listen(ear))
        await more(heard, 20)
        yield heard
        await more(heard, 300)
    await task


async def more(heard, duration_ms):
    size = len(heard) + duration_ms * 32
    while len(heard) < size:  # noqa: ASYNC110
        await asyncio.sleep(0.02)


async def failure(work):
    try:
        await work
    except StaylineError as error:
        return f"{type(error).__name__}: {error}"


async def until(kind, agent, inputs, outputs):
    """Runs the agent until an event of this kind, and returns the events' types."""
    seen, came = [], asyncio.Event()

    async def note(event):
        seen.append(event.type)
        if isinstance(event, kind):
            came.set()

    run = asyncio.create_task(agent.run(inputs, [*outputs, note]))
    await asyncio.wait([run, asyncio.create_task(came.wait())], return_when="FIRST_COMPLETED")
    run.cancel()
    with suppress(asyncio.CancelledError):
        await run
    return seen


async def conversation():
    from stayline.io import Microphone, Speaker

    agent, question = Agent(), spoken("Where is my order?")

    async def ask():
        """From another process, or it would be cancelled as echo."""
        play = ["pacat", "--device=room", "--rate=16000", "--channels=1", "--latency-msec=100"]
        await asyncio.to_thread(subprocess.run, play, input=question.pcm, check=True)
        yield ""
        await asyncio.Event().wait()

    async with listening() as heard:
        await until(events.ReplyEnded, agent, [Microphone(), ask()], [Speaker()])
    messages = [message["content"] for message in agent.messages]
    return messages, loud_ms(heard) / loud_ms(spoken(messages[-1]).pcm)


def pactl(command):
    return subprocess.check_output(["pactl", *command.split()], text=True)


def add_echo():
    loopback = "module-loopback source=speaker.monitor sink=room latency_msec=60 adjust_time=0"
    pactl(f"load-module {loopback}")
    pactl("set-sink-volume room 0.5")


async def leak():
    """The share of the speaker's speech that a microphone with no cancellation picks up."""
    from stayline.io import Microphone, Speaker

    add_echo()
    speech, heard = spoken(GREETING), bytearray()
    async with Microphone(echo_cancellation=False) as microphone, Speaker() as speaker:
        play = asyncio.create_task(speaker(voice(speech)))
        async for audio in microphone:
            heard.extend(audio.pcm)
            if len(heard) > len(speech.pcm):
                break
        await play
    return loud_ms(heard) / loud_ms(speech.pcm)


async def endings():
    from stayline.io import Speaker

    speaker, played = Speaker(), {}
    threads = psutil.Process().num_threads()
    async with listening() as heard, speaker:
        await speaker(voice(tone(500, 16_000)))
    played["exit"] = loud_ms(heard)
    async with listening() as heard, speaker:
        await speaker(voice(tone(9_000, 24_000)))
        await speaker(events.AudioClear(reply=1))
    played["clear"] = loud_ms(heard)
    async with listening() as heard:
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as limit, speaker:
                await speaker(voice(tone(9_000, 24_000)))
                limit.reschedule(0)
                await asyncio.Event().wait()
    played["cancel"] = loud_ms(heard)
    opening = asyncio.create_task(speaker.__aenter__())
    await asyncio.sleep(0)
    opening.cancel()
    await asyncio.wait([opening])
    await asyncio.sleep(0.1)  # The system lists a thread for a moment after it is joined.
    return played, psutil.Process().num_threads() - threads, pactl("list sink-inputs")


async def late_listener():
    from stayline.io import Microphone, Speaker

    async with Microphone("ear", echo_cancellation=False) as ear:
        async with listening(), Speaker() as speaker:
            await speaker(voice(tone(300, 16_000)))
        heard = b""
        async for audio in ear:
            if len(heard := heard + audio.pcm) > 32_000:
                return loud_ms(heard)
    return None


async def unplugged():
    from stayline.io import Microphone, Speaker

    async def unplug():
        os.kill(int(os.environ["PULSE_PID"]), signal.SIGKILL)
        yield ""

    async def play():
        async with Speaker() as speaker:
            playing.set()
            while True:
                await speaker(voice(tone(1_000, 24_000)))

    playing = asyncio.Event()
    player = asyncio.create_task(failure(play()))
    await playing.wait()
    return [await failure(Agent().run([Microphone(), unplug()])), await player]


async def refusals(missing="", device=None):
    if missing == "portaudio":
        ctypes.util.find_library = lambda name: None
    elif missing:
        sys.modules[missing] = None
    from stayline.io import Microphone, Speaker

    async def enter(end):
        async with end:
            pass

    return [await failure(enter(kind(device))) for kind in (Microphone, Speaker)]


if __name__ == "__main__":
    print(json.dumps(asyncio.run(globals()[sys.argv[1]](*sys.argv[2:]))))
