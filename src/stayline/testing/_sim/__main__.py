"""python -m stayline.testing._sim core|cluster FIRST_SEED [COUNT]"""

import argparse
import sys

from stayline.testing._sim.cluster.world import Cluster
from stayline.testing._sim.core.world import World

parser = argparse.ArgumentParser("python -m stayline.testing._sim")
parser.add_argument("kind", choices=("core", "cluster"))
parser.add_argument("first", type=int, help="the first seed")
parser.add_argument("count", type=int, nargs="?", help="without it, one seed runs with a trace")
asked = parser.parse_args()
simulation = World if asked.kind == "core" else Cluster

if asked.count is None:
    simulation(asked.first, trace=print).run()
    print("It kept every promise")
    sys.exit()
if asked.count < 1:
    parser.error("count must be 1 or more")

failed = 0
for seed in range(asked.first, asked.first + asked.count):
    try:
        simulation(seed).run()
    except Exception as error:
        failed += 1
        print(f"Seed {seed}: {error!r}", flush=True)
print(f"{asked.count - failed} of {asked.count} seeds kept every promise")
sys.exit(bool(failed))
