"""The complete pipeline with the shipped models, on held-out simulated logs."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product

import numpy as np
import pytest

import ctlog
from ctlog import Label
from ctlog.evaluation import SegmentationMetrics, compute_metrics
from tests.helpers.disc_phantoms import (
    SPACING_MM,
    get_simulated_log,
    make_disc,
    segment_values,
    to_noisy_hu,
)
from tests.helpers.random_models import create_long_range_model


def compute_mismatch_fraction(actual, expected):
    return np.mean((actual != expected)[(actual > 0) | (expected > 0)])


@cache
def compute_simulated_metrics(model):
    metrics = SegmentationMetrics()
    for seed, species in product((1, 2, 3), ("oak", "pine")):
        truth = get_simulated_log(seed, species=species)
        expected = ctlog.Log.from_labels(truth.labels, truth.spacing_mm)
        metrics += compute_metrics(expected, segment_values(truth.values, model=model))
    return metrics


@pytest.mark.xfail(strict=True, reason="not reached with faint knots and dried sapwood")
def test_segment_default_model_meets_accuracy_target():
    metrics = compute_simulated_metrics("default")
    assert metrics.accuracy > 0.96 and metrics.dice["knot"] > 0.75


@pytest.mark.parametrize(("model", "min_accuracy"), [("default", 0.92), ("paper", 0.8)])
def test_segment_labels_keep_measured_accuracy(model, min_accuracy):
    metrics = compute_simulated_metrics(model)
    assert metrics.accuracy > min_accuracy
    assert model == "paper" or metrics.dice["knot"] > 0.68


def test_segment_pith_error_is_under_2_mm():
    truth = get_simulated_log()
    errors_mm = np.linalg.norm(segment_values(truth.values).pith_mm - truth.pith_mm, axis=1)
    assert np.median(errors_mm) < 2


def test_segment_does_not_modify_input():
    values = get_simulated_log().values.copy()
    segment_values(values)
    np.testing.assert_array_equal(values, get_simulated_log().values)


@pytest.mark.parametrize("axis_order", [(0, 2, 1), (1, 0, 2), (2, 1, 0), (1, 2, 0)])
@pytest.mark.parametrize("flip_axis", [None, 0, 2])
def test_segment_transposed_or_flipped_scan_gives_similar_labels(axis_order, flip_axis):
    def transform(array):
        return (array if flip_axis is None else np.flip(array, flip_axis)).transpose(axis_order)

    values = get_simulated_log().values
    log = segment_values(transform(values), np.take(SPACING_MM, axis_order))
    assert log.axis == axis_order.index(0)
    assert compute_mismatch_fraction(log.labels, transform(segment_values(values).labels)) < 0.01


def test_segment_short_disc_along_second_axis_detects_axis():
    truth = get_simulated_log(length_mm=30, spacing_mm=(1.5, 1.5, 1.5), air_mm=20)
    log = segment_values(truth.values.transpose(1, 0, 2), truth.spacing_mm)
    assert log.axis == 1 and compute_mismatch_fraction(log.sections, truth.labels) < 0.12


@pytest.mark.parametrize(("gain", "offset"), [(0.001, 0), (37, -5000)])
def test_segment_rescaled_grey_scan_gives_same_labels(gain, offset):
    values = get_simulated_log(unit="grey").values
    actual = segment_values(values * np.float32(gain) + offset, unit="grey").labels
    assert compute_mismatch_fraction(actual, segment_values(values, unit="grey").labels) < 0.001


@pytest.mark.parametrize("dtype", ["uint16", ">i2", "int32", "float32", "float64"])
def test_segment_any_dtype_and_memory_layout_gives_same_labels(dtype):
    density = np.maximum(get_simulated_log().values + 1000, 0)
    actual = segment_values(np.asfortranarray(density.astype(dtype)), unit="kg/m3").labels
    np.testing.assert_array_equal(actual, segment_values(density, unit="kg/m3").labels)


def test_segment_padding_outside_circular_field_is_ignored():
    size_px = 260
    values = get_simulated_log(field_px=(size_px, size_px), length_mm=50).values + np.int16(3000)
    field_mask = make_disc(size_px / 2, size_px, (size_px / 2 - 0.5,) * 2, 1, 1)
    actual = segment_values(np.where(field_mask, values, 0), unit="grey").labels
    assert compute_mismatch_fraction(actual, segment_values(values, unit="grey").labels) < 0.02


@pytest.mark.parametrize("step_mm", [10, 7, 1.25])
@pytest.mark.parametrize(("model", "halo_mm"), [("paper", 150), (create_long_range_model(), 230)])
def test_segment_slices_beyond_halo_do_not_affect_labels(step_mm, model, halo_mm):
    spacing_mm = (step_mm, 2.5, 2.5)
    values = get_simulated_log(length_mm=540, spacing_mm=spacing_mm, diameter_mm=160).values
    middle, halo_slice_count = len(values) // 2, int(halo_mm / step_mm)
    unchanged = slice(middle - halo_slice_count, middle + halo_slice_count + 1)
    modified_values = values[:, ::-1] // 2 - 500
    modified_values[unchanged] = values[unchanged]
    # `segment` would reject the modified scan as two logs that touch.
    actual, expected = (
        list(ctlog.Segmenter(model).stream(slices, spacing_mm))[middle]
        for slices in (modified_values, values)
    )
    np.testing.assert_array_equal(actual, expected)


def test_segment_air_beyond_log_ends_is_background():
    log = segment_values(get_simulated_log(air_mm=60, unit="grey").values, unit="grey")
    assert not log.labels[:5].any() and not log.labels[-5:].any()
    assert log.shape.length_mm == pytest.approx(400, abs=20)


def make_rotten_oak(seed):
    """Return the values of an oak with mottled, light decay in 70% of its wood, and that mask."""
    truth = get_simulated_log(seed, species="oak", defect_rate=0, length_mm=100)
    rows, columns = np.indices(truth.values.shape[1:]) * 1.5
    is_wood = truth.labels == Label.CLEAR
    radii = np.hypot(rows - rows[is_wood[0]].mean(), columns - columns[is_wood[0]].mean())
    is_decay = is_wood & (radii < np.quantile(radii[is_wood[0]], 0.7))
    density = np.random.default_rng(0).normal(380, 60, (len(is_wood), 80, 80))
    density = density.repeat(4, 1).repeat(4, 2)[:, : is_wood.shape[1], : is_wood.shape[2]]
    return np.where(is_decay, density - 1000, truth.values), is_decay


def test_segment_log_with_70_percent_decay_is_reported_as_rotten():
    recalls = []
    for values, is_decay in map(make_rotten_oak, range(1, 7)):
        log = segment_values(values)
        assert any("rotten" in warning for warning in log.warnings)
        recalls.append(np.mean(log.labels[is_decay] == Label.DECAY))
    assert np.mean(recalls) > 0.9


@pytest.mark.parametrize("unit", ["HU", "grey"])
def test_segment_light_log_next_to_steel_sheets_is_detected(unit):
    density = make_disc(density=350)
    density[:, 256:300:12] = density[:, 257:300:12] = density[:, 258:300:12] = 7000
    log = segment_values(to_noisy_hu(density), (10, 1, 1), unit)
    assert (log.labels[make_disc(90) > 0] > 0).all()


def test_segment_from_several_threads_gives_same_labels():
    segmenter = ctlog.Segmenter()
    scans = [ctlog.Scan(get_simulated_log(seed).values, SPACING_MM) for seed in (1, 2)] * 3
    with ThreadPoolExecutor(4) as pool:
        logs = list(pool.map(segmenter.segment, scans))
    for scan, log in zip(scans, logs, strict=True):
        np.testing.assert_array_equal(log.labels, segmenter.segment(scan).labels)


def test_segment_in_script_needs_no_main_guard_or_heavy_imports(tmp_path):
    values = get_simulated_log().values
    np.save(tmp_path / "log.npy", values)
    (tmp_path / "script.py").write_text(
        "import sys, ctlog\n"
        "assert 'numpy' not in sys.modules\n"
        "import numpy\n"
        "log = ctlog.Segmenter().segment(ctlog.Scan(numpy.load('log.npy'), (10, 1.5, 1.5)))\n"
        "assert not {'torch', 'pyvista', 'pydicom', 'SimpleITK'} & sys.modules.keys()\n"
        "assert not {'nrrd', 'xxhash', 'PIL', 'tqdm', 'tifffile'} & sys.modules.keys()\n"
        "print(log.labels.sum())\n"
    )
    command = [sys.executable, "script.py"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.stdout.strip() == str(segment_values(values).labels.sum()), process.stderr
