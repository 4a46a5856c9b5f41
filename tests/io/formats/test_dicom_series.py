import shutil
import struct
import warnings
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from scipy.spatial.transform import Rotation

import ctlog
from tests.helpers.scan_files import (
    HU,
    SPACING_MM,
    assert_geometry_equal,
    assert_scan_equal,
    assert_scan_error,
    get_position,
    make_ct_image,
    make_ct_series,
    write_dicom,
)

STORED = (HU + 1024).astype(np.uint16)
PYDICOM_SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"


def test_read_scan_shuffled_files_sorts_by_position(tmp_path):
    images = make_ct_series()
    for index, image in enumerate(images):
        image.InstanceNumber, image.AcquisitionNumber = 7 - index, index // 2
        image.XRayTubeCurrent, image.Exposure = 100 + index, 50 + index
    scan = assert_scan_equal(
        write_dicom(tmp_path, [images[index] for index in (3, 0, 6, 1, 5, 2, 4)])
    )
    assert scan.dtype == np.int16 and scan.warnings == ()


def test_read_scan_oblique_series_matches_simpleitk(tmp_path):
    column_axis, row_axis, normal = Rotation.from_rotvec((0.4, -2.1, 0.7)).as_matrix()
    images = make_ct_series(ImageOrientationPatient=np.round([*column_axis, *row_axis], 8).tolist())
    for index, image in enumerate(images):
        image.ImagePositionPatient = get_position(index, normal * SPACING_MM[0])
    scan = assert_scan_equal(write_dicom(tmp_path, images[::-1]))
    names = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path))
    assert_geometry_equal(scan, sitk.ReadImage(names))


def test_read_scan_rounded_positions_gives_mean_step(tmp_path):
    images = make_ct_series()
    for index, image in enumerate(images):
        image.ImagePositionPatient = [0, 0, round(0.04 + 0.625 * index, 1)]
    step_mm = ctlog.read_scan(write_dicom(tmp_path, images)).spacing_mm[0]
    assert step_mm == pytest.approx(0.625, abs=0.02)


def test_read_scan_single_file_uses_thickness_as_step(tmp_path):
    scan = ctlog.read_scan(write_dicom(tmp_path, make_ct_series()) / "IM003.dcm")
    np.testing.assert_array_equal(scan.values, HU[3:4])
    assert scan.spacing_mm == (9, *SPACING_MM[1:])


def test_read_scan_secondary_captures_sorts_by_position_or_number(tmp_path):
    capture = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "Modality": "OT"}
    assert_scan_equal(write_dicom(tmp_path / "positions", make_ct_series(**capture)))

    capture |= {"ImagePositionPatient": None, "ImageOrientationPatient": None}
    no_positions = write_dicom(tmp_path / "no_positions", make_ct_series(**capture)[::-1])
    assert_scan_error(no_positions, "--spacing")
    assert "instance number" in assert_scan_equal(no_positions, spacing_mm=SPACING_MM).warnings[0]
    (no_positions / "IM003.dcm").unlink()
    assert_scan_error(no_positions, "missing", spacing_mm=SPACING_MM)

    frames = make_ct_image(STORED, SpacingBetweenSlices=SPACING_MM[0], **capture)
    assert_scan_equal(write_dicom(tmp_path / "frames", [frames]))


def test_read_scan_export_with_auxiliary_files_skips_them(tmp_path):
    images = make_ct_series()
    write_dicom(tmp_path / "DICOM" / "A", images[:4])
    write_dicom(tmp_path / "DICOM" / "B" / "C", images[3:])
    sagittal = {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1], "ImagePositionPatient": [0, 0, 0]}
    auxiliary_images = [
        make_ct_image(STORED[0], series=2, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]),
        make_ct_image(STORED[:, 20], **sagittal),
        make_ct_image(STORED[0], series=501, SOPClassUID=uid.SecondaryCaptureImageStorage),
    ]
    write_dicom(tmp_path / "EXTRA", auxiliary_images)
    shutil.copy(PYDICOM_SAMPLES / "reportsi.dcm", tmp_path)
    shutil.copy(PYDICOM_SAMPLES / "SC_rgb_rle.dcm", tmp_path)
    shutil.copy(PYDICOM_SAMPLES / "dicomdirtests" / "DICOMDIR", tmp_path)
    (tmp_path / "DICOM" / "A" / "._IM000.dcm").write_bytes(b"\0\5\x16\7" + bytes(4092))
    (tmp_path / "README.TXT").write_text("Exported on Monday")
    assert len(assert_scan_equal(tmp_path).source.files) == len(HU)


