"""The caller's audio that the server may yet lose, with each `end_turn` in its place."""

from collections import deque

from stayline.protocol.commands import EndTurn
from stayline.protocol.specs import AudioFormat

_MOST_MS = 50_000  # The server takes a minute at once.


class Backlog:
    def __init__(self, audio: AudioFormat) -> None:
        self.messages: deque[bytes | EndTurn] = deque()
        self._audio = audio
        self._from = self._sent = self._until = 0  # In all the bytes so far.

    @property
    def from_ms(self) -> int:
        return self._audio.ms_in(self._from)

    def add(self, message: bytes | EndTurn) -> None:
        self.messages.append(message)
        self._until += len(message) if isinstance(message, bytes) else 0

    def mark_sent(self) -> None:
        self._sent = self._until

    def let_go(self, until_ms: int) -> None:
        """Of the audio before this point, and of each `end_turn` that it leaves with none."""
        until, messages = self._audio.bytes_in(until_ms), self.messages
        while messages and self._from < until:
            if isinstance(oldest := messages.popleft(), bytes):
                self._from += (size := min(len(oldest), until - self._from))
                if oldest[size:]:
                    messages.appendleft(oldest[size:])
                while messages and not isinstance(messages[0], bytes):
                    messages.popleft()

    def trim(self) -> None:
        """In a long outage the quiet goes, so that words from its start are still answered."""
        while self._audio.ms_in(self._until - self._from) > _MOST_MS:
            if len(seconds := self._unsent_seconds()) < 2:
                self.let_go(self._audio.ms_in(self._until) - _MOST_MS)
                return
            quietest = min(seconds, key=self._peak)
            self.messages = deque(m for at, m in enumerate(self.messages) if at not in quietest)
            self._until -= sum(map(len, quietest.values()))

    def _unsent_seconds(self) -> list[dict[int, bytes]]:
        """Chunks, by their index. The server has counted none of them, so any can be left out."""
        seconds, second = [], {}
        end, start = self._from, max(self._from, self._sent)
        for at, chunk in enumerate(self.messages):
            if isinstance(chunk, bytes) and (end := end + len(chunk)) > start:
                second[at], size = chunk, end - start
                if self._audio.ms_in(size) >= 1_000 and size % self._audio.sample_bytes == 0:
                    seconds.append(second)
                    second, start = {}, end
        return seconds

    def _peak(self, chunks: dict[int, bytes]) -> float:
        from stayline.audio.convert import convert  # A client without audio loads no numpy.
        from stayline.audio.pcm import Audio

        plain = AudioFormat(sample_rate=self._audio.sample_rate)
        pcm = convert(b"".join(chunks.values()), self._audio, plain)
        return float(abs(Audio(pcm, plain.sample_rate).floats()).max())
