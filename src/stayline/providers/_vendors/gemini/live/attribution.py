"""Tells a late transcript from the start of the next one. The vendor marks neither."""

from stayline.audio.pcm import Audio

_LOUD = 0.03
_LATEST_MS = 2_000


class Attribution:
    def __init__(self) -> None:
        self._responding = self._may_be_late = False
        self._since_ms = 0

    @property
    def answered(self) -> bool:
        """New speech would have interrupted a response. After one, it would have made a sound."""
        return self._responding or self._may_be_late

    def answer_began(self) -> None:
        self._responding, self._may_be_late, self._since_ms = True, True, 0

    def turn_ended(self, *, interrupted: bool = False) -> None:
        self._responding = False
        self._may_be_late &= not interrupted

    def heard(self, audio: Audio) -> None:
        if self._may_be_late:
            self._since_ms += 0 if self._responding else audio.duration_ms
            quiet = abs(audio.floats()).max(initial=0) < _LOUD
            self._may_be_late = bool(quiet) and self._since_ms < _LATEST_MS
