"""The panels of preview.png: cross-sections, a longitudinal section and a 3D view."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from ctlog.labels import Label
from ctlog.measure.measurements import LogMeasurements
from ctlog.mesh import Mesh
from ctlog.render.annotations import TEXT_COLOUR, draw_pith_marker, draw_scale_bar, get_font
from ctlog.render.rasterizer import draw_meshes
from ctlog.render.slice_overlay import SliceSampler, compute_midpoints

SECTION_NAMES = "ABCDE"
MARKER_BAND_PX = 28  # above and below the longitudinal section, for markers and the scale bar

# The score per voxel by which cross-sections are selected.
_VOXEL_SCORES = {Label.KNOT: 1, Label.DECAY: 0.3, Label.SPLIT: 2, Label.FOREIGN: 1000}


class Panel(NamedTuple):
    """One captioned image."""

    image: Image.Image
    caption: str


class PanelRenderer:
    """Renders the panels of one log.

    Attributes
    ----------
    span_mm
        The side of a square that contains any cross-section when centred on it.
    """

    def __init__(self, measurements: LogMeasurements) -> None:
        self._measurements, self._frame = measurements, measurements.frame
        self._pith_mm, self._length_mm = measurements.pith_mm, measurements.shape.length_mm
        self._sampler = SliceSampler(
            measurements.sections, self._frame.spacing_mm[1:], measurements.metadata
        )
        encoded_labels = measurements.encoded_labels
        self._centre_mm = encoded_labels.centre_mm
        outer_radii_mm = encoded_labels.radii_mm + encoded_labels.bark_mm
        self.span_mm = 2.12 * float(np.nanpercentile(outer_radii_mm, 99.7))

    def select_slices(self) -> list[int]:
        """Return the slice with the most defects in each fifth of the log, from the butt."""
        indices = np.flatnonzero(np.isfinite(self._pith_mm[:, 0]))[:: self._frame.height_sign]
        indices_with_scan = indices[indices % self._measurements.metadata.strides[0] == 0]
        indices = indices_with_scan if len(indices_with_scan) else indices
        voxel_counts = self._measurements.encoded_labels.voxel_counts[:, list(_VOXEL_SCORES)]
        scores = voxel_counts @ list(_VOXEL_SCORES.values())
        selected_indices = []
        for group in np.array_split(indices, min(len(SECTION_NAMES), len(indices))):
            centrality = 1 - np.abs(group - group.mean()) / len(group)
            selected_indices.append(int(group[np.argmax((scores[group] + 1) * centrality)]))
        return selected_indices

    def compute_height_mm(self, slice_index: int) -> float:
        """Return the distance of a cross-section from the butt."""
        return float(self._frame.compute_height_mm(slice_index * self._frame.spacing_mm[0]))

    def render_cross_section(
        self, slice_index: int, side_px: int, caption: str, tinted: bool = True
    ) -> Panel:
        """Render one cross-section, with the labels and the pith if `tinted`."""
        span_mm, centre_mm = self.span_mm, self._centre_mm[slice_index]
        axes_mm = [
            compute_midpoints(span_mm, math.ceil(span_mm / pixel_mm))
            for pixel_mm in self._sampler.pixel_mm
        ]
        points_mm = centre_mm + np.stack(np.meshgrid(*axes_mm, indexing="ij"), axis=-1)
        slice_image = self._sampler.sample(np.array(slice_index), points_mm)
        image = slice_image.render_scan((side_px, side_px), tinted)
        draw = ImageDraw.Draw(image)
        if tinted:
            y, x = (self._pith_mm[slice_index] - centre_mm) / span_mm * side_px + side_px / 2
            draw_pith_marker(draw, x, y)
        draw_scale_bar(draw, side_px, span_mm / side_px, side_px / 5)
        return Panel(image, caption)

    def render_longitudinal_section(self, size: tuple[int, int], marked_slices: list[int]) -> Panel:
        """Render the section through the pith, at the angle that intersects the most knots."""
        frame = self._frame
        slice_indices = np.arange(len(self._pith_mm))[frame.wood_slices][:: frame.height_sign]
        pith_mm = np.nan_to_num(self._pith_mm[slice_indices])
        span_mm = self.span_mm + 2 * np.nanmax(np.abs(self._pith_mm - self._centre_mm))

        def compute_points_mm(angle: float, count: int) -> NDArray[np.float64]:
            # Offsets are relative to the scanner, not to the pith, so that sweep is visible.
            direction = np.array([np.cos(angle), -np.sin(angle)])
            mean_centre_mm = np.nanmean(self._centre_mm @ direction)
            offsets_mm = compute_midpoints(span_mm, count)[:, None] + mean_centre_mm
            return np.asarray(pith_mm + (offsets_mm - pith_mm @ direction)[..., None] * direction)

        def score_angle(angle: float) -> int:
            sections = self._sampler.sections
            positions_px = compute_points_mm(angle, 64) / self._sampler.pixel_mm + 0.5
            pixels = np.clip(positions_px, 0, np.subtract(sections.shape[1:], 1)).astype(int)
            labels = sections[slice_indices, pixels[..., 0], pixels[..., 1]]
            counts = np.bincount(labels.ravel(), minlength=len(Label))
            # A section in the plane of a split would show nothing else.
            return int(counts[Label.KNOT] + counts[Label.DECAY] // 4 - counts[Label.SPLIT])

        angle = max(np.radians(np.arange(0, 180, 6)), key=score_angle)
        mm_per_px = max(self._length_mm / size[0], span_mm / (size[1] - 2 * MARKER_BAND_PX))
        width, height = (max(round(mm / mm_per_px), 1) for mm in (self._length_mm, span_mm))
        points_mm = compute_points_mm(angle, math.ceil(span_mm / min(self._sampler.pixel_mm)))
        section_image = self._sampler.sample(slice_indices, points_mm).render_scan((width, height))

        image = Image.new("RGB", size)
        left = (size[0] - width) // 2
        image.paste(section_image, (left, (size[1] - height) // 2))
        draw = ImageDraw.Draw(image)
        if width > 30 * len(marked_slices):
            for name, slice_index in zip(SECTION_NAMES, marked_slices, strict=False):
                x = np.clip(left + self.compute_height_mm(slice_index) / mm_per_px, 8, size[0] - 8)
                draw.text((x, 4), name, TEXT_COLOUR, get_font(17), "mt")
                draw.line((x, 20, x, MARKER_BAND_PX), TEXT_COLOUR)
        draw_scale_bar(draw, image.height, mm_per_px, size[0] / 5)
        azimuth_deg = float(frame.compute_azimuth_deg(-np.cos(angle), np.sin(angle)))
        end_name = "butt" if frame.butt else "first slice"
        return Panel(
            image, f"Cut along the pith: {azimuth_deg:.0f}° is up, the {end_name} is on the left"
        )

    def render_3d_view(self, meshes: Mapping[str, Mesh], size: tuple[int, int]) -> Panel:
        """Render a side view, which is rotated further towards the end for a shorter log."""
        slice_axis, row_axis, _ = np.array(self._frame.geometry.directions)
        log_axis = slice_axis * self._frame.height_sign
        side_axis = np.cross(log_axis, row_axis)
        aspect_ratio = self._length_mm / self.span_mm
        yaw = np.radians(np.interp(aspect_ratio, (0.2, 3), (62, 28)))
        pitch = np.radians(np.interp(aspect_ratio, (1, 8), (18, 7)))
        x_axis = np.cos(yaw) * log_axis - np.sin(yaw) * side_axis
        z_axis = np.cos(yaw) * side_axis + np.sin(yaw) * log_axis
        z_axis = np.cos(pitch) * z_axis + np.sin(pitch) * row_axis
        camera = np.array([x_axis, np.cross(z_axis, x_axis), z_axis])
        return Panel(draw_meshes(meshes, camera, size), "3D")
