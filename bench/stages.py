"""Times each default model, as a turn uses it: `python -m bench.stages`."""

import asyncio
import statistics
import time
from collections import defaultdict
from contextlib import aclosing, contextmanager

from stayline.audio.files import read_audio
from stayline.providers._vendors.local.listen import LocalListen
from stayline.providers._vendors.local.speak import LocalSpeak
from stayline.providers._vendors.local.think import LocalThink
from tests.models.local_stages import answer, asking, fetched, voiced
from tests.programs import human_speech

TOPICS = ["a cat", "the sea", "Paris", "the rain", "a train", "an egg", "the moon"]
seconds = defaultdict(list)


@contextmanager
def timed(step):
    start = time.perf_counter()
    yield
    seconds[step].append(time.perf_counter() - start)


async def main():
    listen, think, speak = [await fetched(kind) for kind in (LocalListen, LocalThink, LocalSpeak)]
    clip = read_audio(human_speech("librivox/sense_and_sensibility_01_austen_64kb-0880.wav"))
    with timed("load all three"):
        await asyncio.gather(*(stage.open(asking("Hi.")) for stage in (listen, think, speak)))
    await answer(think, asking("Hi."))
    for topic in TOPICS:
        with timed("transcribe 3 s"):
            await listen.transcribe(clip, "en")
        async with aclosing(think.think(asking(f"Tell me a story about {topic}."))) as reply:
            with timed("first token"):
                await anext(reply)
            with timed("six more tokens"):
                for _ in range(6):
                    await anext(reply, None)
            with timed("speak six words"):
                await voiced(speak, "The sky looks blue to us,")
    for step, samples in seconds.items():
        print(f"{step}: {statistics.median(samples) * 1000:.0f} ms")


if __name__ == "__main__":
    asyncio.run(main())
