"""The two kinds of wire model, and how a mistake in one is put into words."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any, Literal, Protocol

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

Role = Literal["listen", "think", "speak", "model"]
KeyPath = tuple[str | int, ...]
_LONGEST_WORD = 256  # To compare megabytes would hold up every call.


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else lists them all."""
    known = sorted(choices)
    if close := difflib.get_close_matches(word[:_LONGEST_WORD].lower(), known, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(known)}." if known else "There are none to choose from."


class Output(BaseModel):
    """Sent by the server. Unknown fields are ignored, so an old client reads a new server."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Input(BaseModel):
    """Written by a person or a client. Unknown fields are refused, with a suggestion."""

    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        extra="forbid",
        hide_input_in_errors=True,  # The input may hold a key.
        allow_inf_nan=False,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict) and cls.model_config.get("extra") == "forbid":
            for key in data:
                if key not in cls.model_fields:
                    hint = did_you_mean(str(key), cls.model_fields)
                    raise PydanticCustomError(
                        "unknown_key", "unknown key. {hint}", {"key": key, "hint": hint}
                    )
        return data


class _Invalid(Protocol):
    def errors(self) -> Sequence[Any]: ...


def problems(error: _Invalid) -> list[tuple[KeyPath, str]]:
    """Each mistake as the path of its key and a sentence. Values are never quoted."""
    found = []
    for item in error.errors():
        path, message = item["loc"], item["msg"].removeprefix("Value error, ")
        if item["type"] == "unknown_key":
            path = (*path, item["ctx"]["key"])
        elif item["type"] == "missing":
            message = "is required"
        found.append((path, message))
    return found


def dotted(path: KeyPath) -> str:
    return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in path).lstrip(".")


def explain(error: _Invalid) -> str:
    """The first few mistakes, on one line."""
    return "; ".join(
        f"{dotted(path)}: {message}" if path else message for path, message in problems(error)[:5]
    )


def as_sent(model: BaseModel) -> dict[str, Any]:
    """As JSON data, keys and all. Only what was set, so that can be told from a default."""
    data = model.model_dump(mode="json", exclude_unset=True, context="reveal")
    return data | {name: getattr(model, name) for name in ("type", "id") if hasattr(model, name)}
