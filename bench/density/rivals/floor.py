"""The least that a Python voice server can do: sockets, batched voice detection, a canned reply.

It has no history, store, authentication or providers. It runs the makers' model file, and sends
20 ms frames. With `--tuned` it borrows Stayline's layout of that model, and its larger chunks.
"""

import asyncio
import sys
import time
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import uvloop
from websockets.asyncio.server import ServerConnection, broadcast, serve

from bench.density.rivals import script
from stayline.audio import silero
from stayline.audio.onnx_models import import_onnxruntime

TICK_S = 0.02
TUNED = "--tuned" in sys.argv
CHUNK_BYTES = script.CHUNK_BYTES if TUNED else round(TICK_S * script.RATE) * 2
WINDOWS = round(script.STOP_S * 1000 / silero.WINDOW_MS)
REPLY = memoryview(script.voiced(script.REPLY))


class Call(silero.VoiceStream):
    def __init__(self, socket: ServerConnection) -> None:
        super().__init__(script.RATE)
        self.socket, self.unsent, self.plays_until = socket, REPLY[:0], 0.0
        self.in_speech, self.against = False, 0

    def judge(self, score: float) -> None:
        self.pop_window()
        self.against = 0 if (score >= script.THRESHOLD) == self.in_speech else self.against + 1
        if self.against == WINDOWS:
            self.in_speech, self.against = not self.in_speech, 0
            self.unsent = REPLY[:0] if self.in_speech else REPLY
            if not self.in_speech:
                self.forget()

    def speak(self, now: float) -> None:
        while self.unsent and self.plays_until - now < script.LEAD_S:
            broadcast([self.socket], self.unsent[:CHUNK_BYTES])
            self.unsent = self.unsent[CHUNK_BYTES:]
            self.plays_until = max(now, self.plays_until) + CHUNK_BYTES / 2 / script.RATE


@cache
def makers_model() -> Any:
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    return runtime.InferenceSession(script.SILERO, options)


def score_as_shipped(calls: Sequence[Call]) -> list[float]:
    pcm = np.frombuffer(b"".join([call.buffer[: call.needed] for call in calls]), "<i2")
    state = np.frombuffer(b"".join([call.state for call in calls]), np.float32)
    inputs = {
        "input": pcm.reshape(len(calls), -1) * np.float32(1 / 32768),
        "state": state.reshape(len(calls), 2, -1).swapaxes(0, 1),
        "sr": np.array(script.RATE),
    }
    chances, states = makers_model().run(None, inputs)
    for call, memory in zip(calls, states.swapaxes(0, 1), strict=True):
        call.state = memory.tobytes()
    return chances.ravel().tolist()


async def main(port: int) -> None:
    calls: set[Call] = set()

    async def answer(socket: ServerConnection) -> None:
        calls.add(call := Call(socket))
        try:
            async for frame in socket:
                call.buffer += frame
        finally:
            calls.remove(call)

    score = silero.score if TUNED else score_as_shipped
    async with serve(answer, "127.0.0.1", port, compression=None):
        due = time.monotonic()
        while True:
            while ready := [call for call in calls if len(call.buffer) >= call.needed]:
                for call, chance in zip(ready, score(ready), strict=True):
                    call.judge(chance)
            now = time.monotonic()
            for call in calls:
                call.speak(now)
            due = max(due + TICK_S, now)
            await asyncio.sleep(due - now)


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[-1])))
