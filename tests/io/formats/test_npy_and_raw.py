import numpy as np
import pytest

from tests.helpers.scan_files import (
    HU,
    SPACING_MM,
    assert_scan_equal,
    assert_scan_error,
    truncate_file,
)


@pytest.mark.parametrize("values", [HU, HU.astype(">f4"), np.asfortranarray(HU), HU[np.newaxis]])
def test_read_scan_npy_matches_original_and_detects_truncation(tmp_path, values):
    np.save(tmp_path / "a.npy", values)
    assert_scan_equal(tmp_path / "a.npy", spacing_mm=SPACING_MM)
    truncate_file(tmp_path / "a.npy", 0.9)
    assert_scan_error(tmp_path / "a.npy", "truncated", spacing_mm=SPACING_MM)


def test_read_scan_npy_of_objects_raises(tmp_path):
    np.save(tmp_path / "a.npy", HU.astype(object))
    assert_scan_error(tmp_path / "a.npy", "type object", spacing_mm=SPACING_MM)


def test_read_scan_raw_data_requires_matching_layout(tmp_path):
    path = tmp_path / "a.raw"
    path.write_bytes(bytes(16) + HU.astype(">i2").tobytes())
    layout = {"spacing_mm": SPACING_MM, "shape": HU.shape, "dtype": "int16", "byte_order": "big"}
    assert_scan_equal(path, header_bytes=16, **layout)
    assert_scan_error(path, "--header-bytes", **layout)
    assert_scan_error(path, "uint16", **layout | {"dtype": "sixteen"})
    assert_scan_error(path, "--shape")
