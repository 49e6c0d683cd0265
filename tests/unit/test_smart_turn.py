from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from stayline.audio import onnx_models
from stayline.audio.pcm import Audio
from stayline.audio.smart_turn import SmartTurn, features
from stayline.protocol.errors import Unavailable
from stayline.testing import babble

SECONDS = np.arange(24_000) / 16_000
CHIRP = Audio.from_floats(0.3 * np.sin(2 * np.pi * (200 + 900 * SECONDS) * SECONDS), 16_000).pcm


def test_the_features_are_the_makers_own():
    """The values are from pipecat-ai 1.19.0: in the padding, at the onset, and at the very end."""
    theirs = {(0, 0): -0.142, (4, 650): 1.6921, (36, 720): 1.8099, (10, 799): 0.2694}
    (ours,) = features(CHIRP)

    assert ours.shape == (80, 800) and ours.mean() == pytest.approx(-0.10918, abs=1e-4)
    assert {at: ours[at] for at in theirs} == pytest.approx(theirs, abs=1e-3)


def test_only_the_last_eight_seconds_count():
    latest = babble(8_000).pcm
    assert np.array_equal(features(CHIRP + latest), features(latest))


def test_threads_that_share_it_get_the_scores_that_one_would():
    model, sounds = SmartTurn(), [CHIRP, babble(700).pcm, b""]
    with ThreadPoolExecutor(3) as threads:
        together = list(threads.map(model.score, sounds))

    assert together == [model.score(pcm) for pcm in sounds]
    assert len(set(together)) == 3 and all(0 < chance < 1 for chance in together)


def test_a_missing_file_is_noticed_at_first_use_and_names_the_fix(monkeypatch, tmp_path):
    monkeypatch.setattr(onnx_models, "__file__", str(tmp_path / "onnx_models.py"))
    model = SmartTurn()
    with pytest.raises(Unavailable, match="install Stayline again"):
        model.score(CHIRP)
