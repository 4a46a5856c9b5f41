"""The components of one log, positioned in a scanner's field."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctlog.geometry import Triple
from ctlog.labels import Label
from ctlog.simulate.bark import Bark
from ctlog.simulate.blending import Field, ramp
from ctlog.simulate.branches import Branch, generate_branches
from ctlog.simulate.clear_wood import ClearWood
from ctlog.simulate.decay import generate_decay
from ctlog.simulate.foreign_bodies import generate_foreign_bodies
from ctlog.simulate.knots import Knot, KnotStyle
from ctlog.simulate.random_sampling import RandomSampler
from ctlog.simulate.scanner import Scanner
from ctlog.simulate.section import FULL_BOX, Paintable, Section, compute_ray_direction
from ctlog.simulate.snow import Snow
from ctlog.simulate.species import SPECIES
from ctlog.simulate.splits import generate_cracks
from ctlog.simulate.stem import ANGLES_RAD, Stem
from ctlog.simulate.supports import Supports
from ctlog.simulate.wounds import generate_wounds

_MAX_SWELLING_MM = 25


@dataclass(frozen=True)
class SceneOptions:
    """The arguments of `simulate_log`, which describes them."""

    species: str
    moisture: str
    diameter_mm: float
    length_mm: float
    spacing_mm: Triple
    field_px: tuple[int, int] | None = None
    unit: str = "HU"
    defect_rate: float = 1
    air_mm: float = 0
    max_tissue_kg_m3: float = 1350
    knot_contrast: float | None = None
    snow_mm: float | None = None
    tilt_deg: float = 0
    slice_thickness_mm: float | None = None
    is_weathered: bool = False  # much of the bark is lost, and the surface has dried strongly


@dataclass(frozen=True)
class TrueKnot:
    """The part of a simulated branch that is inside the wood and inside the scan.

    Attributes
    ----------
    axis_mm
        (n, 3) points on its axis, from the pith outwards, in the scan's coordinates.
    diameters_mm
        The diameter at each of those points.
    state
        "sound", "dead" or "rotten".
    whorl_index
        Shared by the knots of one whorl. None for a knot between whorls, and in hardwood.
    """

    axis_mm: NDArray[np.float64]
    diameters_mm: NDArray[np.float64]
    state: str
    whorl_index: int | None = None

    @property
    def diameter_mm(self) -> float:
        """The largest diameter."""
        return float(self.diameters_mm.max())


class RenderedSlice(NamedTuple):
    values: NDArray[Any]
    labels: NDArray[np.uint8]
    pith_mm: NDArray[np.float64]  # row and column; NaN beyond the log's ends


class Scene:
    """Renders any slice of one log. A tilted log is rotated about the rows or the columns."""

    def __init__(self, seed: int, options: SceneOptions) -> None:
        # Each component has its own random stream, so that an option changes only its component.
        streams = (RandomSampler(seed, 2, index) for index in range(100))
        self.options, (step_mm, *pixel_mm) = options, options.spacing_mm
        self._pixel_mm = float(np.sqrt(np.prod(pixel_mm)))
        rng, rate = next(streams), options.defect_rate
        thickness_mm = min(step_mm * rng.uniform(0.5, 1.5), 22)
        self._thickness_mm = options.slice_thickness_mm or thickness_mm
        stem = self.stem = Stem(
            next(streams),
            SPECIES[options.species],
            options.moisture,
            options.diameter_mm,
            options.length_mm,
            options.max_tissue_kg_m3,
        )
        self._has_ends = bool(options.air_mm or options.tilt_deg)
        self.clear_wood = ClearWood(next(streams), stem, self._has_ends, options.is_weathered)
        bark = self._bark = Bark(
            next(streams), stem, self.clear_wood.has_dried_band, options.is_weathered
        )
        snow = Snow(next(streams), stem, bark, options.snow_mm)
        style = KnotStyle.sample(next(streams), stem, options.knot_contrast)
        self.branches = generate_branches(next(streams), stem, rate)
        self._knots = [Knot(branch, style, stem) for branch in self.branches]
        self.scanner = Scanner(
            next(streams),
            self._pixel_mm,
            self._thickness_mm,
            options.unit,
            max(stem.heartwood_kg_m3, stem.sapwood_kg_m3),
            max(
                style.heartwood_contrast * stem.heartwood_kg_m3,
                style.sapwood_contrast * stem.sapwood_kg_m3,
            ),
        )
        self._components: list[Paintable] = [
            self.clear_wood,
            *generate_wounds(next(streams), stem, rate, bark.kg_m3),
            *self._knots,
            *generate_decay(next(streams), stem, rate),
            bark,
            *generate_cracks(next(streams), stem, rate, self.scanner.min_crack_mm),
            snow,
            *generate_foreign_bodies(next(streams), stem, rate),
        ]
        self._end_gradient = rng.generator.uniform(-0.06, 0.06, 2)  # sawn ends are never square
        self._extent_mm = stem.max_radius_mm + bark.max_extent_mm + snow.thickness_mm + 4
        self._lay_out_field(rng)
        self._supports_seed = rng.spawn_seed()
        self._supports: Supports | None = None

    def _lay_out_field(self, rng: RandomSampler) -> None:
        options, (step_mm, *pixel_mm) = self.options, self.options.spacing_mm
        tilt_rad = np.radians(options.tilt_deg) * rng.choice({-1: 1, 1: 1})
        tilt_axis = np.eye(2)[int(rng.bernoulli(0.5))]
        self._tilt_cosine, self._tilt_sines = float(np.cos(tilt_rad)), np.sin(tilt_rad) * tilt_axis
        self._plane_scale = 1 + (self._tilt_cosine - 1) * tilt_axis  # scan to stem coordinates
        half_size_mm = (
            self._extent_mm / self._plane_scale + np.abs(self._tilt_sines) * options.length_mm / 2
        )
        size_px = 2 * half_size_mm * rng.uniform(1.02, 1.25) / pixel_mm
        rows, columns = options.field_px or (int(size_px[0]), int(size_px[1]))
        length_mm = options.length_mm * self._tilt_cosine + 2 * options.air_mm
        length_mm += 2 * self._extent_mm * abs(np.sin(tilt_rad))
        self.shape = max(1, round(length_mm / step_mm)), rows, columns
        self._field_centre_mm = np.multiply((rows, columns), pixel_mm) / 2
        slack_mm = np.clip(
            self._field_centre_mm - half_size_mm, 0.03 * self._extent_mm, 0.4 * self._extent_mm
        )
        self._centre_mm = self._field_centre_mm + slack_mm * rng.generator.uniform(-1, 1, 2)

    def prepare_field(self) -> None:
        """Allocate the images that all slices share. Call it once, before `render_slice`."""
        rows_mm, columns_mm = (
            np.arange(count, dtype=np.float32) * np.float32(size_mm)
            for count, size_mm in zip(self.shape[1:], self.options.spacing_mm[1:], strict=True)
        )
        self._axes_mm = rows_mm[:, None], columns_mm[None]
        dy_mm, dx_mm = self._shift_axes(self._field_centre_mm)
        self._axis_distance = np.sqrt(dy_mm**2 + dx_mm**2) / self.stem.radius_mm
        self._supports = Supports(
            RandomSampler(self._supports_seed),
            *self._shift_axes(self._centre_mm),
            self._compute_widest_outline_mm() / self._plane_scale,
            self._pixel_mm,
        )

    def get_height_mm(self, slice_index: int) -> float:
        """Return the height in the stem at which a slice crosses the log's axis."""
        offset_mm = (slice_index + 0.5 - self.shape[0] / 2) * self.options.spacing_mm[0]
        return self.stem.length_mm / 2 + offset_mm / self._tilt_cosine

    def render_slice(self, slice_index: int) -> RenderedSlice:
        assert self._supports is not None, "prepare_field was not called"
        height_mm, stem = self.get_height_mm(slice_index), self.stem
        drift_mm = self._tilt_sines * (height_mm - stem.length_mm / 2)
        density = self._supports.render(height_mm)
        if self.options.tilt_deg:
            density = ndimage.shift(density, drift_mm / self.options.spacing_mm[1:], order=0)
        labels, pith_mm = np.zeros(density.shape, np.uint8), np.full(2, np.nan)
        margin_mm = 40 + self._extent_mm * float(np.abs(self._tilt_sines).sum()) / self._tilt_cosine
        if -margin_mm < height_mm < stem.length_mm + margin_mm:
            centre_mm = self._centre_mm + drift_mm
            extents_mm = (self._extent_mm + _MAX_SWELLING_MM) / self._plane_scale
            box = tuple(
                slice(*np.searchsorted(axis_mm.ravel(), (-extent_mm, extent_mm)))
                for axis_mm, extent_mm in zip(self._shift_axes(centre_mm), extents_mm, strict=True)
            )
            origin_mm = centre_mm + stem.compute_pith_mm(height_mm) / self._plane_scale
            dy_mm, dx_mm = self._shift_axes(origin_mm)
            section = self._paint_section(height_mm, dy_mm[box[0]], dx_mm[:, box[1]])
            is_outside = (section.labels == Label.BACKGROUND) & (section.depth_mm < 0)
            density[box] = np.maximum(section.density, density[box] * is_outside)
            labels[box] = section.labels
            if section.labels.any():
                pith_mm = origin_mm
        if self.options.tilt_deg:  # a thick slice smears a tilted log sideways
            smear_mm = np.abs(self._tilt_sines) / self._tilt_cosine * self._thickness_mm
            density = ndimage.gaussian_filter(
                density, smear_mm / self.options.spacing_mm[1:] / 12**0.5
            )
        return RenderedSlice(
            self.scanner.acquire(density, self._axis_distance, slice_index), labels, pith_mm
        )

    def describe_knot(self, branch: Branch) -> TrueKnot | None:
        """Return the truth about a branch, or None if it is outside the log."""
        stem, azimuths_rad = self.stem, np.array([branch.azimuth_rad], np.float32)
        surface_mm = float(stem.compute_cambium_mm(branch.height_mm, azimuths_rad)[0])
        radial_mm = np.linspace(branch.start_mm, min(branch.end_mm, surface_mm), 40)
        heights_mm = branch.compute_height_mm(radial_mm).astype(float)
        is_inside = (heights_mm >= 0) & (heights_mm <= stem.length_mm)
        if not is_inside.any():
            return None
        radial_mm, heights_mm = radial_mm[is_inside], heights_mm[is_inside]
        ray_y, ray_x = compute_ray_direction(branch.azimuth_rad)
        offsets_mm = np.outer(radial_mm, (ray_y, ray_x))
        offsets_mm += np.outer(branch.compute_tangential_mm(radial_mm), (ray_x, -ray_y))
        # The height at the pith of the slice that contains each point.
        heights_mm = heights_mm - offsets_mm @ self._tilt_sines / self._tilt_cosine
        offsets_mm += [stem.compute_pith_mm(height_mm) for height_mm in heights_mm]
        in_plane_mm = self._centre_mm + offsets_mm / self._plane_scale
        in_plane_mm += np.outer(heights_mm - stem.length_mm / 2, self._tilt_sines)
        positions_mm = (heights_mm - self.get_height_mm(0)) * self._tilt_cosine
        if radial_mm[-1] > branch.decay_mm:
            state = "rotten"
        else:
            state = "dead" if radial_mm[-1] > branch.live_mm + 1 else "sound"
        diameters_mm = 2 * branch.compute_radius_mm(radial_mm).astype(float)
        return TrueKnot(
            np.column_stack([positions_mm, in_plane_mm]), diameters_mm, state, branch.whorl_index
        )

    def _shift_axes(self, origin_mm: NDArray[Any]) -> tuple[Field, Field]:
        return self._axes_mm[0] - float(origin_mm[0]), self._axes_mm[1] - float(origin_mm[1])

    def _compute_widest_outline_mm(self) -> Field:
        """Return points on the widest outline along the log, which is what supports can touch."""
        angles_rad = ANGLES_RAD[:-1:16]
        rays = np.stack([-np.cos(angles_rad), np.sin(angles_rad)], axis=1)
        outlines_mm = np.array(
            [
                self.stem.compute_pith_mm(height_mm)
                + rays
                * (
                    self.stem.compute_cambium_mm(height_mm, angles_rad)[:, None]
                    + self._bark.thickness_mm
                )
                for height_mm in np.linspace(0, self.stem.length_mm, 5).tolist()
            ]
        )
        widest = np.linalg.norm(outlines_mm, axis=2).argmax(axis=0)
        return np.asarray(outlines_mm[widest, np.arange(len(rays))])

    def _paint_section(self, height_mm: float, dy_mm: Field, dx_mm: Field) -> Section:
        scale_y, scale_x = self._plane_scale.tolist()
        gradient_y, gradient_x = (self._tilt_sines / self._tilt_cosine).tolist()
        section = Section(
            height_mm,
            self._thickness_mm,
            self._pixel_mm,
            self.scanner.min_crack_mm,
            dy_mm * scale_y,
            dx_mm * scale_x,
            (gradient_y, gradient_x),
        )
        for knot in self._knots:
            knot.displace_rings(section)
        self.stem.assign_rings(section)
        for component in self._components:
            component.paint(section)
        if self._has_ends:
            slope_y, slope_x = (self._end_gradient + section.height_gradient).tolist()
            heights_mm = height_mm + slope_y * section.dy_mm + slope_x * section.dx_mm
            inside_mm = np.minimum(heights_mm, self.stem.length_mm - heights_mm)
            section.paint(FULL_BOX, ramp(-inside_mm, self._thickness_mm), 0, Label.BACKGROUND)
        return section
