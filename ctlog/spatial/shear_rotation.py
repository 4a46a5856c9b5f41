"""A rotation of a voxel grid by integer shears, which neither drops nor duplicates a voxel.

A rotation matrix factors into shears and a scaling of the axes (Paeth, "A fast algorithm for
general raster rotation", 1986). The scaling is absorbed by the spacing of the new grid, and each
shear is rounded to whole voxels. The mapping is therefore one-to-one: volumes are preserved, and
so is a single voxel of metal. Each voxel is displaced by at most about half a voxel per axis.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_no_alloc
from ctlog.compute.thread_pool import get_thread_count, parallel_map
from ctlog.geometry import Triple, to_float_triple
from ctlog.spatial.coordinates import FloatArray

Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class ShearRotation:
    """The mapping between a source grid and a grid whose first axis has a given direction.

    Attributes
    ----------
    shape, spacing_mm
        Of the aligned grid.
    rotation, origin_mm
        The aligned grid's axes, as rows, and its origin, in source index × spacing.
    """

    shape: tuple[int, int, int]
    spacing_mm: Triple
    rotation: FloatArray
    origin_mm: FloatArray
    _start: Indices  # of the aligned grid, in sheared indices
    _drift: FloatArray  # source rows and columns per slice
    _slice_shear: FloatArray  # slices per row and per column
    _row_shear: float  # rows per column

    @classmethod
    def from_slope(
        cls, slope: FloatArray, spacing_mm: Triple, points_mm: FloatArray, margin_mm: float
    ) -> Self:
        """Create the grid along the direction `(1, *slope)` that contains the (n, 3) `points_mm`.

        Its row axis is the projection of the source's row axis, which keeps the direction "up".
        """
        # Columns: the displacement per index, once each slice is shifted by the drift.
        basis = np.diag(spacing_mm).astype(float)
        basis[1:, 0] = slope * spacing_mm[0]
        orthogonal, triangular = np.linalg.qr(basis)
        signs = np.sign(np.diag(triangular))
        rotation, triangular = (orthogonal * signs).T, triangular * signs[:, None]
        aligned_spacing_mm = np.diag(triangular)
        shear = -triangular / aligned_spacing_mm[:, None]

        aligned_mm = points_mm @ rotation.T
        start = np.floor((aligned_mm.min(axis=0) - margin_mm) / aligned_spacing_mm) - 1
        stop = np.ceil((aligned_mm.max(axis=0) + margin_mm) / aligned_spacing_mm) + 2
        slice_count, row_count, column_count = (stop - start).astype(int).tolist()
        return cls(
            (slice_count, row_count, column_count),
            to_float_triple(aligned_spacing_mm),
            rotation,
            (start * aligned_spacing_mm) @ rotation,
            start.astype(np.intp),
            slope * spacing_mm[0] / spacing_mm[1:],
            shear[0, 1:],
            float(shear[1, 2]),
        )

    def to_source_indices(
        self, slices: Indices, rows: Indices, columns: Indices
    ) -> tuple[Indices, Indices, Indices]:
        """Return the source voxel of each aligned voxel, which may be outside the source."""
        slice_offsets, rows, columns = self._shear_section(rows, columns)
        slices = slices + slice_offsets
        return (
            slices,
            rows + _round(self._drift[0] * slices),
            columns + _round(self._drift[1] * slices),
        )

    def resample(self, labels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Return the C-contiguous source `labels` on the aligned grid, padded with 0."""
        section = np.stack(
            np.broadcast_arrays(*self._shear_section(*np.ogrid[: self.shape[1], : self.shape[2]])),
            axis=-1,
        )
        drifts = _round(np.outer(np.arange(len(labels)), self._drift))
        output = np.zeros(self.shape, np.uint8)

        def resample_chunk(slices: Indices) -> None:
            _gather_voxels(labels, section.astype(np.int32), drifts, slices, output)

        parallel_map(resample_chunk, np.array_split(np.arange(len(output)), get_thread_count()))
        return output

    def _shear_section(self, rows: Indices, columns: Indices) -> tuple[Indices, Indices, Indices]:
        """Return the slice offset, row and column of aligned pixels, before the drift is added."""
        columns = columns + self._start[2]
        rows = rows + self._start[1] + _round(self._row_shear * columns)
        offsets = _round(self._slice_shear[0] * rows + self._slice_shear[1] * columns)
        return offsets + self._start[0], rows, columns


def _round(values: FloatArray) -> Indices:
    return np.rint(values).astype(np.intp)


@jit_no_alloc
def _gather_voxels(
    labels: np.ndarray,
    section: np.ndarray,
    drifts: np.ndarray,
    slices: np.ndarray,
    output: np.ndarray,
) -> None:
    slice_count, row_count, column_count = labels.shape
    for slice_index in slices:
        for row in range(output.shape[1]):
            for column in range(output.shape[2]):
                z = slice_index + section[row, column, 0]
                if 0 <= z < slice_count:
                    y = section[row, column, 1] + drifts[z, 0]
                    x = section[row, column, 2] + drifts[z, 1]
                    if 0 <= y < row_count and 0 <= x < column_count:
                        output[slice_index, row, column] = labels[z, y, x]
