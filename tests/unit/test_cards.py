"""Card numbers are found however they are written, and other numbers are left alone."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stayline.text.cards import card_spans

ENGLISH = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
SPANISH = ["cero", "uno", "dos", "tres", "cuatro", "cinco", "seis", "siete", "ocho", "nueve"]


def found(text):
    return [text[start:end] for start, end in sorted(set(card_spans(text)))]


def with_check_digit(body):
    total = sum(sum(divmod(int(d) * (2 - n % 2), 10)) for n, d in enumerate(reversed(body)))
    return body + str(-total % 10)


@given(
    st.from_regex(r"(4[0-9]{14}|5[1-5][0-9]{13}|3[47][0-9]{12}|6011[0-9]{14})", fullmatch=True),
    st.sampled_from([1, 2, 3, 4, 19, ENGLISH, SPANISH]),
    st.sampled_from([" ", "-", ", ", ". ", " - ", "\xa0"]),
)
def test_every_digit_of_a_card_is_found(body, grouping, gap):
    number = with_check_digit(body)
    if isinstance(grouping, int):
        written = gap.join(number[at : at + grouping] for at in range(0, len(number), grouping))
    else:
        written = gap.join(grouping[int(digit)] for digit in number)
    assert written in found(f"My card is {written}, thanks.")


@pytest.mark.parametrize(
    ("before", "card", "after"),
    [
        ("", "4111 1111 1111 1111", " 12 27 123"),
        ("Order 77, ", "3782 822463 10005", "."),
        ("", "4111111111111111", "#"),
        ("", "4111.1111.1111.1111", ""),
        ("", "4111\n1111\r\n1111 — 1111", ""),
        ("", "4111/1111   1111_1111", ""),
        ("", "3056 930902 5904", ""),
        ("It is ", "41111111111111111229", "."),
        ("It is ", "411111 11111111111229123", "."),
        ("卡号", "４１１１１１１１１１１１１１１１", "。"),
        ("", "4 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1", " 1 2 2 7 is all"),
        ("", "Forty-two forty two, 42, " + "forty two " * 4 + "forty-two", " it is"),
        ("It's ", "four triple one, um, " + "double one " * 5 + "double one", "."),
        ("es ", "cuarenta y dos " * 7 + "cuarenta y dos", " gracias"),
        ("It begins ", "4111 1111 1111", "..."),
    ],
)
def test_a_card_among_other_things(before, card, after):
    assert card in found(before + card + after)


@pytest.mark.parametrize(
    "text",
    [
        "4111 1111 1111 1112",
        "Order 411111111111 is late",
        "4111 1111 1111 is the tracking number",
        "Call +4915112345673",
        "Call 415 555 0123",
        "At 1798879485287",
        "48.4111111111111111",
        "41.11, 11.11, 11.11, 11.11",
        "4111,1111,1111,1111",
        "2027-01-02 08:49:05",
        "My IMEI is 356938035643809",
        "Slots are 30 35 40 45 50 55",
        "Call 411-111-1111, 111-111-0188",
        "One or two, or three.",
    ],
)
def test_other_numbers_are_no_cards(text):
    assert not found(text)


@pytest.mark.parametrize("before", range(59_975, 60_005, 3))
def test_a_card_anywhere_in_a_long_text(before):
    assert found(f"{'x' * before} 4111 1111 1111 1111 {'x' * 100}") == ["4111 1111 1111 1111"]
