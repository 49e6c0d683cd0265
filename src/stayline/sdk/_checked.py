"""Validation errors in the SDK's own words."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from stayline.protocol.base import explain
from stayline.protocol.errors import InvalidRequest


@contextmanager
def checked(subject: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise InvalidRequest(f"{subject}: {explain(error)}") from None
