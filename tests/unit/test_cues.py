import pytest
from hypothesis import given
from hypothesis import strategies as st

from stayline.text import cues
from stayline.text.cues import Ending
from stayline.text.words import mentions


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("I'd like to cancel my order.", "en", Ending.FINISHED),
        ("Yes", "en", Ending.FINISHED),
        ("Could you send it to the?", "en", Ending.UNFINISHED),
        ("Hello. My name is.", "en", Ending.UNFINISHED),
        ("It was on Monday, uh.", "en", Ending.UNFINISHED),
        ("I ordered a lamp,", "en", Ending.UNFINISHED),
        ("Who is this for?", "en", Ending.UNCLEAR),
        ("When can I go to?", "en", Ending.DOUBTFUL),
        ("Could you give me?", "en", Ending.DOUBTFUL),
        ("That works for me.", "en", Ending.FINISHED),
        ("Quiero cambiar mi.", "es-MX", Ending.UNFINISHED),
        ("¿A qué hora abren?", "es", Ending.FINISHED),
        ("Das ist gut.", "de", Ending.FINISHED),
        ("我想要，", "zh", Ending.UNFINISHED),
        ("你好吗？", "zh", Ending.FINISHED),
    ],
)
def test_how_a_sentence_ends(text, language, expected):
    assert cues.ending(text, language) is expected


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


@given(
    st.text("mh uy1é.?!…,[]等'"), st.sampled_from(["en", "es", "ja"]), st.none() | st.floats(0, 1)
)
def test_any_text_is_judged(text, language, belief):
    assert cues.ending(text, language, belief) in Ending
    assert not (cues.is_wordless(text) and cues.is_short_answer(text, language))
