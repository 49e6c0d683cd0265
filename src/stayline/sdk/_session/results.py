"""What the SDK's calls return."""

import asyncio
from collections.abc import Generator, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Literal

from stayline.protocol.errors import InvalidRequest
from stayline.protocol.views import SessionSummary, Turn, TurnOutcome


@dataclass(frozen=True, slots=True)
class Reply:
    """How a `say` or `think` ended. `text` is what was delivered, which is also its `str`."""

    text: str
    outcome: TurnOutcome | Literal["dropped"]
    reason: str | None = None
    turn: int | None = None
    latency_ms: int | None = None

    def __str__(self) -> str:
        return self.text


class AsyncReplyHandle:
    """Await it, or its `wait`, for the turn to end. Ignoring it is fine."""

    def __init__(self, command_id: str, outcome: Future[Reply]) -> None:
        self.id, self._outcome = command_id, outcome

    def __await__(self) -> Generator[Any, None, Reply]:
        return self.wait().__await__()

    @property
    def done(self) -> bool:
        return self._outcome.done()

    async def wait(self, timeout: float | None = None) -> Reply:
        """Raises `TimeoutError` if the turn has not ended by then. The turn goes on."""
        async with asyncio.timeout(timeout):
            return await asyncio.wrap_future(self._outcome)


class SessionList(list[SessionSummary]):
    """One page. Pass `next_cursor`, if there is one, as `cursor` for the next."""

    def __init__(self, sessions: Iterable[SessionSummary], next_cursor: str | None) -> None:
        super().__init__(sessions)
        self.next_cursor = next_cursor


class TurnPage(list[Turn]):
    """One page of a session's turns. Pages count from 1."""

    def __init__(self, turns: list[Turn], page_index: int, page_size: int) -> None:
        if page_index < 1 or page_size < 1:
            raise InvalidRequest("page_index and page_size count from 1.")
        super().__init__(turns[(page_index - 1) * page_size : page_index * page_size])
        self.page_index, self.total_turn_count = page_index, len(turns)
        self.total_pages = max(1, -(-len(turns) // page_size))
        self.is_last_page = page_index >= self.total_pages

    @property
    def turns(self) -> list[Turn]:
        """The page's turns, where code that was written for Agora's client looks for them."""
        return self


def outcome_of(handle: AsyncReplyHandle) -> Future[Reply]:
    return handle._outcome  # noqa: SLF001
