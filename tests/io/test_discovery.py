import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ctlog
from tests.helpers.scan_files import (
    HU,
    assert_scan_equal,
    assert_scan_error,
    make_ct_series,
    write_dicom,
    write_itk,
)

MAKE_VARIANTS = Path(__file__).parents[3] / "shared" / "tools" / "make_scan_variants.py"


def test_read_scan_recorded_series_selects_same_files(tmp_path):
    def assert_reselected(path, series=None):
        source = ctlog.read_scan(path, series=series).source
        assert ctlog.read_scan(path, series=source.series).source.files == source.files

    assert_reselected(write_dicom(tmp_path / "a", make_ct_series(SeriesDescription="Log")))
    write_dicom(tmp_path / "b", make_ct_series(series=2, SeriesDescription="Log"))
    assert_reselected(tmp_path, 2)
    same_description = make_ct_series(SeriesDescription="Log", SeriesInstanceUID="1.2.3")
    assert_reselected(write_dicom(tmp_path / "c", same_description).parent, "1.2.3")
    write_itk(tmp_path / "d.nrrd")
    assert_reselected(tmp_path, "d.nrrd")


def test_read_scan_path_without_scan_raises(tmp_path):
    assert_scan_error(tmp_path / "a.dcm", "no such file")
    assert_scan_error(tmp_path, "empty")
    (tmp_path / "a").touch()
    assert_scan_error(tmp_path / "a", "empty")
    for name in ("a", "a.dcm", "a.nrrd", "a.mha", "a.nii", "a.tif", "a.png", "a.npy", "a.zip"):
        (tmp_path / name).write_text("Pine, scanned on Monday.\n" * 30)
        assert_scan_error(tmp_path / name, "expected")


def test_read_scan_two_volumes_requires_series(tmp_path):
    write_itk(tmp_path / "oak.nrrd")
    write_itk(tmp_path / "pine.mha", HU[::-1])
    assert_scan_error(tmp_path, "several")
    assert_scan_equal(tmp_path, series="oak")


@pytest.mark.skipif(os.name != "posix", reason="requires symbolic links and named pipes")
def test_read_scan_symlink_loop_or_pipe_does_not_block(tmp_path):
    (write_dicom(tmp_path, make_ct_series()) / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.dcm")
    assert_scan_equal(tmp_path)
    assert_scan_error(tmp_path / "pipe.dcm", "pipe")


@pytest.mark.skipif(not MAKE_VARIANTS.exists(), reason="requires the shared tools")
def test_read_scan_shared_variants_match_reference_or_raise(tmp_path):
    subprocess.run([sys.executable, MAKE_VARIANTS, tmp_path], check=True)
    hu = np.load(tmp_path / "reference.npy")
    cases = json.loads((tmp_path / "cases.json").read_text("utf-8"))
    assert len(cases) >= 26
    for case in cases:
        if case["expect"] == "refuse":
            with pytest.raises(ctlog.ScanError) as error_info:
                ctlog.read_scan(tmp_path / case["path"], case["spacing_mm"])
            message = str(error_info.value).replace(str(tmp_path), "").lower()
            assert any(word in message for word in case["mention"]), case["name"]
        else:
            scan = ctlog.read_scan(tmp_path / case["path"], case["spacing_mm"])
            np.testing.assert_array_equal(scan.values, hu + case["offset"], case["name"])
            np.testing.assert_array_equal(scan.density(), hu + 1000, case["name"])
            assert scan.spacing_mm == pytest.approx((5, 2, 1.5))
