"""labels.seg.nrrd, as ctlog writes it and as 3D Slicer saves it."""

import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from pytest import approx

from ctlog import Label, ResultError, load_log
from ctlog.result_update import update_result
from ctlog.results import LABELS_FILE
from tests.helpers.log_phantom import get_defects
from tests.helpers.result_files import compute_xyz_mm, save_as_slicer


def test_write_labels_reference_geometry_is_the_grid_in_ras(oriented_result):
    log, directory = oriented_result
    header = nrrd.read_header(str(directory / LABELS_FILE))
    numbers = header["Segmentation_ConversionParameters"].split("|")[1].split(";")[:-1]
    index_to_ras = np.array(numbers[:16], float).reshape(4, 4)
    expected_mm = compute_xyz_mm(log, (3, 17, 41)) * (-1, -1, 1)
    assert (index_to_ras @ (41, 17, 3, 1))[:3] == approx(expected_mm)
    assert [int(last) + 1 for last in numbers[17::2]] == list(header["sizes"])
    assert (header["Segment2_Name"], header["Segment2_LabelValue"]) == ("knot", "3")


@pytest.mark.parametrize("layered", [False, True])
@pytest.mark.parametrize("flipped", [False, True])
def test_load_log_after_slicer_edit_measures_new_labels(log, directory, layered, flipped):
    labels = log.labels.copy()
    labels[[5, 6], 25:35, 55:70] = Label.KNOT
    labels[-1] = Label.BACKGROUND
    save_as_slicer(directory, log, labels, layered, flipped, extra_segment=("Segment_9", False))
    edited_log = load_log(directory)
    np.testing.assert_array_equal(edited_log.labels, labels)
    assert edited_log.edited_slices == (5, 6, len(labels) - 1)
    assert {knot.confidence for knot in get_defects(edited_log, "knot")} == {0.75, None}
    assert edited_log.shape.length_mm == log.shape.length_mm - 4


def test_read_labels_without_segments_uses_label_values(log, directory):
    labels = log.labels.astype(np.int16)
    labels[7, 50, 50] = Label.FOREIGN
    image = sitk.GetImageFromArray(labels)
    image.CopyInformation(sitk.ReadImage(directory / LABELS_FILE))
    sitk.WriteImage(image, directory / LABELS_FILE)
    assert load_log(directory).edited_slices == (7,)


def test_read_labels_painted_unknown_segment_names_it(log, directory):
    save_as_slicer(directory, log, log.labels, extra_segment=("resin", True))
    with pytest.raises(ResultError, match="found the segment 'resin'"):
        load_log(directory)


@pytest.mark.parametrize(("field", "factor"), [("space directions", 0.5), ("space origin", 1.004)])
def test_read_labels_off_grid_raises(directory, field, factor):
    path = str(directory / LABELS_FILE)
    voxels, header = nrrd.read(path)
    nrrd.write(path, voxels, {**header, field: header[field] * factor}, compression_level=1)
    with pytest.raises(ResultError, match="moved or resampled"):
        load_log(directory)


@pytest.fixture
def corrections(log):
    """Masks of one slice: where a user paints clear over the knot, and knot over clear wood."""
    to_clear, to_knot = np.zeros((2, *log.labels.shape), bool)
    index = (log.labels == Label.KNOT).sum(axis=(1, 2)).argmax()
    to_clear[index] = log.labels[index] == Label.KNOT
    to_knot[index, 50:56, 40:50] = log.labels[index, 50:56, 40:50] == Label.CLEAR
    assert to_clear.any() and to_knot.any()
    return to_clear, to_knot


def save_with_overlaps(directory, log, to_clear, to_knot):
    """Paint with "Allow overlap", and return the labels that the user intends."""
    labels = np.where(to_knot, Label.KNOT, log.labels)
    save_as_slicer(directory, log, labels, layered=True, clear_mask=to_clear | to_knot)
    return np.where(to_clear, Label.CLEAR, labels)


def remove_previous_labels(directory):
    """Convert evidence.npz to what ctlog 0.2.0 wrote."""
    with np.load(directory / "evidence.npz") as file:
        arrays = {key: file[key] for key in file if key != "previous_labels_file"}
    np.savez(directory / "evidence.npz", **arrays)


def test_load_log_overlapping_corrections_take_effect_and_persist(log, directory, corrections):
    expected_labels = save_with_overlaps(directory, log, *corrections)
    for edited_log in (update_result(directory), load_log(directory)):
        np.testing.assert_array_equal(edited_log.labels, expected_labels)
        assert f"clear replaces knot in {corrections[0].sum()} voxels" in str(edited_log.warnings)


@pytest.mark.parametrize("index", [0, 1])
def test_load_log_overlap_in_old_result_is_resolved_by_checksum(log, directory, corrections, index):
    remove_previous_labels(directory)
    corrections[index][:] = False
    expected_labels = save_with_overlaps(directory, log, *corrections)
    np.testing.assert_array_equal(load_log(directory).labels, expected_labels)


def test_load_log_undecidable_overlap_raises(log, directory, corrections):
    remove_previous_labels(directory)
    save_with_overlaps(directory, log, *corrections)
    with pytest.raises(ResultError, match="clear and knot overlapping in slice"):
        load_log(directory)


def test_load_log_clear_under_every_knot_raises(log, directory):
    save_as_slicer(directory, log, log.labels, layered=True, clear_mask=log.labels == Label.KNOT)
    with pytest.raises(ResultError, match="overlapping all of knot"):
        load_log(directory)
