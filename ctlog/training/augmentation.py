"""Random flips, rotations and intensity changes of a batch, on the training device."""

from typing import NamedTuple

import torch
from torch import Tensor

from ctlog.inference.orientation import FLIP_COLUMNS, FLIP_ROWS, FLIP_SLICES, TRANSPOSE
from ctlog.model import GRID_CELLS, WINDOW_INPUTS
from ctlog.training.input_layout import (
    DENSITY_INPUT,
    LEVEL_INPUTS,
    NEIGHBOUR_DIFFERENCE_INPUT,
    QUADRANT_COUNT,
    SPAN_INPUT,
    WINDOW_VOXELS,
    create_input_mask,
)

_ORIENTATION_COUNT = 2 * FLIP_SLICES


class Batch(NamedTuple):
    """The arrays of `Examples`, for a batch of slices."""

    grids: Tensor
    class_fractions: Tensor
    pith_cells: Tensor
    windows: Tensor
    coordinates: Tensor
    labels: Tensor
    sampling_odds: Tensor


class RandomOrientation:
    """Flips, transposes and reverses each slice of a batch independently."""

    def __init__(self, device: torch.device) -> None:
        self._cell_indices = _compute_source_indices(1, GRID_CELLS, GRID_CELLS**2).to(device)
        self._quadrant_indices = _compute_source_indices(1, 2, QUADRANT_COUNT).to(device)
        self._window_indices = _compute_source_indices(3, 3, WINDOW_INPUTS).to(device)

    def apply(self, batch: Batch) -> Batch:
        orientations = torch.randint(_ORIENTATION_COUNT, (len(batch.grids),))
        cells = torch.arange(len(orientations))[:, None], self._cell_indices[orientations]
        grids = batch.grids[cells]
        quadrants = grids[..., :QUADRANT_COUNT]
        quadrants.copy_(_permute_inputs(quadrants, self._quadrant_indices[orientations]))
        return batch._replace(
            grids=grids,
            class_fractions=batch.class_fractions[cells],
            pith_cells=_orient_points(batch.pith_cells[:, None], orientations, GRID_CELLS)[:, 0],
            windows=_permute_inputs(batch.windows, self._window_indices[orientations]),
            coordinates=_orient_points(batch.coordinates, orientations, 1),
        )


def perturb_inputs(grids: Tensor, windows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the inputs as other scanners, slice steps and settings might have produced them."""
    shape, input_count = (len(grids), 1, 1), grids.shape[2]
    is_level = create_input_mask(input_count, LEVEL_INPUTS)
    is_neighbour_level = create_input_mask(input_count, LEVEL_INPUTS[QUADRANT_COUNT + 1 :])
    needs_neighbours = create_input_mask(input_count, (SPAN_INPUT, NEIGHBOUR_DIFFERENCE_INPUT))
    is_single = torch.rand(shape) < 0.12
    cell_means = grids[..., :QUADRANT_COUNT].mean(dim=2, keepdim=True)
    grids = torch.where(is_single & is_neighbour_level, cell_means, grids)
    # At a smaller slice step, the window's outer slices are more like its middle one.
    step_scale = torch.where(torch.rand(shape) < 0.2, torch.rand(shape), 1) * ~is_single
    voxels = windows[..., :WINDOW_VOXELS]
    voxels.copy_(torch.lerp(windows[..., 9:18].tile(3), voxels, step_scale))

    # The histogram peak that normalises a slice varies, and a grey scale is not quite linear.
    gain, curvature = (0.06 * torch.randn(shape)).exp(), 0.08 * torch.randn(shape)
    has_density = torch.rand(shape) > 0.15
    density_scale = has_density * (1 + 0.06 * torch.randn(shape)) / gain
    other_scale = torch.where(create_input_mask(input_count, (DENSITY_INPUT,)), density_scale, 1)
    other_scale = other_scale * ~(is_single & needs_neighbours)
    is_voxel = torch.arange(WINDOW_INPUTS) < WINDOW_VOXELS
    for inputs, mask, scale in ((grids, is_level, other_scale), (windows, is_voxel, 1.0)):
        linear = torch.where(mask, gain * (1 - curvature), scale)
        inputs *= torch.addcmul(linear, gain * curvature * mask, inputs.clamp(0, 2))
    return grids, windows


def _compute_source_indices(depth: int, side: int, length: int) -> Tensor:
    """Return (orientations, length) indices that reorient a block, and keep the values after it."""
    indices = torch.arange(length).repeat(_ORIENTATION_COUNT, 1)
    for orientation, row in enumerate(indices):
        block = row[: depth * side**2].view(depth, side, side)
        flipped = block.flip(
            [
                axis
                for axis, bit in enumerate((FLIP_SLICES, FLIP_ROWS, FLIP_COLUMNS))
                if orientation & bit
            ]
        )
        block[:] = flipped.transpose(1, 2) if orientation & TRANSPOSE else flipped
    return indices


def _permute_inputs(values: Tensor, source_indices: Tensor) -> Tensor:
    return values.gather(2, source_indices[:, None].expand_as(values))


def _orient_points(points: Tensor, orientations: Tensor, side: int) -> Tensor:
    """Reorient (slices, points, 2) rows and columns within a square."""
    orientations = orientations[:, None, None]
    flip_bits = torch.where(torch.arange(2) == 0, FLIP_ROWS, FLIP_COLUMNS)
    points = torch.where(orientations & flip_bits > 0, side - points, points)
    return torch.where(orientations & TRANSPOSE > 0, points.flip(2), points)
