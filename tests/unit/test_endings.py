import pytest
from hypothesis import given
from hypothesis import strategies as st

from stayline.text.endings import Ending, ending

PHONE, BIRTH = "What is your phone number?", "And your date of birth?"
EMAIL, SPELL = "What's your e-mail address?", "Please spell it."
QUICK = (Ending.FINISHED, Ending.FULL_STOP, Ending.UNCLEAR, Ending.NUMBER)


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("I'd like to cancel my order.", "en", Ending.FULL_STOP),
        ("Yes", "en", Ending.FINISHED),
        ("Uh-uh.", "en", Ending.FINISHED),
        ("Could you send it to the?", "en", Ending.UNFINISHED),
        ("Hello. My name is.", "en", Ending.UNFINISHED),
        ("It was on Monday, uh.", "en", Ending.UNFINISHED),
        ("I ordered a lamp,", "en", Ending.COMMA),
        ("I ordered a lamp", "en", Ending.NO_STOP),
        ("I ordered a...", "en", Ending.UNFINISHED),
        ("Can I have a?", "en", Ending.UNFINISHED),
        ("Who is this for?", "en", Ending.UNCLEAR),
        ("When can I go to?", "en", Ending.DOUBTFUL),
        ("Could you give me?", "en", Ending.DOUBTFUL),
        ("That works for me.", "en", Ending.FULL_STOP),
        ("Are you open on March 5th?", "en", Ending.FINISHED),
        ("Quiero cambiar mi.", "es-MX", Ending.UNFINISHED),
        ("¿A qué hora abren?", "es", Ending.FINISHED),
        ("Das ist gut.", "de", Ending.FULL_STOP),
        ("我想要，", "zh", Ending.COMMA),
        ("你好吗？", "zh", Ending.FINISHED),
    ],
)
def test_how_a_sentence_ends(text, language, expected):
    assert ending(text, language) is expected


@pytest.mark.parametrize(
    ("asked", "text", "expected"),
    [
        ("", "It's maria dot lopez.", Ending.PARTIAL),
        ("", "It's maria.lopez.", Ending.PARTIAL),
        ("", "It's maria dot lopez. At gmail.", Ending.PARTIAL),
        ("", "It's maria dot lopez. at gmail. dot com.", Ending.FINISHED),
        ("", "maria.lopez@gmail.com", Ending.FINISHED),
        ("", "I'll be there at ten on the dot.", Ending.FULL_STOP),
        (EMAIL, "It's maria.", Ending.PARTIAL),
        (EMAIL, "I don't have an address of my own.", Ending.FULL_STOP),
        (EMAIL, "No.", Ending.FINISHED),
        ("", "March 5th.", Ending.LIKELY_PARTIAL),
        ("", "The fifth of March.", Ending.LIKELY_PARTIAL),
        ("", "The fifth of May.", Ending.LIKELY_PARTIAL),
        ("", "March 5th. 1980.", Ending.FINISHED),
        (BIRTH, "October twenty third.", Ending.PARTIAL),
        (BIRTH, "Three, fourteen.", Ending.PARTIAL),
        (BIRTH, "Three, fourteen, sixty seven.", Ending.NUMBER),
        (BIRTH, "September sixth, nineteen sixty seven.", Ending.FINISHED),
        (PHONE, "Four one two.", Ending.PARTIAL),
        (PHONE, "412-268", Ending.PARTIAL),
        (PHONE, "268-5524", Ending.NUMBER),
        (PHONE, "412-268-4474.", Ending.FINISHED),
        (PHONE, "Oh two oh, double seven.", Ending.PARTIAL),
        ("", "My phone number is 41.", Ending.PARTIAL),
        ("", "It is 555.", Ending.LIKELY_PARTIAL),
        ("", "A table for two.", Ending.NUMBER),
        ("", "About five hundred.", Ending.NUMBER),
        ("What are the last four digits of your card number?", "Four two.", Ending.PARTIAL),
        ("What are the last four digits of your card number?", "4242.", Ending.FINISHED),
        ("What is the card number?", "4242 4242.", Ending.PARTIAL),
        ("Your zip code?", "One five two oh five.", Ending.FINISHED),
        ("What is your house number?", "555.", Ending.NUMBER),
        (SPELL, "T.", Ending.LIKELY_PARTIAL),
        (SPELL, "M-a-r", Ending.LIKELY_PARTIAL),
        (SPELL, "M-a-r-i-a", Ending.SPELLING),
        ("", "It's L, O.", Ending.LIKELY_PARTIAL),
    ],
)
def test_how_a_dictated_value_ends(asked, text, expected):
    assert ending(text, "en", asked) is expected


