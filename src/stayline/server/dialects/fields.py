"""A request's JSON, read by dotted name. What nobody reads is what has no effect here."""

from collections.abc import Iterator
from functools import cache
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from stayline.protocol.base import dotted, problems
from stayline.protocol.errors import InvalidRequest
from stayline.server.http.requests import parse_json

T = TypeVar("T")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind, config=ConfigDict(coerce_numbers_to_str=True))


class Malformed(InvalidRequest):
    """The body is not a JSON object."""


class Missing(InvalidRequest):
    """A field that is required is not there."""


class Fields:
    """A null is the same as a field left out. No message quotes a value, which may be a key."""

    def __init__(self, data: dict[str, Any], path: str = "") -> None:
        self._data, self._path = dict(data), path
        self._blocks: dict[str, Fields] = {}

    @classmethod
    def parse(cls, body: bytes) -> "Fields":
        try:
            data = parse_json(body or b"{}")
        except InvalidRequest as error:
            raise Malformed(str(error)) from None
        if not isinstance(data, dict | None):  # Deepgram's .NET SDK sends `null` for no options.
            raise Malformed("Send a JSON object.")
        return cls(data or {})

    def name(self, field: str) -> str:
        return f"{self._path}{field}"

    def block(self, field: str) -> "Fields":
        """The object under a name, which is empty if there is none."""
        if field not in self._blocks:
            data = self.take(field, dict[str, Any])
            self._blocks[field] = Fields(data or {}, f"{self.name(field)}.")
        return self._blocks[field]

    def blocks(self, field: str) -> list["Fields"]:
        """The objects in a list."""
        found = []
        for index, data in enumerate(self.take(field, list[dict[str, Any]]) or []):
            item = f"{field}[{index}]"
            found.append(self._blocks.setdefault(item, Fields(data, f"{self.name(item)}.")))
        return found

    def take(self, field: str, kind: type[T]) -> T | None:
        holder, key = self._locate(field)
        if (value := holder._data.pop(key, None)) is None:
            return None
        try:
            taken: T = _adapter(kind).validate_python(value)  # type: ignore[arg-type]
        except ValidationError as error:
            path, message = problems(error)[0]
            raise InvalidRequest(f"{dotted((self.name(field), *path))}: {message}") from None
        return taken

    def require(self, field: str, kind: type[T]) -> T:
        if (value := self.take(field, kind)) is None:
            raise Missing(f"{self.name(field)} is required.")
        return value

    def allow(self, field: str, value: object) -> bool:
        """Counts the field as read if it has this value, which asks for what happens anyway."""
        holder, key = self._locate(field)
        if found := bool(holder._data.get(key) == value):
            del holder._data[key]
        return found

    def unread(self) -> Iterator[str]:
        yield from (self.name(key) for key, v in self._data.items() if v not in (None, {}, []))
        for block in self._blocks.values():
            yield from block.unread()

    def _locate(self, field: str) -> tuple["Fields", str]:
        head, dot, rest = field.partition(".")
        return self.block(head)._locate(rest) if dot else (self, field)


def given(**values: Any) -> dict[str, Any]:
    """Those that are not None, so that the rest keep their defaults."""
    return {name: value for name, value in values.items() if value is not None}
