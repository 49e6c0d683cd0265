"""Runs the scenes that the command line asks for, prints the tables, and returns the misses."""

from argparse import Namespace
from concurrent.futures import Executor
from functools import partial

from bench.turns import corpus, endings, overlaps, real, recorded, timer
from bench.turns.call import Record, Scene, play
from bench.turns.corpus import Clip
from bench.turns.lines import CLEAN, NOISY, PHONE, Line
from bench.turns.models import CachedListen
from bench.turns.plot import plot
from stayline.protocol.turns import TurnSettings

_INTERRUPTIONS = 40


def real_turns(pool: Executor, options: Namespace) -> list[str]:
    if not (turns := recorded.read(options.folder, options.split)):
        raise SystemExit(f"{options.folder} has no turns whose split is {options.split}.")
    _print_heading("Real", options)
    misses = [] if options.only == "overlaps" else _real_endings(pool, options, turns)
    if options.only in (None, "overlaps"):
        said = [real.interruption(turn) for turn in turns[:_INTERRUPTIONS]]
        replies = [clip for clip in _clips(pool, options) if clip.group == "reply"]
        misses += _overlaps(pool, options, said + replies, over_echo=said)
    return misses


def synthetic(pool: Executor, options: Namespace) -> list[str]:
    _print_heading("Synthetic", options)
    clips = _clips(pool, options)
    misses = [] if options.only == "overlaps" else _synthetic_endings(pool, options, clips)
    if options.only in (None, "overlaps"):
        misses += _overlaps(pool, options, clips, [clip for clip in clips if clip.text == "Wait."])
    return misses


def _print_heading(speech: str, options: Namespace) -> None:
    model = CachedListen(options.listen).model
    print(f"{speech} speech, the {options.split} half, heard by {model}", flush=True)


def _real_endings(pool: Executor, options: Namespace, turns: list[recorded.Turn]) -> list[str]:
    asking = {"with": [True], "without": [False], None: [True, False]}[options.question]
    run, every = partial(_run, pool, options, endings.Ending), []
    for variant in [options.only] if options.only in real.VARIANTS else real.VARIANTS:
        takes = real.chosen(turns, variant, options.takes or 1, options.limit)
        for line in _lines(options, PHONE):
            every += real.cases(takes, variant, line, asking, run)
    print(f"\n{real.report(every)}", flush=True)
    if options.plot:
        plot(every, options.plot)
    return list(endings.misses([case.ours for case in every]))


def _synthetic_endings(pool: Executor, options: Namespace, clips: list[Clip]) -> list[str]:
    columns, misses = {}, []
    for line in _lines(options, NOISY):
        scenes = _sample(endings.scenes(clips, line), options.limit)
        ours = columns[f"Stayline, {line.name}"] = _run(pool, options, endings.Ending, scenes)
        silence_ms, timed = timer.as_slow_as(ours)
        columns[f"{silence_ms} ms timer, {line.name}"] = timed
        misses += endings.misses(ours)
    print(f"\n{endings.report(columns)}", flush=True)
    return misses


def _overlaps(
    pool: Executor, options: Namespace, clips: list[Clip], over_echo: list[Clip]
) -> list[str]:
    columns = {}
    for line in _lines(options, NOISY):
        scenes = _sample(overlaps.scenes(clips, line, over_echo), options.limit)
        columns[line.name.title()] = _run(pool, options, overlaps.Overlap, scenes)
    print(f"\n{overlaps.report(columns)}")
    return [miss for ours in columns.values() for miss in overlaps.misses(ours)]


def _clips(pool: Executor, options: Namespace) -> list[Clip]:
    made = pool.map(partial(corpus.clips, options.split), corpus.script(options.split)["voices"])
    return [clip for each in made for clip in each]


def _lines(options: Namespace, phone: Line) -> list[Line]:
    return {"clean": [CLEAN], "phone": [phone], None: [CLEAN, phone]}[options.line]


def _sample(scenes: list[Scene], limit: int | None) -> list[Scene]:
    count = min(limit or len(scenes), len(scenes))
    return [scenes[number * len(scenes) // count] for number in range(count)]


def _run(pool: Executor, options: Namespace, outcome: type, scenes: list[Scene]) -> list:
    return list(map(outcome, scenes, pool.map(partial(_play, options), scenes)))


def _play(options: Namespace, scene: Scene) -> Record:
    return play(scene, CachedListen(options.listen), TurnSettings(), options.listen_ms)
