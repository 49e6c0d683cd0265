"""The operations that take work on the server's side. Each module here is one service's."""

import pkgutil
from collections.abc import Awaitable, Callable
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from stayline.protocol.operations.base import Operation, R

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])
_handlers: dict[type, Callable[..., Awaitable[Any]]] = {}


def serves(kind: type[Operation[Any]]) -> Callable[[Handler], Handler]:
    """A handler takes `(handle, operation)`, or with no session `(manager, project, operation)`."""

    def register(handler: Handler) -> Handler:
        _handlers[kind] = handler
        return handler

    return register


def handler_for(operation: Operation[R]) -> Callable[..., Awaitable[R]] | None:
    _load()
    return _handlers.get(type(operation))


@cache
def _load() -> None:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
