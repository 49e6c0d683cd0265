import subprocess
from pathlib import Path

import numpy as np
import pytest

from stayline.audio import g711, silero
from stayline.audio.onnx_models import import_onnxruntime
from stayline.audio.pauses import as_one_turn
from stayline.audio.pcm import Audio
from stayline.providers._vendors.local.tones import is_only_tone
from stayline.testing import babble, tone
from tests.programs import need, spoken

SPEECH = babble(1_000)


@pytest.mark.parametrize(("law", "sox_name"), [("mulaw", "mu-law"), ("alaw", "a-law")])
def test_g711_decodes_as_sox_does_and_encodes_to_the_nearest_step(law, sox_name):
    codes = bytes(range(256))
    formats = f"-t raw -r 8000 -c 1 -e {sox_name} - -t raw -e signed -b 16 -L -"
    assert g711.decode(codes, law) == subprocess.check_output(
        [need("sox"), *formats.split()], input=codes
    )
    samples = np.arange(-32768, 32768).astype("<i2")
    back = np.frombuffer(g711.decode(g711.encode(samples.tobytes(), law), law), "<i2").astype(int)
    assert (np.abs(back - samples) <= np.abs(samples.astype(int)) / 30 + 8).all()


def test_a_batch_scores_each_stream_as_it_would_alone():
    def scores(*sounds):
        streams, result = [silero.VoiceStream(16_000) for _ in sounds], []
        for stream, sound in zip(streams, sounds, strict=True):
            stream.buffer += sound.pcm
        for _ in range(20):
            result.append(silero.score(streams))
            for stream in streams:
                stream.pop_window()
        return np.array(result)

    together = scores(SPEECH, tone(1_000))
    assert np.allclose(together, np.hstack([scores(SPEECH), scores(tone(1_000))]), atol=1e-4)
    assert together[-1, 0] > 0.9 > 0.1 > together[-1, 1]


@pytest.mark.parametrize("rate", [8_000, 16_000])
def test_the_batched_model_scores_as_the_makers_own_does(rate):
    makers = Path(silero.__file__).with_name("silero_vad.onnx")
    original, sound = import_onnxruntime().InferenceSession(makers), babble(1_080, rate)
    windows = sound.floats().reshape(30, -1)
    state = np.random.default_rng(1).normal(0, 0.5, (2, 30, 128)).astype(np.float32)
    chances, states = original.run(None, {"input": windows, "state": state, "sr": np.array(rate)})

    streams = [silero.VoiceStream(rate) for _ in windows]
    for number, stream in enumerate(streams):
        stream.buffer = bytearray(sound.pcm[number * stream.needed :])
        stream.state = state[:, number].tobytes()
    assert np.allclose(silero.score(streams), chances[:, 0], atol=1e-4) and chances.std() > 0.01
    ours = [np.frombuffer(stream.state, np.float32).reshape(2, 128) for stream in streams]
    assert np.allclose(ours, states.transpose(1, 0, 2), atol=1e-4)
    assert np.allclose([each.power for each in streams], np.square(windows).mean(axis=1), rtol=1e-3)


def test_long_pauses_inside_speech_are_shortened():
    gappy = Audio(SPEECH.pcm + bytes(64_000) + SPEECH.pcm, 16_000)
    assert 2_700 < as_one_turn(gappy, 500).duration_ms < 3_000


@pytest.mark.parametrize("lead_in", range(4_800, 5_312, 100))
def test_a_tone_after_hiss_is_told_from_speech(lead_in):
    hiss = np.random.default_rng(1).normal(0, 0.1, lead_in).astype(np.float32)
    assert is_only_tone(np.concatenate([hiss, tone(150).floats()]))
    for word in ("Oh", "No", "Two", "Yes"):
        assert not is_only_tone(np.concatenate([hiss, tone(300).floats(), spoken(word).floats()]))
