"""How much Aura's socket takes in a minute."""

from collections import deque

_WINDOW_S = 62  # The vendor's minute starts a little after ours.
_FLUSHES = 20
_CHARACTERS = 2_400


class Allowance:
    def __init__(self) -> None:
        self._spent: deque[tuple[float, int]] = deque()

    def take(self, characters: int, now: float) -> bool:
        """Counts one flush of this many characters, if there is room for it."""
        while self._spent and self._spent[0][0] <= now - _WINDOW_S:
            self._spent.popleft()
        used = sum(count for _, count in self._spent)
        if len(self._spent) >= _FLUSHES or used + characters > _CHARACTERS:
            return False
        self._spent.append((now, characters))
        return True

    def exhaust(self, now: float) -> None:
        self._spent.append((now, _CHARACTERS))
