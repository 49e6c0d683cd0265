"""A session's messages and turns, taken from its state as a replay settles them.

A long session's would otherwise be so many objects that one garbage collection held up calls.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

from stayline.core import Entry, State
from stayline.engine.base.slices import map_in_slices
from stayline.protocol.views import Message, Turn

T = TypeVar("T")
_UNSETTLED = 50  # The latest entries, to which late words may yet be added.


class Transcript(Generic[T]):
    """Keeps each in the form that its function gives it. With no function, it keeps none."""

    def __init__(
        self, message: Callable[[Message], T] | None = None, turn: Callable[[Turn], T] | None = None
    ) -> None:
        self.messages: list[T] = []
        self.turns: list[T] = []
        self._message, self._turn = message, turn
        self._entries: list[tuple[T, ...] | Entry] = []

    async def take_settled(self, state: State) -> None:
        await self._take(state.history[:-_UNSETTLED], state.turns[:-1])
        del state.history[:-_UNSETTLED], state.turns[:-1]

    async def take_rest(self, state: State) -> None:
        await self._take(state.history, state.turns)
        for each in self._entries:
            self.messages += self._messages_of(each) if isinstance(each, Entry) else each

    async def _take(self, entries: list[Entry], turns: list[Turn]) -> None:
        if self._message:
            self._entries += await map_in_slices(self._settled, entries)
        if self._turn:
            self.turns += await map_in_slices(self._turn, turns)

    def _settled(self, entry: Entry) -> tuple[T, ...] | Entry:
        """A tool's real result may come at any time."""
        waits = any(call.status not in ("ok", "error") for call in entry.calls)
        return entry if waits else self._messages_of(entry)

    def _messages_of(self, entry: Entry) -> tuple[T, ...]:
        assert self._message
        return tuple(map(self._message, entry.for_clients()))
