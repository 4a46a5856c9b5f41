"""The measurements, meshes and images of one log, as JSON values in scene coordinates."""

import math
from dataclasses import asdict
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctlog import results
from ctlog.labels import Label
from ctlog.log import Log
from ctlog.render.slice_overlay import SliceImage, SliceSampler, compute_midpoints
from ctlog.sawing import Mill
from ctlog.viewer.api.cached_preview import build_log_header
from ctlog.viewer.api.defect_locations import DefectLocator
from ctlog.viewer.api.plan_service import PlanService
from ctlog.viewer.api.scene_transform import SceneTransform
from ctlog.viewer.api.serialization import JsonObject, encode_image_data_url, round_values

_SECTION_SIZE_PX = (512, 512)
_LONGITUDINAL_SIZE_PX = (1400, 360)
_BARK_MARGIN_MM = 12.0  # in addition to the mean bark thickness
_SAW_CLEARANCE_MM = 3.0  # half of a wide kerf: metal this near to a cut would be hit
_OMITTED_DEFECT_FIELDS = ("box_mm", "profile_mm")


class LogService:
    """Serves one log. `mill` and `result_directory` select its plan, as in `PlanService`."""

    def __init__(
        self, log: Log, mill: Mill | None = None, result_directory: Path | None = None
    ) -> None:
        # The scene follows the log's own axis, even if the log is tilted in its scan.
        self._aligned = aligned = log.measurements.aligned
        self.log, frame = log, aligned.frame
        self.transform = SceneTransform.from_outline(frame, aligned.outline_mm.reshape(-1, 2))
        self.locator = DefectLocator(log.measurements, self.transform)
        self.plans = PlanService(log, self.transform, self.locator, mill, result_directory)
        self._sampler = SliceSampler(aligned.sections, frame.spacing_mm[1:], aligned.metadata)
        # From the butt to the top.
        self._slice_indices = np.arange(len(aligned.sections))[frame.wood_slices][
            :: frame.height_sign
        ]
        self._outline_mm = self.transform.section_to_plane(aligned.outline_mm[self._slice_indices])
        self._radius_mm = float(np.nanmax(np.linalg.norm(self._outline_mm, axis=-1)))
        bark_mm = (log.shape.bark_thickness_mm or 0) + _BARK_MARGIN_MM
        self._image_radius_mm = self._radius_mm + bark_mm

    def get_overview(self) -> JsonObject:
        """Return the header, the outlines of both ends, and the defects."""
        outlines_mm = self._outline_mm[np.isfinite(self._outline_mm).all(axis=(1, 2))]
        end_slice_count = max(len(outlines_mm) // 10, 1)
        defects = [
            {
                key: value
                for key, value in asdict(defect).items()
                if key not in _OMITTED_DEFECT_FIELDS
            }
            | {"id": defect_id}
            | {"centre_mm": round_values(self.transform.scan_to_scene(defect.centre_mm))}
            | self.locator.locate_defect(defect_id - 1)
            for defect_id, defect in enumerate(self.log.defects, 1)
        ]
        summary = results.parse_summary(self.log.summary())
        return build_log_header(summary, self.transform, self._radius_mm) | {
            "image_radius_mm": self._image_radius_mm,
            "model_digest": self.log.provenance.model_digest,
            "butt_outline_mm": round_values(np.median(outlines_mm[:end_slice_count], axis=0)),
            "top_outline_mm": round_values(np.median(outlines_mm[-end_slice_count:], axis=0)),
            "defects": defects,
        }

    def get_meshes(self) -> dict[str, JsonObject]:
        """Return the encoded meshes by name."""
        from ctlog.viewer.api.scene_meshes import build_scene_meshes  # imports VTK

        return build_scene_meshes(self.log, self.transform)

    def get_section(self, height_mm: float) -> JsonObject:
        """Return the cross-section nearest to `height_mm`, as seen from the small end."""
        spacing_mm = self._aligned.frame.spacing_mm[0]
        position = int(np.clip(height_mm // spacing_mm, 0, len(self._slice_indices) - 1))
        slice_index = self._slice_indices[position]
        offsets_mm = self._compute_offsets_mm(_SECTION_SIZE_PX[0])
        grid_mm = offsets_mm[:, None, None] * [0, -1] + offsets_mm[:, None] * [1, 0]
        pith_mm = self.transform.section_to_plane(self._aligned.pith_mm[slice_index])
        diameter_mm = self._aligned.diameter_mm[slice_index]
        return _encode_images(self._sample_grid(slice_index, grid_mm), _SECTION_SIZE_PX) | {
            "height_mm": (position + 0.5) * spacing_mm,
            "pith_mm": round_values(pith_mm) if np.isfinite(pith_mm).all() else None,
            "diameter_mm": float(diameter_mm) if np.isfinite(diameter_mm) else None,
        }

    def get_longitudinal_section(self, azimuth_deg: float) -> JsonObject:
        """Return the section along the pith, with `azimuth_deg` up and the butt on the left."""
        up, normal = _compute_directions(azimuth_deg)
        pith_mm = self.transform.section_to_plane(self._aligned.pith_mm[self._slice_indices])
        offsets_mm = self._compute_offsets_mm(_LONGITUDINAL_SIZE_PX[1])
        grid_mm = (np.nan_to_num(pith_mm) @ normal)[:, None] * normal - offsets_mm[
            :, None, None
        ] * up
        image = self._sample_grid(self._slice_indices, grid_mm)
        return _encode_images(image, _LONGITUDINAL_SIZE_PX) | {"azimuth_deg": azimuth_deg}

    def get_saw_face(self, azimuth_deg: float, offset_mm: float) -> JsonObject:
        """Return the face of a horizontal cut `offset_mm` above the centre, `azimuth_deg` up."""
        up, lateral = _compute_directions(azimuth_deg)
        offsets_mm = self._compute_offsets_mm(_LONGITUDINAL_SIZE_PX[1])
        line_mm = offset_mm * up - self.transform.x_sign * offsets_mm[:, None, None] * lateral
        grid_mm = np.repeat(line_mm, len(self._slice_indices), axis=1)
        face = self._sample_grid(self._slice_indices, grid_mm)
        is_wood = (face.labels != Label.BACKGROUND) & (face.labels != Label.BARK)
        margin_mm = _SAW_CLEARANCE_MM + max(self._sampler.pixel_mm) / 2
        is_clear = face.labels[is_wood] == Label.CLEAR
        widths_mm = is_wood.sum(axis=0) * 2 * self._image_radius_mm / len(offsets_mm)
        return {
            "image": encode_image_data_url(face.render_sawn_face(_LONGITUDINAL_SIZE_PX)),
            "depth_mm": float(np.nanmedian((self._outline_mm @ up).max(axis=1))) - offset_mm,
            # Percentiles, because a slanted end narrows to zero.
            "width_range_mm": round_values(np.percentile(widths_mm, [2, 98])),
            "clear_fraction": float(is_clear.mean()) if is_clear.size else None,
            "offset_mm": offset_mm,
            # For all offsets at this azimuth, because an export stores only a few faces.
            "foreign_offset_ranges_mm": [
                round_values([offsets_mm.min() - margin_mm, offsets_mm.max() + margin_mm])
                for offsets_mm in (
                    points_mm[:, 1:] @ up for points_mm in self.locator.foreign_points_mm
                )
            ],
        }

    def _compute_offsets_mm(self, max_count: int) -> NDArray[np.float64]:
        """Return sample positions across the image, about one scan pixel apart."""
        width_mm = 2 * self._image_radius_mm
        count = min(math.ceil(width_mm / min(self._sampler.pixel_mm)), max_count)
        return compute_midpoints(width_mm, count)

    def _sample_grid(self, slice_indices: ArrayLike, grid_mm: NDArray[np.float64]) -> SliceImage:
        points_mm = self.transform.plane_to_section(grid_mm)
        return self._sampler.sample(np.asarray(slice_indices), points_mm)


def _compute_directions(azimuth_deg: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the (y, z) unit vectors at `azimuth_deg` and at `azimuth_deg` + 90°."""
    sin, cos = math.sin(math.radians(azimuth_deg)), math.cos(math.radians(azimuth_deg))
    return np.array([sin, cos]), np.array([cos, -sin])


def _encode_images(image: SliceImage, size_px: tuple[int, int]) -> JsonObject:
    return {
        "scan_image": encode_image_data_url(image.render_scan(size_px, False)),
        "overlay_image": encode_image_data_url(image.render_scan(size_px)),
    }
