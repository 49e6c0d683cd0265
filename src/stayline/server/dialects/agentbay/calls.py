"""What the handlers share: who is asking about which session, and how their fields are read."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from stayline.engine.engine import Engine
from stayline.protocol.base import explain
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.operations.base import Operation, R
from stayline.protocol.principal import Principal
from stayline.protocol.views import SessionInfo
from stayline.server.http.message_limits import check_values

Json = dict[str, Any]
OBJECT = TypeAdapter(Json)
_MOBILE_IMAGES = ("mobile_latest", "mobile-use-")


@dataclass(frozen=True, slots=True)
class Call:
    engine: Engine
    who: Principal
    session_id: str
    base_url: str = field(default="", kw_only=True)

    async def do(self, operation: Operation[R]) -> R:
        return await self.engine.operate(self.who, self.session_id, operation)

    async def info(self) -> SessionInfo:
        return await self.engine.info(self.who, self.session_id)

    async def is_mobile(self) -> bool:
        """The desktop and the phone share some tools' names, so the image decides."""
        return is_mobile(image_of(await self.info()))


@dataclass(frozen=True, slots=True)
class Action(Call):
    fields: dict[str, str] = field(repr=False)

    def text(self, name: str) -> str:
        if not (value := self.fields.get(name)):
            raise InvalidRequest(f"{name} is required.")
        return value

    def flag(self, name: str) -> bool:
        return self.fields.get(name, "").lower() == "true"

    def number(self, name: str, default: int) -> int:
        value = self.fields.get(name) or str(default)
        if not (value.isdecimal() and len(value) < 10):
            raise InvalidRequest(f"{name} must be a whole number.")
        return int(value)

    def parsed(self, name: str, kind: TypeAdapter[Any] = OBJECT, default: str = "{}") -> Any:
        check_values(given := (self.fields.get(name) or default).encode())
        try:
            return kind.validate_json(given)
        except ValidationError as error:
            raise InvalidRequest(f"{name}: {explain(error)}") from None

    def page(self, items: list[Json], size: int) -> "Page":
        size = self.number("MaxResults", self.number("PageSize", size)) or size
        start = self.number("NextToken", max(self.number("PageNumber", 1) - 1, 0) * size)
        end = start + size
        return Page(
            Data=items[start:end],
            NextToken=str(end) if end < len(items) else "",
            MaxResults=size,
            TotalCount=len(items),
            Count=len(items),
        )


class Page(dict[str, Any]):
    """A reply that has fields beside `Data`."""


Handler = Callable[[Action], Awaitable[Any]]
H = TypeVar("H", bound=Handler)
ACTIONS: dict[str, Handler] = {}


def action(*names: str) -> Callable[[H], H]:
    def register(handler: H) -> H:
        ACTIONS.update(dict.fromkeys(names, handler))
        return handler

    return register


@contextmanager
def validating() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise InvalidRequest(explain(error)) from None


def unsupported(what: str, advice: str = "Leave it out.") -> InvalidRequest:
    return InvalidRequest(f"Stayline does not support {what}. {advice}")


def session_scope(session_id: str) -> str:
    return f"agentbay session {session_id}"


def image_of(info: SessionInfo) -> str:
    return str(info.metadata.get("image_id", ""))


def is_mobile(image: str) -> bool:
    return image.startswith(_MOBILE_IMAGES)


def timestamp(at_ms: int) -> str:
    return datetime.fromtimestamp(at_ms / 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
