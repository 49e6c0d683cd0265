"""Finds the frames in a client's bytes, and reads the usual kind without the protocol library.

A call sends fifty small frames a second, and the library's parser took a tenth of a worker's time.
"""

from collections.abc import Callable

from websockets.frames import apply_mask  # type: ignore[attr-defined]  # In C, if that was built.

_WHOLE_MESSAGES = (0x81, 0x82)  # Text and binary: final, and with no extension.
_FINAL, _CONTROL, _MASKED = 0x80, 0x08, 0x80
_MOST_FRAMES, _MOST_BYTES = 32, 2**14


class FrameReader:
    """Gives `on_message` each masked message that came in one piece, and whether it is binary.

    `on_other` gets the bytes of every other frame, in order. The library judges those.
    """

    def __init__(
        self, on_message: Callable[[bytes, bool], None], on_other: Callable[[bytes], None]
    ) -> None:
        self._on_message, self._on_other = on_message, on_other
        self._header = b""  # The start of one that a read cut short.
        self._owed = 0  # What is still to come of a frame that `on_other` has begun.
        self._usual: tuple[int, ...] = _WHOLE_MESSAGES  # None are, among a message's fragments.
        self._stopped = False

    def feed(self, data: bytes) -> bytes | None:
        """Reads a few frames at most. Returns what is left, to be fed before anything else."""
        at = min(self._owed, len(data))
        if at:
            self._owed -= at
            self._on_other(data[:at])
        elif self._header:
            data, self._header = self._header + data, b""
        size, frames = len(data), 0
        while size - at >= 2:
            if frames == _MOST_FRAMES or at > _MOST_BYTES:
                return data[at:]
            frames += 1
            kind, length, key = data[at], data[at + 1] & ~_MASKED, at + 2
            if length >= 126:
                key += 2 if length == 126 else 8
                if key > size:
                    break
                length = int.from_bytes(data[at + 2 : key])
            end = key + 4 + length
            if data[at + 1] & _MASKED and kind in self._usual and end <= size and length < 2**16:
                message = apply_mask(data[key + 4 : end], data[key : key + 4])
                self._on_message(message, kind == 0x82)
            else:
                end -= 0 if data[at + 1] & _MASKED else 4
                self._pass_on(kind, data[at:end], owed=max(end - size, 0))
            at = end
        if at < size:
            self._header = data[at:]
        return None

    def stop(self) -> None:
        """The connection has closed or failed, so nothing more is a message."""
        self._usual, self._stopped = (), True

    def _pass_on(self, kind: int, data: bytes, owed: int) -> None:
        if not (kind & _CONTROL or self._stopped):
            self._usual = _WHOLE_MESSAGES if kind & _FINAL else ()
        self._owed = owed
        self._on_other(data)
