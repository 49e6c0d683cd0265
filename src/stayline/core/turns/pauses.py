"""How this caller pauses in mid-turn. It only refines waits, so a new owner learns it afresh."""

from collections import deque

GAP_MS = 192  # A shorter silence is only the gap between two words.
_REMEMBERED = 8


class Pauses:
    def __init__(self) -> None:
        self._latest_ms: deque[int] = deque([0] * _REMEMBERED, _REMEMBERED)
        self._turns_since_gap: int | None = None

    @property
    def long_ms(self) -> int:
        """The second longest of late, as one long pause is no habit."""
        return sorted(self._latest_ms)[-2]

    @property
    def leaves_gaps(self) -> bool:
        """The VAD drops out between this caller's words, so most of its pauses are not ends."""
        return self._turns_since_gap is not None and self._turns_since_gap <= 1

    def went_on_after(self, pause_ms: int) -> None:
        if pause_ms < GAP_MS:
            self._turns_since_gap = 0
        else:
            self._latest_ms.append(pause_ms)

    def was_cut_off(self, pause_ms: int) -> None:
        """Once is enough to go by."""
        self._latest_ms += (pause_ms, pause_ms)

    def turn_ended(self) -> None:
        self._latest_ms.append(0)
        if self._turns_since_gap is not None:
            self._turns_since_gap += 1
