"""Validation errors in the SDK's own words."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from stayline.protocol.base import did_you_mean, explain
from stayline.protocol.errors import InvalidRequest


@contextmanager
def checked(subject: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise InvalidRequest(f"{subject}: {explain(error)}") from None


def refuse_unknown(subject: str, given: Mapping[str, Any], known: type) -> None:
    for name in given:
        if name not in known.__annotations__:
            hint = did_you_mean(name, known.__annotations__)
            raise InvalidRequest(f"{subject} has no option '{name}'. {hint}")
