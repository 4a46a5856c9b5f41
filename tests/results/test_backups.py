"""Edited files and irreplaceable results survive every kind of rewrite."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

from ctlog import ResultError, load_log, results
from tests.helpers.locked_files import lock_file
from tests.helpers.result_files import read_all_files

STORED_RESULT = Path(__file__).parents[1] / "stored" / "result-1"


def write_plan(directory, log, cell=1):
    table = (["value"], [[cell]])
    document, drawing = {"format": "ctlog plan", "value": cell}, Image.new("L", (1, 1), cell)
    results.write_plan_files(directory, log, document, table, table, drawing)


def annotate(path):
    path.write_bytes(path.read_bytes().replace(b": 1,", b": 7,", 1) + b" ")
    return path.read_bytes()


def list_backups(directory):
    return sorted(path.name for path in directory.glob("*.backup-*"))


@pytest.mark.parametrize("name", ["defects.csv", "preview.png", "cuts.csv", "plan.png"])
def test_save_over_edited_file_keeps_a_backup_through_later_saves(log, directory, name):
    write_plan(directory, log)
    edited_content = annotate(directory / name)
    for _ in range(2):
        log.save(directory)
    backup_name = name.replace(".", ".backup-1.")
    assert list_backups(directory) == [backup_name]
    assert (directory / backup_name).read_bytes() == edited_content


def test_write_plan_files_backs_up_each_edit_and_nothing_else(log, tmp_path):
    write_plan(tmp_path, log)
    write_plan(tmp_path, log, 2)
    edited_contents = []
    for cell in (3, 4):
        edited_contents.append(annotate(tmp_path / "cuts.csv"))
        write_plan(tmp_path, log, cell)
    assert list_backups(tmp_path) == ["cuts.backup-1.csv", "cuts.backup-2.csv"]
    assert [(tmp_path / name).read_bytes() for name in list_backups(tmp_path)] == edited_contents


def test_write_plan_files_over_edited_plan_json_backs_it_up(log, tmp_path):
    write_plan(tmp_path, log)
    edited_content = annotate(tmp_path / "plan.json")
    write_plan(tmp_path, log, 2)
    assert (tmp_path / "plan.backup-1.json").read_bytes() == edited_content


def test_write_derived_files_table_without_recorded_hash_is_backed_up(tmp_path):
    directory = Path(shutil.copytree(STORED_RESULT, tmp_path / "result"))
    edited_content = annotate(directory / "defects.csv")
    results.write_derived_files(directory, load_log(directory))
    assert list_backups(directory) == ["defects.backup-1.csv"]
    assert (directory / "defects.backup-1.csv").read_bytes() == edited_content


@pytest.mark.parametrize("case", ["result", "result with plan", "plan"])
def test_write_plan_files_into_directory_of_other_log_raises(log, other_log, directory, case):
    directory = directory.with_name("plans") if case == "plan" else directory
    if case != "result":
        write_plan(directory, log)
    expected_files = read_all_files(directory)
    with pytest.raises(ResultError, match="of another log"):
        write_plan(directory, other_log, 2)
    assert read_all_files(directory) == expected_files


def test_save_over_result_of_missing_scan_keeps_it_as_a_backup(log, other_log, directory):
    other_log.save(directory)
    assert load_log(directory).labels.shape == other_log.labels.shape
    assert load_log(directory.with_name("result.backup-1")).defects == log.defects


def test_save_with_briefly_locked_file_succeeds(log, directory):
    (directory / "mesh.glb").unlink()
    with lock_file(directory / "defects.csv", denial_count=3):
        log.save(directory)
    assert (directory / "mesh.glb").exists()


@pytest.mark.parametrize("write", [write_plan, lambda directory, log, _: log.save(directory)])
def test_write_with_locked_table_names_the_cause_and_changes_nothing(log, directory, write):
    write_plan(directory, log)
    expected_files = read_all_files(directory.parent)
    with lock_file(directory / "cuts.csv"), pytest.raises(ResultError, match="has it open"):
        write(directory, log, 2)
    assert read_all_files(directory.parent) == expected_files


def test_check_replaceable_invalid_name_raises_and_leaves_nothing(tmp_path):
    results.check_replaceable(tmp_path / "new" / "result")
    with pytest.raises(ResultError, match="can be written"):
        results.check_replaceable(tmp_path / "new" / ("x" * 300))
    assert list(tmp_path.iterdir()) == []
