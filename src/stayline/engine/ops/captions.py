"""A transcript as WebVTT, timed to the recording if there is one."""

from collections.abc import Sequence
from html import escape
from operator import itemgetter

from stayline.engine.base.slices import map_in_slices
from stayline.protocol import events
from stayline.protocol.views import RecordedSpan
from stayline.text.terminal import one_line

_SHORTEST_MS = 500  # For text, which takes no time.
_Line = tuple[int, int, str, str]  # From, to, voice and text.


class Cues:
    def __init__(self) -> None:
        self._lines: list[_Line] = []
        self._spoken_ms: dict[int, tuple[int, int]] = {}  # By turn.
        self._began_ms = self._replied_at_ms = 0

    def add(self, event: events.Event) -> None:
        """Takes a session's durable events, in order."""
        match event:
            case events.StatusChanged():
                self._began_ms = self._began_ms or event.at_ms
            case events.TurnStarted():
                from_ms, to_ms = event.spoke_from_ms, event.spoke_until_ms
                self._spoken_ms[event.turn] = from_ms or event.at_ms, to_ms or event.at_ms
            case events.UserSaid(spoke_from_ms=int(from_ms), spoke_until_ms=int(to_ms)):
                self._lines.append((from_ms, to_ms, "User", event.text))
            case events.UserSaid():
                self._lines.append((*self._spoken_ms[event.turn], "User", event.text))
            case events.ReplyStarted():
                self._replied_at_ms = event.at_ms
            case events.ReplyEnded():
                from_ms = event.began_at_ms or self._replied_at_ms
                self._lines.append((from_ms, event.at_ms, "Agent", event.text))

    async def as_web_vtt(self, spans: Sequence[RecordedSpan]) -> list[str]:
        """A piece for each cue."""

        def offset(at_ms: int) -> int:
            if not spans:
                return max(at_ms - self._began_ms, 0)
            span = next((span for span in reversed(spans) if span.at_ms <= at_ms), spans[0])
            return span.offset_ms + min(max(at_ms - span.at_ms, 0), span.duration_ms)

        def cue(line: _Line) -> str:
            from_ms, to_ms, voice, text = line
            if not (words := one_line(text).split()):
                return ""
            start = offset(from_ms)
            times = f"{_clock(start)} --> {_clock(max(offset(to_ms), start + _SHORTEST_MS))}"
            return f"\n{times}\n<v {voice}>{escape(' '.join(words), quote=False)}\n"

        lines = sorted(self._lines, key=itemgetter(0))
        return ["WEBVTT\n", *await map_in_slices(cue, lines, lambda line: len(line[3]))]


def _clock(ms: int) -> str:
    return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}.{ms % 1000:03}"
