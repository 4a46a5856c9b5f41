"""A batch's tables, and what a repeated run skips, with jobs that run in the test's process."""

import codecs
import errno
import json
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ctlog
from ctlog import sawing
from ctlog.batch import run_batch
from ctlog.cli import main
from tests.helpers.batch_files import (
    get_names,
    paint_metal,
    read_statuses,
    read_table,
    wait_until,
    write_scan,
)
from tests.helpers.locked_files import lock_file

pytestmark = pytest.mark.usefixtures("batch_in_process")
TABLES = ("summary.csv", "defects.csv")


def test_batch_tables_match_results_and_name_failures(scans, output, capsys):
    write_scan(scans / "=1+1;=2.mhd", 1)
    (scans / "short.nrrd").write_bytes((scans / "a.nrrd").read_bytes()[:5000])
    (scans / ".DS_Store").touch()
    assert main(["batch", str(scans), "-o", str(output), "--json"]) == 1
    captured = capsys.readouterr()
    assert json.loads(captured.out)["made"] == 2 and "[3/3]" in captured.err

    assert read_statuses(output) == {"'=1+1;=2": "ok", "a": "ok", "short": "failed"}
    _, row, failed_row = read_table(output / "summary.csv")
    assert "truncated" in failed_row["error"] and not (output / "short").exists()
    expected_log = ctlog.Segmenter().segment(ctlog.read_scan(scans / "a.nrrd"))
    np.testing.assert_array_equal(ctlog.load_log(output / "a").labels, expected_log.labels)
    with pytest.raises(ctlog.ResultError, match="found a batch's"):
        ctlog.load_log(output)
    assert float(row["length_mm"]) == expected_log.summary()["length_mm"]
    expected_rows = [
        {"log": cell, **defect}
        for cell, name in (("'=1+1;=2", "=1+1;=2"), ("a", "a"))
        for defect in read_table(output / name / "defects.csv")
    ]
    assert expected_rows and read_table(output / "defects.csv") == expected_rows
    assert all(path.read_bytes().startswith(codecs.BOM_UTF8) for path in output.rglob("*.csv"))


def test_run_batch_repeated_redoes_only_changed_logs(scans, output):
    write_scan(scans / "b.nrrd", 1)
    assert get_names(run_batch(scans, output).made) == ["a", "b"]
    expected_tables = [(output / name).read_bytes() for name in TABLES]
    (scans / "a.nrrd").touch()
    assert get_names(run_batch(scans, output).skipped) == ["a", "b"]
    assert [(output / name).read_bytes() for name in TABLES] == expected_tables

    (output / "a" / "mesh.glb").unlink()
    assert get_names(run_batch(scans, output).made) == ["a"]
    assert get_names(run_batch(scans, output, calibration="hounsfield").made) == ["a", "b"]
    summary = json.loads((output / "a" / "log.json").read_bytes())
    assert summary["calibration"]["name"] == "hounsfield"
    report = run_batch(scans, output, calibration="hounsfield", model="paper")
    assert get_names(report.made) == ["a", "b"]
    assert not list(output.rglob("*backup*"))


def test_run_batch_new_mill_plans_without_segmenting(scans, output):
    assert main(["batch", str(scans), "-o", str(output), "--mill", "absent.toml"]) == 2
    run_batch(scans, output)
    assert "value" not in read_table(output / "summary.csv")[0]
    labels_time_ns = (output / "a" / "labels.seg.nrrd").stat().st_mtime_ns
    assert main(["batch", str(scans), "-o", str(output), "--mill", "softwood"]) == 0
    (row,) = read_table(output / "summary.csv")
    assert (row["value"], row["rotation_deg"]) == ("0.0", "") and "too short" in row["warnings"]

    mill = replace(sawing.Mill.load("softwood"), lengths_mm=(100,), max_skew_mm=0)
    assert get_names(run_batch(scans, output, mill=mill).made) == ["a"]
    (row,), plan = read_table(output / "summary.csv"), sawing.load_plan(output / "a")
    assert float(row["value"]) == round(plan.value, 2) > 0
    assert float(row["rotation_deg"]) == plan.rotation_deg
    expected_boards = [{"log": "a", **board} for board in read_table(output / "a" / "boards.csv")]
    assert expected_boards and read_table(output / "boards.csv") == expected_boards
    (scans / "a.nrrd").touch()
    assert get_names(run_batch(scans, output, mill=mill).skipped) == ["a"]
    assert read_table(output / "summary.csv") == [row]
    assert (output / "a" / "labels.seg.nrrd").stat().st_mtime_ns == labels_time_ns


def test_run_batch_corrected_labels_are_measured_and_kept(scans, output):
    run_batch(scans, output)
    corrected_content = paint_metal(output / "a")
    for options in ({}, {"butt": "last"}):
        (record,) = run_batch(scans, output, **options).records
        assert (record.status, record.measures["foreign"]) == ("edited", "found")
    assert "kept" in record.warnings[0]
    assert "foreign" in [row["kind"] for row in read_table(output / "a" / "defects.csv")]
    assert (output / "a" / "labels.seg.nrrd").read_bytes() == corrected_content


