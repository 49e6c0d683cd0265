"""The turn-taking benchmark measures what it says, on sounds whose timing is known."""

import json
import re

import numpy as np
import pytest

from bench.turns import cache, corpus, endings, overlaps, real, recorded, sounds, timer
from bench.turns.call import Scene, play
from bench.turns.corpus import Clip, Pause
from bench.turns.lines import CLEAN, NOISY, PHONE
from stayline.audio.files import wav_bytes
from stayline.audio.pcm import Audio
from stayline.protocol.turns import TurnSettings
from stayline.testing import ScriptedListen
from stayline.testing._sounds import babble

REPLY = Clip("reply", "reply", "agent", "One two three. " * 4, babble(6_000).floats())
SOUND = Clip("interruption", "interruption", "caller", "Wait.", babble(600).floats())


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "CACHE", tmp_path / "cache")


@pytest.fixture
def turn(tmp_path):
    """Its file stops 100 ms after the speech."""
    speech = np.concatenate([sounds.silence(300), paused_for(240).samples, sounds.silence(100)])
    hiss = np.random.default_rng(0).normal(0, 0.001, len(speech))
    (tmp_path / "a.wav").write_bytes(wav_bytes(Audio.from_floats(speech + hiss, 16_000)))
    row = {"id": "a", "audio": "a.wav", "source": "made", "kind": "phone", "split": "tune"}
    row |= {"start_ms": 300, "end_ms": 2_540, "pauses": [[1_300, 1_540]]}
    rows = [row, row | {"id": "b", "split": "test"}]
    (tmp_path / "manifest.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    (only,) = recorded.read(tmp_path, "tune")
    return only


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


@pytest.mark.parametrize("line", [CLEAN, NOISY], ids=lambda line: line.name)
@pytest.mark.parametrize("silence_ms", [320, 608, 992])
def test_the_swept_timer_ends_turns_when_the_engines_own_does(line, silence_ms):
    scenes = endings.scenes([paused_for(700)], line)
    (engine,) = timed(scenes, TurnSettings(adaptive=False, silence_ms=silence_ms))
    (swept,) = timer.sweep(scenes)[silence_ms]

    assert swept.record.turns_ms[0] == engine.record.turns_ms[0]
    assert swept.cut_off == engine.cut_off == (silence_ms < 700)
    assert timer.as_slow_as([swept])[0] == silence_ms


def test_a_turn_that_was_cut_off_and_joined_up_counts_as_cut_off_and_as_answered():
    (ending,) = timed(endings.scenes([paused_for(900)], CLEAN), TurnSettings(adaptive=False))
    assert endings.cut_offs([ending]) == 1 and 400 < ending.wait_ms < 700


def test_speech_that_gives_no_words_is_counted_apart():
    (scene,) = endings.scenes([paused_for(250)], CLEAN)
    record = play(scene, ScriptedListen([""]), TurnSettings(adaptive=False))
    assert (record.not_caught, len(record.turns_ms)) == (1, 1)


def test_a_pause_is_lengthened_with_the_rooms_noise_and_the_speech_is_untouched(turn):
    plain, long = real.scene(turn, CLEAN), real.scene(turn, CLEAN, take=0)
    (pause,) = long.sound.pauses
    inside = long.sound.samples[pause.start_ms * 16 : pause.end_ms * 16]

    assert plain.sound.pauses == (Pause("phone", 1_000, 1_240),)
    assert pause.start_ms == 1_000 and long.end_ms - plain.end_ms == pause.end_ms - 1_240 > 0
    assert np.array_equal(long.sound.samples[-16_000:], plain.sound.samples[-16_000:])
    for noise in inside, long.recording[:8_000], long.recording[-32_000:]:
        assert noise.std() == pytest.approx(0.001, rel=0.2)


def test_real_turns_are_reported_with_the_question_and_without(turn):
    def run(scenes):
        return timed(scenes, TurnSettings(adaptive=False, silence_ms=192))

    takes = real.chosen([turn], "lengthened", takes=2, limit=None)
    cases = list(real.cases(takes, "lengthened", PHONE, [True, False], run))
    asked, _, unasked, _ = (case.ours for case in cases)

    assert (asked.scene.question, unasked.scene.question) == ("What is your phone number?", None)
    assert asked.record.turns_ms == unasked.record.turns_ms
    assert any(asked.record.playing[:20]) and not any(unasked.record.playing[:20])
    assert real.report(cases).count("| made, lengthened, phone | 2 | 2 | 2 | 2 |") == 2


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
    tune, test = halves = [corpus.script(split) for split in corpus.SPLITS]
    patterns = [p for half in halves for group in half["utterances"].values() for p in group]
    marks = [re.findall(r"<(\w+)>", pattern) for pattern in patterns]

    assert not set(tune["voices"]) & set(test["voices"])
    assert len(set(patterns)) == len(patterns) >= 200 / len(tune["voices"])
    assert {len(kinds) for kinds in marks} == {1, 2}
    assert {kind for kinds in marks for kind in kinds} == set(corpus.PAUSES)
