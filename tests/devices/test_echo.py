"""The devices' own callbacks, driven by hand through a simulated room, so load cannot matter."""

import numpy as np
import pytest

from stayline.audio.pcm import Audio
from stayline.io import Microphone, Speaker
from tests.devices.scenes import GREETING
from tests.programs import spoken


def through_a_room(rate, *, cancellation=True, lost_blocks=(), user=None):
    """What the microphone gives while the speaker plays the greeting three times."""
    microphone, speaker = Microphone(echo_cancellation=cancellation), Speaker()
    capture, play = microphone._prepare(rate), speaker._prepare(rate)
    speaker._unplayed += spoken(GREETING).resampled(24_000).pcm * 3
    size, blocks = rate // 50, len(speaker._unplayed) // 960
    air, given = np.zeros((blocks + 300) * size), b""
    if user:
        samples = user.resampled(rate).floats()
        air[(blocks + 25) * size :][: len(samples)] = samples
    for block in range(blocks + (150 if user else 0)):
        play(buffer := bytearray(2 * size))
        for delay_ms, gain in (140, 0.5), (147, -0.2), (171, 0.08):
            start = block * size + delay_ms * rate // 1000
            air[start : start + size] += gain * Audio(bytes(buffer), rate).floats()
        if block not in lost_blocks:
            capture(Audio.from_floats(air[block * size :][:size], rate).pcm)
        while microphone._captured:
            given += microphone._captured.popleft()
    return Audio(given, 16_000).floats()


def level_db(samples):
    return 10 * np.log10(np.sum(samples**2) + 1e-9)


@pytest.mark.parametrize("rate", [16_000, 44_100, 96_000])
def test_the_echo_is_removed(rate):
    assert level_db(through_a_room(rate, cancellation=False)) - level_db(through_a_room(rate)) > 20


def test_cancellation_recovers_from_lost_input():
    off, on = (
        through_a_room(48_000, cancellation=on, lost_blocks=range(100, 125))[-64_000:]
        for on in (False, True)
    )
    assert level_db(off) - level_db(on) > 20


def test_the_user_is_still_heard():
    user = spoken("Where is my order?")
    given = through_a_room(48_000, user=user)[-44_000:]
    assert level_db(given) == pytest.approx(level_db(user.floats()), abs=3)


def test_audio_that_nobody_takes_does_not_pile_up():
    microphone = Microphone()
    capture = microphone._prepare(16_000)
    for _ in range(500):
        capture(bytes(640))
    assert Audio(b"".join(microphone._captured), 16_000).duration_ms == 2_000
