import numpy as np
import pytest

from bench.turns import sounds
from bench.turns.call import Scene
from bench.turns.corpus import Clip
from bench.turns.lines import CLEAN, NOISY
from stayline.audio.murmur import is_murmur
from stayline.audio.pcm import Audio
from tests.programs import spoken

pytestmark = pytest.mark.parametrize("line", [CLEAN, NOISY], ids=lambda line: line.name)


def heard(samples, line):
    sound = Clip("", "", "", "", sounds.trimmed(samples))
    room = Scene(line, 0, sound.duration_ms, sound, 320).microphone()
    rate = line.format.sample_rate
    return Audio.from_floats(room[: (sound.duration_ms + 400) * rate // 1000], rate)


@pytest.mark.parametrize("phonemes", ["m'm:_m'm:", "'V_h'V"])
def test_a_hum_is_one(line, phonemes):
    assert is_murmur(heard(spoken(f"[[{phonemes}]]").floats(), line))


def test_coughs_are(line):
    random = np.random.default_rng(0)
    assert sum(is_murmur(heard(sounds.cough(random), line)) for _ in range(20)) >= 18


@pytest.mark.parametrize("words", ["wait", "Tuesday", "Boston", "not that one", "cash"])
def test_words_are_not(line, words):
    assert not is_murmur(heard(spoken(words).floats(), line))


@pytest.mark.parametrize("duration_ms", [0, 20, 800])
def test_silence_is_not(line, duration_ms):
    assert not is_murmur(line.decode(bytes(line.format.bytes_in(duration_ms))))
