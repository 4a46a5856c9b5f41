"""The recovery of clear logs with sweep, relative to straight logs, with and without curve sawing.

python benchmarks/sawing_sweep.py [--diameters 180 220 260 300] [--sweeps 40 60]
"""

import argparse
from dataclasses import replace

import numpy as np

import ctlog
from ctlog import sawing

LENGTH_MM, TAPER_MM_PER_M, SPACING_MM = 4250, 10, (25, 2, 2)  # 4.2 m and a trim allowance


def create_log(top_diameter_mm: float, sweep_mm: float) -> ctlog.Log:
    side_mm = top_diameter_mm + 80 + sweep_mm
    along_mm, row_mm, column_mm = np.ix_(
        *map(np.arange, (0, 0, 0), (LENGTH_MM, side_mm, side_mm), SPACING_MM)
    )
    fraction = along_mm / LENGTH_MM
    centre_mm = (side_mm - sweep_mm) / 2 + 4 * sweep_mm * fraction * (1 - fraction)
    radius_mm = (top_diameter_mm + TAPER_MM_PER_M * (LENGTH_MM - along_mm) / 1000) / 2
    is_wood = np.hypot(row_mm - centre_mm, column_mm - side_mm / 2) < radius_mm
    return ctlog.Log.from_labels(is_wood, SPACING_MM, axis=0)


def simulate_recovery(log: ctlog.Log, mill: sawing.Mill, sample_count: int) -> float:
    plan, simulator = sawing.optimize(log, mill), sawing.SawingSimulator(log, mill)
    return float(np.mean([simulator.simulate(plan, seed).recovery for seed in range(sample_count)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--diameters", type=float, nargs="+", default=[180, 220, 260, 300])
    parser.add_argument("--sweeps", type=float, nargs="+", default=[40, 60])
    parser.add_argument("--samples", type=int, default=6, help="simulations per plan")
    args = parser.parse_args()
    curved = sawing.Mill.load("softwood-line")
    mills = {"curve sawing": curved, "straight sawing": replace(curved, min_curve_radius_m=None)}
    baseline = [simulate_recovery(create_log(mm, 0), curved, args.samples) for mm in args.diameters]
    print(f"straight logs: recovery {np.round(baseline, 3)}", flush=True)
    for sweep_mm in args.sweeps:
        logs = [create_log(diameter_mm, sweep_mm) for diameter_mm in args.diameters]
        for name, mill in mills.items():
            ratios = np.divide(
                [simulate_recovery(log, mill, args.samples) for log in logs], baseline
            )
            print(
                f"{sweep_mm:g} mm, {name}: {ratios.mean():.1%} of that {ratios.round(3)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
