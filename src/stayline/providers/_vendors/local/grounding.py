"""Tells when a small model has made up an argument that only the user could have given.

It goes by the parameter's name. Text that a model composes, such as a command or a query, appears
nowhere in the conversation either, so any parameter that is not named here is left alone.
"""

import difflib
import json
import re
import unicodedata
from functools import cache
from typing import Any

from stayline.protocol.prompt import Prompt, ToolCall
from stayline.text.reading import numbers

_FACT = re.compile(
    r"(^|_)(id|number|reference|pin|phone|email|address|recipient|city|location|zip|postcode"
    r"|(first|last|full|customer|guest)_name|(zip|postal|confirmation|booking|tracking)_code)$"
)
_COUNTED = "people|guests|seats|minutes|hours|degrees"
_QUANTITY = re.compile(rf"(^|_)({_COUNTED}|party_size|quantity|amount|temperature|time)$")
_VAGUE_QUANTITY = re.compile(
    r"\b(half|quarter|couple|dozen|both|alone|myself|just me|an? (minute|hour)|noon|midday|midnight"
    r"|now|media|cuarto|par|una?|mediodia|medianoche|ahora)\b"
)
_REPEATS = {"double": 2, "triple": 3, "doble": 2}
_LANGUAGES = ("en", "es")  # Those whose spoken numbers are known.


def invented(call: ToolCall, prompt: Prompt) -> list[str]:
    """The required parameters whose values have no source in the prompt."""
    tool = next((tool for tool in prompt.tools if tool.name == call.name), None)
    try:
        arguments = json.loads(call.arguments)
    except ValueError:
        return []
    if not tool or not isinstance(arguments, dict) or prompt.language[:2].lower() not in _LANGUAGES:
        return []
    schema: dict[str, Any] = tool.parameters
    source = _plain(" ".join([prompt.instructions, *(m.content for m in prompt.messages)]))
    spoken = _plain(" ".join(m.content for m in prompt.messages if m.role == "user"))
    talk = _plain(" ".join(m.content for m in prompt.messages))

    def is_invented(name: str, value: object) -> bool:
        name = _snake_case(name)
        if _QUANTITY.search(name):  # A model converts these, so any quantity may be the source.
            return not (_figures(talk) or _VAGUE_QUANTITY.search(talk))
        return bool(_FACT.search(name)) and not _found(_plain(str(value)), source, spoken)

    return [
        name
        for name, value in arguments.items()
        if name in schema.get("required", ())
        and not _has_choices(schema.get("properties", {}).get(name))
        and isinstance(value, str | int | float)
        and is_invented(name, value)
    ]


def spoken_names(parameters: list[str]) -> str:
    """As in "number of people and the time"."""
    names = (_snake_case(name).replace("_", " ") for name in parameters)
    return " and the ".join(f"number of {n}" if re.fullmatch(_COUNTED, n) else n for n in names)


def _snake_case(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _has_choices(schema: object) -> bool:
    return isinstance(schema, dict) and bool({"enum", "const", "default", "$ref"} & schema.keys())


def _found(value: str, source: str, spoken: str) -> bool:
    """Lenient, since models respell: "4 4 2" as 442, "Londres" as London, "NYC" as New York."""
    if runs := re.findall(r"\d+", value):
        given, in_words = re.sub(r"\D", "", source), _figures(spoken)
        # The last digits are enough, because a model may add a country code or leading zeros.
        return any(
            (last := (run.lstrip("0") or "0")[-7:]) in given
            or (last.replace("0", "") or "0") in in_words
            for run in runs
        )
    words, said = re.findall(r"\w+", value), re.findall(r"\w+", spoken)
    initials = "".join(word[0] for word in words)
    return bool(words) and (
        not set(words).isdisjoint(re.findall(r"\w+", source))
        or "".join(words) in "".join(said)
        or (len(initials) > 1 and not {initials, f"{initials}c"}.isdisjoint(said))
        or any(difflib.get_close_matches(word, said, 1, 0.6) for word in words if len(word) > 4)
    )


def _figures(text: str) -> str:
    """The figures that it holds, less the zeros, which words such as "thousand" only imply."""
    figures, times, previous = "", 1, ""
    for word in re.findall(r"[^\W\d]+|\d+", text):
        found = word if word.isdecimal() else _number_words().get(word, "")
        if word in ("hundred", "thousand", "mil") and previous:
            found = "0"  # It only scales what came before.
        figures, times, previous = figures + found * times, _REPEATS.get(word, 1), found
    return figures.replace("0", "") + "0" * ("0" in figures)


@cache
def _number_words() -> dict[str, str]:
    said = {"hundred": 100, "thousand": 1_000, "ciento": 100, "mil": 1_000}
    for number in (*range(30), *range(30, 100, 10), *range(100, 1_000, 100)):
        for words in (numbers.english(number), numbers.spanish(number)):
            said[_plain(words)] = number
    return {word: str(number) for word, number in said.items()}


def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
