"""Connected-component labelling of runs, by union-find."""

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_kernel
from ctlog.compute.union_find import label_sets, union_sets


def label_connected_runs(runs: NDArray[np.void]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Label the connected runs of each class.

    Returns
    -------
    patch_ids : ndarray
        Each run's 8-connected component within its slice.
    component_ids : ndarray
        Each run's 26-connected component in 3D.
    """
    parents = np.arange(len(runs), dtype=np.int32)
    _union_adjacent_rows(runs, parents, 0, -1)
    patch_ids = label_sets(parents)
    for row_offset in (0, -1, 1):
        _union_adjacent_rows(runs, parents, -1, row_offset)
    return patch_ids, label_sets(parents)


@jit_kernel
def find_containing_runs(runs: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """Return the index of the run that contains each (slice, row, column), or -1."""
    run_indices = np.empty(len(voxels), np.int64)
    for index in range(len(voxels)):
        key = _make_sort_key(voxels[index, 0], voxels[index, 1], voxels[index, 2])
        low, high = 0, len(runs)
        while low < high:
            middle = (low + high) // 2
            if _make_sort_key(runs[middle].slice, runs[middle].row, runs[middle].stop) <= key:
                low = middle + 1
            else:
                high = middle
        is_contained = (
            low < len(runs)
            and _make_sort_key(runs[low].slice, runs[low].row, runs[low].start) <= key
        )
        run_indices[index] = low if is_contained else -1
    return run_indices


@jit_kernel
def _union_adjacent_rows(
    runs: np.ndarray, parents: np.ndarray, slice_offset: int, row_offset: int
) -> None:
    """Merge each run with the adjacent runs of its class in one preceding row."""
    first = 0
    for index in range(len(runs)):
        run = runs[index]
        row_key = _make_sort_key(run.slice + slice_offset, run.row + row_offset, 0)
        min_key, max_key = row_key + run.start, row_key + run.stop
        while _make_sort_key(runs[first].slice, runs[first].row, runs[first].stop) < min_key:
            first += 1
        other = first
        while _make_sort_key(runs[other].slice, runs[other].row, runs[other].start) <= max_key:
            if runs[other].label == run.label:
                union_sets(parents, index, other)
            other += 1


@jit_kernel
def _make_sort_key(slice_index: int, row: int, column: int) -> int:
    """Return a key that increases in storage order. `row` may be one past either border."""
    return (slice_index << 32) + (row << 16) + column
