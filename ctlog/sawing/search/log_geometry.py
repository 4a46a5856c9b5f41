"""The centre line and the usable extent of a log, in the frame of its grain volume."""

import math

import numpy as np

from ctlog.log import Log
from ctlog.sawing.search.pose import Floats, SawPose

Skew = tuple[float, float]

_END_MM = 60.0  # maximum length of a slanted end cut
_COMPLETE_AREA_FRACTION = 0.93  # relative to the cross-section `_END_MM` from the end
_MIN_USEFUL_SKEW_MM = 6.0
_MIN_BOW_MM = 3.0  # a smaller bow is sawn straight
_MAX_END_TOLERANCE_MM = 4.0


class LogGeometry:
    """The least-squares line and parabola through the centres of the complete cross-sections."""

    def __init__(self, log: Log) -> None:
        frame, outlines = log.measurements.aligned.frame, log.measurements.aligned.encoded_labels
        self._slice_mm = frame.spacing_mm[0]
        slices = np.flatnonzero(np.isfinite(outlines.centre_mm[:, 0]))[:: frame.height_sign]
        radii_mm = outlines.radii_mm[slices]
        centres_mm = log.grain_volume.from_sections(
            np.column_stack([slices * self._slice_mm, outlines.centre_mm[slices]])
        )
        self.butt_mm = float(centres_mm[0, 0] - self._slice_mm / 2)
        self.ends_mm = self.butt_mm, self.butt_mm + log.shape.length_mm

        areas = np.mean(radii_mm**2, axis=1)
        end_slices = min(math.ceil(_END_MM / self._slice_mm), len(slices) - 1)
        first, last = (
            int(np.argmax(from_end >= _COMPLETE_AREA_FRACTION * from_end[end_slices]))
            for from_end in (areas, areas[::-1])
        )
        complete = slice(first, max(len(slices) - last, first + 1))
        self._centres_mm, self._radii_mm = centres_mm[complete], radii_mm[complete].max(axis=1)
        along_mm = self._centres_mm[:, 0]
        self._complete_mm = along_mm[0] - self._slice_mm / 2, along_mm[-1] + self._slice_mm / 2
        self.length_mm = float(self._complete_mm[1] - self._complete_mm[0])
        self.radius_mm = float(np.median(self._radii_mm))

        self._middle_mm = self._centres_mm.mean(axis=0)
        offsets_mm = self._centres_mm - self._middle_mm
        self._slope = _fit_coefficients(offsets_mm[:, 0], offsets_mm[:, 1:])
        parabola = -4 * (offsets_mm[:, 0] / log.shape.length_mm) ** 2
        self._bow_mm = np.array([0, *_fit_coefficients(parabola, offsets_mm[:, 1:])])
        # The largest useful skew aligns one side of the log with the saws.
        taper_mm = abs(log.shape.taper_mm_per_m or 0) * self.length_mm / 2000
        sweep_mm = log.shape.sweep_mm or 0
        self.max_useful_skew_mm = max((taper_mm + sweep_mm) / 2, _MIN_USEFUL_SKEW_MM)

    @property
    def horns_down_deg(self) -> float:
        """The rotation at which the sweep is parallel to the first cuts."""
        return (math.degrees(math.atan2(self._bow_mm[2], -self._bow_mm[1])) + 90) % 360

    def create_pose(self, rotation_deg: float, skew_mm: Skew) -> SawPose:
        """Return the straight pose on the best-fit line, with its top shifted by `skew_mm`."""
        slope = self._slope + np.array([-skew_mm[0], skew_mm[1]]) / self.length_mm
        origin_mm = self._middle_mm - self._middle_mm[0] * np.array([1, *slope])
        return SawPose.from_rotation(rotation_deg, origin_mm, slope, self.ends_mm)

    def compute_bow_mm(self, normal: Floats, min_radius_m: float | None) -> float:
        """Return the bow towards `normal` that follows the log, within `min_radius_m`."""
        if min_radius_m is None:
            return 0.0
        max_bow_mm = (self.ends_mm[1] - self.ends_mm[0]) ** 2 / (8000 * min_radius_m)
        bow_mm = math.trunc(10 * np.clip(self._bow_mm @ normal, -max_bow_mm, max_bow_mm)) / 10
        return bow_mm if abs(bow_mm) >= _MIN_BOW_MM else 0.0

    def compute_extent_mm(self, pose: SawPose) -> float:
        """Return the radius around the axis that contains the wood, ignoring stubs and flare."""
        distances_mm = np.hypot(*pose.project(self._centres_mm).T)
        return float(np.quantile(distances_mm + self._radii_mm, 0.9))

    def compute_usable_range_mm(self, pose: SawPose) -> tuple[float, float]:
        """Return the range along the log in which boards with square ends fit."""
        slant_mm = math.hypot(*pose.along[1:]) / pose.along[0] * self.radius_mm
        # The position of an end is known only to half a slice.
        slant_mm = max(slant_mm - min(0.4 * self._slice_mm, _MAX_END_TOLERANCE_MM), 0)
        return float(self._complete_mm[0] + slant_mm), float(self._complete_mm[1] - slant_mm)


def _fit_coefficients(basis: Floats, values: Floats) -> Floats:
    """Return the least-squares factor of the centred `basis`, for each column of `values`."""
    centred = basis - basis.mean()
    return np.asarray(centred @ values / max(float(centred @ centred), 1e-9))
