"""How often a turn is ended in a pause, and how long a finished caller waits."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from bench.turns.call import Line, Record, Scene
from bench.turns.corpus import PAUSES, Clip, Pause
from bench.turns.tables import percentile, share, table
from stayline.audio.silero import WINDOW_MS
from stayline.protocol.turns import TurnSettings

_LEAD_MS, _TAIL_MS = 600, 3_000
_SLOW_MS = 1_000


@dataclass(frozen=True)
class Ending:
    scene: Scene
    record: Record

    @property
    def cut_off(self) -> bool:
        return any(at_ms < self.scene.end_ms for at_ms in self.record.turns_ms)

    @property
    def wait_ms(self) -> float:
        """Without end, if the last words were never answered."""
        waits = (at_ms - self.scene.end_ms for at_ms in self.record.turns_ms)
        return next((wait for wait in waits if wait >= 0), float("inf"))

    def pauses(self) -> Iterator[tuple[Pause, int | None]]:
        """Each one, and how far into it a turn was committed, before the next pause or the end."""
        clip, start_ms = self.scene.sound, self.scene.start_ms
        limits = [*(pause.start_ms for pause in clip.pauses[1:]), clip.duration_ms]
        for pause, limit_ms in zip(clip.pauses, limits, strict=True):
            times = (at_ms - start_ms for at_ms in self.record.turns_ms)
            inside = (at_ms for at_ms in times if pause.start_ms <= at_ms < limit_ms)
            yield pause, next((at_ms - pause.start_ms for at_ms in inside), None)

    def written_by(self, at_ms: float) -> str | None:
        return next((t for when, t in reversed(self.record.transcripts) if when <= at_ms), None)


def scenes(clips: Sequence[Clip], line: Line) -> list[Scene]:
    return [
        Scene(line, seed, _LEAD_MS + clip.duration_ms + _TAIL_MS, clip, _LEAD_MS)
        for seed, clip in enumerate(clips)
        if clip.group == "utterance"
    ]


def median_wait(endings: Sequence[Ending]) -> float:
    return percentile([ending.wait_ms for ending in endings], 50)


def matching_timer(
    wait_ms: float, run: Callable[[TurnSettings], list[Ending]]
) -> tuple[int, list[Ending]]:
    """A plain timer whose median wait is this or up to a window more, and how it did."""
    timed = cache(lambda windows: run(TurnSettings(adaptive=False, silence_ms=windows * WINDOW_MS)))
    # The wait is the timer and the detector's own lag, so one run gives a close guess.
    windows = round(wait_ms / WINDOW_MS) - 2
    windows += math.ceil((wait_ms - median_wait(timed(windows))) / WINDOW_MS)
    while median_wait(timed(windows)) < wait_ms:
        windows += 1
    return windows * WINDOW_MS, timed(windows)


def report(columns: dict[str, list[Ending]]) -> str:
    return table("End of turn", {name: _figures(endings) for name, endings in columns.items()})


def _figures(endings: list[Ending]) -> dict[str, str]:
    figures = {"Utterances cut off": share([ending.cut_off for ending in endings])}
    pauses = [each for ending in endings for each in ending.pauses()]
    figures["Pauses cut off"] = share([cut is not None for _, cut in pauses])
    for kind, name in PAUSES.items():
        figures[f"- {name}"] = share([cut is not None for p, cut in pauses if p.kind == kind])
    waits = [ending.wait_ms for ending in endings]
    answered = [wait for wait in waits if wait < float("inf")]
    figures["Wait, median (ms)"] = f"{percentile(waits, 50):.0f}"
    figures["Wait, mean of those answered (ms)"] = f"{sum(answered) / len(answered):.0f}"
    figures["Wait, p90 (ms)"] = f"{percentile(waits, 90):.0f}"
    figures["Waits over a second"] = share([wait > _SLOW_MS for wait in waits])
    for kind in dict.fromkeys(ending.scene.sound.kind for ending in endings):
        slow = [e.wait_ms > _SLOW_MS for e in endings if e.scene.sound.kind == kind]
        figures[f"- ending: {kind}"] = share(slow)
    figures["Last words never answered"] = str(len(waits) - len(answered))
    return figures


def misses(endings: Sequence[Ending]) -> Iterator[str]:
    for ending in endings:
        scene = ending.scene
        said = f"{scene.line.name} | {scene.sound.voice} | {scene.sound.text}"
        for pause, cut_ms in ending.pauses():
            if cut_ms is not None:
                written = ending.written_by(scene.start_ms + pause.start_ms + cut_ms)
                waited = f"{cut_ms} ms of {pause.end_ms - pause.start_ms}"
                yield f"cut off, {pause.kind} | {said} | {written!r} | {waited}"
        if ending.wait_ms > _SLOW_MS:
            written = ending.written_by(scene.end_ms + ending.wait_ms)
            yield f"slow, {scene.sound.kind} | {said} | {written!r} | {ending.wait_ms} ms"
