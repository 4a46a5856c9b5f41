"""Edits to a result's labels, and the ground truth that they imply."""

import itertools
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from ctlog import Log, ResultError, load_log, results
from ctlog.labels import UNKNOWN_LABEL, Label
from ctlog.results.editing.corrections import Corrections, read_corrections
from tests.helpers.segmented_phantom import CLEAR_SLICE, DECAY_SLICE, KNOT_SLICE, make_segmented_log

REGION = np.s_[KNOT_SLICE, 40:44, 30:36]  # clear wood, on the other side of the pith from the knot


@pytest.fixture(scope="module")
def log():
    return make_segmented_log()


@pytest.fixture(scope="module")
def saved_directory(tmp_path_factory, log):
    log.save(directory := tmp_path_factory.mktemp("editor") / "log")
    return directory


@pytest.fixture
def directory(saved_directory, tmp_path):
    return shutil.copytree(saved_directory, tmp_path / "log")


def paint_region(directory, region, label, seen_sections=None):
    """Paint through a new editor, as another process would."""
    with results.LabelEditor(directory).open_transaction() as editor:
        indices = np.arange(editor.sections.size).reshape(editor.sections.shape)[region].ravel()
        seen_labels = (editor.sections if seen_sections is None else seen_sections)[region].ravel()
        return editor.paint_voxels(indices, np.full(len(indices), label, np.uint8), seen_labels)


def call_editor(directory, method_name, *args):
    with results.LabelEditor(directory).open_transaction() as editor:
        return getattr(editor, method_name)(*args)


def read_ground_truth(directory):
    return results.read_ground_truth(directory, load_log(directory))


@pytest.mark.parametrize("axis", [0, 2])
def test_paint_voxels_is_saved_as_a_slicer_segmentation(tmp_path, axis):
    log = make_segmented_log(axis)
    log.save(tmp_path / "log")
    paint_region(tmp_path / "log", REGION, Label.DECAY)
    expected = log.sections.copy()
    expected[REGION] = Label.DECAY
    image = sitk.ReadImage(tmp_path / "log" / "labels.seg.nrrd")
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), np.moveaxis(expected, 0, axis))
    assert image.GetMetaData("Segment3_Name") == "decay"


def test_read_ground_truth_has_only_strokes_approvals_and_external_edits(directory, log):
    paint_region(directory, REGION, Label.DECAY)
    call_editor(directory, "set_approval", DECAY_SLICE, True)
    (directory / "approved.txt").write_text("0")
    labels = load_log(directory).labels.copy()
    labels[CLEAR_SLICE, 40, 40] = Label.SPLIT
    results.write_labels(directory / "labels.seg.nrrd", labels, log.geometry)
    paint_region(directory, np.s_[CLEAR_SLICE, 50, 50:52], Label.KNOT)
    labels[CLEAR_SLICE, 50, 50:52] = Label.KNOT

    ground_truth = read_ground_truth(directory)
    assert list(ground_truth) == [0, KNOT_SLICE, DECAY_SLICE, CLEAR_SLICE]
    expected = np.full_like(labels, UNKNOWN_LABEL)  # this includes the untouched knot
    expected[REGION] = Label.DECAY
    np.testing.assert_array_equal(ground_truth[KNOT_SLICE], expected[KNOT_SLICE])
    for index in (0, DECAY_SLICE, CLEAR_SLICE):
        np.testing.assert_array_equal(ground_truth[index], labels[index])


def test_restore_model_labels_restores_the_files_and_can_be_undone(directory, saved_directory):
    paint_region(directory, REGION, Label.DECAY)
    paint_region(directory, np.s_[KNOT_SLICE, 42:46], Label.KNOT)
    call_editor(directory, "set_approval", KNOT_SLICE, True)
    edited_labels = load_log(directory).labels
    with pytest.raises(ResultError):
        results.check_replaceable(directory)

    edit = call_editor(directory, "restore_model_labels")
    actual, expected = (
        {path.name: path.read_bytes() for path in parent.iterdir()}
        for parent in (directory, saved_directory)
    )
    assert actual == expected
    call_editor(directory, "apply_edit", edit.invert())
    np.testing.assert_array_equal(
        read_ground_truth(directory)[KNOT_SLICE], edited_labels[KNOT_SLICE]
    )


