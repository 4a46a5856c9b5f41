"""Small scans for batches, and readers for a batch's tables."""

import csv
import time
from functools import cache

import nrrd
import numpy as np
import SimpleITK as sitk

from ctlog import Label, results
from ctlog.simulate import simulate_log

SPACING_MM = (10, 2, 2)


@cache
def simulate_hu(seed):
    return simulate_log(seed, diameter_mm=160, length_mm=120, spacing_mm=SPACING_MM).values


def write_scan(path, seed=0, slice_count=None, compress=False):
    path.parent.mkdir(exist_ok=True)
    image = sitk.GetImageFromArray(simulate_hu(seed)[:slice_count])
    image.SetSpacing(SPACING_MM[::-1])
    sitk.WriteImage(image, str(path), compress)
    return path


def paint_metal(directory):
    """Correct a result's labels with a foreign body at the centre, and return the file's bytes."""
    path = directory / results.LABELS_FILE
    labels, header = nrrd.read(str(path))
    column, row, index = np.argwhere(labels > 0).mean(axis=0).astype(int)
    labels[column : column + 3, row : row + 3, index] = Label.FOREIGN
    nrrd.write(str(path), labels, header)
    return path.read_bytes()


def read_table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_statuses(output_directory):
    return {row["name"]: row["status"] for row in read_table(output_directory / "summary.csv")}


def get_names(records):
    return [record.name for record in records]


def wait_until(condition, timeout_s=240):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s
        time.sleep(0.01)
    return result