@pytest.mark.parametrize(
    ("asked", "text"),
    [
        ("Would you like the receipt by email or text?", "Text, please."),
        ("Can I email you the confirmation?", "Sounds great."),
        ("I've sent you an email.", "Thank you."),
        ("Please check your email.", "Got it."),
        ("Is this the best number to reach you?", "Yes, this one."),
        ("Is your phone number 415 555 0134?", "No, it ends in 35."),
        (PHONE, "I don't have one."),
        (EMAIL, "It's maria at acme dot nl."),
        ("What year were you born?", "Eighty five."),
        ("Do you want the zip hoodie in 8 or 10?", "10."),
        ("What day works?", "June 12th."),
        ("What day works?", "May."),
        ("What time?", "Seven thirty."),
        ("How much would you like to pay?", "150."),
        ("", "My phone number changed and I need a new one."),
        ("", "My phone number has been dead since 3."),
        ("", "Tomorrow at 3 p.m."),
        ("", "At 9 AM."),
        ("", "Call me at 5:30."),
        ("", "It costs $120."),
        ("", "I'll have a double."),
        ("", "I'd like the polka dot dress."),
        ("", "Is it in May?"),
        ("", "Yes I am."),
        ("", "I can't log in."),
        ("", "I don't know."),
    ],
)
def test_an_ordinary_answer_is_not_taken_for_a_part(asked, text):
    assert ending(text, "en", asked) in QUICK


@pytest.mark.parametrize(
    ("asked", "text"),
    [
        ("", "A las cinco en punto."),
        ("", "Estoy a punto de salir."),
        ("", "Quiero una habitación doble."),
        ("", "Mi móvil no funciona desde las tres."),
        ("¿Qué móvil tiene?", "Un iPhone 15."),
        ("¿Se lo envío por correo?", "Sí, por favor."),
    ],
)
def test_an_ordinary_answer_in_spanish(asked, text):
    assert ending(text, "es", asked) in QUICK


@pytest.mark.parametrize(
    ("asked", "text", "expected"),
    [
        (PHONE, "1 415 555 013", Ending.NUMBER),
        (PHONE, "1 415 555 0134", Ending.FINISHED),
        (PHONE, "020 7946", Ending.PARTIAL),
        (PHONE, "It's one.", Ending.PARTIAL),
        (PHONE, "Four one, double.", Ending.LIKELY_PARTIAL),
        ("Please tell me your phone number.", "41.", Ending.PARTIAL),
        ("Is there a phone number that I can call?", "41.", Ending.PARTIAL),
        ("Can I have your email?", "Maria.", Ending.PARTIAL),
        (BIRTH, "March 5th, nineteen.", Ending.PARTIAL),
        (BIRTH, "March fifth, two thousand.", Ending.LIKELY_PARTIAL),
        ("", "Write to me at maria dot lopez.", Ending.PARTIAL),
        (BIRTH, "March nineteen.", Ending.PARTIAL),
        (SPELL, "S.A.M.", Ending.LIKELY_PARTIAL),
    ],
)
def test_a_part_is_not_taken_for_the_whole(asked, text, expected):
    assert ending(text, "en", asked) is expected


@pytest.mark.parametrize("start", ["@", "dot ", "underscore "])
def test_a_long_word_does_not_hold_the_event_loop(start):
    """A pattern that can split a word in several ways takes seconds over it."""
    assert ending(f"{start}{'ab' * 190}?", "en") is Ending.FINISHED


def test_dictation_in_spanish():
    assert ending("Es maria punto lopez.", "es") is Ending.PARTIAL
    assert ending("Cinco de marzo.", "es", "¿Su fecha de nacimiento?") is Ending.PARTIAL
    assert ending("Seis, cuarenta y dos.", "es", "¿Cuál es su teléfono?") is Ending.PARTIAL
    assert ending("Cinco de marzo de mil novecientos ochenta.", "es") is Ending.FINISHED


WORDS = "one twenty 5th dot at @ com a I May double digits 0 ² ٣ hundred of . , ?"
TEXTS = st.text() | st.lists(st.sampled_from(WORDS.split())).map(" ".join)


@given(TEXTS, st.sampled_from(["en", "es", "ja"]), TEXTS)
def test_any_text_has_an_ending(text, language, asked):
    assert ending(text, language, asked) in Ending
