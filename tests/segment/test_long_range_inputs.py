"""The frames and inputs of model format 2, and the reuse of results between slabs."""

from unittest.mock import patch

import numpy as np
import pytest

import ctlog
from ctlog.inference import reference
from ctlog.inference.cpu import backend as cpu_backend
from ctlog.model import ONE
from ctlog.segment.pipeline import analyze_foreground, compute_context_grids
from ctlog.segment.slabs import Slab, prepare_slices
from ctlog.segment.slice_parameters import ScanParameters
from tests.helpers.disc_phantoms import make_disc, to_noisy_hu
from tests.helpers.random_models import create_long_range_model

BACKEND = cpu_backend.CpuPreprocessingBackend()


def make_small_log(slice_count):
    return make_disc(45, 120, (60, 60), slice_count=slice_count)


def analyze_density(density, model_format=2):
    slab = Slab(prepare_slices(to_noisy_hu(density), 0), 0, 0, len(density))
    scan = ScanParameters(density.shape[1:], (10, 2, 2), (1, 1000), model_format)
    return slab, analyze_foreground(BACKEND, scan, slab).slice_parameters


@pytest.mark.parametrize(
    ("index", "expected_samples", "expected_span_mm"),
    [
        (20, [5, 8, 10, 13, 16, 19, 21, 24, 27, 30, 32, 35], 300),
        (2, [2, 3, 5, 6, 7, 9, 10, 12, 13, 14, 16, 17], 150),
        (41, [41] * 12, 0),
    ],
)
def test_long_range_samples_stop_at_log_ends(index, expected_samples, expected_span_mm):
    density = make_small_log(42)
    density[[0, 1, 40]] = 0
    parameters = analyze_density(density)[1][index]
    assert parameters["long_range_samples"].tolist() == expected_samples
    assert parameters["long_range_span"] == expected_span_mm * ONE // 300


def test_build_context_inputs_median_excludes_short_knot():
    density = make_small_log(31)
    density[13:17, 50:70, 70:90] = 960
    slab, slice_parameters = analyze_density(density)
    grids = compute_context_grids(BACKEND, slab, slice_parameters)
    inputs = reference.build_context_inputs(grids, slice_parameters[16]) / ONE
    knot_cell = inputs[:, 48, 67]
    assert knot_cell[0] == pytest.approx(1.2, abs=0.03)
    assert knot_cell[10:15] == pytest.approx([1, 1, 1, 290 / 300, 0.1], abs=0.03)
    assert inputs[15, 0, 0] == pytest.approx(95 / 96 * 2**0.5, abs=1 / ONE)


def test_frame_of_format_2_grows_less_at_branch_stub():
    density = make_disc(90, 260, (130, 130), slice_count=15)
    density[7] = np.maximum(density[7], make_disc(50, 260, (130, 182))[0])
    widths = [analyze_density(density, model_format)[1]["width"] for model_format in (1, 2)]
    assert widths[0][0] == widths[1][0]
    assert widths[1][0] <= widths[1][7] < widths[0][7]


def test_stream_computes_each_outline_and_grid_once():
    values, segmenter = (
        to_noisy_hu(make_small_log(70)),
        ctlog.Segmenter(create_long_range_model(), "cpu"),
    )
    with (
        patch.object(cpu_backend, "pool_frame", wraps=cpu_backend.pool_frame) as pool_frame,
        patch.object(
            cpu_backend, "compute_thumbnail", wraps=cpu_backend.compute_thumbnail
        ) as sample,
    ):
        assert len(list(segmenter.stream(values, (10, 2, 2)))) == 70
    assert len(pool_frame.call_args_list) == len(sample.call_args_list) == 70
