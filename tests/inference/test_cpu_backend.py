"""The CPU backend against the NumPy reference implementation."""

import os
import subprocess
import sys

import numpy as np
import pytest

from ctlog.compute.simd import HAS_AVX2
from ctlog.inference import reference
from ctlog.inference.cpu.backend import ChunkClassifier, CpuInferenceBackend
from ctlog.inference.packed_labels import LABEL_MASK, UNDECIDED
from ctlog.labels import Label
from ctlog.model import GRID_CELLS
from ctlog.segment.pipeline import analyze_foreground, compute_context_or_gates
from ctlog.segment.slabs import Slab, prepare_slices
from ctlog.segment.slice_parameters import ScanParameters
from ctlog.simulate import simulate_log
from tests.helpers.random_models import CONTEXT_LAYERS, create_random_model

SLICE_COUNT = 7
SCAN_OPTIONS = {
    "typical": {"diameter_mm": 190, "spacing_mm": (10, 1, 1)},
    "truncated": {"diameter_mm": 300, "spacing_mm": (5, 2, 1.5), "field_px": (141, 187)},
    "fewer pixels than cells": {"diameter_mm": 130, "spacing_mm": (1, 3, 3), "unit": "grey"},
}


def preprocess_scan(backend, scan_name):
    options = SCAN_OPTIONS[scan_name]
    length_mm = SLICE_COUNT * options["spacing_mm"][0]
    truth = simulate_log(3, length_mm=length_mm, defect_rate=3, **options)
    density_transform = (1.0, 1000.0) if truth.unit == "HU" else None
    model_format = backend.model.format_version
    scan = ScanParameters(truth.values.shape[1:], truth.spacing_mm, density_transform, model_format)
    slab = Slab(prepare_slices(truth.values, 0), 0, 0, SLICE_COUNT)
    foreground = analyze_foreground(backend, scan, slab)
    context_or_gates = compute_context_or_gates(backend, scan, slab, foreground)
    return slab.slices, foreground.slice_parameters, context_or_gates


@pytest.mark.parametrize("scan_name", SCAN_OPTIONS)
def test_compute_grids_matches_reference(scan_name):
    backend = CpuInferenceBackend(create_random_model(CONTEXT_LAYERS, [12]))
    slices, slice_parameters, grids = preprocess_scan(backend, scan_name)
    for anchor in set(slice_parameters["anchor"]):
        expected = reference.compute_grid(slices[anchor], slice_parameters[anchor])
        np.testing.assert_array_equal(grids.cells[grids.grid_indices[anchor]], expected)


@pytest.mark.parametrize("scan_name", SCAN_OPTIONS)
@pytest.mark.parametrize(
    ("context_layers", "hidden_widths", "model_format"),
    [([], [12], 1), (CONTEXT_LAYERS, [24, 6], 1), (CONTEXT_LAYERS, [18], 2)],
    ids=["window net only", "format 1", "format 2"],
)
def test_classify_slice_matches_reference(scan_name, context_layers, hidden_widths, model_format):
    model = create_random_model(context_layers, hidden_widths, model_format)
    backend = CpuInferenceBackend(model)
    slices, slice_parameters, context_or_gates = preprocess_scan(backend, scan_name)
    slice_parameters["foreign_threshold"] = 2**15 - 1
    grids = context_or_gates if context_layers else None
    if grids:  # slices with the same anchor must have the same orientation
        grids.orientations[:] = np.array([13, 6, 3, 8, 9, 4, 2])[slice_parameters["anchor"]]
    else:
        context_or_gates = np.full((SLICE_COUNT, GRID_CELLS, GRID_CELLS), UNDECIDED, np.uint8)
    indices = np.array([0, 1, 2, 6])
    classifier = ChunkClassifier(backend, slices, slice_parameters, indices)
    for index in indices:
        expected = reference.classify_slice(model, slices, slice_parameters, grids, index)
        packed_labels = classifier.classify_slice(index, context_or_gates)
        actual = packed_labels[: expected.shape[0], : expected.shape[1]] & LABEL_MASK
        assert len(np.unique(expected)) >= 3 and Label.FOREIGN not in expected
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    "target",
    [
        {"NUMBA_CPU_NAME": "generic"},  # the portable code path, which ARM uses too
        pytest.param(
            {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2"},
            marks=pytest.mark.skipif(not HAS_AVX2, reason="requires a processor with AVX2"),
        ),
    ],
    ids=["generic", "avx2"],
)
def test_kernels_for_other_instruction_sets_match_reference(target, tmp_path):
    environment = os.environ | target | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "truncated"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0 and "4 passed" in process.stdout, process.stdout + process.stderr
