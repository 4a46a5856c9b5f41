"""What saving a result may and may not replace."""

import errno

import numpy as np
import pytest

from ctlog import Label, ResultError, load_log
from ctlog.results import check_replaceable
from tests.helpers.result_files import make_segmented_log, read_all_files, save_as_slicer

LAST_WRITER = "ctlog.results.directory.encode_geometry"


def test_save_over_unedited_result_replaces_all_files(tmp_path, other_log):
    directory, scan_path = tmp_path / "results" / "result", tmp_path / "scan.npy"
    scan_path.touch()
    make_segmented_log(scan_path=scan_path).save(directory)
    (directory / ".DS_Store").write_text("")
    other_log.save(directory)
    assert load_log(directory).labels.shape == other_log.labels.shape
    assert list(directory.parent.iterdir()) == [directory]
    assert not (directory / "scan.nrrd").exists()


@pytest.mark.parametrize(
    "case", ["edited labels", "extra file", "subdirectory", "other json", "only a scan", "file"]
)
def test_save_over_user_data_raises_and_changes_nothing(log, directory, other_log, case):
    target = directory
    if case == "edited labels":
        save_as_slicer(directory, log, log.labels)
    elif case == "extra file":
        (directory / "notes.txt").write_text("user notes")
    elif case == "subdirectory":
        (directory / "mesh.glb").unlink()
        (directory / "mesh.glb").mkdir()
    elif case == "other json":
        (directory / "log.json").write_text('{"entries": []}')
    elif case == "only a scan":
        for path in set(directory.iterdir()) - {directory / "scan.nrrd"}:
            path.unlink()
    else:
        target = directory / "log.json"
    expected_files = read_all_files(directory.parent)
    with pytest.raises(ResultError, match="another directory"):
        other_log.save(target)
    assert read_all_files(directory.parent) == expected_files


def test_save_over_saved_copy_of_edited_labels_raises(log, directory, other_log, tmp_path):
    labels = log.labels.copy()
    labels[9, 50, 50] = Label.SPLIT
    save_as_slicer(directory, log, labels)
    load_log(directory).save(tmp_path / "copy")
    assert load_log(tmp_path / "copy").edited_slices == (9,)
    with pytest.raises(ResultError, match="edited"):
        other_log.save(tmp_path / "copy")


def test_save_over_own_input_raises(directory):
    with pytest.raises(ResultError, match="does not contain the scan"):
        make_segmented_log(scan_path=directory / "scan.nrrd").save(directory)


def test_check_replaceable_working_directory_or_path_through_file_raises(directory, monkeypatch):
    monkeypatch.chdir(directory)
    with pytest.raises(ResultError, match="working directory"):
        check_replaceable(".")
    with pytest.raises(ResultError, match="found a file"):
        check_replaceable("log.json/out")


@pytest.mark.parametrize("name", ["result", "new"])
def test_save_on_full_disk_changes_nothing(directory, other_log, monkeypatch, name):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(LAST_WRITER, raise_disk_full)
    expected_files = read_all_files(directory.parent)
    with pytest.raises(ResultError, match="No space left"):
        other_log.save(directory.parent / name)
    assert read_all_files(directory.parent) == expected_files
    assert list(directory.parent.iterdir()) == [directory]


def test_save_with_concurrent_label_edit_keeps_the_edit(log, directory, other_log, monkeypatch):
    monkeypatch.setattr(LAST_WRITER, lambda *_: save_as_slicer(directory, log, log.labels) or b"")
    with pytest.raises(ResultError, match="edited"):
        other_log.save(directory)
    np.testing.assert_array_equal(load_log(directory).labels, log.labels)
