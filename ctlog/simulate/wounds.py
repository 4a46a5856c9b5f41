"""Overgrown wounds: arcs of dense callus along an old ring, over ingrown bark or a crack."""

from dataclasses import dataclass

import numpy as np

from ctlog.labels import Label
from ctlog.simulate.blending import compute_gaussian, ramp, subtract_angles
from ctlog.simulate.random_sampling import RandomSampler
from ctlog.simulate.section import Section
from ctlog.simulate.splits import paint_crack
from ctlog.simulate.stem import Stem


@dataclass(frozen=True)
class Wound:
    height_mm: float
    azimuth_rad: float
    ring_mm: float
    half_width_mm: float
    bark_kg_m3: float
    seed: int

    def paint(self, section: Section) -> None:
        rng = RandomSampler(self.seed)
        axial = (section.height_mm - self.height_mm) / (rng.uniform(1.5, 5) * self.half_width_mm)
        if abs(axial) >= 1:
            return
        box, radial_mm, tangential_mm = section.crop_ray(
            self.azimuth_rad, 0.5 * self.ring_mm, 1.5 * self.ring_mm, self.half_width_mm + 25
        )
        azimuth_rad = section.azimuth_rad[box]
        arc = subtract_angles(azimuth_rad, self.azimuth_rad) * self.ring_mm / self.half_width_mm
        opening = np.sqrt(np.maximum(1 - arc**2 - axial**2, 0))
        roughness = rng.sample_noise()(radial_mm / 7, tangential_mm / 7, section.height_mm / 30)
        offset_mm = section.ring_mm[box] - self.ring_mm + rng.uniform(0.2, 1.5) * roughness
        callus_mm, wood = rng.uniform(3, 10), section.density[box]
        callus = opening * compute_gaussian(offset_mm - callus_mm, callus_mm)
        section.paint(
            box, callus, np.maximum(wood, np.minimum(wood * rng.uniform(1.03, 1.3), 1300))
        )
        content = rng.choice({"bark": 0.5, "crack": 0.3, "nothing": 0.2})
        if content == "bark":
            inside_mm = opening * rng.uniform(2, 6) - np.abs(offset_mm) - 0.6 * section.pixel_mm
            alpha = ramp(inside_mm, section.pixel_mm) * (opening > 0)
            section.paint(box, alpha, self.bark_kg_m3 * (1 + 0.08 * roughness), Label.BARK)
        elif content == "crack":
            paint_crack(section, box, offset_mm, opening * rng.uniform(0.5, 2), azimuth_rad)


def generate_wounds(
    rng: RandomSampler, stem: Stem, defect_rate: float, bark_kg_m3: float
) -> list[Wound]:
    has_wounds = rng.bernoulli(0.15 * min(defect_rate, 2))
    return [
        Wound(
            rng.uniform(-20, stem.length_mm + 20),
            rng.sample_angle(),
            ring_mm=rng.uniform(0.3, 0.85) * stem.radius_mm,
            half_width_mm=rng.uniform(0.08, 0.25) * stem.radius_mm + 4,
            bark_kg_m3=min(bark_kg_m3, 0.8 * min(stem.heartwood_kg_m3, stem.sapwood_kg_m3)),
            seed=rng.spawn_seed(),
        )
        for _ in range(rng.poisson(2 + stem.length_mm / 3000) if has_wounds else 0)
    ]
