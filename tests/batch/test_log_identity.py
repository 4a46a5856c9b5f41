"""Each log has exactly one result, however its scan is named, moved or overwritten."""

import shutil

import pytest

from ctlog.batch import run_batch
from ctlog.result_update import update_result
from tests.helpers.batch_files import get_names, paint_metal, read_statuses, read_table, write_scan
from tests.helpers.result_files import read_all_files

pytestmark = pytest.mark.usefixtures("batch_in_process")


def read_scan_names(output):
    rows = read_table(output / "summary.csv")
    return {row["name"]: row["scan"].replace("\\", "/").rsplit("/")[-1] for row in rows}


@pytest.mark.parametrize("case", ["plain", "corrected labels", "state deleted"])
def test_run_batch_new_log_under_reused_name_keeps_previous_result(scans, output, case):
    run_batch(scans, output)
    if case == "corrected labels":
        paint_metal(output / "a")
        update_result(output / "a")
    elif case == "state deleted":
        shutil.rmtree(output / ".batch")
    expected_files = read_all_files(output / "a")
    write_scan(scans / "a.nrrd", 1)
    assert get_names(run_batch(scans, output).made) == ["a-2"]
    assert get_names(run_batch(scans, output).skipped) == ["a-2"]
    assert read_all_files(output / "a") == expected_files
    assert len(read_statuses(output)) == (1 if case == "state deleted" else 2)


def test_run_batch_previous_log_restored_under_reused_name_is_skipped(scans, output):
    for seed in (0, 1, 0):
        write_scan(scans / "a.nrrd", seed)
        report = run_batch(scans, output)
    assert get_names(report.skipped) == ["a"]
    assert read_statuses(output) == {"a": "ok", "a-2": "ok"}


@pytest.mark.parametrize("case", ["unreadable", "some slices"])
def test_run_batch_incomplete_copy_over_processed_scan_keeps_previous_row(scans, output, case):
    run_batch(scans, output)
    write_scan(scans / "a.nrrd", slice_count=7)
    if case == "unreadable":
        (scans / "a.nrrd").write_bytes(b"NRRD0004\n")
    for _ in range(2):
        run_batch(scans, output)
        assert read_statuses(output) == {"a": "ok", "a-2": "failed"}
    write_scan(scans / "a.nrrd")
    run_batch(scans, output)
    assert read_statuses(output) == {"a": "ok"}


@pytest.mark.parametrize("first_copy", [{"slice_count": 7}, {"compress": True}])
def test_run_batch_completed_or_reencoded_scan_replaces_its_result(scans, output, first_copy):
    write_scan(scans / "a.nrrd", **first_copy)
    run_batch(scans, output)
    write_scan(scans / "a.nrrd")
    assert get_names(run_batch(scans, output).made) == ["a"]
    assert [row["length_mm"] for row in read_table(output / "summary.csv")] == ["120.0"]
    assert [path.name for path in output.glob("[!.]*/")] == ["a"]


def test_run_batch_renamed_scan_keeps_its_one_result(scans, output):
    run_batch(scans, output)
    (scans / "a.nrrd").rename(scans / "oak.nrrd")
    assert get_names(run_batch(scans, output).skipped) == ["a"]
    assert read_scan_names(output) == {"a": "oak.nrrd"}


def test_run_batch_rotated_and_swapped_names_follow_the_content(scans, output):
    run_batch(scans, output)
    (scans / "a.nrrd").rename(scans / "0.nrrd")
    write_scan(scans / "a.nrrd", 1)
    assert get_names(run_batch(scans, output).made) == ["a-2"]
    assert read_scan_names(output) == {"a": "0.nrrd", "a-2": "a.nrrd"}
    write_scan(scans / "a.nrrd", 0)
    write_scan(scans / "0.nrrd", 1)
    assert get_names(run_batch(scans, output).skipped) == ["a-2", "a"]
    assert read_scan_names(output) == {"a": "a.nrrd", "a-2": "0.nrrd"}


def test_run_batch_identical_scans_present_together_get_a_result_each(scans, output):
    run_batch(scans, output)
    write_scan(scans / "b.nrrd")
    (scans / "a.nrrd").touch()
    assert get_names(run_batch(scans, output).records) == ["a", "b"]


def test_run_batch_similar_names_never_share_a_directory(scans, output, tmp_path):
    run_batch(scans, output)
    write_scan(scans / "A.mha", 1)
    write_scan(scans / "summary.csv.nii", 1)
    assert get_names(run_batch(scans, output).made) == ["A.mha", "summary.csv.nii"]

    next_scans = write_scan(tmp_path / "next" / "a.nrrd", 2).parent
    assert get_names(run_batch(next_scans, output).made) == ["a.nrrd"]
    assert len(read_statuses(output)) == 4

    moved_scans = scans.rename(tmp_path / "moved")
    assert get_names(run_batch(moved_scans, output).skipped) == ["A.mha", "a", "summary.csv.nii"]
    shutil.rmtree(output / ".batch")
    assert get_names(run_batch(next_scans, output).records) == ["a.nrrd"]


def test_run_batch_after_kill_during_directory_swap_restores_the_result(scans, output):
    run_batch(scans, output)
    (output / "a").rename(output / ".a.0123abcd.replaced")
    write_scan(scans / "a.nrrd", 1)
    run_batch(scans, output)
    assert read_statuses(output) == {"a": "ok", "a-2": "ok"}
