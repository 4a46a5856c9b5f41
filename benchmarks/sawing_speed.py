"""Timings of the queries, the grader and the search, on the segmented reference log.

python benchmarks/sawing_speed.py [RESULT]

RESULT is the reference log's result directory. It is created if it does not exist.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from reference import get_reference_scan
from sawlogs import CACHE

import ctlog
from ctlog import grading, sawing


def get_cpu_time_s() -> float:
    """Return the CPU time of this process and of its finished subprocesses."""
    return time.process_time() + os.times().children_user + os.times().children_system


def print_timing(name: str, function, run_count: int = 3) -> float:
    times_s = []
    for _ in range(run_count):
        wall_s, cpu_s = time.perf_counter(), get_cpu_time_s()
        function()
        times_s.append((time.perf_counter() - wall_s, get_cpu_time_s() - cpu_s))
    wall_s, cpu_s = np.median(times_s, axis=0)
    print(f"{name}: {1000 * wall_s:.1f} ms, CPU {1000 * cpu_s:.1f} ms", flush=True)
    return wall_s


def time_queries(log: ctlog.Log) -> None:
    rng, count = np.random.default_rng(0), 200
    azimuth_deg, offset_mm = rng.uniform(0, 360, count), rng.uniform(-150, 150, count)
    middle_mm = log.to_scan_mm(0, azimuth_deg, offset_mm)
    across_mm = log.to_scan_mm(0, azimuth_deg + 90, 200) - log.to_scan_mm(0, 0, 0)
    along_mm = [4000 * log.frame.height_sign, 0, 0] + rng.uniform(-20, 20, (count, 3)) * [0, 1, 1]
    print_timing("prepare", lambda: drop_grain_volume(log).grain_volume)
    for pixel_mm in ((10, 1), (10, 2), (10, 4)):
        faces = middle_mm - across_mm / 2, along_mm, across_mm, pixel_mm
        wall_s = print_timing(
            f"{count} faces at {pixel_mm} mm", lambda faces=faces: log.faces(*faces), 5
        )
        print(f"    {count / wall_s:,.0f} faces of 4 m × 200 mm per second")
    points_mm = rng.random((1_000_000, 3)) * log.labels.shape * log.spacing_mm
    print_timing("a million points", lambda: log.sample(points_mm))
    print_timing("defects in a box", lambda: log.defects_in((0, 0, 0), (500, 400, 400)), 99)
    print_timing("geometry", log.to_geometry)
    boards = log.faces(middle_mm[:100] - across_mm[:100] / 2, along_mm[:100], across_mm[:100])
    for rules in grading.STANDARD_RULES:
        print_timing(
            f"100 boards by {rules}",
            lambda rules=rules: [
                grading.grade_board(face, face, (10, 1), rules) for face in boards
            ],
        )


def drop_grain_volume(log: ctlog.Log) -> ctlog.Log:
    vars(log).pop("grain_volume", None)
    vars(log.measurements).pop("grain_volume", None)
    return log


def time_sawing(log: ctlog.Log, preset: str, result: Path) -> None:
    planner = sawing.Planner(log, preset)
    plan = planner.at(0)  # loads the kernels
    print_timing(f"optimize, {preset}", lambda: sawing.optimize(drop_grain_volume(log), preset))
    rotations_deg = iter(range(0, 360, 37))
    print_timing(f"one rotation, {preset}", lambda: planner.at(next(rotations_deg), plan), 5)
    with tempfile.TemporaryDirectory() as output:
        command = [sys.executable, "-m", "ctlog", "saw", result, "-o", output, "--mill", preset]
        print_timing(
            f"ctlog saw, {preset}",
            lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL),
            1,
        )


def main() -> None:
    result = Path(sys.argv[1]) if sys.argv[1:] else CACHE / "reference"
    if not result.exists():
        ctlog.Segmenter().segment(get_reference_scan()).save(result)
    log = ctlog.load_log(result)
    time_queries(log)
    for preset in sawing.PRESETS:
        time_sawing(log, preset, result)


if __name__ == "__main__":
    main()
