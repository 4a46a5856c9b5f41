"""The position of a voxel grid in the scanner's coordinate system."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctlog.errors import ScanError

Triple = tuple[float, float, float]


def to_float_triple(values: Any) -> Triple:
    """Convert an iterable of exactly three numbers to a tuple of floats."""
    first, second, third = (float(value) for value in values)
    return first, second, third


@dataclass(frozen=True)
class Geometry:
    """The spacing, origin and orientation of a (slice, row, column) grid.

    Attributes
    ----------
    spacing_mm
        Distance between neighbouring slices, rows and columns.
    origin_xyz_mm
        Centre of voxel (0, 0, 0) in DICOM's x, y, z (LPS).
    directions
        Unit x, y, z vectors along which the slice, row and column indices increase.

    Raises
    ------
    ScanError
        If `spacing_mm` is not three positive, finite numbers.
    """

    spacing_mm: Triple
    origin_xyz_mm: Triple = (0.0, 0.0, 0.0)
    directions: tuple[Triple, Triple, Triple] = ((0, 0, 1), (0, 1, 0), (1, 0, 0))

    def __post_init__(self) -> None:
        try:
            spacing_mm = to_float_triple(self.spacing_mm)
        except (TypeError, ValueError):
            spacing_mm = (np.nan, np.nan, np.nan)
        if not all(0 < step_mm < np.inf for step_mm in spacing_mm):
            raise ScanError(
                "Expected a spacing of three positive lengths in mm (slice, row, column), "
                f"got {self.spacing_mm!r}. Give it with --spacing SLICE,ROW,COL."
            )
        object.__setattr__(self, "spacing_mm", spacing_mm)
        object.__setattr__(self, "origin_xyz_mm", to_float_triple(self.origin_xyz_mm))
        object.__setattr__(
            self, "directions", tuple(to_float_triple(row) for row in self.directions)
        )

    @property
    def step_vectors_mm(self) -> NDArray[np.float64]:
        """(3, 3) x, y, z displacement from one slice, row and column to the next."""
        return np.asarray(np.array(self.directions) * np.array(self.spacing_mm)[:, None])

    def to_xyz_mm(self, points_mm: ArrayLike) -> NDArray[np.float64]:
        """Convert scan positions to scanner coordinates.

        Parameters
        ----------
        points_mm
            (..., 3) slice, row and column, each as index × spacing.

        Returns
        -------
        ndarray
            (..., 3) x, y, z in mm.
        """
        return np.asarray(points_mm, float) @ np.array(self.directions) + self.origin_xyz_mm
