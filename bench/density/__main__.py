"""Calls on one core: Stayline, its peers and a floor, side by side."""

import argparse
import os
from functools import partial
from itertools import chain, repeat
from pathlib import Path

import uvloop

from bench.density import capacity, report
from bench.density.contenders import SIDE_BY_SIDE, VARIANTS, Contender
from bench.density.run import Run, measure

CONTENDERS = SIDE_BY_SIDE | VARIANTS


def run(
    contender: Contender, cores: list[int], calls: int, cycles: int, *, whole: bool = False
) -> Run:
    with contender.start(*cores) as server:
        result = uvloop.run(measure(contender, server, cores[0], calls, cycles, whole=whole))
    print(report.line(contender.name, result), flush=True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.density", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--calls", type=int, help="make one run with this many, and no search")
    parser.add_argument("--cycles", type=int, default=capacity.FULL_CYCLES, help="of that run")
    parser.add_argument("--first", type=int, nargs="+", default=[], help="where each search starts")
    parser.add_argument("--confirmations", type=int, default=capacity.CONFIRMATIONS)
    parser.add_argument("--plot", type=Path, help="draw latency against calls in this SVG file")
    options = parser.parse_args()
    if len(cores := sorted(os.sched_getaffinity(0))[:2]) < 2:
        parser.error("This needs two cores: one for the server, and one for its callers.")
    os.sched_setaffinity(0, cores[1:])

    print(report.HEADING)
    found = {}
    firsts = chain(options.first, repeat(capacity.FIRST_PROBE))
    for contender, first in zip(map(CONTENDERS.__getitem__, options.only), firsts, strict=False):
        if options.calls:
            run(contender, cores, options.calls, options.cycles, whole=True)
        else:
            found[contender.name] = capacity.find(
                partial(run, contender, cores), first, options.confirmations
            )
    if found:
        print(report.summary(found))
    if options.plot:
        rivals = [each.name for each in SIDE_BY_SIDE.values()]
        report.plot({name: found[name] for name in rivals if name in found}, options.plot)


if __name__ == "__main__":
    main()
