"""Logs that are scanned in several passes."""

import numpy as np
import pytest
from scipy import ndimage

import ctlog
from ctlog.simulate import simulate_log
from tests.helpers.scan_files import assert_scan_error, make_ct_image, write_dicom

STEP_MM, PIXEL_MM = 10, 2
RANGES = [(0, 10), (6, 18), (15, 24)]


def simulate_hu(seed):
    log = simulate_log(
        seed,
        species="pine",
        diameter_mm=160,
        length_mm=240,
        spacing_mm=(STEP_MM, PIXEL_MM, PIXEL_MM),
        field_px=(112, 112),
    )
    return np.asarray(log.values, np.int16)


@pytest.fixture(scope="module")
def hu():
    return simulate_hu(0)


def make_pass(values, start, stop, series, offset_xyz_mm=(0, 0, 0), noise_hu=0, **elements):
    noise = np.random.default_rng([start, series]).normal(0, noise_hu, values.shape)
    defaults = {
        "FrameOfReferenceUID": "1.2.9",
        "PixelSpacing": [PIXEL_MM, PIXEL_MM],
        "RescaleIntercept": 0,
        "RescaleType": "HU",
    }
    return [
        make_ct_image(
            (values[index] + noise[index]).round().astype(np.int16),
            series=series,
            ImagePositionPatient=np.add(offset_xyz_mm, (0, 0, index * STEP_MM)).tolist(),
            **defaults | elements,
        )
        for index in range(start, stop)
    ]


def write_passes(directory, *passes):
    return write_dicom(directory, [image for images in passes for image in images])


@pytest.mark.parametrize("ranges", [RANGES, RANGES[::-1], [(0, 12), (11, 24)], [(0, 12), (12, 24)]])
def test_read_scan_passes_in_separate_series_joins_them(tmp_path, hu, ranges):
    write_passes(tmp_path, *(make_pass(hu, *span, number) for number, span in enumerate(ranges, 1)))
    scan = ctlog.read_scan(tmp_path)
    np.testing.assert_array_equal(scan.values, hu)
    assert (scan.spacing_mm, scan.warnings) == ((STEP_MM, PIXEL_MM, PIXEL_MM), ())
    assert ctlog.read_scan(tmp_path, series=scan.source.series).source.files == scan.source.files
    assert ctlog.read_scan(tmp_path, series=2).shape[0] == ranges[1][1] - ranges[1][0]


@pytest.mark.parametrize("keyword", ["AcquisitionNumber", "InstanceNumber"])
def test_read_scan_noisy_passes_in_one_series_switches_mid_overlap(tmp_path, hu, keyword):
    passes = [make_pass(hu, *span, 1, noise_hu=60) for span in RANGES]
    for pass_index, images in enumerate(passes):
        for index, image in enumerate(images):
            number = 100 * pass_index + (index if keyword == "InstanceNumber" else 0)
            setattr(image, keyword, number)
    expected = [image.pixel_array for image in passes[0][:8] + passes[1][2:10] + passes[2][1:]]
    np.testing.assert_array_equal(ctlog.read_scan(write_passes(tmp_path, *passes)).values, expected)


def test_read_scan_pass_with_drift_and_subpixel_shift_joins_it(tmp_path, hu):
    drifted = ndimage.shift(hu, (0, 0.5, 0.3), order=1, mode="nearest") + 15
    write_passes(tmp_path, make_pass(hu, 0, 14, 1), make_pass(drifted, 9, 24, 2, noise_hu=20))
    assert ctlog.read_scan(tmp_path).shape == hu.shape


def test_read_scan_pass_between_grid_positions_joins_and_warns(tmp_path, hu):
    between = ndimage.shift(hu, (-0.4, 0, 0), order=1, mode="nearest")
    write_passes(tmp_path, make_pass(hu, 0, 14, 1), make_pass(between, 9, 24, 2, (0, 0, 4)))
    scan = ctlog.read_scan(tmp_path)
    np.testing.assert_array_equal(scan.values, np.concatenate([hu[:11], between[11:]]))
    assert scan.spacing_mm[0] == STEP_MM and "shifted by 4 mm" in scan.warnings[0]


def test_read_scan_recentred_field_of_view_aligns_passes_by_position(tmp_path, hu):
    first = make_pass(hu[:, 5:, :-3], 0, 14, 1, (0, 5 * PIXEL_MM, 0))
    second = make_pass(hu[:, :-5, 3:], 9, 24, 2, (3 * PIXEL_MM, 0, 0))
    scan = ctlog.read_scan(write_passes(tmp_path, first, second))
    expected = hu.copy()
    expected[:11, :5] = expected[:11, :, -3:] = expected[11:, -5:] = expected[11:, :, :3] = -1000
    np.testing.assert_array_equal(scan.values, expected)
    assert scan.geometry.origin_xyz_mm == (0, 0, 0)


@pytest.mark.parametrize("second_start", [8, 14])
@pytest.mark.parametrize(
    "move",
    [
        lambda hu: np.roll(hu, 3, axis=2),
        lambda hu: np.rot90(hu, axes=(1, 2)),
        lambda hu: simulate_hu(1),
    ],
    ids=["shifted", "rotated", "another log"],
)
def test_read_scan_passes_that_disagree_raises_with_their_names(tmp_path, hu, move, second_start):
    write_passes(tmp_path, make_pass(hu, 0, 14, 3), make_pass(move(hu), second_start, 24, 5))
    for message in ("disagree", "series 3", "series 5", "--series"):
        assert_scan_error(tmp_path, message)


@pytest.mark.parametrize(
    ("span", "elements", "message"),
    [
        ((16, 24), {}, "a gap of 20 mm"),
        ((9, 24), {"PixelSpacing": [1, 1]}, "pixel spacings"),
        ((9, 24), {"FrameOfReferenceUID": "1.2.10"}, "expected one scan, found several"),
        ((0, 14), {}, "expected one scan, found several"),
        ((1, 15), {}, "expected one scan, found several"),
        ((3, 9), {}, "expected one scan, found several"),
    ],
)
def test_read_scan_series_that_are_not_consecutive_passes_raises(
    tmp_path, hu, span, elements, message
):
    write_passes(tmp_path, make_pass(hu, 0, 14, 1), make_pass(hu, *span, 2, **elements))
    assert_scan_error(tmp_path, message)


def test_read_scan_two_reconstructions_of_each_pass_joins_the_selected_ones(tmp_path, hu):
    for index, span in enumerate(RANGES):
        soft = make_pass(hu, *span, 2 * index + 1, SeriesDescription=f"Soft, part {index}")
        sharp = make_pass(hu + 1, *span, 2 * index + 2, SeriesDescription=f"Sharp, part {index}")
        write_passes(tmp_path / str(index), soft, sharp)
    assert_scan_error(tmp_path, "--series 2+4")
    np.testing.assert_array_equal(ctlog.read_scan(tmp_path, series="soft").values, hu)
    scan = ctlog.read_scan(tmp_path, series="2+4+6")
    np.testing.assert_array_equal(scan.values, hu + 1)
    assert scan.source.series == "2+4+6"


def test_read_scan_missing_slice_between_rotations_reports_the_gap(tmp_path, hu):
    rotations = [make_pass(hu, start, start + 4, 1, AcquisitionNumber=start) for start in (0, 5)]
    assert_scan_error(write_passes(tmp_path, *rotations), "Copy the missing slices")
