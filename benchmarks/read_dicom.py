"""Read a DICOM series of the reference log's size with ctlog and with SimpleITK.

Both find the files, sort them and return all voxels in HU, from the page cache.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from dicom_series import write_series

import ctlog

SHAPE = (400, 768, 768)
REPEAT_COUNT = 5


def read_with_simpleitk(directory: Path) -> sitk.Image:
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(directory)))
    return reader.Execute()


def measure_duration_s(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def main() -> None:
    # The read time of uncompressed data does not depend on the voxel values.
    hu = np.random.default_rng(0).integers(-1000, 300, SHAPE, np.int16)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = write_series(Path(temporary_directory, "log"), hu, (10, 1, 1))
        assert np.array_equal(ctlog.read_scan(directory).values, hu)
        assert np.array_equal(sitk.GetArrayFromImage(read_with_simpleitk(directory)), hu)
        readers = {
            "SimpleITK": lambda: read_with_simpleitk(directory),
            "ctlog": lambda: ctlog.read_scan(directory).values,
            "ctlog, headers only": lambda: ctlog.read_scan(directory),
            "ctlog, headers and hash": lambda: ctlog.read_scan(directory).source.digest,
        }
        durations_s = [
            [measure_duration_s(reader) for reader in readers.values()] for _ in range(REPEAT_COUNT)
        ]
    medians = dict(zip(readers, np.median(durations_s, axis=0), strict=True))
    for name, median in medians.items():
        print(f"{name:26}{median:6.3f} s")
    print(f"ctlog is {medians['SimpleITK'] / medians['ctlog']:.1f}x as fast as SimpleITK")


if __name__ == "__main__":
    main()
