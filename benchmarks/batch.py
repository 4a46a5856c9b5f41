"""Batch throughput and peak memory on reference logs, from uncompressed DICOM to results.

The time includes start-up. Kernels are already compiled, and the scans are in the page cache.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from dicom_series import write_series
from reference import get_reference_scan


def measure_batch(scans: Path, output: Path, options: list[str]) -> tuple[float, list[float]]:
    """Return the elapsed seconds, and the peak memory in GB during each third of the logs."""
    log_count = len(list(scans.iterdir()))
    peaks_gb = [0.0, 0.0, 0.0]
    start_s = time.perf_counter()
    command = [sys.executable, "-m", "ctlog", "batch", scans, "-o", output, *options]
    batch = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while batch.poll() is None:
        with suppress(psutil.NoSuchProcess):
            third = min(2, 3 * len(list(output.glob("[!.]*/log.json"))) // log_count)
            processes = (batch, *batch.children())
            used_gb = sum(process.memory_info().rss for process in processes) / 1e9
            peaks_gb[third] = max(peaks_gb[third], used_gb)
        time.sleep(0.1)
    assert batch.returncode == 0
    return time.perf_counter() - start_s, peaks_gb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to ctlog batch.")
    parser.add_argument("--logs", type=int, default=24)
    args, options = parser.parse_known_args()
    scan = get_reference_scan()
    with tempfile.TemporaryDirectory() as scratch:
        scans = Path(scratch, "scans")
        first_series = write_series(scans / "log000", scan.values, scan.spacing_mm)
        measure_batch(scans, Path(scratch, "warm-up"), options)
        for number in range(1, args.logs):
            shutil.copytree(first_series, scans / f"log{number:03}", copy_function=os.link)
        seconds, peaks_gb = measure_batch(scans, Path(scratch, "results"), options)
    print(f"{args.logs} logs in {seconds:.1f} s: {60 * args.logs / seconds:.1f} logs per minute")
    print("Peak memory by thirds of the run:", ", ".join(f"{peak:.2f} GB" for peak in peaks_gb))


if __name__ == "__main__":
    main()
