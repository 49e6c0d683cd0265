import pytest
from hypothesis import given
from hypothesis import strategies as st

from stayline.text.clauses import ClauseSplitter
from stayline.text.speakable import speakable
from stayline.text.template import fill


def split(*chunks, language="en"):
    splitter = ClauseSplitter(language)
    return [piece for chunk in chunks for piece in splitter.feed(chunk)] + splitter.finish()


@pytest.mark.parametrize(
    "pieces",
    [
        ["Dr. Lee paid $3.50 in 1980. ", "(It was cash.) ", "Thanks."],
        ["Sure, ", "it costs 1,000 euros, more or less. ", "Is that fine?"],
        ["Steps:\n", "1. Open it.\n", "2. Close it."],
        ["你好。", "今天天气很好，是吗？"],
    ],
)
def test_the_pieces_are_the_same_at_every_chunk_boundary(pieces):
    text = "".join(pieces)
    assert split(*text) == pieces
    assert all(split(text[:at], text[at:]) == pieces for at in range(len(text)))


@given(st.lists(st.text("aB1 .,!\n)。*", max_size=60), max_size=12))
def test_chunking_changes_nothing_and_no_text_is_lost(chunks):
    assert split(*chunks) == split("".join(chunks))
    assert "".join(split(*chunks)) == "".join(chunks)


def test_text_with_no_punctuation_still_flows():
    assert max(map(len, split("word " * 200))) <= 240


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("## A _big_ [link](http://x.example) 🎉", "A big link"),
        ("- `order_id` is 3 * 4", "order_id is 3 × 4"),
        ("---", ""),
    ],
)
def test_markup_is_not_spoken(written, spoken):
    assert speakable(written) == spoken


def test_variables_are_filled_in_one_pass():
    assert fill("{{a}} {{ b }} {{c}}", {"a": "{{b}}", "b": 2}) == "{{b}} 2 {{c}}"
