"""`ctlog measure`, which updates a result after its labels were corrected."""

import json
from dataclasses import replace

import numpy as np
import pytest

from ctlog import Label, ResultError, load_log, results, sawing
from ctlog.cli import main
from tests.helpers.result_files import make_segmented_log, read_all_files, save_as_slicer


@pytest.fixture(scope="module")
def log():
    return make_segmented_log()


@pytest.fixture
def directory(log, tmp_path):
    log.save(tmp_path / "result")
    return tmp_path / "result"


def erase_defects(directory, log):
    save_as_slicer(directory, log, np.where(log.labels > Label.BARK, Label.CLEAR, log.labels))


def test_measure_corrected_labels_rewrites_files_as_a_new_save_would(log, directory, capsys):
    erase_defects(directory, log)
    labels_content = (directory / results.LABELS_FILE).read_bytes()
    assert not results.are_derived_files_current(directory)
    assert main(["measure", str(directory), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["defect_counts"]["knot"] == 0

    load_log(directory).save(copy_directory := directory.with_name("copy"))
    for name in results.DERIVED_FILES:
        assert (directory / name).read_bytes() == (copy_directory / name).read_bytes()
    assert (directory / results.LABELS_FILE).read_bytes() == labels_content
    assert results.are_derived_files_current(directory) and not list(directory.glob("*backup*"))
    with pytest.raises(ResultError, match="edited"):
        log.save(directory)


def test_measure_stale_plan_is_made_again_for_the_same_mill(log, directory):
    mill = replace(sawing.Mill.load("softwood"), lengths_mm=(100,), max_skew_mm=0)
    sawing.save_plan(sawing.optimize(log, mill), log, directory)
    erase_defects(directory, log)
    corrected_log = load_log(directory)
    results.write_derived_files(directory, corrected_log)
    assert [name for name in results.PLAN_FILES if (directory / name).exists()] == ["plan.json"]

    assert main(["measure", str(directory)]) == 0
    plan = sawing.saved_plan(directory, corrected_log)
    assert plan.value == sawing.optimize(corrected_log, mill).value
    assert all((directory / name).exists() for name in results.PLAN_FILES)


def test_write_derived_files_for_other_labels_raises_and_changes_nothing(log, directory):
    erase_defects(directory, log)
    expected_files = read_all_files(directory)
    with pytest.raises(ResultError, match="have changed since"):
        results.write_derived_files(directory, log)
    assert read_all_files(directory) == expected_files


def test_measure_other_directory_exits_with_2(tmp_path, capsys):
    assert main(["measure", str(tmp_path)]) == 2
    assert "expected a result directory" in capsys.readouterr().err
