"""Runs in polar coordinates about the pith, in which knots and splits are narrow and straight."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_kernel
from ctlog.compute.union_find import label_sets, union_sets
from ctlog.geometry import Triple
from ctlog.measure.run_length import MAX_SECTION_SIDE_PX
from ctlog.spatial.polar import compute_angle

SECTOR_COUNT = 180  # of 2° each

# A run, or a part of one. Offsets are from the pith to the segment's midpoint.
SEGMENT_DTYPE = np.dtype(
    [
        ("run_index", "i4"),
        ("slice", "i4"),
        ("dy_mm", "f4"),
        ("dx_mm", "f4"),
        ("radius_mm", "f4"),
        ("row", "i2"),
        ("start", "i2"),  # first column
        ("voxel_count", "i2"),
        ("sector", "u1"),
        ("sector_half_width", "i1"),  # additional sectors that it covers on each side
    ],
    align=True,
)
MAX_SEGMENT_LENGTH_MM = 5.0  # radius and azimuth are nearly constant over this length

_CELL_RADIAL_SIZE_MM = 10.0
_CELL_AXIAL_SIZE_MM = 2.0

VoxelIndices = tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]


class SegmentGroups(NamedTuple):
    """Segments sorted by defect. Group n is `segments[starts[n]:starts[n + 1]]`, in slice order."""

    segments: NDArray[np.void]
    starts: NDArray[np.int64]

    def get_group_ids(self) -> NDArray[np.intp]:
        """Return the group index of each segment."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


def split_runs_to_polar_segments(
    runs: NDArray[np.void],
    run_indices: NDArray[np.intp],
    pith_mm: NDArray[np.float64],
    spacing_mm: Triple,
    max_length_mm: float,
) -> NDArray[np.void]:
    """Split `runs[run_indices]` into `SEGMENT_DTYPE` records of at most `max_length_mm`."""
    max_length_px = int(np.clip(max_length_mm / spacing_mm[2], 1, MAX_SECTION_SIDE_PX))
    return _split_runs(runs, run_indices, pith_mm, spacing_mm, max_length_px)


def label_connected_segments(
    segments: NDArray[np.void], spacing_mm: Triple, min_radius_mm: float = 0.0
) -> NDArray[np.int32]:
    """Label the sets of segments in adjacent polar cells of 2° by 10 mm of radius.

    These cells bridge the gaps in a hairline split, and between the sections of a steep knot in
    thick slices, but separate defects at neighbouring azimuths. Each segment within
    `min_radius_mm` of the pith gets a label of its own.
    """
    ring_count = int(segments["radius_mm"].max(initial=0) / _CELL_RADIAL_SIZE_MM) + 1
    cell_layers = np.full((2, ring_count + 2, SECTOR_COUNT), -2, np.int32)
    parents = np.arange(len(segments), dtype=np.int32)
    slices_per_layer = max(round(_CELL_AXIAL_SIZE_MM / spacing_mm[0]), 1)
    _union_adjacent_cells(
        segments, slices_per_layer, min_radius_mm, cell_layers, np.empty_like(cell_layers), parents
    )
    return label_sets(parents)


def group_segments(segments: NDArray[np.void], group_ids: NDArray[np.int32]) -> SegmentGroups:
    """Sort `segments` stably by `group_ids`. Unused ids produce no group."""
    sizes = np.bincount(group_ids)
    starts = np.cumsum(sizes) - sizes
    sorted_segments = np.empty(len(segments), SEGMENT_DTYPE)
    _scatter_segments(segments, group_ids, starts.copy(), sorted_segments)
    return SegmentGroups(sorted_segments, np.append(starts[sizes > 0], len(segments)))


def expand_to_voxels(segments: NDArray[np.void]) -> VoxelIndices:
    """Return the slice, row and column index of every voxel of `segments`."""
    counts = segments["voxel_count"].astype(np.intp)
    first_columns = segments["start"] - (np.cumsum(counts) - counts)
    slices, rows = (np.repeat(segments[name].astype(np.intp), counts) for name in ("slice", "row"))
    return slices, rows, np.repeat(first_columns, counts) + np.arange(len(slices))


