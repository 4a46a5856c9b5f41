"""Assemble the context net's input planes from the grids of a slice and its neighbours."""

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_inline_ir, jit_kernel
from ctlog.compute.simd import (
    LANES,
    gather_rows,
    load,
    maximum,
    minimum,
    sort_rows,
    split_rows,
    store,
    zeros,
)
from ctlog.inference.cpu.gemm import Int32Array
from ctlog.inference.cpu.preprocessing import GRID_PLANES, MEAN_PLANE, MIN_PLANE, WEIGHT_BITS
from ctlog.inference.slice_parameters import LONG_RANGE_SAMPLES, MAX_NEIGHBOURS
from ctlog.model import GRID_CELLS, ONE

_ROW_VECTORS = GRID_CELLS // LANES
_CELL_COUNT = GRID_CELLS**2

# Each cell's distance from the centre of the frame, which is ONE at the middle of an edge.
_CELL_CENTRES = (2 * np.arange(GRID_CELLS) + 1 - GRID_CELLS) / GRID_CELLS
CELL_RADII = (ONE * np.hypot(_CELL_CENTRES[:, None], _CELL_CENTRES)).astype(np.int16)


@jit_kernel
def _get_mean_offsets(
    grid_indices: NDArray[np.int64], slice_indices: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Return the flat offset of the mean plane in the grid of each of `slice_indices`."""
    offsets = np.empty(len(slice_indices), np.int64)
    for i, slice_index in enumerate(slice_indices):
        offsets[i] = (grid_indices[slice_index] * GRID_PLANES + MEAN_PLANE) * _CELL_COUNT
    return offsets


@jit_inline_ir
def _write_long_range_inputs(
    grids: NDArray[np.int16],
    grid_indices: NDArray[np.int64],
    parameters: np.void,
    workspace: Int32Array,
    start: int,
    plane_size: int,
) -> None:
    """Write inputs 10 to 15."""
    sample_offsets = _get_mean_offsets(grid_indices, parameters["long_range_samples"].ravel())
    neighbour_offsets = _get_mean_offsets(grid_indices, parameters["neighbours"].ravel())
    span = parameters["long_range_span"]
    for row in range(GRID_CELLS):
        for column in range(0, GRID_CELLS, LANES):
            source, target = row * GRID_CELLS + column, start + row * (GRID_CELLS + 1) + column
            samples = gather_rows(grids, source, sample_offsets, LONG_RANGE_SAMPLES)
            ordered = split_rows(sort_rows(samples))
            median = ordered[5] + ordered[6] >> 1
            store(workspace, target + 5 * plane_size, 0, median & 0xFFFF | ordered[2] << 16)
            store(workspace, target + 6 * plane_size, 0, ordered[9] & 0xFFFF | span << 16)
            before = load(grids, neighbour_offsets[0] + source, 0, 1, 1)
            after = load(grids, neighbour_offsets[MAX_NEIGHBOURS] + source, 0, 1, 1)
            gradient = maximum(before - after, after - before) >> 1
            radii = load(CELL_RADII, source, 0, 1, 1)
            store(workspace, target + 7 * plane_size, 0, gradient | radii << 16)


@jit_kernel
def build_context_inputs(
    grids: NDArray[np.int16],
    grid_indices: NDArray[np.int64],
    parameters: np.void,
    workspace: Int32Array,
    start: int,
    plane_size: int,
) -> None:
    """Write the planes of `reference.build_context_inputs` to `workspace`, packed in pairs."""
    if parameters["model_format"] >= 2:
        _write_long_range_inputs(grids, grid_indices, parameters, workspace, start, plane_size)
    anchor = grid_indices[parameters["anchor"]] * GRID_PLANES * _CELL_COUNT
    mean_offsets = _get_mean_offsets(grid_indices, parameters["neighbours"].ravel())
    neighbour_count = parameters["neighbour_count"]
    weight, features = (1 << WEIGHT_BITS) // neighbour_count, parameters["global_features"]
    global_pair = zeros(1, _ROW_VECTORS) + (features[0] & 0xFFFF | features[1] << 16)
    for row in range(GRID_CELLS):
        source, target = row * GRID_CELLS, start + row * (GRID_CELLS + 1)
        for pair in range(2):
            left = load(grids, anchor + 2 * pair * _CELL_COUNT + source, 0, 1, _ROW_VECTORS)
            right = load(grids, anchor + (2 * pair + 1) * _CELL_COUNT + source, 0, 1, _ROW_VECTORS)
            store(workspace, target + pair * plane_size, 0, left & 0xFFFF | right << 16)
        before = load(grids, mean_offsets[0] + source, 0, 1, _ROW_VECTORS)
        after = load(grids, mean_offsets[MAX_NEIGHBOURS] + source, 0, 1, _ROW_VECTORS)
        minima = load(grids, anchor + MIN_PLANE * _CELL_COUNT + source, 0, 1, _ROW_VECTORS)
        store(workspace, target + 2 * plane_size, 0, minima & 0xFFFF | before + after >> 1 << 16)
        for i in range(1, neighbour_count):
            before = before + load(grids, mean_offsets[i] + source, 0, 1, _ROW_VECTORS)
            after = after + load(
                grids, mean_offsets[MAX_NEIGHBOURS + i] + source, 0, 1, _ROW_VECTORS
            )
        before, after = before * weight >> WEIGHT_BITS, after * weight >> WEIGHT_BITS
        lower = minimum(before, after)
        store(workspace, target + 3 * plane_size, 0, lower & 0xFFFF | before + after - lower << 16)
        store(workspace, target + 4 * plane_size, 0, global_pair)
