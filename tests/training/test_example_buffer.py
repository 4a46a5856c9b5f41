"""Example extraction, and the batches that are sampled from the examples."""

from dataclasses import replace

import numpy as np
import torch

from ctlog import Label, Scan
from ctlog.labels import UNKNOWN_LABEL
from ctlog.model import CLASS_COUNT, GRID_CELLS
from ctlog.segment.pipeline import Slab
from ctlog.segment.slabs import prepare_slices
from ctlog.segmenter import get_scan_parameters
from ctlog.simulate import simulate_log
from ctlog.training.example_buffer import ExampleBuffer
from ctlog.training.example_extraction import extract_examples


def test_sample_batch_any_orientation_keeps_arrays_aligned(examples):
    torch.manual_seed(0)
    batch = ExampleBuffer.from_examples(examples).sample_batch(120)
    y, x = (batch.coordinates * 2 * GRID_CELLS).long().unbind(-1)
    slices = torch.arange(120)[:, None]
    is_present = (
        batch.class_fractions[slices, y // 2 * GRID_CELLS + x // 2, batch.labels].bool().float()
    )
    assert is_present.mean(dim=1).min() > 0.95 and is_present.mean() > 0.99
    quadrants = batch.grids[slices, y // 2, x // 2, :4]
    own_quadrant = quadrants.gather(2, (y % 2 * 2 + x % 2)[..., None])[..., 0]
    mean_errors = (quadrants - batch.windows[..., 13:14]).abs().mean(dim=(0, 1))
    assert (own_quadrant - batch.windows[..., 13]).abs().mean() < 0.8 * mean_errors.min()
    # A window has the same gradient as its cell, along the rows and along the columns.
    window = batch.windows[..., 9:18].unflatten(-1, (3, 3))
    for axis in (2, 3):
        gradients = (
            (block.select(axis, -1) - block.select(axis, 0)).sum(dim=2)
            for block in (window, quadrants.unflatten(-1, (2, 2)))
        )
        assert torch.cosine_similarity(*gradients).min() > 0.1  # 0 or less if misaligned


def test_add_full_buffer_drops_oldest_examples(examples):
    buffer, first = (
        ExampleBuffer(2),
        type(examples)(*(array[:1] for array in examples.get_arrays())),
    )
    for label in range(3):
        buffer.add(replace(first, labels=np.full_like(first.labels, label)))
    torch.manual_seed(0)
    assert buffer.sample_batch(30).labels.unique().tolist() == [1, 2]


def test_extract_examples_sparse_labels_samples_only_known_voxels():
    log = simulate_log(0, diameter_mm=200, length_mm=10, spacing_mm=(10, 2, 2))
    parameters = get_scan_parameters(Scan(log.values, log.spacing_mm, "HU"), 0, 2)
    slab, rng = Slab(prepare_slices(log.values, 0), 0, 0, 1), np.random.default_rng(0)
    labels = np.full_like(log.labels[0], UNKNOWN_LABEL)
    assert extract_examples(parameters, slab, {0: (labels, log.pith_mm[0])}, rng) is None
    row, column = (log.pith_mm[0] // 2).astype(int)
    labels[row, column : column + 9] = Label.KNOT
    examples = extract_examples(parameters, slab, {0: (labels, log.pith_mm[0])}, rng)
    assert (examples.labels == Label.KNOT).all()
    assert len(np.unique(examples.coordinates[0], axis=0)) == 9
    assert not examples.class_fractions[..., Label.CLEAR].any()
    assert (examples.class_fractions[..., CLASS_COUNT] == 255).mean() > 0.6
