"""The geometry of branches: cones that rise from the pith, and their distribution in a tree."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ctlog.simulate.blending import Field
from ctlog.simulate.random_sampling import RandomSampler
from ctlog.simulate.stem import Stem


@dataclass(frozen=True)
class Branch:
    """Radial distances are measured horizontally from the pith, along the branch's azimuth."""

    height_mm: float  # where it leaves the pith
    azimuth_rad: float
    slope: float  # at the pith
    levelling_mm: float  # the radial distance at which the slope has fallen to a quarter
    curvature_per_mm: float  # tangential offset, divided by the radial distance squared
    radius_mm: float
    growth_exponent: float  # the radius grows with this power of the radial distance
    start_mm: float
    live_mm: float  # beyond this it is dead, and its radius is constant
    end_mm: float
    decay_mm: float  # beyond this its core is rotten
    seed: int
    whorl_index: int | None = None
    is_trace: bool = False  # of an epicormic bud

    def compute_height_mm(self, radial_mm: ArrayLike) -> Field:
        radial = np.maximum(np.asarray(radial_mm, np.float32), 0)
        return self.height_mm + self.slope * radial / (1 + radial / self.levelling_mm)

    def compute_slope(self, radial_mm: Field) -> Field:
        return self.slope / (1 + np.maximum(radial_mm, 0) / self.levelling_mm) ** 2

    def compute_tangential_mm(self, radial_mm: Field) -> Field:
        return self.curvature_per_mm * radial_mm**2

    def compute_radius_mm(self, radial_mm: ArrayLike) -> Field:
        radial = np.asarray(radial_mm, np.float32)
        growth = np.clip((radial - self.start_mm) / (self.live_mm - self.start_mm), 0, 1)
        tip = np.clip((self.end_mm - radial) / self.radius_mm, 0, 1)
        return self.radius_mm * growth**self.growth_exponent * np.sqrt(tip * (2 - tip))

    @cached_property
    def height_range_mm(self) -> tuple[float, float]:
        low_mm, high_mm = sorted(self.compute_height_mm([self.start_mm, self.end_mm]).tolist())
        return low_mm, high_mm

    def intersects(self, other: "Branch") -> bool:
        """Whether the two would grow through each other, away from the pith where all meet."""
        angle_rad = abs((self.azimuth_rad - other.azimuth_rad + np.pi) % (2 * np.pi) - np.pi)
        (low_mm, high_mm), (other_low_mm, other_high_mm) = (
            self.height_range_mm,
            other.height_range_mm,
        )
        if angle_rad > 0.6 or max(low_mm - other_high_mm, other_low_mm - high_mm) > 200:
            return False
        radial_mm = np.linspace(0.4, 1, 12) * min(self.end_mm, other.end_mm)
        axial_mm = self.compute_height_mm(radial_mm) - other.compute_height_mm(radial_mm)
        distance_mm = np.hypot(radial_mm * angle_rad, axial_mm / np.hypot(1, self.slope))
        clearance_mm = self.compute_radius_mm(radial_mm) + other.compute_radius_mm(radial_mm)
        return bool((distance_mm < clearance_mm + (2 if self.is_trace else 5)).any())


def generate_branches(rng: RandomSampler, stem: Stem, defect_rate: float) -> list[Branch]:
    """Return whorls and internodal branches in softwood, or scattered branches in hardwood."""
    generator = _BranchGenerator(rng, stem, defect_rate)
    if stem.species.is_softwood:
        candidates = generator.generate_whorls() + generator.generate_small_branches()
    else:
        candidates = generator.generate_scattered_branches() + generator.generate_small_branches()
        candidates += generator.generate_traces()
    branches: list[Branch] = []
    for candidate in candidates:
        if not any(map(candidate.intersects, branches)):
            branches.append(candidate)
    return branches


