"""Simulating, correcting, fine-tuning and evaluating, through the commands and the API."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ctlog
from ctlog.cli import main
from ctlog.errors import ResultError
from ctlog.labels import UNKNOWN_LABEL
from ctlog.model import Model
from ctlog.results import write_labels
from ctlog.results.editing.ground_truth import read_approved_slices
from ctlog.training import fine_tune
from ctlog.training.annotations import allocate_examples, load_annotated_logs
from tests.helpers.result_files import HU_BY_LABEL, make_segmented_log

FORMAT_1_MODEL = Path(__file__).parents[1] / "stored" / "model-1.npz"


def run_command(capsys, *arguments):
    """Return the command's JSON output, or its exit status and stderr if it fails."""
    status = main([*map(str, arguments), "--json"])
    stdout, stderr = capsys.readouterr()
    return json.loads(stdout) if status == 0 else (status, stderr)


@pytest.fixture(scope="module")
def simulated_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("simulated")
    options = (
        "--count 2 --species Pine --diameter 200 --length 200 --spacing 10,2,2 --defect-rate 3"
    )
    assert main(["simulate", "-o", str(directory), *options.split()]) == 0
    return directory


@pytest.fixture
def results_directory(simulated_directory, tmp_path):
    """Two results, each with slices 4 and 9 corrected."""
    for name in ("log-0000", "log-0001"):
        log = ctlog.Segmenter().segment(
            ctlog.read_scan(simulated_directory / "scans" / f"{name}.nrrd")
        )
        log.save(tmp_path / "results" / name)
        labels = log.labels.copy()
        labels[[4, 9]] = ctlog.load_log(simulated_directory / "truth" / name).labels[[4, 9]]
        write_labels(tmp_path / "results" / name / "labels.seg.nrrd", labels, log.geometry)
    return tmp_path / "results"


def test_load_annotated_logs_uses_only_edited_and_approved_slices(results_directory):
    (results_directory / "log-0001" / "approved.txt").write_text("12-13\n")
    indices = [list(log.annotations) for log in load_annotated_logs(results_directory)]
    assert indices == [[4, 9], [4, 9, 12, 13]]


@pytest.mark.parametrize("axis", [0, 2])
def test_load_annotated_logs_result_of_array_uses_aligned_reduced_scan(tmp_path, axis):
    log = make_segmented_log(axis=axis)
    log.provenance = replace(log.provenance, source=None, calibration=None)
    log.save(tmp_path / "result")
    sections = log.sections.copy()
    sections[[4, 9], 40:50, 60:72] = ctlog.Label.DECAY  # slice 9 is not in the reduced scan
    labels = np.moveaxis(sections, 0, axis)
    write_labels(tmp_path / "result" / "labels.seg.nrrd", labels, log.geometry)

    (annotated,) = load_annotated_logs(tmp_path / "result")
    assert list(annotated.annotations) == [2, 4]
    assert (annotated.annotations[4][20:25, 20:24] == ctlog.Label.DECAY).all()
    assert annotated.scan.spacing_mm == tuple(np.insert([3, 3], axis, 8))
    is_knot = annotated.log.labels == ctlog.Label.KNOT
    assert np.median(annotated.scan.values[is_knot]) == HU_BY_LABEL[ctlog.Label.KNOT]
    assert annotated.extract_examples(2, np.random.default_rng(0)) is not None


def test_train_command_two_logs_reports_held_out_metrics(results_directory, tmp_path, capsys):
    path = tmp_path / "mill.npz"
    report = run_command(
        capsys, "train", results_directory, "--from", "default", "-o", path, "--steps", 3
    )
    assert report["slices"] == 4 and len(report["left_out"]) == 1
    assert report["after"]["accuracy"] == pytest.approx(report["before"]["accuracy"], abs=0.02)
    assert Model.load(path).digest != Model.load("default").digest
    assert run_command(capsys, "train", results_directory, "-o", path)[0] == 2  # the file exists


@pytest.mark.parametrize("source", ["paper", FORMAT_1_MODEL])
def test_fine_tune_format_1_model_keeps_its_format(source, results_directory):
    model = fine_tune(str(results_directory / "log-0000"), source, step_count=2)
    assert model.format_version == 1 and model.digest != Model.load(source).digest
    assert model.trained_on.endswith("then 2 corrected slices of 1 logs")


def test_evaluate_command_with_folds_scores_every_log(simulated_directory, capsys):
    report = run_command(
        capsys, "evaluate", simulated_directory / "truth", "--folds", 2, "--steps", 2
    )
    assert report["slices"] == 40 and report["model"]["accuracy"] > 0.9
    true_counts = (np.sum(report[name]["confusion"], axis=1) for name in ("model", "tuned"))
    np.testing.assert_array_equal(*true_counts)


def test_train_command_uncorrected_result_is_rejected(simulated_directory, tmp_path, capsys):
    run_command(
        capsys, "segment", simulated_directory / "scans" / "log-0000.nrrd", "-o", tmp_path / "out"
    )
    status, message = run_command(capsys, "train", tmp_path / "out", "-o", tmp_path / "m.npz")
    assert status == 2 and "approved.txt" in message


def test_evaluate_command_changed_scan_is_rejected(tmp_path, capsys):
    run_command(capsys, "simulate", "-o", tmp_path, "--count", 2, "--length", 20, "--diameter", 150)
    shutil.copy(tmp_path / "scans" / "log-0001.nrrd", tmp_path / "scans" / "log-0000.nrrd")
    assert "has changed" in run_command(capsys, "evaluate", tmp_path / "truth")[1]


@pytest.mark.parametrize(
    "text", ["1, 3-5", "\ufeff1;3 – 5\r\n\r\n", "# by Ann\n1\n3\n4 5 # ok", "3-5,1,1,"]
)
def test_read_approved_slices_typed_variants_are_equal(text, tmp_path):
    (tmp_path / "approved.txt").write_bytes(text.encode())
    assert read_approved_slices(tmp_path, 6) == {1, 3, 4, 5}


@pytest.mark.parametrize("text", ["6", "4-2", "-1", "1.5", "slices 1 to 3"])
def test_read_approved_slices_invalid_token_raises(text, tmp_path):
    (tmp_path / "approved.txt").write_text(text)
    with pytest.raises(ResultError, match="from 0 to 5"):
        read_approved_slices(tmp_path, 6)


def test_demo_command_writes_complete_result(tmp_path, capsys):
    report = run_command(capsys, "demo", "-o", tmp_path / "demo")
    assert report["log_voxels_right"] > 0.96 and ctlog.load_log(tmp_path / "demo").defects
    if report["log_voxels_right"] <= 0.97:
        pytest.xfail("the default model does not reach 97% on the demo's log")


def test_allocate_examples_specks_do_not_outweigh_a_complete_slice():
    speck = np.full((60, 60), UNKNOWN_LABEL, np.uint8)
    speck[0, :4] = 1
    annotations = dict.fromkeys(range(10), speck) | {10: np.ones_like(speck)}
    counts = allocate_examples(annotations, np.random.default_rng(0))
    assert counts.pop(10) > sum(counts.values()) and min(counts.values()) == 1
