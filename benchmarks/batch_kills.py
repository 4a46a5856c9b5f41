"""Kill a batch at random, and check that it ends with the results of an undisturbed one.

The logs are simulated, and every tenth file is invalid. Kills alternate between one worker and the
batch itself, which is then started again with the same command.
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from ctlog.simulate import simulate_log

SPACING_MM = (10, 2, 2)
COMPARED_FILES = ("labels.seg.nrrd", "scan.nrrd", "defects.csv", "mesh.glb", "preview.png")


def write_scans(directory: Path, count: int) -> list[str]:
    """Write `count` scans, and return the names of the valid ones."""
    directory.mkdir()
    valid_names = []
    for seed in range(count):
        log = simulate_log(seed, diameter_mm=180, length_mm=200, spacing_mm=SPACING_MM)
        path = directory / f"log{seed:03}.npy"
        np.save(path, log.values)
        if seed % 10 == 3:
            data = path.read_bytes()
            path.write_bytes((data[: len(data) // 2], b"", data[::-1])[seed % 3])
        else:
            valid_names.append(path.stem)
    return valid_names


def start_batch(scans: Path, output: Path, workers: int = 2) -> psutil.Popen:
    command = [sys.executable, "-m", "ctlog", "batch", scans, "-o", output]
    command += ["--workers", str(workers), "--spacing", ",".join(map(str, SPACING_MM))]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def list_results(output: Path) -> list[Path]:
    return sorted(path for path in output.glob("[!.]*") if path.is_dir())


def read_result_content(result: Path) -> list[object]:
    summary = json.loads((result / "log.json").read_bytes())
    del summary["timings_s"]
    return [summary, *((result / name).read_bytes() for name in COMPARED_FILES)]


def run_with_kills(scans: Path, output: Path, reference: Path, kill_count: int, seed: int) -> None:
    rng = random.Random(seed)
    result_count = len(list_results(reference))
    batch = start_batch(scans, output)
    for kill_index, min_result_count in enumerate(
        sorted(rng.sample(range(1, result_count - 4), kill_count))
    ):
        while len(list_results(output)) < min_result_count or not batch.children():
            assert batch.poll() is None, "the batch ended before all kills were made"
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.2))
        workers = batch.children()
        if kill_index % 2:
            batch.kill()
            batch.wait()
            deadline_s = time.monotonic() + 10
            while any(map(is_alive, workers)):
                assert time.monotonic() < deadline_s, "a worker outlived its batch"
                time.sleep(0.01)
            for result in list_results(output):
                assert read_result_content(result) == read_result_content(
                    reference / result.name
                ), f"incomplete result: {result}"
            batch = start_batch(scans, output)
        else:
            with suppress(psutil.NoSuchProcess):
                rng.choice(workers).kill()
    assert batch.wait() == 1
    assert start_batch(scans, output).wait() == 1  # for a log whose worker was killed twice


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        scans, reference, interrupted = (
            Path(scratch, name) for name in ("scans", "reference", "interrupted")
        )
        valid_names = write_scans(scans, args.logs)
        assert start_batch(scans, reference, workers=1).wait() == 1
        assert [result.name for result in list_results(reference)] == valid_names
        run_with_kills(scans, interrupted, reference, args.kills, args.seed)

        assert {path.name for path in interrupted.iterdir()} == {
            path.name for path in reference.iterdir()
        }
        for name in valid_names:
            assert read_result_content(interrupted / name) == read_result_content(
                reference / name
            ), name
        for table in ("summary.csv", "defects.csv"):
            assert (interrupted / table).read_bytes() == (reference / table).read_bytes(), table
        with (interrupted / "summary.csv").open(encoding="utf-8-sig") as file:
            statuses = [row["status"] for row in csv.DictReader(file)]
        assert (len(statuses), statuses.count("ok")) == (args.logs, len(valid_names))
    print(
        f"After {args.kills} kills, all {len(valid_names)} valid logs have one result, equal to an "
        f"undisturbed run's, and all {args.logs - len(valid_names)} invalid files are listed as "
        "failed."
    )


if __name__ == "__main__":
    main()
