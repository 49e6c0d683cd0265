"""The rival: a plain silence timer, at every setting, from one pass of the voice detector."""

import math
from collections.abc import Sequence

from bench.turns.cache import cached
from bench.turns.call import FRAME_MS, OFFSET_MS, Record, Scene
from bench.turns.endings import Ending, mean_wait
from stayline.audio import silero
from stayline.audio.endpointer import PAUSE_WINDOWS, Edge, Endpointer
from stayline.audio.pcm import Audio
from stayline.audio.silero import WINDOW_MS
from stayline.protocol.turns import TurnSettings

SILENCES_MS = range(5 * WINDOW_MS, 2_000, WINDOW_MS)


def sweep(scenes: Sequence[Scene]) -> dict[int, list[Ending]]:
    """For each `silence_ms`, what the engine does with `adaptive = false`."""
    pauses = [_pauses_in(scene) for scene in scenes]
    return {
        silence_ms: [
            Ending(scene, _timed(found, silence_ms))
            for scene, found in zip(scenes, pauses, strict=True)
        ]
        for silence_ms in SILENCES_MS
    }


def as_slow_as(ours: Sequence[Ending]) -> tuple[int, list[Ending]]:
    """The setting whose mean wait is the nearest to theirs, and how it did."""
    wait_ms, swept = mean_wait(ours), sweep([ending.scene for ending in ours])
    return min(swept.items(), key=lambda setting: abs(mean_wait(setting[1]) - wait_ms))


def _pauses_in(scene: Scene) -> list[tuple[int, int]]:
    """When the detector's silences begin and end, from the start of the caller's speech on."""
    heard = scene.line.decode(scene.line.encode(scene.microphone()))
    found = cached("pauses", heard, lambda: _detect(heard))
    return [(start_ms, end_ms) for start_ms, end_ms in found if start_ms > scene.start_ms]


def _detect(heard: Audio) -> list[list[int]]:
    stream = silero.VoiceStream(heard.sample_rate)
    stream.buffer += heard.pcm
    endpointer = Endpointer(TurnSettings(adaptive=False, silence_ms=10_000))
    pauses: list[list[int]] = []
    for now_ms in range(WINDOW_MS, heard.duration_ms, WINDOW_MS):
        (score,) = silero.score([stream])
        edge = endpointer.step(stream.pop_window(), score)
        if edge is Edge.PAUSED:
            pauses.append([now_ms - PAUSE_WINDOWS * WINDOW_MS, heard.duration_ms])
        elif edge is Edge.STARTED and pauses:
            pauses[-1][1] = now_ms - WINDOW_MS
    return pauses


def _timed(pauses: list[tuple[int, int]], silence_ms: int) -> Record:
    ends_ms = (start + silence_ms for start, end in pauses if end - start >= silence_ms)
    # A window is judged at the tick after the frame that completes it.
    return Record([math.ceil(at_ms / FRAME_MS) * FRAME_MS + OFFSET_MS for at_ms in ends_ms])
