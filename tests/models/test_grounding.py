import json

import pytest

from stayline.protocol.specs import ToolSpec
from stayline.providers import ChatMessage, Prompt, ToolCall
from stayline.providers._vendors.local.grounding import invented


def check(name, value, said, instructions="", language="en", **schema):
    tool = ToolSpec(name="do", parameters={"properties": {name: schema}, "required": [name]})
    prompt = Prompt(instructions, (ChatMessage("user", said),), (tool,), language)
    return invented(ToolCall("do", json.dumps({name: value})), prompt)


@pytest.mark.parametrize(
    ("name", "value"),
    [("order_id", "order123"), ("accountNumber", 12345), ("city", "New York"), ("email", "")],
)
def test_a_fact_that_nobody_gave_is_invented(name, value):
    assert check(name, value, "Where is my order?") == [name]


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("order_id", "ORD-00442", "It's 4 4 2."),
        ("order_id", 44, "Es el cuarenta y cuatro."),
        ("order_id", "4421", "It is four four two one."),
        ("order_id", 4421, "Forty-four, twenty-one."),
        ("order_id", 2005, "Two thousand and five."),
        ("order_id", 105, "A hundred and five."),
        ("order_id", 1516, "Mil quinientos dieciséis."),
        ("pin", "7708", "Double seven, oh, 8."),
        ("phone", "+15550109999", "Five five five, oh one oh, nine nine nine nine."),
        ("phone", "+15550109999", "Call 555-010-9999."),
        ("city", "London", "¿Llueve en Londres?"),
        ("city", "Malaga", "En Málaga."),
        ("city", "東京", "How is 東京 today?"),
        ("location", "New York", "I'm in NYC."),
        ("last_name", "Ng", "It is N, G."),
        ("command", "df -h", "How full is the disk?"),
        ("code", "print(6 * 7)", "Work it out."),
        ("seconds", 1800, "Half an hour."),
    ],
)
def test_what_is_respelt_or_composed_is_not(name, value, said):
    assert check(name, value, said) == []


@pytest.mark.parametrize(
    "said", ["One moment, where is my order?", "It is four four two one.", "Pedí dos libros."]
)
def test_a_number_in_words_vouches_for_no_other(said):
    assert check("order_id", "12345", said) == ["order_id"]


def test_a_quantity_needs_some_quantity_to_have_been_said():
    assert check("people", 2, "I'd like a table.") == ["people"]
    assert check("time", "19:00", "I'd like a table.") == ["time"]
    assert check("people", 4, "Four of us.") == check("minutes", 30, "Half an hour.") == []


def test_instructions_and_choices_are_sources_and_other_languages_are_not_judged():
    assert check("customer_id", "C-77", "My balance?", "The caller is customer C-77.") == []
    assert check("location", "kitchen", "Lights on.", enum=["kitchen"]) == []
    assert check("order_id", "42", "Zweiundvierzig.", language="de") == []
