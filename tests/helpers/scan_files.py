"""A small reference scan, writers that use each format's own library, and assertions."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import Dataset, FileMetaDataset, uid

import ctlog

SPACING_MM = (4.0, 1.25, 2.5)
ORIGIN_XYZ_MM = (-31.5, 12.0, -9.0)


def _make_log_hu():
    """Create an off-centre cone of wood. Noise makes every slice, flip and rotation distinct."""
    slices, rows, columns = np.indices((7, 46, 38))
    wood = np.hypot(rows - 24, 1.3 * (columns - 17)) < 15 + 0.5 * slices
    noise = np.random.default_rng(0).normal(0, 6, wood.shape)
    hu = (np.where(wood, -280, -1000) + noise).round().clip(-1000).astype(np.int16)
    hu.flags.writeable = False
    return hu


HU = _make_log_hu()
OUTSIDE_FIELD_MASK = (
    np.hypot(*(np.indices(HU.shape[1:]) - np.reshape((22.5, 18.5), (2, 1, 1)))) > 24
)


def make_dataset(**elements):
    dataset = Dataset()
    for keyword, value in elements.items():
        setattr(dataset, keyword, value)
    return dataset


def make_ct_image(stored, bits=16, series=1, **elements):
    """Create a CT image. Elements whose value is None are omitted."""
    defaults = {
        "SOPClassUID": uid.CTImageStorage,
        "SOPInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": f"1.2.826.0.1.3680043.8.498.{series}",
        "SeriesNumber": series,
        "Modality": "CT",
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": list(SPACING_MM[1:]),
        "SliceThickness": 9,
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
    }
    image = make_dataset(
        **{keyword: value for keyword, value in (defaults | elements).items() if value is not None}
    )
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    photometric = elements.get("PhotometricInterpretation", "MONOCHROME2")
    image.set_pixel_data(np.ascontiguousarray(stored), photometric, bits)
    return image


def get_position(index, step_xyz_mm=(0, 0, SPACING_MM[0])):
    return np.round(np.add(ORIGIN_XYZ_MM, np.multiply(index, step_xyz_mm)), 6).tolist()


def make_ct_series(stored=None, **elements):
    stored = (HU + 1024).astype(np.uint16) if stored is None else stored
    return [
        make_ct_image(
            plane,
            **{"ImagePositionPatient": get_position(index), "InstanceNumber": index + 1} | elements,
        )
        for index, plane in enumerate(stored)
    ]


def write_dicom(directory, images, name="IM{:03}.dcm"):
    directory.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images):
        image.save_as(directory / name.format(number), enforce_file_format=True)
    return directory


def write_itk(path, values=HU, compress=False, direction=None):
    image = sitk.GetImageFromArray(values)
    image.SetSpacing(SPACING_MM[::-1])
    image.SetOrigin(ORIGIN_XYZ_MM)
    if direction is not None:
        image.SetDirection(np.ravel(direction))
    sitk.WriteImage(image, str(path), compress)
    return path


def truncate_file(path, fraction):
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * fraction)])


def assert_scan_equal(path, values=HU, expected_unit="HU", **options):
    scan = ctlog.read_scan(path, **options)
    np.testing.assert_array_equal(scan.slab(2, 5), values[2:5])
    np.testing.assert_array_equal(scan.values, values)
    assert scan.values.dtype == scan.dtype and scan.dtype.isnative
    assert scan.spacing_mm == pytest.approx(SPACING_MM)
    assert scan.unit == expected_unit
    return scan


def assert_scan_error(path, message, **options):
    """Assert a one-line ScanError that contains `message` outside the quoted path."""
    with pytest.raises(ctlog.ScanError) as error_info:
        ctlog.read_scan(path, **options).values  # noqa: B018
    actual = str(error_info.value)
    assert message in actual.replace(str(path.parent), ""), actual
    assert "\n" not in actual


def assert_geometry_equal(scan, image):
    for index in ((0, 0, 0), (5, 0, 0), (1, 30, 2), (3, 4, 20)):
        actual_xyz_mm = scan.geometry.to_xyz_mm(np.multiply(index, scan.spacing_mm))
        assert actual_xyz_mm == pytest.approx(
            image.TransformIndexToPhysicalPoint(index[::-1]), abs=1e-3
        )


def create_zip(directory):
    return Path(shutil.make_archive(directory, "zip", directory))
