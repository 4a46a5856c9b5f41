"""Disjoint sets, for connected components."""

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_kernel, jit_no_alloc


@jit_no_alloc
def union_sets(parents: NDArray[np.integer], first: int, second: int) -> None:
    """Merge the sets of two elements. A root is its set's lowest index, so `parents[i] <= i`."""
    while parents[first] != parents[second]:  # Rem's algorithm, with splicing
        if parents[first] < parents[second]:
            first, second = second, first
        parent = int(parents[first])
        parents[first] = parents[second]
        if parent == first:
            return
        first = parent


@jit_kernel
def label_sets(parents: NDArray[np.integer]) -> NDArray[np.int32]:
    """Return each element's set index, counted from 0 in order of first appearance."""
    set_indices = np.empty(len(parents), np.int32)
    set_count = 0
    for element in range(len(parents)):
        if parents[element] == element:
            set_indices[element] = set_count
            set_count += 1
        else:
            set_indices[element] = set_indices[parents[element]]
    return set_indices
