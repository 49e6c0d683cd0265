import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stayline.text import clauses
from stayline.text.clauses import ClauseSplitter
from stayline.text.speakable import Narrator
from stayline.text.template import fill, literal, unfilled
from stayline.text.words import WORD

FRAGMENTS = [
    *"aB019 .,:;!?\n-–+()[]<>*_`|#$€%/@&。」ªก़é🎉²٣\u200d\ud83d",
    *("```", "```py\n", "<think>", "</think>", "](", "Dr. ", ". The ", "http://", ".com", "&#"),
    *("2024", "000", " km", "pm", "March ", "code ", " mil", "st", " St.", " días", "3:30"),
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join) | st.text(max_size=30)
LANGUAGES = st.sampled_from(["en", "en-US", "es", "es-MX", "ja", "xx"])


def split(*chunks, language="en"):
    splitter = ClauseSplitter(language)
    return [piece for chunk in chunks for piece in splitter.feed(chunk)] + splitter.finish()


def read(*chunks, language="en"):
    narrator = Narrator(language)
    return [narrator.read(piece) for piece in split(*chunks, language=language)]


def said(*chunks):
    return " ".join(spoken.text for spoken in read(*chunks) if spoken.text)


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("en", "Dr. Lee paid $3.50 in 1980. ¦(It was cash.) ¦Thanks."),
        ("en", "Sure, ¦it costs 1,000 euros, more or less. ¦Is that fine?"),
        ("en", "On March 5, 2024, ¦we met."),
        ("en", "No. ¦It is No. 5. ¦OK. ¦J. K. Rowling is in the U.S. Army. ¦She came 2nd. ¦Good."),
        ("en", "See e.g. Paris at 5 p.m. today. ¦Mr. and Mrs. Lee agree."),
        ("en", "Open https://a.example/x.y?q=1,2. ¦Mail j.lee@a.example. ¦Done."),
        ("en", 'He left. ¦"Why?" she asked. ¦"Go home." ¦**Fine.** ¦<b>Yes.</b> ¦Bye.'),
        ("en", "Wait... what? ¦Well… maybe. ¦Really?! ¦Yes."),
        ("en", "Steps:\n¦1. Open it.\r\n\r\n¦**2. Close it.**\n  ¦- Done"),
        ("en", 'See [Hi, you. Go](http://a.example "A, b. C") or `a, b. C` now. ¦Bye.'),
        ("en", 'Tom &amp; Jo <a title="A, b. C">left</a>. ¦Bye.'),
        ("es", "No. ¦¿Viene el Sr. García? ¦¡Claro! ¦Muy bien. ¦EE. UU. paga 3,50 €. ¦Sí."),
        ("es", "Es el 1.º a las 5 p. m. en punto. ¦Gracias."),
        ("de", "Am 3. Oktober ist z. B. frei. ¦Gut."),
        ("fr", "Il dit « Oui. » ¦Ça va ? ¦Bien."),
        ("zh", "你好。¦今天是1，000元，是吗？！¦“好。”¦再见"),
        ("ja", "はい、¦そうです。¦「行く。」と言った。¦3.5です！"),
        ("ko", "네. ¦알겠습니다."),
        ("hi", "डॉ. शर्मा आए। ¦क्या? ¦हाँ॥ ¦अब"),
        ("ar", "مرحبا، ¦كيف حالك؟ ¦د. أحمد هنا. ¦شكرا"),
        ("th", "สวัสดีครับ ปี พ.ศ. 2567 อากาศดีมากและท้องฟ้าแจ่มใส ¦ขอบคุณครับ"),
    ],
)
def test_the_pieces_are_the_same_at_every_chunk_boundary(language, marked):
    pieces, text = marked.split("¦"), marked.replace("¦", "")
    assert split(*text, language=language) == pieces
    assert all(split(text[:at], text[at:], language=language) == pieces for at in range(len(text)))


@pytest.mark.parametrize(
    "unit", ["word ", "at 555 123 4567 or ", "[a b](http://c.example) ", "ที่นี่น้ำมาก", "漢字👩‍👩‍👧字"]
)
def test_text_with_no_punctuation_still_flows_and_is_cut_only_between_things(unit):
    pieces = split(unit * 200)
    assert max(map(len, pieces)) <= 240
    for piece in pieces:
        assert unicodedata.category(piece[0]) in ("Ll", "Lo", "Ps")
        assert piece.count("[") == piece.count(")") and piece.count("555") == piece.count("4567")
        assert piece.count("👩‍👩‍👧") * 2 == piece.count("👩")


@pytest.mark.parametrize("text", ["12345, " * 400, "[never closed " + "word " * 400])
def test_text_with_no_good_place_is_cut_at_a_space(text):
    assert all(len(piece) < 250 and piece.endswith(" ") for piece in split(text))


