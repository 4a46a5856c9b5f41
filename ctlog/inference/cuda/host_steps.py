"""The CPU kernels that the CUDA backend calls, batched over a chunk of slices.

Each processes few values per slice, so one Python call per slice would dominate the run time.
"""

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_kernel
from ctlog.inference.cpu.gemm import Int32Array
from ctlog.inference.cpu.pith import estimate_pith_from_heatmap, refine_pith_from_rings
from ctlog.inference.cpu.postprocessing import resolve_patch_labels
from ctlog.inference.cpu.window_net import map_pixels_to_cells
from ctlog.inference.orientation import compute_moments
from ctlog.inference.protocols import Indices
from ctlog.inference.slice_parameters import SliceParameters


@jit_kernel
def compute_all_moments(means: NDArray[np.int16], moments: NDArray[np.float64]) -> None:
    """Apply `compute_moments` to each grid."""
    for index in range(len(means)):
        compute_moments(means[index], moments[index])


@jit_kernel
def build_cell_tables(slice_parameters: SliceParameters, height: int, tables: Int32Array) -> None:
    """Write `map_pixels_to_cells` for each slice's rows, and from `height` on for its columns."""
    for index in range(len(slice_parameters)):
        parameters = slice_parameters[index]
        top, bottom, left, right = parameters["box"]
        rows = map_pixels_to_cells(top, bottom - top, parameters["top"], parameters["height"])
        columns = map_pixels_to_cells(left, right - left, parameters["left"], parameters["width"])
        for field in range(len(rows)):
            for row in range(bottom - top):
                tables[index, field, row] = rows[field, row]
            for column in range(right - left):
                tables[index, field, height + column] = columns[field, column]


@jit_kernel
def estimate_piths(
    heatmaps: Int32Array, slice_parameters: SliceParameters, piths_px: NDArray[np.float64]
) -> None:
    """Apply `estimate_pith_from_heatmap` to each slice."""
    for i in range(len(slice_parameters)):
        row, column = estimate_pith_from_heatmap(heatmaps[i], 0, slice_parameters[i])
        piths_px[i, 0], piths_px[i, 1] = row, column


@jit_kernel
def refine_piths(
    crops: NDArray[np.int16],
    boxes: Indices,
    row_mm: float,
    column_mm: float,
    piths_px: NDArray[np.float64],
) -> None:
    """Apply `refine_pith_from_rings` to each slice, in place."""
    for i in range(len(crops)):
        piths_px[i, 0], piths_px[i, 1] = refine_pith_from_rings(
            crops[i], boxes[i], piths_px[i, 0], piths_px[i, 1], row_mm, column_mm
        )


@jit_kernel
def resolve_all_patch_labels(
    patches: NDArray[np.void],
    starts: Indices,
    boxes: Indices,
    thresholds: np.void,
    row_mm: float,
    column_mm: float,
) -> list[NDArray[np.float32]]:
    """Apply `resolve_patch_labels` to each slice, whose patches begin at `starts`."""
    return [
        resolve_patch_labels(
            patches[starts[i] : starts[i + 1]], boxes[i], thresholds, row_mm, column_mm
        )
        for i in range(len(boxes))
    ]
