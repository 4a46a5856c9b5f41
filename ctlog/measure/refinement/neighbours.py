"""Search for regions that are near each other along the log."""

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.union_find import label_sets, union_sets


def find_axial_neighbours(
    regions: NDArray[np.void], max_gap_mm: float
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the two indices of each pair of regions at most `max_gap_mm` apart along the log."""
    order = np.argsort(regions["low_mm"][:, 0], kind="stable")
    low_mm, high_mm = regions["low_mm"][order, 0], regions["high_mm"][order, 0]
    ranks = np.arange(len(order))
    counts = np.searchsorted(low_mm, high_mm + max_gap_mm, side="right") - ranks - 1
    first = np.repeat(ranks, counts)
    second = first + 1 + np.arange(len(first)) - np.repeat(np.cumsum(counts) - counts, counts)
    return order[first], order[second]


def label_connected_pairs(
    node_count: int, first: NDArray[np.intp], second: NDArray[np.intp]
) -> NDArray[np.int32]:
    """Return each node's connected component, in the graph with the edges `first`–`second`."""
    parents = np.arange(node_count, dtype=np.int32)
    for edge in zip(first.tolist(), second.tolist(), strict=True):
        union_sets(parents, *edge)
    return np.asarray(label_sets(parents))