def test_a_long_link_stays_whole():
    link = f"[it](https://a.example/{'x' * 600})"
    assert said(f"Open {link} now.") == "Open it now."


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("**Total** for order_id", "Total for order_id"),
        ("## A _big_ [link](http://x.example) 🎉", "A big link"),
        ("- `order_id` is 3 * 4", "order_id is 3 × 4"),
        ("---", ""),
        ("**One, two. Three.** _Four. Five._ ~~Six~~", "One, two. Three. Four. Five. Six"),
        ("See [Yes, Inc. Help](https://a.example/b_(c),d.e).", "See Yes, Inc. Help."),
        ("![A cat](c.png) [Docs][1] here[^2]\n[1]: https://a.example", "A cat Docs here"),
        ("Run:\n```python\nx = 1. Y, z\nprint(x)\n```\nDone.", "Run: Done."),
        ("It is:\n```\nblue moon\n```\nBye.", "It is: blue moon Bye."),
        ("| Plan | Size |\n|:--|--:|\n| Basic | Small |\n", "Plan, Size Basic, Small"),
        ("> # Title\n- [x] One\n  * Two\n1. Three", "Title One Two 1. Three"),
        ("Yes, > 5 and a < b, 2**3", "Yes, > 5 and a < b, 2**3"),
        ('<p class="a">Fish &amp; <b>chip</b>s<br/>now&#33;</p>', "Fish & chips now!"),
        ("AT&T &nope; <name> <!-- a. B -->ok", "AT&T &nope; ok"),
        (
            "Press <Enter> or [1].<|im_end|> <laugh>Yes [2][3]【4:0†a.pdf】.",
            "Press Enter or [1]. Yes.",
        ),
        (
            "So [1](http://a.example) ([a.example](http://a.example)). A `<think>` tag.",
            "So. A tag.",
        ),
        ("<think>\nHm, no. Say $5.\n</think>\n\n# Hello.", "Hello."),
        ("Hi. <THINK>Never closed. At all.", "Hi."),
        ("Good👍🏽work 👩‍👩‍👧! 1️⃣ 🇪🇸 ⭐", "Good work! 1"),
        ("می‌خواهم क्‍ष 是**重要**的", "می‌خواهم क्‍ष 是重要的"),
    ],
)
def test_markup_is_not_spoken_wherever_the_chunks_end(written, spoken):
    assert said(*written) == spoken
    assert all(said(written[:at], written[at:]) == spoken for at in range(len(written)))


@settings(deadline=None, max_examples=150)
@given(st.lists(TEXTS, max_size=6), LANGUAGES)
def test_chunking_changes_nothing_and_no_text_is_lost(chunks, language):
    whole = read("".join(chunks), language=language)
    assert read(*chunks, language=language) == whole
    assert "".join(spoken.written for spoken in whole) == "".join(chunks)


@settings(deadline=None, max_examples=150)
@given(TEXTS, LANGUAGES, st.lists(st.integers(0, 3_000), max_size=8))
def test_each_written_word_gets_one_end_in_order(text, language, timings):
    ends = Narrator(language).read(text).word_ends_ms(500, 2_500, timings)
    assert len(ends) == len(WORD.findall(text))
    assert list(ends) == sorted(ends) and all(500 <= end <= 2_500 for end in ends)


@settings(deadline=None, max_examples=10)
@given(st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=4).map("".join))
def test_time_is_linear_because_no_rule_sees_more_than_a_bounded_piece(unit):
    pieces = split(unit * (9_000 // len(unit)))
    assert max(map(len, pieces)) <= 2 * clauses._LONGEST


@pytest.mark.parametrize(
    ("written", "timings", "ends"),
    [
        ("Pay $3.50 now.", [10, 20, 30, 40, 50, 60, 70], (10, 60, 70)),
        ("Pay $5 million now.", [10, 20, 30, 40, 50], (10, 40, 40, 50)),
        ("- See [the docs](http://a.example) 🎉 now", [10, 20, 30, 40], (10, 10, 20, 30, 30, 40)),
        ("a $1 b", [], (7, 86, 100)),  # An even pace over "a one dollar b".
        ("ab cd ef gh", [40, 80], (15, 36, 58, 80)),  # A voice that counts its own way.
        ("你好吗", [90], (30, 60, 90)),
        ("🎉 🎉", [], (100, 100)),
    ],
)
def test_a_written_word_ends_when_all_of_its_spoken_form_has(written, timings, ends):
    assert Narrator().read(written).word_ends_ms(0, 100, timings) == ends


def test_variables_are_filled_in_one_pass():
    assert fill("{{a}} {{ b }} {{c}}", {"a": "{{b}}", "b": 2}) == "{{b}} 2 {{c}}"


@given(st.lists(st.sampled_from(["{", "}", "{{", "}}", "a", "|", " ", "{{a}}"])).map("".join))
def test_any_text_can_be_written_as_a_template(text):
    assert fill(literal(text), {"a": "A"}) == text and not unfilled(literal(text), {})
