"""Nails and stones in the wood, at any angle, with their partial volume."""

from dataclasses import dataclass

import numpy as np

from ctlog.labels import Label
from ctlog.simulate.blending import ramp
from ctlog.simulate.random_sampling import RandomSampler
from ctlog.simulate.section import Section
from ctlog.simulate.stem import Stem

STEEL_KG_M3 = 7800.0
_MIN_LABELLED_KG_M3 = 500  # the body's contribution to a voxel that it fills less than half


@dataclass(frozen=True)
class ForeignBody:
    """A capsule: long for a nail, and short for a stone."""

    height_mm: float
    azimuth_rad: float
    distance_mm: float  # of its centre from the pith
    direction: tuple[float, float, float]  # unit vector: axial, radial, tangential
    half_length_mm: float
    radius_mm: float
    kg_m3: float

    def paint(self, section: Section) -> None:
        centre_mm = self.height_mm - section.compute_ray_slope(self.azimuth_rad) * self.distance_mm
        extent_mm = abs(self.direction[0]) * self.half_length_mm + self.radius_mm
        if abs(section.height_mm - centre_mm) > extent_mm + section.thickness_mm / 2:
            return
        box, radial_mm, tangential_mm = section.crop_ray(
            self.azimuth_rad,
            self.distance_mm,
            self.distance_mm,
            self.half_length_mm + self.radius_mm + 4,
        )
        if not radial_mm.size:
            return
        axial_mm = section.sample_layers_mm(self.radius_mm / 3, 48) - centre_mm
        offsets_mm = (axial_mm, radial_mm - self.distance_mm, tangential_mm)
        position_mm = np.clip(
            sum(offset * unit for offset, unit in zip(offsets_mm, self.direction, strict=True)),
            -self.half_length_mm,
            self.half_length_mm,
        )
        distance_mm = np.sqrt(
            sum(
                (offset - position_mm * unit) ** 2
                for offset, unit in zip(offsets_mm, self.direction, strict=True)
            )
        )
        # A body thinner than a pixel is spread over one, at the same mass.
        radius_mm = max(self.radius_mm, section.pixel_mm / 2)
        coverage = ramp(radius_mm - distance_mm, section.pixel_mm).mean(axis=0)
        coverage *= self.radius_mm**2 / (radius_mm**2 + section.pixel_mm**2 / 12)
        section.paint(box, coverage, self.kg_m3)
        is_body = coverage > min(
            0.5, max(0.5 * float(coverage.max()), _MIN_LABELLED_KG_M3 / self.kg_m3)
        )
        section.labels[box][is_body] = Label.FOREIGN


def generate_foreign_bodies(
    rng: RandomSampler, stem: Stem, defect_rate: float
) -> list[ForeignBody]:
    bodies = []
    for _ in range(1 + rng.poisson(0.5) if rng.bernoulli(0.06 * min(defect_rate, 1)) else 0):
        height_mm, azimuth_rad = rng.uniform(0, stem.length_mm), rng.sample_angle()
        surface_mm = float(
            stem.compute_cambium_mm(height_mm, np.array([azimuth_rad], np.float32))[0]
        )
        position = height_mm, azimuth_rad, rng.uniform(0.4, 0.95) * surface_mm
        # Most nails were driven towards the pith.
        vector = rng.generator.normal((0, 1, 0), rng.log_uniform(0.1, 2))
        axial, radial, tangential = (vector / np.linalg.norm(vector)).tolist()
        if rng.bernoulli(0.5):
            shape = rng.uniform(8, 0.1 * stem.radius_mm + 10), rng.uniform(1, 2.5), STEEL_KG_M3
        else:
            shape = rng.uniform(0, 4), rng.uniform(3, 9), rng.uniform(2300, 2900)
        bodies.append(ForeignBody(*position, (axial, radial, tangential), *shape))
    return bodies
