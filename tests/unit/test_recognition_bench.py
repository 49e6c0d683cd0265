import pytest

from bench.recognition_errors import edits, items_missed, symbols


@pytest.mark.parametrize(
    ("said", "written", "spelled", "errors"),
    [
        ("h o w e l l", "H-o-w-e-l-l.", True, 0),
        ("n o r t h", "NORT", True, 1),
        ("one five oh one five", "15015", False, 0),
        ("one five oh one five", "One, five, o, one.", False, 1),
        ("september twenty second nineteen sixty five", "September 22nd, 1965.", False, 0),
        ("one thousand", "1,000", False, 0),
        ("twelve hundred", "1200", False, 0),
        ("one ten", "One can.", False, 2),
        ("four two", "", False, 2),
    ],
)
def test_how_a_number_or_a_spelling_is_written_is_no_error(said, written, spelled, errors):
    assert edits(symbols(said, spelled), symbols(written, spelled)) == errors


def test_an_item_must_be_heard_whole():
    items = ["sixteen ounce", "light roast", "latte"]
    assert items_missed(items, "A 16-ounce light rose latte.") == 1
