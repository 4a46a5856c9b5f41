"""Objects beside the log: tables, belts, rails, chains, slings and loose scraps."""

import numpy as np

from ctlog.simulate.blending import Field, ramp
from ctlog.simulate.foreign_bodies import STEEL_KG_M3
from ctlog.simulate.random_sampling import RandomSampler


class Supports:
    """Density images of the objects that touch `outline_mm`, an (n, 2) array of (dy, dx)."""

    def __init__(
        self, rng: RandomSampler, dy_mm: Field, dx_mm: Field, outline_mm: Field, pixel_mm: float
    ) -> None:
        self._dy_mm, self._dx_mm, self._outline_mm, self._pixel_mm = (
            dy_mm,
            dx_mm,
            outline_mm,
            pixel_mm,
        )
        self._density = np.zeros(np.broadcast_shapes(dy_mm.shape, dx_mm.shape), np.float32)
        self._radius_mm = float(np.linalg.norm(outline_mm, axis=1).mean())
        self._angle_rad = rng.sample_angle() if rng.bernoulli(0.3) else rng.uniform(-0.1, 0.1)
        self._lugs: Field | None = None
        self._lug_pitch_mm = rng.uniform(80, 300)
        self._lug_phase = rng.uniform(0, 1)
        match rng.choice({"none": 0.26, "table": 0.4, "belt": 0.16, "rails": 0.11, "chain": 0.07}):
            case "rails":
                self._add_rails(rng)
            case "chain":
                self._add_chain(rng)
            case "table" | "belt" as kind:
                self._add_bed(rng, is_belt=kind == "belt")
        for _ in range(1 + rng.poisson(1.5) if rng.bernoulli(0.3) else 0):
            self._add_sling(rng)

    def render(self, height_mm: float) -> Field:
        """Return a new density image, in kg/m³."""
        if self._lugs is not None and (height_mm / self._lug_pitch_mm + self._lug_phase) % 1 < 0.25:
            return np.maximum(self._density, self._lugs)
        return self._density.copy()

    def _compute_tangent_frame(self, tilt_rad: float) -> tuple[Field, Field]:
        """Return the distances below and along a plane that touches the log."""
        angle_rad = self._angle_rad + tilt_rad
        normal_y, normal_x = float(np.cos(angle_rad)), float(np.sin(angle_rad))
        contact_mm = float((self._outline_mm @ (normal_y, normal_x)).max())
        return (
            self._dy_mm * normal_y + self._dx_mm * normal_x - contact_mm,
            self._dx_mm * normal_y - self._dy_mm * normal_x,
        )

    def _draw_sheet(self, depth_mm: Field, thickness_mm: float) -> Field:
        return ramp(depth_mm, self._pixel_mm) - ramp(depth_mm - thickness_mm, self._pixel_mm)

    def _add_sheet(self, depth_mm: Field, thickness_mm: float, density: Field) -> None:
        np.maximum(
            self._density, self._draw_sheet(depth_mm, thickness_mm) * density, out=self._density
        )

    def _add_rails(self, rng: RandomSampler) -> None:
        thickness_mm, kg_m3 = rng.log_uniform(3, 25), rng.uniform(700, 1500)
        tilt_rad, half_width_mm = rng.uniform(0.4, 0.9), rng.uniform(0.1, 0.6) * self._radius_mm
        for side in (-1, 1):
            depth_mm, lateral_mm = self._compute_tangent_frame(side * tilt_rad)
            alpha = ramp(half_width_mm - np.abs(lateral_mm), self._pixel_mm)
            self._add_sheet(depth_mm, thickness_mm, alpha * kg_m3)

    def _add_chain(self, rng: RandomSampler) -> None:
        """Add a steel chain below the log, with pointed lugs that reach the bark at intervals."""
        depth_mm, lateral_mm = self._compute_tangent_frame(0)
        gap_mm, half_width_mm = rng.uniform(4, 20), rng.uniform(8, 30)
        kg_m3 = rng.uniform(0.4, 1) * STEEL_KG_M3  # its links fill only a part of each slice
        plates = ramp(
            rng.uniform(2, 5) - np.abs(np.abs(lateral_mm) - half_width_mm), self._pixel_mm
        )
        self._add_sheet(depth_mm - gap_mm, rng.uniform(10, 25), plates * kg_m3)
        tip_mm = depth_mm + rng.uniform(0, 4)
        lug_width_mm = np.minimum(tip_mm * rng.uniform(0.5, 2) + 2, half_width_mm)
        lug = ramp(lug_width_mm - np.abs(lateral_mm), self._pixel_mm)
        self._lugs = self._draw_sheet(tip_mm, gap_mm + 10) * lug * kg_m3

    def _add_bed(self, rng: RandomSampler, is_belt: bool) -> None:
        depth_mm, lateral_mm = self._compute_tangent_frame(0)
        depth_mm = depth_mm + lateral_mm**2 * (
            rng.sample_optional(0.75, 0.05, 0.3) / self._radius_mm
        )
        depth_mm -= rng.sample_optional(0.35, 0, 25)
        alpha = ramp(rng.uniform(0.7, 2) * self._radius_mm - np.abs(lateral_mm), self._pixel_mm)
        if is_belt:
            self._add_sheet(depth_mm, rng.log_uniform(4, 30), alpha * rng.uniform(450, 1500))
            return
        for _ in range(int(rng.uniform(1, 4))):
            skin_mm, foam_mm = rng.log_uniform(0.8, 6), rng.uniform(8, 45)
            self._add_sheet(depth_mm, skin_mm, alpha * rng.log_uniform(300, 2200))
            self._add_sheet(depth_mm, foam_mm, alpha * rng.sample_optional(0.5, 10, 110))
            depth_mm = depth_mm - foam_mm

    def _add_sling(self, rng: RandomSampler) -> None:
        """Add a fibrous arc that follows the outline: a sling, a strap or a scrap."""
        angle_rad, outline_mm = np.arctan2(self._dx_mm, self._dy_mm), self._outline_mm
        surface_mm = np.interp(
            angle_rad, np.arctan2(*outline_mm.T[::-1]), np.hypot(*outline_mm.T), period=2 * np.pi
        )
        arc = np.arccos(np.cos(angle_rad - rng.sample_angle())) / rng.log_uniform(0.15, 1.8)
        waves = np.abs(rng.sample_noise().sample_circle(angle_rad, 7))
        gap_mm = rng.uniform(-7, 9) + rng.uniform(2, 10) * waves
        depth_mm = (np.hypot(self._dy_mm, self._dx_mm) - surface_mm - gap_mm).astype(np.float32)
        thickness_mm = rng.log_uniform(3, 12) if rng.bernoulli(0.35) else rng.uniform(10, 34)
        fibres = rng.sample_noise().sample_circle(
            angle_rad, self._radius_mm / rng.uniform(1, 4), depth_mm / rng.uniform(1.5, 6)
        )
        tapered_mm = thickness_mm * np.sqrt(np.maximum(1 - np.square(arc**2), 0))
        alpha = ramp(tapered_mm - depth_mm - self._pixel_mm, self._pixel_mm)
        density = rng.uniform(170, 520) * np.maximum(1 + rng.uniform(0.12, 0.35) * fibres, 0)
        self._add_sheet(depth_mm, thickness_mm, alpha * density)
