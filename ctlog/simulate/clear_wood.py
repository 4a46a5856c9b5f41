"""Clear wood, with the features that make it resemble a defect."""

import numpy as np
from scipy import ndimage

from ctlog.simulate.blending import Field, compute_gaussian, lerp, ramp, subtract_angles
from ctlog.simulate.noise import Noise
from ctlog.simulate.random_sampling import RandomSampler
from ctlog.simulate.section import Section
from ctlog.simulate.stem import ANGLES_RAD, Stem, look_up_angle

_RING_TABLE_MM = 0.1
_MIN_KG_M3 = 120


class ClearWood:
    """Rings, rays, sapwood and broad density zones. `has_ends` means the log's ends are scanned."""

    def __init__(self, rng: RandomSampler, stem: Stem, has_ends: bool, is_weathered: bool) -> None:
        self._stem, self._seed = stem, rng.spawn_seed()
        self._is_weathered = is_weathered
        self._ring_profile, self._ring_indices = self._generate_rings(rng)
        self._boundary, self._boundary_lobes = rng.sample_noise(), rng.log_uniform(4, 16)
        self._boundary_waviness = rng.log_uniform(0.005, 0.07)
        is_hardwood = not stem.species.is_softwood
        self.has_dried_band = is_hardwood and rng.bernoulli(
            0.25 if stem.moisture == "green" else 0.6
        )
        self._has_second_pith = is_hardwood and rng.bernoulli(0.05)
        self._end_drying_mm = rng.sample_optional(0.5, 10, 70) * has_ends

    @property
    def ring_radii_mm(self) -> Field:
        """The mean radius at which each growth ring ends."""
        return (np.flatnonzero(np.diff(self._ring_indices)) + 1) * _RING_TABLE_MM

    def compute_heartwood_ring_mm(self, height_mm: float, angles_rad: Field = ANGLES_RAD) -> Field:
        """Return the mean radius of the ring at which the heartwood ends, by angle."""
        waves = self._boundary.sample_circle(angles_rad, self._boundary_lobes, height_mm / 400)
        mean_mm = self._stem.compute_mean_radius_mm(height_mm) * self._stem.heartwood_fraction
        return mean_mm * (1 + self._boundary_waviness * waves)

    def paint(self, section: Section) -> None:
        rng, stem = RandomSampler(self._seed), self._stem
        ripple_mm = rng.sample_optional(0.8, 0, 0.9) * ramp(section.ring_mm - 20, 40)
        ring_mm = section.ring_mm + ripple_mm * _sample_plane(
            rng.sample_noise(), section, rng.log_uniform(8, 30), 200
        )
        gain = self._compute_clouds(rng, section)
        if self._has_second_pith:
            ring_mm = _add_second_pith(rng, section, ring_mm, gain, stem.radius_mm)
        table_index = (ring_mm / _RING_TABLE_MM).astype(np.intp)
        profile = ndimage.uniform_filter1d(
            self._ring_profile, max(round(section.pixel_mm / _RING_TABLE_MM), 1)
        )
        rings = profile.take(table_index, mode="clip") * np.float32(stem.dry_kg_m3)
        rings *= 1 + 0.25 * _sample_plane(rng.sample_noise(), section, 60, 500)

        boundary_mm = look_up_angle(
            self.compute_heartwood_ring_mm(section.height_mm), section.azimuth_rad
        )
        transition_mm = max(rng.log_uniform(1, 16), section.pixel_mm)
        wetness = section.sapwood_fraction = ramp(ring_mm - boundary_mm, transition_mm)
        if stem.species.is_softwood:
            ring_index = self._ring_indices.take(table_index, mode="clip")
            wetness = self._compute_wetness(rng, section, ring_mm, boundary_mm, ring_index)
            gain += self._compute_softwood_zones(rng, section, wetness)
        gain *= self._compute_surface_drying(rng, section)
        # Water fills the earlywood first, so wet sapwood hides its rings.
        saturation = min(1, max(0, (stem.sapwood_kg_m3 - stem.heartwood_kg_m3) / 330))
        rings *= 1 - saturation * rng.uniform(0.8, 1) * wetness
        section.smooth_density = lerp(stem.heartwood_kg_m3, stem.sapwood_kg_m3, wetness) * gain
        section.density = section.smooth_density + rings * gain
        if stem.species.max_ray_contrast:
            self._paint_rays(rng, section)
        self._paint_fine_features(rng, section)
        section.density.clip(_MIN_KG_M3, stem.max_kg_m3, out=section.density)

    def _generate_rings(self, rng: RandomSampler) -> tuple[Field, Field]:
        """Return tables by radius: relative density about its mean, and the ring's index."""
        stem = self._stem
        radii_mm = np.arange(0, 1.3 * stem.compute_mean_radius_mm(0) + 40, _RING_TABLE_MM)
        age_trend = np.exp(rng.uniform(0, 1.6) * (0.5 - np.minimum(radii_mm / stem.radius_mm, 1)))
        width_mm = rng.log_uniform(*stem.species.ring_width_mm) * age_trend
        width_mm *= np.exp(
            rng.uniform(0.1, 0.4) * rng.sample_noise()(radii_mm / rng.log_uniform(4, 25))
        )
        years = np.cumsum(_RING_TABLE_MM / width_mm)
        if stem.species.is_softwood:
            profile = ramp(years % 1 - rng.uniform(0.5, 0.8), rng.uniform(0.15, 0.7))
        else:
            profile = ramp(years % 1 - rng.uniform(0.15, 0.4), rng.uniform(0.1, 0.5))
        profile = profile * (1 + rng.uniform(0.05, 0.3) * rng.sample_noise()(np.floor(years)))
        profile = (profile - profile.mean()) * rng.uniform(*stem.species.ring_contrast)
        profile += rng.uniform(0, 0.05) * rng.sample_noise()(radii_mm / rng.log_uniform(4, 20))
        return (profile * stem.texture_gain).astype(np.float32), np.floor(years).astype(np.float32)

    def _compute_wetness(
        self,
        rng: RandomSampler,
        section: Section,
        ring_mm: Field,
        boundary_mm: Field,
        ring_index: Field,
    ) -> Field:
        """Return the fraction of each softwood voxel that is as wet as green sapwood."""
        stem, height_mm, azimuth_rad = self._stem, section.height_mm, section.azimuth_rad
        wetness = section.sapwood_fraction.copy()
        drying = {"green": 0.65, "frozen": 0.8, "part-dried": 0.95, "dry": 0}[stem.moisture]
        if rng.bernoulli(drying * stem.texture_gain**0.2):
            dryness = rng.sample_noise().sample_circle(
                azimuth_rad,
                rng.log_uniform(6, 70),
                height_mm / rng.log_uniform(80, 400),
                ring_mm / rng.log_uniform(20, 300),
            )
            # Air enters ring by ring, so dry patches have streaked edges.
            streaks = rng.sample_noise().sample_circle(
                azimuth_rad, rng.log_uniform(20, 90), ring_index, height_mm / 200
            )
            dryness += rng.log_uniform(0.08, 0.9) * stem.texture_gain**0.5 * streaks
            dryness += rng.uniform(0, 1.5) * np.exp(-np.abs(ring_mm - boundary_mm) / 10)
            dryness += rng.uniform(0, 2) * np.exp(-np.abs(section.depth_mm) / 10)
            dried = ramp(dryness - rng.uniform(0.2, 2.2), rng.log_uniform(0.05, 1.2))
            wetness *= 1 - min(rng.uniform(0.5, 1.3), 1) * dried
        if rng.bernoulli(0.25):  # wet tongues along the heartwood's boundary
            tongues = rng.sample_noise().sample_circle(
                azimuth_rad, rng.log_uniform(8, 50), height_mm / 200, ring_mm / 90
            )
            extent_mm = rng.uniform(5, 30) * np.maximum(tongues - 0.6, 0)
            tongue = rng.uniform(0.2, 0.6) * ramp(ring_mm - boundary_mm + extent_mm, 6)
            wetness = np.maximum(wetness, tongue * (1 - section.sapwood_fraction))
        if rng.bernoulli(0.12):  # wetwood: pockets in the heartwood that follow the rings
            pockets = rng.sample_noise().sample_circle(
                azimuth_rad, rng.log_uniform(3, 9), height_mm / 700, ring_mm / rng.uniform(12, 45)
            )
            pocket = ramp(pockets - rng.uniform(0.6, 1.5), rng.uniform(0.2, 1.2))
            wetness += rng.uniform(0.25, 0.9) * pocket * (1 - section.sapwood_fraction)
        if rng.bernoulli(drying * 0.7 * stem.texture_gain**0.5):  # a dry rind
            waves = rng.sample_noise().sample_circle(ANGLES_RAD, 5, height_mm / 400)
            rind_mm = look_up_angle(rng.uniform(3, 14) * (0.5 + waves), azimuth_rad)
            wetness *= ramp(section.depth_mm - rind_mm, rng.uniform(1, 5))
        return wetness * (1 - self._compute_end_drying(section))

    def _compute_end_drying(self, section: Section) -> float:
        if not self._end_drying_mm:
            return 0.0
        distance_mm = max(min(section.height_mm, self._stem.length_mm - section.height_mm), 0)
        return 0.8 * float(np.exp(-distance_mm / self._end_drying_mm))

    def _compute_clouds(self, rng: RandomSampler, section: Section) -> Field:
        """Return the density gain of clouds, wet zones and the core. All follow the grain."""
        stem, is_hardwood = self._stem, not self._stem.species.is_softwood
        amplitude = rng.sample_optional(0.85, 0.008, 0.05 if is_hardwood else 0.04)
        size_mm, noise = rng.log_uniform(25, 110), rng.sample_noise()
        length_mm = rng.log_uniform(300, 2000)
        detail = _sample_plane(noise, section, size_mm / 3, length_mm / 2.5)
        gain = 1 + amplitude * (_sample_plane(noise, section, size_mm, length_mm) + 0.35 * detail)
        if rng.bernoulli(0.35 if is_hardwood else 0.12):  # wet zones with a distinct front
            size_mm = rng.uniform(0.25, 0.7) * stem.radius_mm
            front = _sample_plane(rng.sample_noise(), section, size_mm, 900) + 0.2 * detail
            gain += rng.uniform(-0.11, 0.11) * ramp(front - 0.4, rng.log_uniform(0.1, 1.5))
        if is_hardwood and rng.bernoulli(0.4):  # a bright cloud around the pith
            lobes = _sample_plane(rng.sample_noise(), section, 0.35 * stem.radius_mm, 1200)
            extent_mm = rng.uniform(0.15, 0.6) * stem.radius_mm
            inside_mm = extent_mm * (1 + rng.uniform(0.1, 0.45) * lobes) - section.ring_mm
            gain += rng.uniform(0.03, 0.15) * ramp(inside_mm, extent_mm * rng.uniform(0.15, 1.5))
        max_core = 0.12 if is_hardwood else 0.9 if stem.moisture == "dry" else 0.5
        core = rng.sample_optional(0.55, -0.08, max_core)
        return gain + core * compute_gaussian(section.ring_mm, rng.uniform(8, 35))

    def _compute_softwood_zones(
        self, rng: RandomSampler, section: Section, wetness: Field
    ) -> Field:
        """Return the added density gain of juvenile wood and compression wood."""
        gain = np.zeros_like(wetness)
        if rng.bernoulli(0.3):
            juvenile_mm = rng.uniform(0.12, 0.4) * self._stem.radius_mm
            gain -= rng.uniform(0.05, 0.22) * ramp(juvenile_mm - section.ring_mm, juvenile_mm)
        if rng.bernoulli(0.5):
            side = compute_gaussian(
                subtract_angles(section.azimuth_rad, rng.sample_angle()), rng.uniform(0.4, 1.2)
            )
            arcs = rng.sample_noise().sample_circle(
                section.azimuth_rad, 9, section.ring_mm / rng.uniform(3, 14)
            )
            gain += rng.uniform(0.1, 0.5) * side * ramp(arcs - 0.4, 1.5)
        return gain * (1 - wetness) if self._stem.has_wet_sapwood else gain

    def _compute_surface_drying(self, rng: RandomSampler, section: Section) -> Field | float:
        """Return the density gain of a dried rim. Rings and rays continue through it."""
        stem, height_mm = self._stem, section.height_mm
        gain: Field | float = 1.0
        if not stem.species.is_softwood and stem.moisture != "dry":
            gain = 1 - 0.2 * self._compute_end_drying(section)

        def sample_waves(feature_count: float) -> Field:
            waves = rng.sample_noise().sample_circle(ANGLES_RAD, feature_count, height_mm / 500)
            return look_up_angle(waves, section.azimuth_rad)

        if rng.bernoulli(0.12 if stem.moisture == "green" else 0.5):  # gradual, often one-sided
            loss = rng.uniform(0.03, 0.16) + rng.sample_optional(0.4, 0.1, 0.4) * ramp(
                sample_waves(3), 2
            )
            rim = np.exp(-np.maximum(section.depth_mm, 0) / rng.uniform(6, 30))
            gain = gain * (1 - loss * rim)
        if self._is_weathered:
            loss = rng.uniform(0.2, 0.65) * ramp(sample_waves(rng.uniform(3, 8)) + 0.4, 2)
            gain = gain * (1 - loss * np.exp(-section.depth_mm.clip(0) / rng.log_uniform(4, 20)))
        if self.has_dried_band:  # the whole sapwood, with a distinct inner boundary
            width_mm = rng.uniform(0.04, 0.17) * stem.radius_mm
            band_mm = width_mm * (1 + rng.uniform(0.03, 0.35) * sample_waves(rng.log_uniform(3, 9)))
            loss = rng.uniform(0.1, 0.42) * (1 + rng.uniform(0, 0.3) * sample_waves(6))
            transition_mm = max(rng.log_uniform(1.2, 12), section.pixel_mm)
            gain = gain * (1 - loss * ramp(band_mm - section.depth_mm, transition_mm))
        return gain

    def _paint_rays(self, rng: RandomSampler, section: Section) -> None:
        strength = self._stem.species.max_ray_contrast * rng.uniform(0.15, 1)
        strength *= self._stem.texture_gain * min(1, 0.8 / section.pixel_mm)
        strength *= min(1, 4 / section.thickness_mm) ** 0.3
        angle_rad = section.azimuth_rad + 0.02 * _sample_plane(rng.sample_noise(), section, 50, 1e4)
        # Rays keep their width, so each band further from the pith has more of them.
        pitch_mm = max(rng.uniform(0.8, 1.8), section.pixel_mm)
        stagger = look_up_angle(rng.sample_noise().sample_circle(ANGLES_RAD, 150), angle_rad)
        octave = np.log2(np.maximum(section.radius_mm, 1) / 15) + 0.3 * stagger
        band_mm = 15 * np.exp2(np.floor(np.maximum(octave, 0)))
        rays = rng.sample_noise()(
            angle_rad * band_mm * np.float32(1.4 / pitch_mm),
            section.radius_mm / rng.uniform(25, 80),
            section.height_mm / 20,
        )
        section.density *= 1 + strength * 0.55 * (np.maximum(rays, -0.3) - 0.25)

    def _paint_fine_features(self, rng: RandomSampler, section: Section) -> None:
        """Paint the grain, a wet or resinous radial streak, and the pith."""
        stem = self._stem
        grain_mm = max(rng.uniform(0.7, 2.5), section.pixel_mm)
        grain = _sample_plane(rng.sample_noise(), section, grain_mm, 12)
        section.density *= 1 + rng.sample_optional(0.6, 0, 0.04) * stem.texture_gain * grain
        if stem.species.is_softwood and rng.bernoulli(0.2):
            start_mm, length_mm = rng.uniform(0.1, 0.6) * stem.radius_mm, rng.uniform(20, 70)
            box, radial_mm, tangential_mm = section.crop_ray(
                rng.sample_angle(), start_mm, start_mm + length_mm, 9
            )
            streak = compute_gaussian(tangential_mm, rng.uniform(0.6, 1.8))
            streak *= ramp(length_mm / 2 - np.abs(radial_mm - start_mm - length_mm / 2), 15)
            section.density[box] *= 1 + rng.uniform(-0.1, 0.05) * streak
        box, _, _ = section.crop_ray(0, 0, 0, 10)
        pith = ramp(rng.log_uniform(0.7, 5) - section.radius_mm[box], section.pixel_mm)
        section.density[box] *= 1 - rng.sample_optional(0.75, 0.1, 0.65) * pith


def _sample_plane(noise: Noise, section: Section, size_mm: float, length_mm: float) -> Field:
    """Sample features that are `size_mm` across the grain, and `length_mm` along it."""
    return noise(section.dy_mm / size_mm, section.dx_mm / size_mm, section.height_mm / length_mm)


def _add_second_pith(
    rng: RandomSampler, section: Section, ring_mm: Field, gain: Field, stem_radius_mm: float
) -> Field:
    """Return ring radii around two piths, and add the bright wedge between them to `gain`."""
    separation_mm = stem_radius_mm * rng.uniform(0.15, 0.45) * (1 + section.height_mm / 8000)
    _, radial_mm, tangential_mm = section.crop_ray(rng.sample_angle(), 0, 0, np.inf)
    second_mm = np.sqrt((radial_mm - separation_mm) ** 2 + tangential_mm**2)
    second_mm += np.maximum(second_mm - separation_mm, 0) * 0.6  # outer rings enclose both piths
    wedge = compute_gaussian(radial_mm - separation_mm / 2, 0.25 * separation_mm)
    gain += rng.uniform(0.04, 0.2) * wedge * compute_gaussian(tangential_mm, 0.7 * separation_mm)
    return np.minimum(ring_mm, second_mm)
