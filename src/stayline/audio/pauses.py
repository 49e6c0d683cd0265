"""Makes a recording into a single turn."""

from itertools import groupby

from stayline.audio import silero
from stayline.audio.pcm import Audio

_CLEARLY_SPEECH = 0.5


def as_one_turn(audio: Audio, silence_ms: int) -> Audio:
    """At 16 kHz, with no pause long enough to end the turn until one that is added at the end."""
    stream = silero.VoiceStream(16_000)
    stream.buffer += audio.resampled(16_000).pcm + bytes(stream.window - 2)
    windows = []
    while len(stream.buffer) >= stream.needed:
        windows.append((silero.score([stream])[0] >= _CLEARLY_SPEECH, stream.pop_window()))
    runs = [(voiced, [w for _, w in run]) for voiced, run in groupby(windows, lambda w: w[0])]
    half = max(1, silence_ms // silero.WINDOW_MS // 4)
    kept: list[bytearray] = []
    for index, (voiced, run) in enumerate(runs):
        inside = 0 < index < len(runs) - 1
        kept += run[:half] + run[-half:] if inside and not voiced and len(run) > 2 * half else run
    return Audio(b"".join(kept) + bytes(32 * (silence_ms + 100)), 16_000)
