"""PyTorch's float32 nets against the fixed-point reference implementation."""

from pathlib import Path

import numpy as np
import pytest
import torch

from ctlog import Scan, read_scan
from ctlog.inference import reference
from ctlog.inference.cpu.backend import CpuPreprocessingBackend
from ctlog.model import CONTEXT_CHANNELS, GATE_LOGIT, GATED_LABELS, GRID_CELLS, ONE, Model
from ctlog.segment.pipeline import Slab, analyze_foreground, compute_context_grids
from ctlog.segment.slabs import prepare_slices
from ctlog.segmenter import get_scan_parameters
from ctlog.simulate import simulate_log
from ctlog.training.network import Network, initialise_model

STORED_SCAN = Path(__file__).parents[1] / "stored" / "result-1" / "scan.nrrd"


def to_tensor(fixed_point):
    return torch.tensor(fixed_point / ONE).float()


def classify_in_float32(network, slab, slice_parameters, grids, index):
    """Return the labels of a slice's box, and the margin by which each was chosen."""
    frame = slice_parameters[index]
    rows, columns = np.mgrid[slice(*frame["box"][:2]), slice(*frame["box"][2:])].reshape(2, -1)
    windows = reference.build_window_inputs(slab.slices, slice_parameters, index, rows, columns)
    coordinates = reference.compute_normalised_coordinates(frame, rows, columns)
    context = None
    if grids:
        inputs = to_tensor(reference.build_context_inputs(grids, frame))
        context = network.compute_context(inputs.permute(1, 2, 0)[None])
    logits = network.compute_logits(
        to_tensor(windows.T)[None],
        torch.tensor(coordinates.T[None]).float(),
        context[:, :CONTEXT_CHANNELS] if grids else None,
    )[0].numpy()
    labels, margins = logits.argmax(axis=1), np.diff(np.sort(logits)[:, -2:])[:, 0]
    if not grids:
        return labels, margins
    cells = (coordinates * GRID_CELLS).astype(int)
    gates = context[0, CONTEXT_CHANNELS:-1].numpy()[:, *cells] - GATE_LOGIT
    return np.select(list(gates > 0), GATED_LABELS, labels), np.minimum(
        margins, abs(gates).min(axis=0)
    )


MORE_NEAR_TIES = pytest.mark.xfail(reason="faint defects put more than 0.01% of voxels at a tie")


@pytest.mark.parametrize("name", [pytest.param("default", marks=MORE_NEAR_TIES), "paper"])
def test_network_shipped_model_matches_fixed_point_except_near_ties(name):
    # A stored scan, since the number of near ties depends on the log.
    assert find_mismatches(Model.load(name), read_scan(STORED_SCAN)).mean() < 1e-4


@pytest.mark.parametrize("name", ["default", "paper"])
def test_network_faint_knots_differ_only_at_near_ties(name):
    log = simulate_log(2, species="oak", diameter_mm=250, length_mm=40, defect_rate=3)
    assert find_mismatches(Model.load(name), Scan(log.values, log.spacing_mm, "HU")).size > 1e5


def find_mismatches(model, scan):
    """Return which voxels differ between the two precisions, which must be near ties."""
    slab, backend = (
        Slab(prepare_slices(scan.values, 0), 0, 0, scan.shape[0]),
        CpuPreprocessingBackend(),
    )
    parameters = get_scan_parameters(scan, 0, model.format_version)
    slice_parameters = analyze_foreground(backend, parameters, slab).slice_parameters
    grids = compute_context_grids(backend, slab, slice_parameters) if model.context_layers else None
    if grids:
        grids.orientations[:] = 0
    network, mismatches = Network(model).eval().requires_grad_(False), []
    for index in np.flatnonzero(slice_parameters["present"]):
        expected, margins = classify_in_float32(network, slab, slice_parameters, grids, index)
        actual = reference.classify_slice(model, slab.slices, slice_parameters, grids, index)
        mismatches.append(actual.ravel() != expected)
        assert (margins[mismatches[-1]] < 0.1).all()
    return np.concatenate(mismatches)


def test_to_model_after_loading_returns_same_weights():
    model = Model.load("default")
    for actual, expected in zip(Network(model).to_model("", "").layers, model.layers, strict=True):
        np.testing.assert_allclose(actual.weight, expected.weight, atol=1e-4)
        np.testing.assert_allclose(actual.bias, expected.bias, atol=1e-3)


@pytest.mark.parametrize("channel_step", [1, 8])
@torch.no_grad()
def test_to_model_with_batch_norm_and_padding_keeps_outputs(channel_step, monkeypatch):
    torch.manual_seed(0)
    model, grids = initialise_model("default", 0), torch.rand(2, GRID_CELLS, GRID_CELLS, 16)
    with monkeypatch.context() as patch:
        patch.setattr(Network, "_count_padding", lambda self, count: -count % channel_step)
        network = Network(model, use_batch_norm=True)
        for norm in network.norms.values():
            norm.momentum = 1.0
            norm.bias.normal_()
        expected = network.compute_context(grids)
    actual = Network(network.to_model("", "")).compute_context(grids)
    assert (actual - expected).abs().mean() < 0.01 * expected.std()
