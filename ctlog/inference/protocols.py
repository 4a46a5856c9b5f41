"""The interface between the pipeline and a backend, and the values that cross it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ctlog.inference.orientation import select_orientations
from ctlog.inference.slice_parameters import SliceParameters
from ctlog.model import Model

Slices = Sequence[NDArray[Any]] | NDArray[Any]  # NumPy or CuPy arrays
Indices = NDArray[np.int64]


class ContextGrids(NamedTuple):
    """The pooled frames from which the context net's inputs are built."""

    cells: Any  # (grid count, *GRID_SHAPE), on the device that computed them
    grid_indices: Indices  # for each slice of the slab, its index in `cells`
    orientations: Indices  # for each slice, its transform to the canonical orientation

    @classmethod
    def from_cells(
        cls,
        cells: Any,
        moments: NDArray[np.float64],
        slice_parameters: SliceParameters,
        slice_indices: Indices,
    ) -> "ContextGrids":
        """Index `cells` and `moments`, which have one entry for each of `slice_indices`."""
        grid_indices = np.zeros(len(slice_parameters), np.int64)
        if not len(slice_indices):
            return cls(cells, grid_indices, grid_indices)
        grid_indices[slice_indices] = np.arange(len(slice_indices))
        orientations = select_orientations(moments[grid_indices], slice_parameters)
        return cls(cells, grid_indices, orientations)


# The grids for a model with a context net; otherwise one gate per slice, of packed labels.
ContextOrGates = ContextGrids | NDArray[np.uint8]


class SlabOutput(NamedTuple):
    """What a backend returns in addition to the labels."""

    pith_mm: NDArray[np.float64]  # (slices, 2); NaN without a context net
    patches: NDArray[np.float32]  # (patches, 5): slice, row, column, area, probability

    @classmethod
    def from_chunks(
        cls,
        pith_mm: NDArray[np.float64],
        slice_indices: Indices,
        chunks: list[list[NDArray[np.float32]]],
    ) -> "SlabOutput":
        """Concatenate `chunks`, which contain one table of patches for each of `slice_indices`."""
        tables = [table for chunk in chunks for table in chunk]
        slice_column = np.repeat(slice_indices, [len(table) for table in tables])
        patches = np.vstack([np.empty((0, 4), np.float32), *tables])
        return cls(pith_mm, np.column_stack([slice_column.astype(np.float32), patches]))


class PreprocessingBackend(Protocol):
    """The per-voxel steps that need no model."""

    def to_device(self, slices: Slices) -> Any:
        """Return `slices` in device memory, as the `device_slices` of the other methods."""

    def compute_thumbnails(
        self, device_slices: Any, indices: Indices, steps: tuple[int, int]
    ) -> NDArray[np.float32]:
        """Downsample the slices at `indices` by `steps`; each sample averages four pixels."""

    def subsample_slices(
        self, device_slices: Any, indices: Indices, steps: tuple[int, int], out: NDArray[Any]
    ) -> None:
        """Write `slice[::steps[0], ::steps[1]]` to `out` for each slice at `indices`."""

    def allocate_grids(self, grid_count: int) -> Any:
        """Return a device array of shape (grid_count, *GRID_SHAPE)."""

    def compute_grids(
        self, device_slices: Any, slice_parameters: SliceParameters, indices: Indices, out: Any
    ) -> NDArray[np.float64]:
        """Normalise and pool the frames of the slices at `indices` into `out`.

        Returns the result of `compute_moments` for each grid.
        """


class InferenceBackend(PreprocessingBackend, Protocol):
    """A model compiled for a device. Instances are thread-safe."""

    model: Model

    def label_slices(
        self,
        device_slices: Any,
        slice_parameters: SliceParameters,
        context_or_gates: ContextOrGates,
        start: int,
        pixel_mm: tuple[float, float],
        labels: NDArray[np.uint8],
    ) -> SlabOutput:
        """Fill the zero-initialised `labels` for the slices from index `start` onwards."""


def to_numpy(array: Any) -> NDArray[Any]:
    """Return a NumPy array unchanged, or copy a CuPy array to the host."""
    return array if isinstance(array, np.ndarray) else array.get()
