import pickle

import numpy as np
import pytest

import ctlog
from ctlog.geometry import Geometry
from tests.helpers.scan_files import (
    HU,
    truncate_file,
    write_itk,
)

VALUES = np.arange(-60, 60, dtype=np.int16).reshape(4, 5, 6)


def test_read_scan_array_argument_raises():
    with pytest.raises(ctlog.ScanError, match=r"use ctlog\.Scan"):
        ctlog.read_scan(HU)


def test_slab_file_truncated_after_opening_raises(tmp_path):
    scan = ctlog.read_scan(write_itk(tmp_path / "a.nrrd"))
    truncate_file(tmp_path / "a.nrrd", 0.5)
    np.testing.assert_array_equal(scan.slab(0, 2), HU[:2])
    with pytest.raises(ctlog.ScanError, match="truncated"):
        scan.slab(2, 7)


def test_scan_non_contiguous_array_is_not_copied():
    transposed = VALUES.transpose(2, 0, 1)[::-1]
    scan = ctlog.Scan(transposed, [10, 1, 2])
    assert scan.values is transposed and np.shares_memory(scan.slab(1, 3), VALUES)
    assert (scan.shape, scan.spacing_mm, scan.source) == ((6, 4, 5), (10, 1, 2), None)


def test_scan_2d_array_gives_one_slice():
    assert ctlog.Scan(VALUES[0].tolist(), (1, 1, 1)).shape == (1, 5, 6)


def test_slab_swapped_byte_order_gives_native_order():
    swapped = VALUES.astype(VALUES.dtype.newbyteorder())
    slab = ctlog.Scan(swapped, (1, 1, 1)).slab(2, 99)
    assert slab.dtype.isnative
    np.testing.assert_array_equal(slab, VALUES[2:])


def test_density_converts_calibrated_units_and_raises_for_grey():
    np.testing.assert_array_equal(ctlog.Scan(VALUES, (1, 1, 1), "HU").density(), VALUES + 1000)
    np.testing.assert_array_equal(ctlog.Scan(VALUES, (1, 1, 1), "kg/m3").density(), VALUES)
    with pytest.raises(ctlog.ScanError, match="calibrat"):
        ctlog.Scan(VALUES, (1, 1, 1), "grey").density()


def test_scan_spacing_override_keeps_origin():
    scan = ctlog.Scan(VALUES, (3, 2, 1), geometry=Geometry((1, 1, 1), (7, 8, 9)))
    assert pickle.loads(pickle.dumps(scan)).geometry == Geometry((3, 2, 1), (7, 8, 9))


@pytest.mark.parametrize(
    ("values", "spacing_mm", "unit"),
    [
        (VALUES.ravel(), (1, 1, 1), "HU"),
        (VALUES[:0], (1, 1, 1), "HU"),
        (VALUES > 0, (1, 1, 1), "HU"),
        ([[1, 2], [3]], (1, 1, 1), "HU"),
        ("log.nrrd", (1, 1, 1), "HU"),
        (VALUES, None, "HU"),
        (VALUES, (1, 0, 1), "HU"),
        (VALUES, (1, 1, 1), "g/cm3"),
    ],
)
def test_scan_invalid_arguments_raises(values, spacing_mm, unit):
    with pytest.raises(ctlog.ScanError, match="Expected"):
        ctlog.Scan(values, spacing_mm, unit)
