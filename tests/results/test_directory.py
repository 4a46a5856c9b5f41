"""Result directories: round trips, independent readers, and damaged files."""

import csv
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from pytest import approx

from ctlog import Label, Log, ResultError, Scan, load_log, read_scan, results
from ctlog.results import LABELS_FILE
from ctlog.results.defect_table import COLUMNS
from tests.helpers.result_files import HU_BY_LABEL, compute_xyz_mm, save_as_slicer


def test_save_labels_and_reduced_scan_align_in_simpleitk(oriented_result):
    log, directory = oriented_result
    labels, scan = (sitk.ReadImage(directory / name) for name in (LABELS_FILE, "scan.nrrd"))
    np.testing.assert_array_equal(sitk.GetArrayFromImage(labels), log.labels)
    for voxel in ([0, 0, 0], [3, 17, 41]):
        expected_mm = compute_xyz_mm(log, voxel)
        assert labels.TransformIndexToPhysicalPoint(voxel[::-1]) == approx(expected_mm)
    resampled = sitk.Resample(labels, scan, interpolator=sitk.sitkNearestNeighbor)
    np.testing.assert_array_equal(
        sitk.GetArrayFromImage(scan) == 150, sitk.GetArrayFromImage(resampled) == Label.KNOT
    )


def test_load_log_after_save_equals_original(oriented_result):
    log, directory = oriented_result
    loaded = load_log(str(directory))
    np.testing.assert_array_equal(loaded.labels, log.labels)
    assert loaded.metadata.is_refined
    assert (loaded.defects, loaded.edited_slices) == (log.defects, ())
    assert loaded.summary() == log.summary() == json.loads((directory / "log.json").read_text())
    assert replace(loaded.provenance, timings_s={}) == replace(log.provenance, timings_s={})
    assert (loaded.provenance.spacing_mm, loaded.provenance.unit) == (log.spacing_mm, "HU")


def test_save_with_scan_stores_full_resolution(oriented_result, tmp_path):
    log, _ = oriented_result
    values = np.array(HU_BY_LABEL, np.int16)[log.labels]
    log.save(tmp_path / "out", scan=Scan(values, log.spacing_mm, "HU"))
    np.testing.assert_array_equal(read_scan(tmp_path / "out" / "scan.nrrd").values, values)
    assert load_log(tmp_path / "out").defects == log.defects
    with pytest.raises(ResultError, match="other values"):
        log.save(tmp_path / "out", scan=Scan(values + 1, log.spacing_mm, "HU"))


def test_load_summary_matches_log(oriented_result):
    log, directory = oriented_result
    summary = results.load_summary(directory)
    assert (summary.frame, summary.warnings) == (log.frame, log.warnings)
    assert summary.shape.mid_diameter_mm == approx(log.shape.mid_diameter_mm, abs=1e-3)
    np.testing.assert_allclose(summary.pith_mm, log.pith_mm, atol=0.006)


def test_read_cached_meshes_after_label_edit_returns_none(log, directory):
    assert results.read_cached_meshes(directory).keys() == log.meshes.keys()
    save_as_slicer(directory, log, log.labels)
    assert results.read_cached_meshes(directory) is None


def test_defect_table_has_one_row_per_defect(log, directory):
    with (directory / "defects.csv").open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["kind"] for row in rows] == [defect.kind for defect in log.defects]
    for row, defect in zip(rows, log.defects, strict=True):
        centre_mm = [float(row[f"centre_{axis}_mm"]) for axis in ("slice", "row", "column")]
        assert centre_mm == approx(defect.centre_mm, abs=0.01)
        assert float(row["diameter_mm"]) == approx(defect.diameter_mm, abs=0.01)
        assert bool(row["rise_deg"]) == bool(row["profile_mm"]) == (defect.kind == "knot")


def test_docs_define_every_column_and_summary_key(log):
    page = (Path(__file__).parents[2] / "docs" / "results.md").read_text(encoding="utf-8")
    assert {*COLUMNS, *log.summary()} - set(re.findall(r"`(\w+)`", page)) == set()


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 40, 30), (2, 3, 50), (300, 4, 4)])
def test_save_degenerate_shape_round_trips(shape, tmp_path):
    log, directory = Log.from_labels(np.ones(shape), (8, 1, 2)), tmp_path / "nested" / "out"
    log.save(directory)
    assert load_log(directory).summary() == log.summary()
    assert (directory / "defects.csv").read_text("utf-8-sig").split() == [",".join(COLUMNS)]


@pytest.mark.parametrize("name", [LABELS_FILE, "scan.nrrd", "log.json", "evidence.npz"])
@pytest.mark.parametrize("fraction", [None, 0, 0.1, 0.97])
def test_load_log_missing_or_truncated_file_names_it(directory, name, fraction):
    content = (directory / name).read_bytes()
    (directory / name).unlink()
    if fraction is not None:
        (directory / name).write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(ResultError, match=f"{name}.*(Copy|Name)"):
        load_log(directory)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("log.json", b'"format_version": 1', b'"format_version": 99', "version 1, found 99"),
        ("log.json", b'"log_axis": 0', b'"log_axis": 7', "damaged"),
        ("log.json", b'"shape": [\n   50', b'"shape": [\n   50000000', "too large"),
        ("log.json", b'"grid"', b'"grad"', "no usable 'grid'"),
        (LABELS_FILE, b"sizes: ", b"sizes: 9000", "far more than its scan"),
        (LABELS_FILE, b"endian: little", b"data file: scan.nrrd", "another file"),
    ],
)
def test_load_log_invalid_header_raises(directory, name, old, new, message):
    (directory / name).write_bytes((directory / name).read_bytes().replace(old, new, 1))
    with pytest.raises(ResultError, match=message):
        load_log(directory)
