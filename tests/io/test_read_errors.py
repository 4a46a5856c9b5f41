"""Truncated and corrupted files either raise CtlogError or read correctly."""

import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image

import ctlog
from ctlog.calibrate.profile import Profile
from ctlog.model import Model
from tests.helpers.scan_files import (
    HU,
    SPACING_MM,
    make_ct_series,
    write_dicom,
    write_itk,
)

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
TRIAL_COUNT = 30
HEADER_BYTES = 1000


def write_rle_dicom(path):
    image = make_ct_series()[0]
    image.compress(pydicom.uid.RLELossless)
    image.save_as(path, enforce_file_format=True)


WRITERS = {
    "uncompressed.nrrd": write_itk,
    "compressed.nrrd": lambda path: write_itk(path, compress=True),
    "uncompressed.nii": write_itk,
    "compressed.nii.gz": write_itk,
    "uncompressed.mha": write_itk,
    "compressed.mha": lambda path: write_itk(path, compress=True),
    "uncompressed.npy": lambda path: np.save(path, HU),
    "uncompressed.tif": lambda path: tifffile.imwrite(path, HU, photometric="minisblack"),
    "compressed.tif": lambda path: tifffile.imwrite(
        path, HU, photometric="minisblack", compression="zlib"
    ),
    "compressed.png": lambda path: Image.fromarray((HU[0] // 8 + 130).astype(np.uint8)).save(path),
    "uncompressed.dcm": lambda path: write_dicom(path.parent, make_ct_series()[:1], path.name),
    "rle.dcm": write_rle_dicom,
    "compressed.zip": lambda path: shutil.make_archive(
        path.with_suffix(""), "zip", write_dicom(path.parent / "slices", make_ct_series())
    ),
}


def iter_corruptions(path, trial_count=TRIAL_COUNT):
    """Corrupt the file in a new way per iteration, and yield whether it was only truncated."""
    original, rng = path.read_bytes(), np.random.default_rng(0)
    for trial in range(trial_count):
        max_offset = min(HEADER_BYTES, len(original)) if trial % 2 else len(original)
        data, is_truncated = np.frombuffer(original, np.uint8).copy(), trial % 3 == 0
        if is_truncated:
            data = data[: rng.integers(max_offset)]
        else:
            offsets = rng.integers(max_offset, size=rng.integers(1, 5))
            data[offsets] ^= rng.integers(1, 256, len(offsets), np.uint8)
        path.write_bytes(data.tobytes())
        yield is_truncated


def try_read(read_values):
    try:
        return read_values()
    except ctlog.CtlogError as error:
        assert str(error).strip()
        return None


def write_rle_dicom(path):
    image = make_ct_series()[0]
    image.compress(pydicom.uid.RLELossless)
    image.save_as(path, enforce_file_format=True)


@pytest.mark.filterwarnings("ignore:::pydicom")
@pytest.mark.parametrize("name", WRITERS)
def test_read_scan_corrupted_file_raises_or_returns_original(name, tmp_path):
    path = tmp_path / name
    WRITERS[name](path)

    def read_values():
        return np.array(ctlog.read_scan(path, spacing_mm=SPACING_MM).values)

    original = read_values()
    for is_truncated in iter_corruptions(path):
        values = try_read(read_values)
        # Without a checksum, a modified voxel or header value is undetectable.
        if values is not None and (
            is_truncated or name in ("compressed.nii.gz", "compressed.png", "compressed.zip")
        ):
            np.testing.assert_array_equal(values, original)


def test_model_load_corrupted_file_raises_or_returns_original(tmp_path):
    path = Path(shutil.copy(STORED_DIRECTORY / "model-1.npz", tmp_path))
    original = Model.load(path).digest
    for _ in iter_corruptions(path, 90):
        assert try_read(lambda: Model.load(path).digest) in (None, original)


def test_profile_load_truncated_file_raises_or_returns_original(tmp_path):
    path = Path(shutil.copy(STORED_DIRECTORY / "calibration-1.toml", tmp_path))
    original = Profile.load(path)
    for is_truncated in iter_corruptions(path, 90):
        profile = try_read(lambda: Profile.load(path))
        if profile and is_truncated:
            assert (profile.gain, profile.offset) == (original.gain, original.offset)


@pytest.mark.parametrize("name", ["labels.seg.nrrd", "scan.nrrd", "log.json", "evidence.npz"])
def test_load_log_corrupted_file_raises_or_returns_original(name, tmp_path):
    directory = shutil.copytree(STORED_DIRECTORY / "result-1", tmp_path / "result")
    original = ctlog.load_log(directory)
    for is_truncated in iter_corruptions(directory / name):
        if log := try_read(lambda: ctlog.load_log(directory)):
            np.testing.assert_array_equal(log.labels, original.labels)
            assert not is_truncated or log.defects == original.defects
            assert log.summary()["length_mm"] > 0
