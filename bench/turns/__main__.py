"""Scores turn-taking on synthetic speech: false cut-offs, waits, barge-in and echo.

Usage: python -m bench.turns [--split tune|held-out] [--jobs N] [--misses FILE]

The first run downloads the voices and transcribes every pause, at about half a second each.
Later runs find both in the cache.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from bench.turns import corpus
from bench.turns.scoring import score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=corpus.SPLITS, default="tune")
    parser.add_argument("--jobs", type=int, default=1, help="processes, of one thread each")
    parser.add_argument("--misses", type=Path, help="a file to list the tuning half's misses in")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be 1 or more")
    if options.misses and options.split != "tune":
        parser.error("--misses would give the held-out half away. Use it with --split tune")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        misses = score(pool, options.split)
    if options.misses:
        options.misses.write_text("".join(f"{miss}\n" for miss in sorted(misses)), "utf-8")


if __name__ == "__main__":
    main()
