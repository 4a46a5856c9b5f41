import gzip
import struct

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from tests.helpers.scan_files import (
    HU,
    SPACING_MM,
    assert_geometry_equal,
    assert_scan_equal,
    assert_scan_error,
    write_itk,
)

OBLIQUE_AND_MIRRORED = Rotation.from_rotvec((0.3, 1.9, -0.6)).as_matrix() * (1, 1, -1)


def write_patched_nifti(path, *edits, **options):
    data = bytearray(write_itk(path, **options).read_bytes())
    for field_format, offset, *values in edits:
        struct.pack_into(field_format, data, offset, *values)
    path.write_bytes(data)
    return path


def test_read_scan_qform_only_matches_simpleitk(tmp_path):
    path = write_patched_nifti(tmp_path / "a.nii", ("<h", 254, 0), direction=OBLIQUE_AND_MIRRORED)
    assert_geometry_equal(assert_scan_equal(path), sitk.ReadImage(str(path)))


def test_read_scan_skewed_axes_orthogonalises_or_raises(tmp_path):
    no_qform = ("<h", 252, 0)
    scan = assert_scan_equal(write_patched_nifti(tmp_path / "a.nii", no_qform, ("<f", 284, 0.001)))
    directions = np.array(scan.geometry.directions)
    np.testing.assert_allclose(directions @ directions.T, np.eye(3), atol=1e-12)
    assert_scan_error(
        write_patched_nifti(tmp_path / "a.nii", no_qform, ("<f", 304, 0.7)), "sheared"
    )


def test_read_scan_scl_slope_rescales_values(tmp_path):
    stored = ((HU + 1024) * 2).astype(np.uint16)
    assert_scan_equal(
        write_patched_nifti(tmp_path / "a.nii", ("<2f", 112, 0.5, -1024), values=stored)
    )


def test_read_scan_default_pixdim_requires_spacing(tmp_path):
    edits = ("<2h", 252, 0, 0), ("<3f", 80, 1, 1, 1), ("B", 123, 0)
    assert_scan_error(write_patched_nifti(tmp_path / "a.nii", *edits), "--spacing")


def test_read_scan_big_endian_nifti2_in_two_gzip_members_matches_original(tmp_path):
    header = bytearray(544)
    struct.pack_into(">i8shh4q", header, 0, 540, b"n+2\0\r\n\x1a\n", 4, 16, 3, *HU.shape[::-1])
    struct.pack_into(">4d", header, 104, 1, *np.divide(SPACING_MM[::-1], 1000))
    struct.pack_into(">q", header, 168, len(header))
    struct.pack_into(">i", header, 500, 1)
    path = tmp_path / "a.nii.gz"
    path.write_bytes(gzip.compress(header) + gzip.compress(HU.astype(">i2").tobytes()))
    assert_scan_equal(path)


@pytest.mark.parametrize("suffix", [".hdr", ".hdr.gz"])
@pytest.mark.parametrize(
    "image_class", [nibabel.Nifti1Pair, nibabel.Nifti2Pair, nibabel.AnalyzeImage]
)
def test_read_scan_header_image_pair_reads_from_any_path(tmp_path, image_class, suffix):
    image_class(HU.T, np.diag([*SPACING_MM[::-1], 1])).to_filename(tmp_path / f"a{suffix}")
    for path in (tmp_path, *tmp_path.iterdir()):
        assert len(assert_scan_equal(path).source.files) == 2
    (tmp_path / f"a{suffix}".replace("hdr", "img")).unlink()
    assert_scan_error(tmp_path / f"a{suffix}", "is missing")