def test_concurrent_edits_merge_unless_they_overlap(directory, log):
    first_edit = paint_region(directory, REGION, Label.DECAY, log.sections)
    paint_region(directory, np.s_[KNOT_SLICE, 50, 30:36], Label.SPLIT, log.sections)
    expected = load_log(directory).sections
    assert (expected[REGION] == Label.DECAY).all() and expected[KNOT_SLICE, 50, 30] == Label.SPLIT
    with pytest.raises(results.EditConflictError):
        paint_region(directory, np.s_[KNOT_SLICE, 43:45], Label.KNOT, log.sections)
    np.testing.assert_array_equal(load_log(directory).sections, expected)

    paint_region(directory, np.s_[KNOT_SLICE, 43:45], Label.KNOT)
    with pytest.raises(results.EditConflictError):
        call_editor(directory, "apply_edit", first_edit.invert())


@pytest.mark.parametrize("label", [Label.KNOT, UNKNOWN_LABEL])
@pytest.mark.parametrize("rename_count", [0, 1])
def test_interrupted_save_loses_only_that_edit(directory, log, monkeypatch, label, rename_count):
    earlier_region = np.s_[KNOT_SLICE, 50, 30:36]
    paint_region(directory, earlier_region, Label.SPLIT)
    paint_region(directory, REGION, Label.DECAY)
    rename, counter = Path.replace, itertools.count()

    def rename_or_exit(*args):
        return rename(*args) if next(counter) < rename_count else sys.exit()

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", rename_or_exit)
        paint_region(directory, REGION, label)

    truth = read_ground_truth(directory)[KNOT_SLICE]
    assert (truth[earlier_region[1:]] == Label.SPLIT).all()
    assert set(np.unique(truth)) <= {Label.SPLIT, Label.DECAY, UNKNOWN_LABEL}
    call_editor(directory, "restore_model_labels")
    np.testing.assert_array_equal(load_log(directory).labels, log.labels)


def test_paint_voxels_removing_all_wood_is_rejected(directory, log):
    with pytest.raises(ResultError, match="all of the wood"):
        paint_region(directory, np.s_[:], Label.BACKGROUND)
    np.testing.assert_array_equal(load_log(directory).labels, log.labels)


def test_replace_model_labels_keeps_verified_labels_and_other_files(directory, log):
    paint_region(directory, REGION, Label.DECAY)
    call_editor(directory, "set_approval", DECAY_SLICE, True)
    (directory / "notes.txt").write_text("user data")
    expected_truth = read_ground_truth(directory)
    new_labels = np.where(log.labels > Label.BARK, Label.CLEAR, log.labels).astype(np.uint8)
    new_log = Log(new_labels, log.geometry, 0, log.metadata, log.provenance)
    call_editor(directory, "replace_model_labels", new_log)

    expected = new_labels.copy()
    expected[REGION], expected[DECAY_SLICE] = Label.DECAY, log.labels[DECAY_SLICE]
    np.testing.assert_array_equal(load_log(directory).labels, expected)
    np.testing.assert_equal(read_ground_truth(directory), expected_truth)
    assert (directory / "notes.txt").read_text() == "user data"
    call_editor(directory, "restore_model_labels")
    np.testing.assert_array_equal(load_log(directory).labels, new_labels)


def test_update_voxels_matches_dense_arrays():
    rng, corrections = np.random.default_rng(0), Corrections()
    model_labels = rng.integers(0, 7, 200, np.uint8)
    painted_labels = np.full(200, UNKNOWN_LABEL, np.uint8)
    for _ in range(30):
        labels = np.where(painted_labels == UNKNOWN_LABEL, model_labels, painted_labels)
        actual = corrections.look_up(np.arange(200), labels)
        np.testing.assert_array_equal(actual, [painted_labels, model_labels])
        indices = np.unique(rng.integers(0, 200, 20))
        painted_labels[indices] = rng.choice([1, 3, UNKNOWN_LABEL], len(indices))
        corrections = corrections.update_voxels(indices, painted_labels[indices], labels[indices])


def test_read_corrections_format_1_has_its_values():
    directory = Path(__file__).parents[1] / "stored" / "corrections-1"
    corrections = read_corrections(directory, (3, 4, 5))
    assert corrections.voxel_indices.tolist() == [7, 8, 59]
    assert corrections.painted_labels.tolist() == [3, 3, 0]
    assert corrections.model_labels.tolist() == [1, 4, 2]
    assert corrections.approved_slices == {1}
    with pytest.raises(ResultError, match="another size"):
        read_corrections(directory, (3, 4, 6))
