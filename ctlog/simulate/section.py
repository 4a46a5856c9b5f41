"""One cross-section of the stem, on which wood, bark and defects are painted in order."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctlog.labels import Label
from ctlog.simulate.blending import Field, lerp

Box = tuple[slice, slice]
FULL_BOX: Box = (slice(None), slice(None))


@dataclass
class Section:
    """Geometry, density in kg/m³ and labels of one slice, in coordinates centred on the pith."""

    height_mm: float  # at the pith
    thickness_mm: float
    pixel_mm: float
    min_crack_mm: float  # the narrowest crack that the scanner resolves
    dy_mm: Field  # (rows, 1)
    dx_mm: Field  # (1, columns)
    height_gradient: tuple[float, float] = (0, 0)  # by dy and dx; not zero in a tilted log
    radius_mm: Field = field(init=False)
    azimuth_rad: Field = field(init=False)  # clockwise from up, as the slice is displayed
    swelling_mm: Field = field(init=False)  # outward displacement of the rings by knots
    depth_mm: Field = field(init=False)  # below the cambium; negative outside it
    ring_mm: Field = field(init=False)  # mean radius of the growth ring through each pixel
    sapwood_fraction: Field = field(init=False)  # whether wet or dried
    smooth_density: Field = field(init=False)  # clear wood without rings and rays
    density: Field = field(init=False)
    labels: NDArray[np.uint8] = field(init=False)

    def __post_init__(self) -> None:
        self.radius_mm = np.sqrt(self.dy_mm**2 + self.dx_mm**2)
        self.azimuth_rad = np.arctan2(self.dx_mm, -self.dy_mm)
        self.swelling_mm = np.zeros_like(self.radius_mm)
        self.labels = np.full(self.radius_mm.shape, Label.CLEAR, np.uint8)

    def crop_ray(
        self, azimuth_rad: float, start_mm: float, stop_mm: float, margin_mm: float
    ) -> tuple[Box, Field, Field]:
        """Return the box around a radial segment, and its radial and tangential coordinates."""
        ray_y, ray_x = compute_ray_direction(azimuth_rad)
        box = (
            _find_range(self.dy_mm[:, 0], start_mm * ray_y, stop_mm * ray_y, margin_mm),
            _find_range(self.dx_mm[0], start_mm * ray_x, stop_mm * ray_x, margin_mm),
        )
        dy_mm, dx_mm = self.dy_mm[box[0]], self.dx_mm[:, box[1]]
        return box, dy_mm * ray_y + dx_mm * ray_x, dy_mm * ray_x - dx_mm * ray_y

    def compute_ray_slope(self, azimuth_rad: float) -> float:
        """Return the height that the slice gains per mm from the pith, at `azimuth_rad`."""
        ray_y, ray_x = compute_ray_direction(azimuth_rad)
        return ray_y * self.height_gradient[0] + ray_x * self.height_gradient[1]

    def sample_layers_mm(self, max_step_mm: float, max_count: int) -> Field:
        """Return (layers, 1, 1) heights that sample the slice's thickness, for partial volume."""
        count = min(int(self.thickness_mm / max_step_mm) + 1, max_count)
        fractions = (np.arange(count, dtype=np.float32) + 0.5) / count - 0.5
        return (self.height_mm + self.thickness_mm * fractions)[:, None, None]

    def paint(self, box: Box, alpha: Field, density: ArrayLike, label: Label | None = None) -> None:
        """Blend in a material by its fraction of each voxel, and label where that is over half."""
        self.density[box] = lerp(self.density[box], density, alpha)
        if label is not None:
            self.labels[box][alpha > 0.5] = label


class Paintable(Protocol):
    """A component of a log that is visible on a cross-section."""

    def paint(self, section: Section) -> None: ...


def compute_ray_direction(azimuth_rad: float) -> tuple[float, float]:
    """Return the unit vector, as (dy, dx), that points from the pith to `azimuth_rad`."""
    return -float(np.cos(azimuth_rad)), float(np.sin(azimuth_rad))


def _find_range(axis_mm: Field, first_mm: float, second_mm: float, margin_mm: float) -> slice:
    limits_mm = min(first_mm, second_mm) - margin_mm, max(first_mm, second_mm) + margin_mm
    return slice(*np.searchsorted(axis_mm, limits_mm))