class _BranchGenerator:
    """Holds the parameters that the branches of one tree share."""

    def __init__(self, rng: RandomSampler, stem: Stem, defect_rate: float) -> None:
        self._rng, self._stem, self._defect_rate = rng, stem, defect_rate
        is_softwood = stem.species.is_softwood
        self._is_level = rng.bernoulli(stem.species.level_branch_probability)
        if self._is_level:
            rise_deg, radius_mm = rng.log_uniform(1.5, 20) - 1, rng.uniform(4, 14)
        elif rng.bernoulli(0.3 if is_softwood else 0.6):
            rise_deg, radius_mm = rng.uniform(40, 65 if is_softwood else 72), rng.uniform(6, 23)
        else:
            rise_deg, radius_mm = rng.uniform(8, 40), rng.uniform(5, 23)
        self._slope = float(np.tan(np.radians(rise_deg)))
        self._radius_mm = radius_mm * (stem.radius_mm / 170) ** 0.6
        self._decay_probability = rng.sample_optional(0.3 if is_softwood else 0.7, 0.1, 0.6)
        self._death_probability = rng.uniform(0, 0.9)
        # Dead spruce and fir branches stay on the tree for decades.
        self._overgrowth_probability = 0.15 if self._is_level else 0.55
        self._range_mm = -self._slope * stem.radius_mm - 60, stem.length_mm + 60

    def generate_whorls(self) -> list[Branch]:
        if not self._defect_rate:
            return []
        rng, branches = self._rng, []
        internode_mm = max(rng.uniform(200, 700) / self._defect_rate, 110)
        height_mm, whorl_index = self._range_mm[0] + rng.uniform(0, internode_mm), 0
        spread_mm = rng.uniform(3, 14)
        while height_mm < self._range_mm[1]:
            count, phase_rad = int(rng.uniform(3, 8)), rng.sample_angle()
            for index in range(count):
                branch = self._generate_branch(
                    height_mm + rng.uniform(-spread_mm, spread_mm),
                    phase_rad + 2 * np.pi * (index + rng.uniform(-0.3, 0.3)) / count,
                    self._radius_mm * rng.uniform(0.5, 1.25),
                    self._slope,
                )
                branches.append(replace(branch, whorl_index=whorl_index))
            height_mm += internode_mm * rng.uniform(0.8, 1.2)
            whorl_index += 1
        return branches

    def generate_scattered_branches(self) -> list[Branch]:
        rng = self._rng
        branches = [
            self._generate_branch(
                height_mm,
                rng.sample_angle(),
                self._radius_mm * rng.log_uniform(0.5, 2.2),
                self._slope,
            )
            for height_mm in self._sample_heights_mm(rng.uniform(2, 6))
        ]
        for height_mm in self._sample_heights_mm(rng.sample_optional(0.3, 3, 18)):
            # A pin knot: a short stub far from the pith.
            branch = self._generate_branch(height_mm, rng.sample_angle(), rng.uniform(2, 5), 1)
            start_mm = rng.uniform(0.2, 0.8) * self._get_surface_mm(height_mm, branch.azimuth_rad)
            live_mm = start_mm + branch.radius_mm
            end_mm = live_mm + rng.uniform(1, 6) * branch.radius_mm
            branches.append(
                replace(branch, start_mm=start_mm, live_mm=live_mm, end_mm=end_mm, decay_mm=np.inf)
            )
        return branches

    def generate_small_branches(self) -> list[Branch]:
        rng = self._rng
        if self._is_level:
            count_per_m, slopes = rng.uniform(4, 20), (0.01, max(self._slope, 0.08))
        else:
            count_per_m, slopes = rng.sample_optional(0.55, 1, 8), (0.02, 0.5)
        return [
            self._generate_branch(
                height_mm, rng.sample_angle(), rng.log_uniform(2, 6), rng.log_uniform(*slopes)
            )
            for height_mm in self._sample_heights_mm(count_per_m)
        ]

    def generate_traces(self) -> list[Branch]:
        """Return epicormic traces: thin, nearly horizontal, and often in clusters."""
        rng, traces = self._rng, []
        count_per_m = rng.sample_optional(self._stem.species.trace_probability, 2, 12)
        for height_mm in self._sample_heights_mm(count_per_m):
            azimuth_rad, slope = rng.sample_angle(), rng.log_uniform(0.01, 0.25)
            for _ in range(1 + rng.poisson(2) * rng.bernoulli(0.4)):
                branch = self._generate_branch(
                    height_mm + rng.uniform(-4, 4),
                    azimuth_rad + rng.uniform(-0.25, 0.25),
                    rng.log_uniform(1.2, 3.2),
                    slope,
                )
                traces.append(
                    replace(
                        branch,
                        growth_exponent=rng.uniform(0.15, 0.6),
                        start_mm=rng.sample_optional(0.6, 0.1, 0.6) * branch.live_mm,
                        is_trace=True,
                    )
                )
        return traces

    def _sample_heights_mm(self, count_per_m: float) -> list[float]:
        low_mm, high_mm = self._range_mm
        count = self._rng.poisson(self._defect_rate * count_per_m * (high_mm - low_mm) / 1000)
        return [self._rng.uniform(low_mm, high_mm) for _ in range(count)]

    def _get_surface_mm(self, height_mm: float, azimuth_rad: float) -> float:
        return float(
            self._stem.compute_cambium_mm(height_mm, np.array([azimuth_rad], np.float32))[0]
        )

    def _generate_branch(
        self, height_mm: float, azimuth_rad: float, radius_mm: float, slope: float
    ) -> Branch:
        rng, surface_mm = self._rng, self._get_surface_mm(height_mm, azimuth_rad)
        live_mm, end_mm = surface_mm, surface_mm + 3 * radius_mm + 5
        if rng.bernoulli(self._death_probability):
            live_mm = surface_mm * rng.uniform(0.3, 0.85)
            if rng.bernoulli(self._overgrowth_probability):
                end_mm = live_mm + rng.uniform(0.1, 0.4) * surface_mm
        radius_mm = min(radius_mm, 0.33 * live_mm)
        is_rotten = radius_mm > 4 and rng.bernoulli(self._decay_probability)
        return Branch(
            height_mm,
            (azimuth_rad + np.pi) % (2 * np.pi) - np.pi,
            slope * rng.uniform(0.7, 1.3),
            levelling_mm=surface_mm
            * rng.log_uniform(0.8 if self._stem.species.is_softwood else 1.5, 15),
            curvature_per_mm=rng.sample_optional(0.6, -0.07, 0.07) / surface_mm,
            radius_mm=radius_mm,
            growth_exponent=rng.uniform(0.3, 0.8 if self._is_level else 1),
            start_mm=0,
            live_mm=live_mm,
            end_mm=end_mm,
            decay_mm=live_mm * rng.uniform(0.4, 0.95) if is_rotten else np.inf,
            seed=rng.spawn_seed(),
        )