@jit_kernel
def wrap_sector(sector: int) -> int:
    """Return `sector` modulo `SECTOR_COUNT`. It must be at most one revolution out of range."""
    return sector + SECTOR_COUNT * ((sector < 0) - (sector >= SECTOR_COUNT))


@jit_kernel
def _split_runs(
    runs: np.ndarray,
    run_indices: np.ndarray,
    pith_mm: np.ndarray,
    spacing_mm: Triple,
    max_length_px: int,
) -> np.ndarray:
    _, row_mm, column_mm = spacing_mm
    sectors_per_rad = SECTOR_COUNT / math.tau
    segment_count = 0
    for index in run_indices:
        segment_count += int((runs[index].stop - runs[index].start - 0.5) / max_length_px) + 1
    segments = np.empty(segment_count, SEGMENT_DTYPE)
    segment_count = 0
    for index in run_indices:
        run = runs[index]
        dy_mm = run.row * row_mm - pith_mm[run.slice, 0]
        start, stop = run.start, run.stop
        while start < stop:
            length_px = min(max_length_px, stop - start)
            dx_mm = (start + (length_px - 1) / 2) * column_mm - pith_mm[run.slice, 1]
            radius_mm2 = dy_mm**2 + dx_mm**2 + 1e-6
            half_angle = (length_px * column_mm * abs(dy_mm) + row_mm * abs(dx_mm)) / 2 / radius_mm2
            segment = segments[segment_count]
            segment.run_index, segment.slice, segment.voxel_count = index, run.slice, length_px
            segment.row, segment.start = run.row, start
            segment.dy_mm, segment.dx_mm, segment.radius_mm = dy_mm, dx_mm, math.sqrt(radius_mm2)
            segment.sector = min(compute_angle(dy_mm, dx_mm) * sectors_per_rad, SECTOR_COUNT - 1.0)
            segment.sector_half_width = min(
                half_angle * sectors_per_rad + 0.5, SECTOR_COUNT / 2 - 1
            )
            segment_count += 1
            start += length_px
    return segments


@jit_kernel
def _union_adjacent_cells(
    segments: np.ndarray,
    slices_per_layer: int,
    min_radius_mm: float,
    cell_layers: np.ndarray,
    cell_segments: np.ndarray,
    parents: np.ndarray,
) -> None:
    """Merge segments through a double buffer of cells.

    `cell_layers` stores the layer that last wrote each cell, so the buffers need no clearing.
    """
    layer = next_layer_slice = 0
    for index in range(len(segments)):
        segment = segments[index]
        if segment.radius_mm < min_radius_mm:
            continue
        if segment.slice >= next_layer_slice:
            layer = segment.slice // slices_per_layer
            next_layer_slice = (layer + 1) * slices_per_layer
        ring = int(segment.radius_mm * (1 / _CELL_RADIAL_SIZE_MM)) + 1
        half_width = segment.sector_half_width
        for unwrapped in range(segment.sector - half_width, segment.sector + half_width + 1):
            sector = wrap_sector(unwrapped)
            if cell_layers[layer & 1, ring, sector] == layer:  # already merged with its neighbours
                union_sets(parents, index, np.int64(cell_segments[layer & 1, ring, sector]))
                continue
            for adjacent_layer in range(layer - 1, layer + 1):
                for adjacent_ring in range(ring - 1, ring + 2):
                    for adjacent_sector in range(sector - 1, sector + 2):
                        cell = adjacent_layer & 1, adjacent_ring, wrap_sector(adjacent_sector)
                        if cell_layers[cell] == adjacent_layer:
                            union_sets(parents, index, np.int64(cell_segments[cell]))
            cell_layers[layer & 1, ring, sector] = layer
            cell_segments[layer & 1, ring, sector] = index


@jit_kernel
def _scatter_segments(
    segments: np.ndarray, group_ids: np.ndarray, write_indices: np.ndarray, output: np.ndarray
) -> None:
    for index in range(len(segments)):
        output[write_indices[group_ids[index]]] = segments[index]
        write_indices[group_ids[index]] += 1
