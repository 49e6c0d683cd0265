"""Runs every scene of one half of the corpus."""

from concurrent.futures import Executor
from functools import partial

from bench.turns import corpus, endings, overlaps
from bench.turns.call import CLEAN, NOISY, Record, Scene, play
from bench.turns.words import CachedWhisper
from stayline.protocol.turns import TurnSettings
from stayline.testing import ScriptedListen


def _play(settings: TurnSettings, scene: Scene) -> Record:
    # A plain timer reads no words, so it is spared the cost of finding them.
    listen = CachedWhisper() if settings.adaptive else ScriptedListen(["Some words."])
    return play(scene, listen, settings)


def _run(pool: Executor, outcome: type, scenes: list[Scene], settings: TurnSettings) -> list:
    return list(map(outcome, scenes, pool.map(partial(_play, settings), scenes)))


def score(pool: Executor, split: str) -> list[str]:
    """Prints the tables, and returns the misses."""
    voices = corpus.script(split)["voices"]
    clips = [clip for made in pool.map(partial(corpus.clips, split), voices) for clip in made]
    print(f"Synthetic speech, the {split} half: {', '.join(voices)}\n", flush=True)
    ended, overlapped, misses = {}, {}, []
    for line in (CLEAN, NOISY):
        run = partial(_run, pool, endings.Ending, endings.scenes(clips, line))
        ours = ended[f"Stayline, {line.name}"] = run(TurnSettings())
        silence_ms, timed = endings.matching_timer(endings.median_wait(ours), run)
        ended[f"{silence_ms} ms timer, {line.name}"] = timed
        misses += endings.misses(ours)
    print(endings.report(ended), end="\n\n", flush=True)
    for line in (CLEAN, NOISY):
        scenes = overlaps.scenes(clips, line)
        overlapped[line.name.title()] = ours = _run(pool, overlaps.Overlap, scenes, TurnSettings())
        misses += overlaps.misses(ours)
    print(overlaps.report(overlapped))
    return misses
