"""Scores turn-taking through the real engine, on virtual time: cut-offs, waits, barge-in and echo.

Usage: python -m bench.turns [FOLDER] [--split tune|test] [--limit N] [--misses FILE]

With a folder of real turns (`bench/turns/recorded.py` has its format), it scores those.
With none, it makes synthetic speech, coughs and listening noises.
The first run recognises every pause. Later runs find the results in the user's cache.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from bench.turns import corpus, real, scoring


def _count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("folder", nargs="?", type=Path, help="real turns, with a manifest.jsonl")
    add("--split", choices=corpus.SPLITS, default="tune")
    add("--limit", type=_count, help="the most turns in each set")
    add("--line", choices=("clean", "phone"), help="only this one. Synthetic phone lines are noisy")
    add("--only", choices=("endings", *real.VARIANTS, "overlaps"), help="only this set")
    add("--listen", metavar="MODEL", help="a local recogniser, in place of the default")
    add("--listen-ms", type=int, default=0, help="the virtual time that a recognition takes")
    add("--jobs", type=_count, default=1, help="processes, of one thread each")
    add("--misses", type=Path, help="a file to list the tuning half's misses in")
    add = parser.add_argument_group("with a folder").add_argument
    add("--question", choices=("with", "without"), help="only with the agent's question, or not")
    add("--takes", type=_count, help="how many sets of lengths to draw for each turn's pauses")
    add("--plot", type=Path, help="an SVG file for cut-offs against mean wait")
    options = parser.parse_args()
    if options.misses and options.split != "tune":
        parser.error("--misses would give the test half away. Use it with --split tune")
    if options.folder and not (options.folder / "manifest.jsonl").is_file():
        parser.error(f"{options.folder} has no manifest.jsonl. See bench/turns/recorded.py")
    if options.plot and options.only == "overlaps":
        parser.error("--plot shows the ends of turns, which --only overlaps leaves out")
    needs_folder = options.question or options.takes or options.plot
    if not options.folder and (needs_folder or options.only in real.VARIANTS):
        parser.error("--question, --takes, --plot and the real sets need a folder of real turns")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        misses = (scoring.real_turns if options.folder else scoring.synthetic)(pool, options)
    if options.misses:
        options.misses.write_text("".join(f"{miss}\n" for miss in sorted(misses)), "utf-8")


if __name__ == "__main__":
    main()
