"""The gain of CT over shape alone: plans made on segmented labels, sawn from the true labels.

    python benchmarks/sawing.py [--logs 30] [--first 0] [--errors 5 0 12] [--workers 1]

Each log takes about one minute of CPU time per preset.
"""

import argparse
import json
import multiprocessing
import os
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from sawlogs import get_log_type, simulate_sawlog

import ctlog
from ctlog import sawing
from ctlog.sawing.comparison import estimate_ratio
from ctlog.sawing.mill_selection import detect_wood_type


def measure_log(job: tuple[str, int], args: argparse.Namespace) -> list[dict]:
    """Return one row of mean simulated values per preset and turner error."""
    log_type, index = job
    scan, true_log = simulate_sawlog(log_type, index)
    log = ctlog.Segmenter(model=args.model, device="cpu").segment(scan)
    seeds = range(index * args.samples, (index + 1) * args.samples)
    rows = []
    for preset in (name for name in args.presets if get_log_type(name) == log_type):
        mill = sawing.Mill.load(preset)
        planners = {
            "shape": sawing.Planner(log, mill, use_defects=False),
            "ct": sawing.Planner(log, mill),
            "true": sawing.Planner(true_log, mill),
        }
        skews_mm: dict[str, list] = {}
        for error_deg in args.errors:
            row = {"preset": preset, "error_deg": error_deg, "index": index}
            row["wood_type"] = detect_wood_type(log)[0]
            simulator = None
            for name, planner in planners.items():
                planner = planner.replace_errors(error_deg, mill.offset_error_mm)
                plan = planner.find_best_plan(skews_mm.get(name))
                skews_mm[name] = [plan.skew_mm]  # the estimated skew is independent of the errors
                simulator = simulator or sawing.SawingSimulator(true_log, plan.mill)
                sawn = [simulator.simulate(plan, seed) for seed in seeds]
                row[name] = np.mean([sample.total_value for sample in sawn])
                row[f"{name}_boards"] = np.mean([sample.value for sample in sawn])
                row[f"{name}_expected"], row[f"{name}_planned"] = plan.expected_value, plan.value
            rows.append(row)
    return rows


def print_summary(rows: list[dict]) -> None:
    columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    shape, ct, true = (columns[name] for name in ("shape", "ct", "true"))
    print(f"{rows[0]['preset']}, turner error {rows[0]['error_deg']:g}°, {len(rows)} logs:")
    for name, (numerators, denominators, offset) in {
        "gain over shape alone": (ct, shape, 1),
        "gain in the boards' value only": (columns["ct_boards"], columns["shape_boards"], 1),
        "gain with true labels": (true, shape, 1),
        "fraction of that gain": (ct - shape, true - shape, 0),
        "error of expected_value": (columns["ct_expected"], columns["ct_boards"], 1),
        "error of expected_value, true labels": (
            columns["true_expected"], columns["true_boards"], 1,
        ),
        "error of value": (columns["ct_planned"], columns["ct_boards"], 1),
    }.items():  # fmt: skip
        ratio, interval = estimate_ratio(numerators, denominators)
        low, high = np.subtract(interval or (np.nan, np.nan), offset)
        print(f"    {name}: {ratio - offset:+.1%} (90% interval {low:+.1%} to {high:+.1%})")
    print(f"    logs that gain: {np.sum(ct > shape)}")
    print(f"    detected wood types: {[row['wood_type'] for row in rows]}".replace("'", ""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=30)
    parser.add_argument("--first", type=int, default=0, help="index of the first log")
    parser.add_argument("--errors", type=float, nargs="+", default=[5, 0, 12], help="in degrees")
    parser.add_argument("--samples", type=int, default=6, help="simulations per plan")
    parser.add_argument("--model", default="default")
    parser.add_argument("--presets", nargs="+", default=sawing.PRESETS)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--output", type=Path, help="a JSON file for the rows of all logs")
    args = parser.parse_args()
    log_types = dict.fromkeys(map(get_log_type, args.presets))
    indices = range(args.first, args.first + args.logs)
    jobs = [(log_type, index) for index in indices for log_type in log_types]
    if args.workers > 1:
        os.environ["NUMBA_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    groups = defaultdict(list)
    with multiprocessing.get_context("spawn").Pool(args.workers) as pool:
        for rows in pool.imap_unordered(partial(measure_log, args=args), jobs):
            for row in rows:
                groups[row["preset"], row["error_deg"]].append(row)
            if args.output:
                args.output.write_text(json.dumps([*groups.values()]))
    for key in sorted(groups):
        print_summary(groups[key])


if __name__ == "__main__":
    main()
