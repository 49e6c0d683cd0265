"""The user's words, when a speech-to-speech model sends them late and in fragments."""

import asyncio
from collections.abc import Callable

from stayline.core import inputs
from stayline.text.cards import may_go_on

_WAIT_S = 0.5
_CONTEXT_CHARS = 250


class LateTranscript:
    """Each is stored as it comes, so those of a card's number wait for the rest, to be masked."""

    def __init__(self, feed: Callable[[inputs.Input], None]) -> None:
        self._feed, self._recent, self._held = feed, "", ""
        self._timer: asyncio.TimerHandle | None = None

    def add(self, fragment: str) -> None:
        self._recent = (self._recent + fragment)[-_CONTEXT_CHARS:]
        self._held += fragment
        if not may_go_on(self._recent):
            self.flush()
            return
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_WAIT_S, self.flush)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        held, self._held, self._timer = self._held, "", None
        if held:
            self._feed(inputs.ModelTranscript(held, answered=True))
