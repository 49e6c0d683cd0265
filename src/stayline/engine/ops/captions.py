"""A transcript as WebVTT, timed to the recording if there is one."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape

from stayline.protocol import events
from stayline.protocol.views import RecordedSpan
from stayline.text.terminal import one_line

_SHORTEST_MS = 500  # For text, which takes no time.


def web_vtt(stored: Iterable[events.Event], spans: Sequence[RecordedSpan], began_ms: int) -> str:
    def offset(at_ms: int) -> int:
        if not spans:
            return max(at_ms - began_ms, 0)
        span = next((span for span in reversed(spans) if span.at_ms <= at_ms), spans[0])
        return span.offset_ms + min(max(at_ms - span.at_ms, 0), span.duration_ms)

    cues = ["WEBVTT"]
    for from_ms, to_ms, voice, text in sorted(_lines(stored), key=lambda line: line[0]):
        if not (words := one_line(text).split()):
            continue
        start = offset(from_ms)
        times = f"{_clock(start)} --> {_clock(max(offset(to_ms), start + _SHORTEST_MS))}"
        cues.append(f"{times}\n<v {voice}>{escape(' '.join(words), quote=False)}")
    return "\n\n".join(cues) + "\n"


def _lines(stored: Iterable[events.Event]) -> Iterator[tuple[int, int, str, str]]:
    turns: dict[int, events.TurnStarted] = {}
    replied_at_ms = 0
    for event in stored:
        match event:
            case events.TurnStarted():
                turns[event.turn] = event
            case events.UserSaid():
                turn = turns[event.turn]
                from_ms, to_ms = turn.spoke_from_ms or turn.at_ms, turn.spoke_until_ms or turn.at_ms
                yield from_ms, to_ms, "User", event.text
            case events.ReplyStarted():
                replied_at_ms = event.at_ms
            case events.ReplyEnded():
                yield event.began_at_ms or replied_at_ms, event.at_ms, "Agent", event.text


def _clock(ms: int) -> str:
    return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}.{ms % 1000:03}"
