"""The tools by name. A tool's parameters are the client's arguments, and are checked as typed."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from pydantic import BaseModel, create_model

from stayline.server.dialects.agentbay.calls import Json

Function = Callable[..., Awaitable[Any]]
F = TypeVar("F", bound=Function)


class Failure(Json):
    """A result that the client is to take as an error, and can still read."""


@dataclass(frozen=True)
class Tool:
    function: Function
    description: str
    takes: type[BaseModel] | None

    @property
    def server(self) -> str:
        return self.function.__module__.rpartition(".")[2]

    @cached_property
    def arguments(self) -> type[BaseModel]:
        if self.takes:
            return self.takes
        _call, *parameters = inspect.signature(self.function).parameters.values()
        fields: Json = {
            each.name: (each.annotation, ... if each.default is each.empty else each.default)
            for each in parameters
            if each.kind is not each.VAR_KEYWORD
        }
        extra: Any = "allow" if len(fields) < len(parameters) else "forbid"
        return create_model("Arguments", __config__={"extra": extra}, **fields)


TOOLS: dict[str, Tool] = {}


def tool(*names: str, about: str = "", takes: type[BaseModel] | None = None) -> Callable[[F], F]:
    """By default its name, description and arguments are its function's own."""

    def register(function: F) -> F:
        description = about or (inspect.getdoc(function) or "").partition("\n\n")[0]
        made = Tool(function, description, takes)
        TOOLS.update(dict.fromkeys(names or [function.__name__], made))
        return function

    return register
