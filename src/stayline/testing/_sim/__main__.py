"""python -m stayline.testing._sim FIRST_SEED [COUNT]. One seed alone prints all that happened."""

import sys

from stayline.testing._sim.world import World

first, count = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 1
for seed in range(first, first + count):
    World(seed, trace=print if count == 1 else None).run()
print(f"{count} seeds kept every promise")
