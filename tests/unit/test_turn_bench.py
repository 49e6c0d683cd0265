"""The turn-taking benchmark measures what it says, on sounds whose timing is known."""

import re

import numpy as np
import pytest

from bench.turns import corpus, endings, overlaps, sounds
from bench.turns.call import CLEAN, NOISY, Scene, play
from bench.turns.corpus import Clip, Pause
from stayline.protocol.turns import TurnSettings
from stayline.testing import ScriptedListen
from stayline.testing._sounds import babble

REPLY = Clip("reply", "reply", "agent", "One two three. " * 4, babble(6_000).floats())
SOUND = Clip("interruption", "interruption", "caller", "Wait.", babble(600).floats())


def paused_for(pause_ms):
    samples = np.concatenate([babble().floats(), sounds.silence(pause_ms), babble().floats()])
    pause = Pause("content", 1_000, 1_000 + pause_ms)
    return Clip("utterance", "statement", "caller", "", samples, (pause,))


def timed(scenes, settings):
    return [endings.Ending(s, play(s, ScriptedListen(["Words."]), settings)) for s in scenes]


@pytest.mark.parametrize("line", [CLEAN, NOISY], ids=lambda line: line.name)
def test_a_timer_cuts_off_only_the_pause_that_outlasts_it(line):
    scenes = endings.scenes([paused_for(250), paused_for(1_200)], line)
    settings = TurnSettings(adaptive=False, silence_ms=600)
    short, long = timed(scenes, settings)

    assert (short.cut_off, long.cut_off) == (False, True)
    assert 500 < short.wait_ms < 850
    assert "| - after a content word | 1/2 (50%) |" in endings.report({"Timer": [short, long]})
    assert [miss.split(" | ")[0] for miss in endings.misses([short, long])] == ["cut off, content"]
    assert timed(scenes[1:], settings)[0].record == long.record


def test_the_rival_timer_is_no_quicker_and_hardly_slower():
    scenes = endings.scenes([paused_for(250)], CLEAN)
    silence_ms, rival = endings.matching_timer(700, lambda settings: timed(scenes, settings))

    assert 700 <= endings.median_wait(rival) < 760
    assert 550 < silence_ms < 760


def test_a_reply_that_is_ended_is_told_from_one_that_is_held():
    scene = Scene(CLEAN, 0, 5_000, SOUND, 1_000, REPLY)
    words, noise = (
        overlaps.Overlap(scene, play(scene, ScriptedListen([text]), TurnSettings()))
        for text in ("Wait.", "")
    )

    assert (words.interrupted, words.stutters) == (True, 0)
    assert 0 < words.quiet_ms < SOUND.duration_ms
    assert (noise.ended, noise.stutters) == (False, 1)
    assert 0 < noise.held_ms < 3_000


@pytest.mark.parametrize("room", overlaps.ROOMS.values())
def test_an_echo_is_as_late_and_as_faint_as_stated(room):
    path = sounds.echo_path(8_000, room, np.random.default_rng(0))

    assert np.flatnonzero(path)[0] == 120 * 8
    assert 20 * np.log10(np.linalg.norm(path)) == pytest.approx(-15, abs=0.01)


def test_the_halves_share_no_voice_and_no_pattern():
    tune, held_out = halves = [corpus.script(split) for split in corpus.SPLITS]
    patterns = [p for half in halves for group in half["utterances"].values() for p in group]
    marks = [re.findall(r"<(\w+)>", pattern) for pattern in patterns]

    assert not set(tune["voices"]) & set(held_out["voices"])
    assert len(set(patterns)) == len(patterns) >= 200 / len(tune["voices"])
    assert {len(kinds) for kinds in marks} == {1, 2}
    assert {kind for kinds in marks for kind in kinds} == set(corpus.PAUSES)
