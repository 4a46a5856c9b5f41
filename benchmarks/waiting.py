"""Wall-clock time and peak memory of commands, including start-up."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from dicom_series import write_series
from reference import get_reference_scan

STREAM_SCRIPT = """
import sys, itertools, numpy, ctlog
slices = itertools.islice(itertools.cycle(numpy.load(sys.argv[1])), int(sys.argv[2]))
for labels in ctlog.Segmenter().stream(slices, (10, 1, 1)): pass
"""


def measure_process(*arguments: object, **environment: str) -> tuple[float, float]:
    """Return the time in s and the peak memory in MB of one Python process and its workers."""
    start_s, peak_mb = time.perf_counter(), 0.0
    command = [sys.executable, *map(str, arguments)]
    process = psutil.Popen(command, env=os.environ | environment, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            workers = process.children() if "batch" in command else []  # a costly look-up
            used_mb = sum(member.memory_info().rss for member in (process, *workers)) / 1e6
            peak_mb = max(peak_mb, used_mb)
        time.sleep(0.01)
    assert process.returncode == 0
    return time.perf_counter() - start_s, peak_mb


def main() -> None:
    scan = get_reference_scan()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        segment_arguments = (
            "-m",
            "ctlog",
            "segment",
            write_series(directory / "log", scan.values, scan.spacing_mm),
            "-o",
            directory / "out",
        )
        np.save(directory / "slices.npy", scan.values[:40])
        cache = {"NUMBA_CACHE_DIR": str(directory / "kernels")}
        cases = {
            "ctlog segment, compiling": [segment_arguments],
            "ctlog segment": [segment_arguments] * 3,
            "ctlog --help": [("-m", "ctlog", "--help")] * 3,
            "stream of 400 slices": [("-c", STREAM_SCRIPT, directory / "slices.npy", 400)] * 2,
            "stream of 4,000 slices": [("-c", STREAM_SCRIPT, directory / "slices.npy", 4000)],
        }
        for name, runs in cases.items():
            time_s, peak_mb = min(measure_process(*arguments, **cache) for arguments in runs)
            print(f"{name:26}{time_s:6.2f} s{peak_mb:7.0f} MB")


if __name__ == "__main__":
    main()
