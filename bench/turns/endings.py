"""How often a turn is ended in a pause, and how long a finished caller waits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf, nan
from statistics import fmean

from bench.turns.call import Record, Scene
from bench.turns.corpus import PAUSES, Clip, Pause
from bench.turns.lines import Line
from bench.turns.tables import percentile, share, table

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
        return next((wait for wait in waits if wait >= 0), inf)

    @property
    def answered(self) -> bool:
        return self.wait_ms < inf

    def pauses(self) -> Iterator[tuple[Pause, int | None]]:
        """Each one, and how far into it a turn was committed, before the next pause or the end."""
        clip, start_ms = self.scene.sound, self.scene.start_ms
        limits = [*(pause.start_ms for pause in clip.pauses), clip.duration_ms][1:]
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


def mean_wait(endings: Sequence[Ending]) -> float:
    """Of those that were answered."""
    return fmean([ending.wait_ms for ending in endings if ending.answered] or [nan])


def cut_offs(endings: Sequence[Ending]) -> int:
    """Each time that a turn was ended before its speech had, in a marked pause or not."""
    return sum(at_ms < each.scene.end_ms for each in endings for at_ms in each.record.turns_ms)


def report(columns: dict[str, list[Ending]]) -> str:
    return table("End of turn", {name: _figures(endings) for name, endings in columns.items()})


def _figures(endings: list[Ending]) -> dict[str, str]:
    figures = {"Utterances cut off": share([ending.cut_off for ending in endings])}
    pauses = [each for ending in endings for each in ending.pauses()]
    figures["Pauses cut off"] = share([cut is not None for _, cut in pauses])
    for kind, name in PAUSES.items():
        figures[f"- {name}"] = share([cut is not None for p, cut in pauses if p.kind == kind])
    waits = [ending.wait_ms for ending in endings]
    figures["Wait, median (ms)"] = f"{percentile(waits, 50):.0f}"
    figures["Wait, mean of those answered (ms)"] = f"{mean_wait(endings):.0f}"
    figures["Wait, p90 (ms)"] = f"{percentile(waits, 90):.0f}"
    figures["Waits over a second"] = share([wait > _SLOW_MS for wait in waits])
    for kind in dict.fromkeys(ending.scene.sound.kind for ending in endings):
        slow = [e.wait_ms > _SLOW_MS for e in endings if e.scene.sound.kind == kind]
        figures[f"- ending: {kind}"] = share(slow)
    figures["Last words never answered"] = str(waits.count(inf))
    figures["Not caught"] = str(sum(ending.record.not_caught for ending in endings))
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