def test_run_batch_corrected_result_of_archived_scan_updates_its_row(scans, output):
    run_batch(scans, output)
    (scans / "a.nrrd").unlink()
    write_scan(scans / "b.nrrd", 1)
    paint_metal(output / "a")
    assert get_names(run_batch(scans, output).records) == ["b"]
    row = read_table(output / "summary.csv")[0]
    assert (row["name"], row["status"], row["foreign"]) == ("a", "edited", "found")


def test_run_batch_edited_table_is_backed_up_once(scans, output):
    run_batch(scans, output)
    annotated_content = (output / "summary.csv").read_bytes() + b"graded by the night shift\r\n"
    (output / "summary.csv").write_bytes(annotated_content)
    write_scan(scans / "b.nrrd", 1)
    for _ in range(2):
        run_batch(scans, output)
    assert [path.name for path in output.glob("*backup*")] == ["summary.backup-1.csv"]
    assert (output / "summary.backup-1.csv").read_bytes() == annotated_content
    assert read_statuses(output) == {"a": "ok", "b": "ok"}


def test_run_batch_locked_summary_is_written_under_fallback_name(scans, output, caplog):
    run_batch(scans, output)
    write_scan(scans / "b.nrrd", 1)
    with lock_file(output / "summary.csv"):
        assert get_names(run_batch(scans, output).made) == ["b"]
    assert [row["name"] for row in read_table(output / "summary.new.csv")] == ["a", "b"]
    assert "open in another program" in caplog.text
    run_batch(scans, output)
    assert sorted(path.name for path in output.glob("*.csv")) == sorted(TABLES)
    assert read_statuses(output) == {"a": "ok", "b": "ok"}


def test_run_batch_state_of_version_0_2_is_listed(scans, output):
    stored_directory = Path(__file__).parents[1] / "stored"
    shutil.copytree(stored_directory / "result-1", output / "oak")
    shutil.copytree(stored_directory / "batch-state-1", output / ".batch")
    run_batch(scans, output)
    assert read_statuses(output) == {"a": "ok", "oak": "ok"}
    assert read_table(output / "summary.csv")[1]["scan"].endswith("oak.nrrd")


def test_batch_on_full_disk_leaves_no_files_and_can_be_repeated(scans, output):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", raise_disk_full)
        assert main(["batch", str(scans), "-o", str(output)]) == 2
    assert [path.name for path in output.iterdir()] == [".batch"]
    assert get_names(run_batch(scans, output).made) == ["a"]


def test_run_batch_output_inside_scan_directory_is_not_a_scan(scans):
    run_batch(scans, scans / "results")
    assert get_names(run_batch(scans, scans / "results").records) == ["a"]


def test_run_batch_watch_waits_for_copy_and_follows_corrections(scans, output):
    content = (scans / "a.nrrd").read_bytes()
    (scans / "a.nrrd").unlink()
    stop_event, records = threading.Event(), []
    options = {"settle_s": 1.5, "progress": lambda record, _: records.append(record)}
    with ThreadPoolExecutor(1) as executor:
        batch = executor.submit(run_batch, scans, output, watch=True, stop=stop_event, **options)
        try:
            wait_until((output / "summary.csv").exists)
            with pytest.raises(ctlog.ResultError, match="in use"):
                run_batch(scans, output, watch=True)
            (scans / "b.nrrd.part").write_bytes(content)
            with (scans / "a.nrrd").open("wb", buffering=0) as file:
                for chunk in np.array_split(np.frombuffer(content, np.uint8), 25):
                    time.sleep(0.1)  # a slow copy
                    file.write(chunk)
            wait_until(lambda: records)
            paint_metal(output / "a")
            wait_until(lambda: len(records) == 2)
        finally:
            stop_event.set()
        assert get_names(batch.result().made) == ["a"]
    assert [record.status for record in records] == ["ok", "edited"]
    assert read_statuses(output) == {"a": "edited"}


def test_run_batch_invalid_arguments_raise_before_writing(scans, output, tmp_path):
    for name, value in {"unit": "K", "model": "x", "calibration": "x", "workers": 0}.items():
        with pytest.raises(ctlog.CtlogError):
            run_batch(scans, output, **{name: value})
    for path in (tmp_path / "absent", scans / "a.nrrd"):
        with pytest.raises(ctlog.ScanError, match="directory of scans"):
            run_batch(path, output)
    with pytest.raises(ctlog.ResultError):
        run_batch(scans, scans)
    assert not output.exists()
    output.mkdir()
    (output / "summary.csv").write_text("Our own figures")
    with pytest.raises(ctlog.ResultError, match="summary"):
        run_batch(scans, output)
