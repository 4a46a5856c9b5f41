"""The expected value of the search's plan, relative to an exhaustive search, on true labels.

python benchmarks/sawing_search.py [--indices 0 1 2]
"""

import argparse

import numpy as np
from sawlogs import get_log_type, simulate_sawlog

from ctlog import sawing

FINE_GRIDS = {
    "hardwood": sawing.Grid(turns=24, step_mm=3, lines=200, stride=2, trims=48),
    "softwood": sawing.Grid(turns=24, step_mm=1.5, lines=240, trims=48),
}
SKEWS_MM = [(0.0, 0.0)] + [
    (round(size_mm * np.cos(angle), 1), round(size_mm * np.sin(angle), 1))
    for size_mm, phase in ((8, 0), (16, 0.5))
    for angle in (np.arange(6) + phase) * np.pi / 3
]
SAMPLE_COUNT = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--indices", type=int, nargs="+", default=range(3), help="of the logs")
    parser.add_argument("--presets", nargs="+", default=sawing.PRESETS)
    args = parser.parse_args()
    for preset in args.presets:
        for index in args.indices:
            log = simulate_sawlog(get_log_type(preset), index)[1]
            planner = sawing.Planner(log, preset, grid=FINE_GRIDS[get_log_type(preset)])
            simulator = sawing.SawingSimulator(log, preset)
            default, exhaustive = (
                np.mean(
                    [simulator.simulate(plan, seed).total_value for seed in range(SAMPLE_COUNT)]
                )
                for plan in (sawing.optimize(log, preset), planner.find_best_plan(SKEWS_MM))
            )
            print(f"{preset} {index}: {default / exhaustive:.1%}", flush=True)


if __name__ == "__main__":
    main()
