"""Sounds over a reply, on a clean line and a noisy one. The recogniser finds words in anything."""

from functools import cache

import numpy as np
import pytest

from bench.turns import sounds
from bench.turns.call import Scene, play
from bench.turns.corpus import Clip
from bench.turns.lines import CLEAN, NOISY
from bench.turns.overlaps import ROOMS, Overlap
from stayline.protocol.turns import TurnSettings
from stayline.testing import ScriptedListen
from tests.programs import spoken

REPLY = "Your order left our warehouse this morning and should reach you within three working days"
LINES = pytest.mark.parametrize("line", [CLEAN, NOISY], ids=lambda line: line.name)


@cache
def clip(text):
    return Clip("", "", "espeak", text, sounds.trimmed(spoken(text).floats()))


HUM = "[[V:h'V:]]"


def over_reply(line, sound=None, heard="So they say.", room=None, seed=0, at_ms=1_500):
    scene = Scene(line, seed, 4_000, sound, at_ms * bool(sound), clip(REPLY), room)
    return Overlap(scene, play(scene, ScriptedListen([heard]), TurnSettings()))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("room", ROOMS.values())
def test_an_echo_as_faint_as_the_lines_noise_does_not_even_pause_the_reply(room, seed):
    call = over_reply(NOISY, room=room, seed=seed)
    assert (call.ended, call.stutters, call.record.transcripts) == (False, 0, [])


@LINES
@pytest.mark.parametrize("room", [None, *ROOMS.values()])
def test_a_word_quiets_the_agent_within_200_ms_with_an_echo_or_without(line, room):
    call = over_reply(line, clip("Actually no"), "Actually no.", room)
    assert call.interrupted and call.quiet_ms <= 200


@LINES
@pytest.mark.parametrize(
    ("sound", "heard", "ends"),
    [
        (HUM, "I'm on.", False),
        ("right", "Right, r", False),
        (HUM, "No.", True),
        (HUM, "Agent.", True),
        (HUM, "9", True),
        ("Tuesday", "Tuesday.", True),
    ],
)
def test_a_murmur_that_is_misheard_only_pauses_the_reply(line, sound, heard, ends):
    call = over_reply(line, clip(sound), heard)
    assert call.record.transcripts and call.ended == ends


def test_in_a_replys_first_second_the_words_count_as_the_caller_may_be_going_on():
    assert over_reply(CLEAN, clip(HUM), "It is.", at_ms=500).ended


def test_a_cough_that_line_noise_makes_into_words_only_pauses_the_reply():
    cough = Clip("", "", "", "", sounds.cough(np.random.default_rng(4)))
    call = over_reply(NOISY, cough, "Give it.")
    assert call.record.transcripts and not call.ended