def test_read_scan_series_argument_selects_by_number_or_description(tmp_path):
    write_dicom(tmp_path, make_ct_series(SeriesDescription="Wood 1.0 B30s"), "a{}")
    write_dicom(
        tmp_path, make_ct_series(STORED[::-1], series=3, SeriesDescription="Wood B70h"), "b{}"
    )
    assert_scan_error(tmp_path, "Wood B70h")
    assert_scan_error(tmp_path, "several", series="wood")
    assert_scan_error(tmp_path, "found only", series="lung")
    assert_scan_equal(tmp_path, series="b30")
    assert_scan_equal(tmp_path, HU[::-1], series=3)


def test_read_scan_two_single_slice_series_raises(tmp_path):
    assert_scan_error(
        write_dicom(tmp_path, [make_ct_series()[0], make_ct_series(series=2)[1]]), "several"
    )


@pytest.mark.parametrize("indices", [(0, 1, 3), (0, 2, 3, 4, 5, 6), (0, 1, 2, 3, 4, 6)])
def test_read_scan_missing_slice_raises_despite_spacing_override(tmp_path, indices):
    images = make_ct_series()
    assert_scan_error(
        write_dicom(tmp_path, [images[index] for index in indices]), "missing", spacing_mm=(4, 1, 1)
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index: {"ImagePositionPatient": get_position(index, (0, 0.7, 4))}, "gantry tilt"),
        (
            lambda index: {"ImagePositionPatient": get_position(index + 0.6 * max(index - 3, 0))},
            "uneven",
        ),
        (lambda index: {"ImagePositionPatient": get_position(index // 2)}, "more than one scan"),
        (lambda index: {"PixelSpacing": [1, 1 + (index == 6)]}, "pixel spacing"),
        (lambda index: {"PixelSpacing": None}, "--spacing"),
        (lambda index: {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "scout"),
        (lambda index: {"Rows": 60000, "Columns": 60000}, "too large"),
    ],
)
def test_read_scan_invalid_series_raises(tmp_path, change, message):
    images = make_ct_series()
    for index, image in enumerate(images):
        image.update(change(index))
    assert_scan_error(write_dicom(tmp_path, images), message)


@pytest.mark.parametrize("name", ["IM{:03}.dcm", "IM{:03}"])
def test_read_scan_truncated_last_slice_raises(tmp_path, name):
    last = write_dicom(tmp_path, make_ct_series(), name) / name.format(6)
    data = last.read_bytes()
    for length in (*range(0, 900, 7), len(data) - 1):
        last.write_bytes(data[:length])
        with warnings.catch_warnings(action="ignore"):
            assert_scan_error(tmp_path, "incomplete")


@pytest.mark.parametrize(
    "elements",
    [
        {"PhotometricInterpretation": "RGB"},
        {"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"], "ImagePositionPatient": [0, 0, 0]},
        {"SOPClassUID": uid.SecondaryCaptureImageStorage, "PixelSpacing": None},
    ],
)
@pytest.mark.parametrize("series", [1, 999])
def test_read_scan_more_screen_captures_than_slices_skips_them(tmp_path, elements, series):
    pixels = np.zeros((8, 8, 3) if "PhotometricInterpretation" in elements else (8, 8), np.uint8)
    captures = [make_ct_image(pixels, 8, series, **elements) for _ in range(len(HU) + 2)]
    assert_scan_equal(write_dicom(tmp_path, captures + make_ct_series()))


@pytest.mark.parametrize("name", ["SCANINFO", "geometry.dat", "scan.hdr"])
@pytest.mark.parametrize("integers", [(2, 512, 512), (8, 4, 1, 2), (2, 0, 0, 0), (0x800, 0x400, 7)])
def test_read_scan_binary_sidecar_that_starts_like_a_tag_skips_it(tmp_path, name, integers):
    content = struct.pack(f"<{len(integers)}i", *integers) + np.random.default_rng(0).bytes(400)
    (write_dicom(tmp_path, make_ct_series()) / name).write_bytes(content)
    assert_scan_equal(tmp_path)


def test_read_scan_fewer_slices_than_images_in_acquisition_warns(tmp_path):
    write_dicom(tmp_path, make_ct_series(ImagesInAcquisition=len(HU)))
    assert assert_scan_equal(tmp_path).warnings == ()
    (tmp_path / "IM006.dcm").unlink()
    assert "declare 7 images, but only 6" in ctlog.read_scan(tmp_path).warnings[0]
