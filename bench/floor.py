"""The least that a Python voice server can do: sockets, batched voice detection, a canned reply.

It has no history, store, authentication or providers. Usage: python -m bench.floor PORT
"""

import asyncio
import sys
import time

import uvloop
from websockets.asyncio.server import ServerConnection, broadcast, serve

from bench.speech import FRAME_BYTES, FRAME_S, RATE
from stayline.audio import silero
from stayline.testing import tone

THRESHOLD, WINDOWS = 0.7, 6  # 200 ms, to the nearest 32 ms window.
REPLY = memoryview(tone(2_800).pcm)


class Call(silero.VoiceStream):
    def __init__(self, socket: ServerConnection) -> None:
        super().__init__(RATE)
        self.socket, self.unsent = socket, REPLY[:0]
        self.in_speech, self.against = False, 0

    def judge(self, score: float) -> None:
        self.pop_window()
        self.against = 0 if (score >= THRESHOLD) == self.in_speech else self.against + 1
        if self.against == WINDOWS:
            self.in_speech, self.against = not self.in_speech, 0
            self.unsent = REPLY[:0] if self.in_speech else REPLY


async def main(port: int) -> None:
    calls: set[Call] = set()

    async def answer(socket: ServerConnection) -> None:
        calls.add(call := Call(socket))
        try:
            async for frame in socket:
                if isinstance(frame, bytes):
                    call.buffer += frame
        finally:
            calls.remove(call)

    silero.load()
    async with serve(answer, "127.0.0.1", port, compression=None):
        print("Talk at the port", flush=True)
        due = time.monotonic()
        while True:
            while ready := [call for call in calls if len(call.buffer) >= call.needed]:
                for call, score in zip(ready, silero.score(ready), strict=True):
                    call.judge(score)
            for call in calls:
                if call.unsent:
                    broadcast([call.socket], call.unsent[:FRAME_BYTES])
                    call.unsent = call.unsent[FRAME_BYTES:]
            due += FRAME_S
            await asyncio.sleep(max(0, due - time.monotonic()))


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
