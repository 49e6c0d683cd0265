"""How the sync API is made: each method runs its async twin on the client's loop, and waits."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from stayline.sdk._channel.loop_thread import Backend, OnBackend, backend_of

P = ParamSpec("P")
T = TypeVar("T")
Twin = TypeVar("Twin", bound=OnBackend)


class Blocking(Generic[Twin]):
    def __init__(self, twin: Twin, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self._twin: Twin = twin
        self._backend: Backend = backend_of(twin)
        self._loop = loop

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return self._backend.block_on(work, self._loop)

    def _iterate(self, items: AsyncIterator[T]) -> Iterator[T]:
        async def following() -> list[T]:
            async for item in items:
                return [item]
            return []

        with self._backend.kept_open():  # A generator cannot move to another loop.
            while found := self._wait(following()):
                yield found[0]


def blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Blocking[Any], P], T]:
    @wraps(method, assigned=("__name__", "__doc__"))
    def call(self: Blocking[Any], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._wait(method(self._twin, *args, **kwargs))

    return call


def wrapping(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, Any]],
    wrapper: Callable[[Any, asyncio.AbstractEventLoop | None], T],
) -> Callable[Concatenate[Blocking[Any], P], T]:
    """For a method whose result is itself an async object."""

    @wraps(method, assigned=("__name__", "__doc__"))
    def call(self: Blocking[Any], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return wrapper(self._wait(method(self._twin, *args, **kwargs)), self._loop)

    return call


def twin_of(sync: Blocking[Twin]) -> Twin:
    return sync._twin  # noqa: SLF001
