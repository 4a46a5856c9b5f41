"""Transforms from a log's stack of cross-sections to scan axes, heights and azimuths."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctlog.geometry import Geometry, Triple, to_float_triple

LogEnd = Literal["first", "last"]


def get_axis_order(axis: int) -> list[int]:
    """Return the scan's axes in the order of `np.moveaxis(labels, axis, 0)`."""
    return [axis, *(other_axis for other_axis in range(3) if other_axis != axis)]


def move_geometry_axis(geometry: Geometry, axis: int) -> Geometry:
    """Return the geometry of `np.moveaxis(labels, axis, 0)`."""
    slice_axis, row_axis, column_axis = order = get_axis_order(axis)
    directions = geometry.directions
    return Geometry(
        to_float_triple(geometry.spacing_mm[index] for index in order),
        geometry.origin_xyz_mm,
        (directions[slice_axis], directions[row_axis], directions[column_axis]),
    )


@dataclass(frozen=True)
class LogFrame:
    """Position and orientation of a log in its scan.

    Attributes
    ----------
    axis
        The scan axis that is parallel to the log.
    geometry
        Geometry of the stack of cross-sections, with `axis` moved first.
    wood_slices
        The range from the first cross-section that contains wood to the last.
    butt
        The end of the stack at which the butt is located, or None if it is unknown.
    rotation, origin_mm
        For a stack that was resampled along a tilted log: its three axes and its origin, as
        scan positions with `axis` moved first.
    """

    axis: int
    geometry: Geometry
    wood_slices: slice
    butt: LogEnd | None
    rotation: tuple[Triple, Triple, Triple] = ((1, 0, 0), (0, 1, 0), (0, 0, 1))
    origin_mm: Triple = (0, 0, 0)

    @property
    def spacing_mm(self) -> Triple:
        """Slice, row and column spacing of the stack of cross-sections."""
        return self.geometry.spacing_mm

    @property
    def length_mm(self) -> float:
        """Length of the log."""
        return (self.wood_slices.stop - self.wood_slices.start) * self.spacing_mm[0]

    @property
    def height_sign(self) -> int:
        """1 if height increases with the slice index or the butt is unknown, otherwise -1."""
        return -1 if self.butt == "last" else 1

    @property
    def azimuth_sign(self) -> int:
        """1 if azimuth increases clockwise in the image of a cross-section, otherwise -1."""
        if self.butt is None:
            return 1
        # In DICOM's axis order, the image is the view from the end of the first slice.
        is_viewed_from_first = np.linalg.det(self.geometry.directions) < 0
        return 1 if is_viewed_from_first == (self.butt == "last") else -1

    def compute_height_mm(self, slice_position_mm: ArrayLike) -> NDArray[np.float64]:
        """Return the distance from the butt's end face of positions given as index × spacing."""
        end_index = self.wood_slices.start if self.height_sign > 0 else self.wood_slices.stop
        end_mm = (end_index - 0.5) * self.spacing_mm[0]
        return self.height_sign * (np.asarray(slice_position_mm, float) - end_mm)

    def compute_azimuth_deg(self, dy: ArrayLike, dx: ArrayLike) -> NDArray[np.float64]:
        """Return the azimuth of the row offsets `dy` and the column offsets `dx`."""
        angle_deg = np.degrees(np.arctan2(dx, np.negative(dy)))
        return np.round(self.azimuth_sign * angle_deg, 6) % 360

    def rotate_to_scan(self, vectors: ArrayLike) -> NDArray[np.float64]:
        """Convert (..., 3) directions from the axes of the stack to the axes of the scan."""
        return np.asarray(vectors, float) @ self._scan_axes

    def to_scan(self, points_mm: ArrayLike) -> NDArray[np.float64]:
        """Convert (..., 3) positions in the stack to scan positions."""
        return self.rotate_to_scan(points_mm) + self._scan_origin_mm

    def from_scan(self, points_mm: ArrayLike) -> NDArray[np.float64]:
        """Convert (..., 3) scan positions to positions in the stack."""
        return (np.asarray(points_mm, float) - self._scan_origin_mm) @ self._scan_axes.T

    @cached_property
    def _scan_axes(self) -> NDArray[np.float64]:
        return np.array(self.rotation, float)[:, np.argsort(get_axis_order(self.axis))]

    @cached_property
    def _scan_origin_mm(self) -> NDArray[np.float64]:
        return np.array(self.origin_mm, float)[np.argsort(get_axis_order(self.axis))]
