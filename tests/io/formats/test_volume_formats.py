"""Behaviour that NRRD, MetaImage and NIfTI share."""

import sys

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import ctlog
from tests.helpers.scan_files import (
    HU,
    SPACING_MM,
    assert_geometry_equal,
    assert_scan_equal,
    assert_scan_error,
    truncate_file,
    write_itk,
)

OBLIQUE_AND_MIRRORED = Rotation.from_rotvec((0.3, 1.9, -0.6)).as_matrix() * (1, 1, -1)
FILE_NAMES = ["a.nrrd", "a.nhdr", "a.mha", "a.mhd", "a.nii", "a.nii.gz"]
SLICE_COUNT, ROW_COUNT, COLUMN_COUNT = HU.shape
HEADER_TEMPLATES = {
    "a.mhd": "NDims = 3\nDimSize = {}\nElementSpacing = {}\nElementType = MET_SHORT\n"
    "ElementDataFile = a.raw\n",
    "a.nhdr": "NRRD0004\ntype: short\ndimension: 3\nsizes: {}\nspacings: {}\nendian: little\n"
    "encoding: raw\ndata file: a.raw\n",
}


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("name", FILE_NAMES)
def test_read_scan_oblique_volume_matches_simpleitk(tmp_path, name, compress):
    directory = tmp_path / "Säge 木"
    directory.mkdir()
    path = write_itk(directory / name, HU.astype(np.float32), compress, OBLIQUE_AND_MIRRORED)
    assert_geometry_equal(assert_scan_equal(path), sitk.ReadImage(str(path)))
    assert_scan_equal(directory)


@pytest.mark.parametrize("fraction", [0.01, 0.5, 0.9995])
@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("name", FILE_NAMES)
def test_read_scan_truncated_volume_raises(tmp_path, name, compress, fraction):
    path = write_itk(tmp_path / name, compress=compress)
    truncate_file(max(tmp_path.iterdir(), key=lambda file: file.stat().st_size), fraction)
    assert_scan_error(path, "truncated" if fraction > 0.1 else "")


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha", "a.nii.gz"])
def test_read_scan_corrupt_compressed_data_raises(tmp_path, name):
    data = bytearray(write_itk(tmp_path / name, compress=True).read_bytes())
    data[-2000] ^= 4
    (tmp_path / name).write_bytes(data)
    assert_scan_error(tmp_path / name, "damaged")


def test_read_scan_metaimage_with_data_offset_matches_original(tmp_path):
    path = tmp_path / "a.mhd"
    path.write_text(
        f"NDims = 3\r\nDimSize = {COLUMN_COUNT} {ROW_COUNT} {SLICE_COUNT}\r\n"
        "ElementByteOrderMSB = True\r\n"
        "ElementType = MET_SHORT\r\nHeaderSize = -1\r\nElementDataFile = the log.img\r\n"
    )
    assert_scan_error(path, "missing")
    (tmp_path / "the log.img").write_bytes(bytes(77) + HU.astype(">i2").tobytes())
    assert_scan_error(path, "--spacing")
    assert_scan_equal(path, spacing_mm=SPACING_MM)


@pytest.mark.parametrize("name", HEADER_TEMPLATES)
def test_read_scan_manually_edited_header_is_parsed_or_reported(tmp_path, name):
    def write_header(sizes, spacing):
        (tmp_path / name).write_text(HEADER_TEMPLATES[name].format(sizes, spacing))
        return tmp_path / name

    HU.astype("<i2").tofile(tmp_path / "a.raw")
    for spacing in ("2,5 1,25 4", "2.5, 1.25, 4"):
        scan = ctlog.read_scan(write_header("38 46 7", spacing))
        assert (scan.spacing_mm, scan.warnings) == (SPACING_MM, ())
    assert_scan_error(write_header("38 46 7", "2,5,1,25,4"), "spacing")
    assert "3,496 bytes more" in ctlog.read_scan(write_header("38 46 6", "2.5 1.25 4")).warnings[0]


@pytest.mark.parametrize("name", HEADER_TEMPLATES)
@pytest.mark.parametrize(
    "field", ["s%02d.raw 0 6 1", "LIST\n" + "\n".join(f"s{index:02}.raw" for index in range(7))]
)
def test_read_scan_one_data_file_per_slice_matches_original(tmp_path, name, field):
    for index, plane in enumerate(HU):
        plane.astype("<i2").tofile(tmp_path / f"s{index:02}.raw")
    header = HEADER_TEMPLATES[name].format("38 46 7", "2.5 1.25 -4").replace("a.raw", field)
    (tmp_path / name).write_text(header)
    assert_geometry_equal(assert_scan_equal(tmp_path), sitk.ReadImage(str(tmp_path / name)))


@pytest.mark.parametrize("name", HEADER_TEMPLATES)
def test_read_scan_mistyped_header_field_is_not_reported_as_damaged(tmp_path, name):
    HU.tofile(tmp_path / "a.raw")
    header = HEADER_TEMPLATES[name].format("38 46 7", "2.5 1.25 4")
    (tmp_path / name).write_text(header.replace("short", "shrt").replace("MET_SHORT", "shrt"))
    assert_scan_error(tmp_path / name, "invalid one: no valid 'shrt'")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("name", HEADER_TEMPLATES)
def test_read_scan_non_ascii_data_file_name_reads_without_simpleitk(
    tmp_path, monkeypatch, name, encoding
):
    # SimpleITK cannot open non-ASCII paths on Windows.
    monkeypatch.setitem(sys.modules, "SimpleITK", None)
    HU.astype("<i2").tofile(tmp_path / "björk.raw")
    header = HEADER_TEMPLATES[name].format("38 46 7", "2.5 1.25 4").replace("a.raw", "björk.raw")
    (tmp_path / f"Såg {name}").write_text(header, encoding)
    assert_scan_equal(tmp_path / f"Såg {name}")
