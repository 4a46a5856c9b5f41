"""Contrast of voxels with the wood at the same position further along the grain.

Rings, rays, sapwood and wet zones continue along the log, so they have no such contrast. A knot
or a hole ends within a few times its own thickness, so it does.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctlog.geometry import Triple
from ctlog.labels import Label
from ctlog.measure.defects.polar_segments import SegmentGroups
from ctlog.measure.density import estimate_air_value
from ctlog.measure.statistics import compute_nan_median, compute_nan_quantile
from ctlog.segmentation_metadata import SegmentationMetadata
from ctlog.spatial.coordinates import FloatArray
from ctlog.spatial.polar import RAY_DIRECTIONS

MIN_WET_RATIO = 1.25  # of the density of wet sapwood to that of heartwood

_REFERENCE_OFFSETS = np.array([-2, -1.5, -1, 1, 1.5, 2])  # in units of thickness + margin
_MARGIN_MM = 12.0
_MAX_THICKNESS_MM = 100.0
_MAX_GROUP_SAMPLE_COUNT = 200
_SECTION_COUNT = 25
# Fraction of the radius, and quantile of the densities on that circle.
_HEARTWOOD_PROBE, _SAPWOOD_PROBE = (0.25, 0.5), (0.8, 0.85)
_MIN_NOISE_FRACTION = 0.005  # of the density; the floor for a scan without noise


@dataclass(frozen=True, eq=False)
class GroupContrast:
    """Axial contrast of each group of voxels; NaN where the scan has no sample of it.

    Attributes
    ----------
    relative
        Mean difference from the reference wood, as a fraction of that wood's density.
    z_score
        The same difference in units of its standard error.
    """

    relative: FloatArray
    z_score: FloatArray


class DensitySampler:
    """Samples the subsampled scan of `metadata` at positions relative to the pith."""

    def __init__(
        self,
        sections: NDArray[np.uint8],
        spacing_mm: Triple,
        pith_mm: FloatArray,
        metadata: SegmentationMetadata,
    ) -> None:
        self._strides = metadata.strides
        self._labels = sections[tuple(slice(None, None, stride) for stride in self._strides)]
        self._voxel_mm = np.multiply(spacing_mm, self._strides)
        self._column_mm = spacing_mm[2]
        self._pith_mm = pith_mm[:: self._strides[0]]
        self._values = metadata.reduced
        air_value = estimate_air_value(self._labels, metadata)
        self._air_value = np.nan if air_value is None else air_value

    def sample(self, z_mm: FloatArray, dy_mm: FloatArray, dx_mm: FloatArray) -> FloatArray:
        """Return the nearest voxel's value above air; NaN outside the wood.

        `z_mm` is slice index × spacing, and `dy_mm` and `dx_mm` are offsets from the pith.
        """
        shape = self._labels.shape
        slices = np.rint(z_mm / self._voxel_mm[0]).astype(np.intp)
        is_inside = (slices >= 0) & (slices < shape[0])
        slices = slices.clip(0, shape[0] - 1)
        rows, columns = (
            np.rint((self._pith_mm[slices, axis - 1] + offset_mm) / self._voxel_mm[axis])
            .astype(np.intp)
            .clip(0, shape[axis] - 1)
            for axis, offset_mm in ((1, dy_mm), (2, dx_mm))
        )
        if self._values is None:
            return np.full(rows.shape, np.nan)
        labels = self._labels[slices, rows, columns]
        is_wood = is_inside & (labels != Label.BACKGROUND.value) & (labels != Label.BARK.value)
        return np.where(is_wood, self._values[slices, rows, columns] - self._air_value, np.nan)

    def sample_reference(
        self, z_mm: FloatArray, dy_mm: FloatArray, dx_mm: FloatArray, thickness_mm: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the median and the noise of the wood above and below each position.

        `thickness_mm` is the extent along the log of the object at that position.
        """
        distance_mm = np.maximum(
            np.minimum(thickness_mm, _MAX_THICKNESS_MM) + _MARGIN_MM, 2 * self._voxel_mm[0]
        )
        values = self.sample(
            z_mm[..., None] + distance_mm[..., None] * _REFERENCE_OFFSETS,
            dy_mm[..., None],
            dx_mm[..., None],
        )
        median = compute_nan_median(values)
        deviations = np.abs(values - median[..., None])
        counts = np.isfinite(values).sum(axis=-1)
        noise = 1.25 * np.nansum(deviations, axis=-1) / np.maximum(counts - 1, 1)
        return median, np.maximum(noise, _MIN_NOISE_FRACTION * np.abs(median))

    def has_wet_sapwood(self, radius_mm: float) -> bool:
        """Return whether a log of `radius_mm` has a light heart, and sapwood that is partly wet."""
        z_mm = np.linspace(0, (len(self._labels) - 1) * self._voxel_mm[0], _SECTION_COUNT)[:, None]
        heartwood, sapwood = (
            compute_nan_quantile(
                self.sample(z_mm, *(fraction * radius_mm * RAY_DIRECTIONS.T)).ravel(), quantile
            )
            for fraction, quantile in (_HEARTWOOD_PROBE, _SAPWOOD_PROBE)
        )
        return bool(sapwood > MIN_WET_RATIO * heartwood)

    def measure_contrast(self, groups: SegmentGroups, thickness_mm: FloatArray) -> GroupContrast:
        """Measure the axial contrast of groups whose extents along the log are `thickness_mm`."""
        segments, group_count = groups.segments, len(thickness_mm)
        # Each segment gives its first voxel on the subsampled grid, if it has one.
        offsets = -segments["start"] % self._strides[2]
        is_sampled = (offsets < segments["voxel_count"]) & (segments["row"] % self._strides[1] == 0)
        is_sampled &= segments["slice"] % self._strides[0] == 0
        indices = np.flatnonzero(is_sampled)
        group_ids = groups.get_group_ids()[indices]
        steps = np.bincount(group_ids, minlength=group_count) // _MAX_GROUP_SAMPLE_COUNT + 1
        is_selected = np.arange(len(indices)) % steps[group_ids] == 0
        indices, group_ids = indices[is_selected], group_ids[is_selected]

        samples = segments[indices]
        z_mm = samples["slice"] // self._strides[0] * self._voxel_mm[0]
        dy_mm = samples["dy_mm"].astype(float)
        dx_mm = (
            samples["dx_mm"]
            + (offsets[indices] - (samples["voxel_count"] - 1) / 2) * self._column_mm
        )
        reference, noise = self.sample_reference(z_mm, dy_mm, dx_mm, thickness_mm[group_ids])
        difference = self.sample(z_mm, dy_mm, dx_mm) - reference
        is_valid = np.isfinite(difference)
        group_ids = group_ids[is_valid]
        difference_sum, reference_sum, noise_sum = (
            np.bincount(group_ids, values[is_valid], group_count)
            for values in (difference, reference, noise)
        )
        counts = np.bincount(group_ids, minlength=group_count)
        return GroupContrast(
            difference_sum / np.where(reference_sum > 0, reference_sum, np.nan),
            difference_sum / np.where(noise_sum > 0, noise_sum, np.nan) * np.sqrt(counts),
        )
