import pytest
from hypothesis import given
from hypothesis import strategies as st

from stayline.text import cues
from stayline.text.words import mentions


def test_listening_noises():
    for text in ("Mhm.", "Uh-huh, right.", "Oh, I see.", "Yeah yeah yeah", "Really?", "The", "Ugh"):
        assert cues.is_listening_noise(text, "en")
    for text in ("Mm, stop.", "Yeah, but why?", "No.", "Okay, cancel it", "The other one"):
        assert not cues.is_listening_noise(text, "en")
    assert cues.is_listening_noise("Ajá, sí.", "es") and not cues.is_listening_noise("Espera", "es")
    assert cues.is_wordless("(coughing) Um.") and not cues.is_wordless("Mm-hmm.")


def test_keywords_are_whole_words_in_any_script():
    assert mentions("Oh, HOLD on!", "hold on") and not mentions("Unstoppable", "stop")
    assert mentions("请等一下吧", "等一下")


@given(st.text("mh uy1é.?!…,[]等'"), st.sampled_from(["en", "es", "ja"]))
def test_any_text_is_judged(text, language):
    assert not (cues.is_wordless(text) and cues.is_short_answer(text, language))


def test_a_murmur_is_trusted_over_its_words_only_where_the_words_for_stop_are_known():
    assert cues.may_be_misheard_murmur("Manhattan.", "en")
    assert not cues.may_be_misheard_murmur("Non.", "fr")
    assert not cues.may_be_misheard_murmur("Oiga.", "es")
    assert not cues.may_be_misheard_murmur("I am on my own.", "en")


@pytest.mark.parametrize(("text", "language"), [("Nineteen.", "en"), ("Quince.", "es")])
def test_a_number_in_its_teens_is_never_taken_for_a_hum(text, language):
    assert not cues.may_be_misheard_murmur(text, language)


def test_a_hum_that_means_no_or_what_is_answered_but_interrupts_nothing():
    for text in ("Uh-uh.", "Mm-mm", "Huh?"):
        assert not cues.is_wordless(text) and cues.is_listening_noise(text, "en")
    assert cues.is_wordless("Uh, uh") and cues.is_wordless("Huh.")
