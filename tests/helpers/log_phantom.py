"""Analytic label volumes, for which every measurement has a known value.

Angles are degrees clockwise from the top of a slice's image, and lengths are in mm.
"""

import numpy as np

from ctlog.geometry import Geometry
from ctlog.labels import Label
from ctlog.log import Log
from ctlog.segmentation_metadata import SegmentationMetadata


class LogPhantom:
    """A clear log with bark. The `add_*` methods return the phantom, so they can be chained."""

    def __init__(
        self,
        length_mm=300,
        radius_mm=80,
        spacing_mm=(5, 1, 1),
        bark_mm=6,
        pith_offset_mm=(0, 0),
        taper_mm_per_m=0,
        sweep_mm=0,
        ovality=0,
    ):
        self.spacing_mm = spacing_mm
        side_mm = 2 * (radius_mm * (1 + ovality) + bark_mm + sweep_mm + 8)
        sizes = zip((length_mm, side_mm, side_mm), spacing_mm, strict=True)
        self.z, y, x = np.ix_(
            *(
                np.arange(round(size_mm / step_mm), dtype="f4") * step_mm
                for size_mm, step_mm in sizes
            )
        )
        deflection_mm = sweep_mm * (1 - (2 * self.z / max(self.z.max(), 1) - 1) ** 2)
        centre_y, centre_x = side_mm / 2 + 0.3 + deflection_mm, side_mm / 2 - 0.2
        pith_y, pith_x = centre_y + pith_offset_mm[0], centre_x + pith_offset_mm[1]
        self.y, self.x = y - pith_y, x - pith_x
        self.pith_mm = np.column_stack([pith_y.ravel(), np.full(len(self.z), pith_x)])
        scale = (1 - ovality) ** 0.5
        distance_mm = np.hypot((y - centre_y) / scale, (x - centre_x) * scale)
        distance_mm = distance_mm - (radius_mm - taper_mm_per_m * self.z / 2000)
        self.is_wood = distance_mm < 0
        self.labels = np.where(self.is_wood, 1, 2 * (distance_mm < bark_mm)).astype(np.uint8)

    def compute_offsets_mm(self, angle_deg):
        """Return each voxel's radial and tangential offset for the ray at `angle_deg`."""
        angle_rad = np.radians(angle_deg, dtype="f4")
        sine, cosine = np.sin(angle_rad), np.cos(angle_rad)
        return self.x * sine - self.y * cosine, self.x * cosine + self.y * sine

    def add_region(self, mask, label):
        self.labels[mask & self.is_wood] = label
        return self

    def add_knot(
        self,
        height_mm,
        angle_deg,
        diameter_mm,
        rise_deg=0,
        live_radius_mm=80,
        end_mm=np.inf,
        label=Label.KNOT,
        start_mm=0,
    ):
        """Add a cone that is `diameter_mm` wide at `live_radius_mm`, and a cylinder beyond it."""
        radial_mm, tangential_mm = self.compute_offsets_mm(angle_deg)
        rise_rad = np.radians(rise_deg)
        normal_mm = (self.z - height_mm - radial_mm * np.tan(rise_rad)) * np.cos(rise_rad)
        radius_mm = diameter_mm / 2 * np.clip(radial_mm / live_radius_mm, 0, 1)
        is_inside = np.hypot(tangential_mm, normal_mm) < radius_mm
        return self.add_region(is_inside & (start_mm < radial_mm) & (radial_mm < end_mm), label)

    def add_check(self, angle_deg, width_mm, radii_mm, heights_mm, label=Label.SPLIT):
        radial_mm, tangential_mm = self.compute_offsets_mm(angle_deg)
        is_inside = (radii_mm[0] <= radial_mm) & (radial_mm < radii_mm[1])
        is_inside &= abs(tangential_mm) < width_mm / 2
        is_in_range = (heights_mm[0] <= self.z) & (self.z < heights_mm[1])
        return self.add_region(is_inside & is_in_range, label)

    def add_sphere(self, height_mm, angle_deg, radius_mm, diameter_mm, label):
        """Add a sphere whose centre is `radius_mm` from the pith."""
        radial_mm, tangential_mm = self.compute_offsets_mm(angle_deg)
        distance_mm2 = (self.z - height_mm) ** 2 + (radial_mm - radius_mm) ** 2 + tangential_mm**2
        return self.add_region(distance_mm2 < diameter_mm**2 / 4, label)

    def to_log(self, butt=None, **metadata_fields):
        """Return the `Log` of the labels, measured about the true pith."""
        metadata = SegmentationMetadata(**{"pith_mm": self.pith_mm, **metadata_fields})
        return Log(self.labels, Geometry(self.spacing_mm), metadata=metadata, butt=butt)


def make_asymmetric_phantom():
    """Return a phantom without any symmetry, which has one defect of each kind."""
    return (
        LogPhantom(length_mm=200, radius_mm=60, spacing_mm=(4, 1.5, 1), pith_offset_mm=(6, -4))
        .add_knot(50, 40, 20, rise_deg=20, live_radius_mm=60)
        .add_check(250, 2.5, (0, 40), (100, 180))
        .add_sphere(140, 130, 30, 24, Label.DECAY)
        .add_sphere(30, 200, 28, 16, Label.BARK)
        .add_sphere(170, 340, 35, 8, Label.FOREIGN)
    )


def get_defects(log, kind):
    """Return the defects of `kind`, sorted by azimuth."""
    defects = (defect for defect in log.defects if defect.kind == kind)
    return sorted(defects, key=lambda defect: defect.azimuth_deg)


def compute_angle_difference_deg(first_deg, second_deg):
    return abs((first_deg - second_deg + 180) % 360 - 180)
