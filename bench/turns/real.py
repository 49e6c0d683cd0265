"""Scores the ends of real turns, as they were recorded and with their pauses lengthened."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from bench.turns import corpus, endings, sounds, timer
from bench.turns.call import Scene
from bench.turns.corpus import Clip, Pause
from bench.turns.endings import Ending
from bench.turns.lines import Line
from bench.turns.recorded import Turn
from bench.turns.sounds import RATE
from bench.turns.tables import rows

VARIANTS = ("recorded", "lengthened")
_DICTATED = ("spelling", "phone", "postcode", "street-number", "date")
_LEAD_MS, _TAIL_MS = 800, 3_000  # The agent's question comes and goes in the lead.
_INTERRUPTION_MS = 1_200
_PER_MS = RATE // 1000


@dataclass(frozen=True)
class Case:
    """One turn on one line, and how the engine and each setting of a timer did."""

    source: str
    variant: str
    asked: bool
    ours: Ending
    timed: dict[int, Ending]


def scene(turn: Turn, line: Line, take: int | None = None) -> Scene:
    """Each take draws other lengths for the pauses. With none, the turn is as it was recorded."""
    samples, random = turn.samples(_TAIL_MS), np.random.default_rng([turn.seed, take or 0])
    parts = [sounds.room_noise(samples, _LEAD_MS * _PER_MS, np.random.default_rng(turn.seed))]
    pauses, added_ms, done_ms = [], 0, 0
    for start_ms, end_ms in turn.pauses:
        more_ms = 0 if take is None else max(corpus.pause_ms(random) - (end_ms - start_ms), 0)
        middle_ms, shift_ms = (start_ms + end_ms) // 2, added_ms - turn.start_ms
        parts.append(samples[done_ms * _PER_MS : middle_ms * _PER_MS])
        if more_ms:
            parts.append(sounds.room_noise(samples, more_ms * _PER_MS, random))
        pauses.append(Pause(turn.kind, start_ms + shift_ms, end_ms + shift_ms + more_ms))
        added_ms, done_ms = added_ms + more_ms, middle_ms
    recording = np.concatenate([*parts, samples[done_ms * _PER_MS :]])
    from_ms, until_ms = _LEAD_MS + turn.start_ms, _LEAD_MS + turn.end_ms + added_ms
    speech = recording[from_ms * _PER_MS : until_ms * _PER_MS]
    clip = Clip("utterance", turn.kind, turn.id, turn.text or "", speech, tuple(pauses))
    return Scene(line, turn.seed, until_ms + _TAIL_MS, clip, from_ms, recording=recording)


def interruption(turn: Turn) -> Clip:
    """Its beginning, to be said over the agent."""
    speech = turn.samples(0)[turn.start_ms * _PER_MS :][: _INTERRUPTION_MS * _PER_MS]
    samples = sounds.faded(speech - speech.mean())
    return Clip("interruption", turn.kind, turn.id, turn.text or "", samples)


def chosen(
    turns: Sequence[Turn], variant: str, takes: int, limit: int | None
) -> list[tuple[Turn, int | None]]:
    if variant == "recorded":
        return [(turn, None) for turn in turns[:limit]]
    with_pauses = [turn for turn in turns if turn.pauses][:limit]
    return [(turn, take) for turn in with_pauses for take in range(takes)]


def cases(
    takes: Sequence[tuple[Turn, int | None]],
    variant: str,
    line: Line,
    asking: Sequence[bool],
    run: Callable[[list[Scene]], list[Ending]],
) -> Iterator[Case]:
    scenes = [scene(turn, line, take) for turn, take in takes]
    swept = timer.sweep(scenes)
    for asked in asking:
        questions = (turn.question if asked else None for turn, _ in takes)
        ended = run([replace(s, question=q) for s, q in zip(scenes, questions, strict=True)])
        for number, ((turn, _), ours) in enumerate(zip(takes, ended, strict=True)):
            timed = {silence_ms: each[number] for silence_ms, each in swept.items()}
            yield Case(turn.source, variant, asked, ours, timed)


def timer_curve(group: Sequence[Case]) -> tuple[list[float], list[int]]:
    """The timer's mean wait, and its cut-offs, at each setting."""
    settings = [[case.timed[silence_ms] for case in group] for silence_ms in timer.SILENCES_MS]
    return list(map(endings.mean_wait, settings)), list(map(endings.cut_offs, settings))


def report(every: Sequence[Case]) -> str:
    facets: list[Callable[[Case], str]] = [
        lambda case: "all",
        lambda case: case.source,
        lambda case: case.variant,
        lambda case: f"{case.source}, {case.variant}, {case.ours.scene.line.name}",
    ]
    tables = []
    for asked in dict.fromkeys(case.asked for case in every):
        groups: dict[str, list[Case]] = {}
        for facet in facets:
            for case in sorted((case for case in every if case.asked == asked), key=facet):
                groups.setdefault(facet(case), []).append(case)
        title = "After the question" if asked else "With no question"
        tables.append(rows(title, {name: _figures(group) for name, group in groups.items()}))
    return "\n\n".join(tables)


def _figures(group: Sequence[Case]) -> dict[str, str]:
    ours = [case.ours for case in group]
    wait_ms, records = endings.mean_wait(ours), [ending.record for ending in ours]
    dictated = [ending for ending in ours if ending.scene.sound.kind in _DICTATED]
    return {
        "Turns": str(len(ours)),
        "Pauses": str(sum(len(ending.scene.sound.pauses) for ending in ours)),
        "Cut-offs": str(endings.cut_offs(ours)),
        "A timer's, at that wait": f"{np.interp(wait_ms, *timer_curve(group)):.0f}",
        "Mean wait (ms)": f"{wait_ms:.0f}",
        "After numbers, spellings": f"{endings.mean_wait(dictated):.0f}" if dictated else "-",
        "Unanswered": str(sum(not ending.answered for ending in ours)),
        "Not caught": str(sum(each.not_caught for each in records)),
        "Recognitions a turn": f"{fmean(len(each.recognised_ms) for each in records):.2f}",
        "Their seconds": f"{fmean(sum(each.recognised_ms) for each in records) / 1000:.1f}",
        "Smart Turn a turn": f"{fmean(len(each.scores) for each in records):.2f}",
    }
