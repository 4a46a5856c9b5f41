"""Reuse per-slice results between consecutive slabs, whose halos overlap."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ctlog.inference.protocols import Indices


class SliceCache:
    """The results of one computation for the slices that the previous slab requested."""

    def __init__(self) -> None:
        self._scan_indices = np.empty(0, np.int64)
        self._arrays: tuple[Any, ...] = ()

    def get_or_compute(
        self,
        scan_indices: Indices,
        arrays: tuple[Any, ...],
        compute: Callable[..., None],
    ) -> Indices:
        """Fill `arrays` with one row for each of `scan_indices`, and return the rows' order.

        Cached rows come first. `compute(missing_indices, *tails)` fills the remaining rows of the
        arrays, which may be on a GPU.
        """
        cached, _, cache_rows = np.intersect1d(
            scan_indices, self._scan_indices, assume_unique=True, return_indices=True
        )
        missing = np.setdiff1d(scan_indices, cached, assume_unique=True)
        if len(cached):
            for array, cached_array in zip(arrays, self._arrays, strict=True):
                array[: len(cached)] = cached_array[cache_rows]
        compute(missing, *(array[len(cached) :] for array in arrays))
        self._scan_indices, self._arrays = np.concatenate([cached, missing]), arrays
        return self._scan_indices


class HaloCache:
    """The caches for the consecutive slabs of one scan or stream."""

    def __init__(self) -> None:
        self.outlines, self.grids = SliceCache(), SliceCache()
