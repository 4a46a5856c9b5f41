"""Measurements that need the scan's values as well as the labels: density and heartwood."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctlog.geometry import Triple
from ctlog.labels import Label
from ctlog.measure.run_length import RunLengthLabels
from ctlog.segmentation_metadata import SegmentationMetadata
from ctlog.spatial.polar import RAY_DIRECTIONS

_SECTION_COUNT = 25  # cross-sections that are searched for heartwood
_SAMPLES_PER_RAY = 48
_MIN_ZONE_SAMPLE_COUNT = 4  # a thinner zone is the pith, or blur at the surface
_MIN_HEARTWOOD_CONTRAST = 0.2  # relative to sapwood; cupping and wet zones have less
_MIN_STEP_RAY_FRACTION = 0.5


@dataclass(frozen=True)
class Wood:
    """Properties of the wood. A value that could not be measured is None.

    Attributes
    ----------
    mean_density_kg_m3
        Mean of clear wood, knots and decay, including water. Needs a calibrated scan.
    heartwood_diameter_mm
        Diameter at which the density steps up from heartwood to wet sapwood.
    """

    mean_density_kg_m3: float | None = None
    heartwood_diameter_mm: float | None = None


def measure_wood(
    sections: NDArray[np.uint8],
    encoded_labels: RunLengthLabels,
    spacing_mm: Triple,
    metadata: SegmentationMetadata,
) -> Wood:
    """Measure density and heartwood on the subsampled scan in `metadata`, if it has one."""
    if metadata.reduced is None:
        return Wood()
    values = metadata.reduced
    labels = all_labels = sections[tuple(slice(None, None, stride) for stride in metadata.strides)]
    is_wood = (labels == Label.CLEAR) | (labels == Label.KNOT) | (labels == Label.DECAY)
    if not is_wood.any():
        return Wood()
    density_kg_m3 = None
    if metadata.density_transform:
        gain, offset = metadata.density_transform
        density_kg_m3 = gain * float(values.mean(where=is_wood, dtype=np.float64)) + offset

    indices = np.flatnonzero(is_wood.any(axis=(1, 2)))
    indices = indices[np.unique(np.linspace(0, len(indices) - 1, _SECTION_COUNT).astype(int))]
    values, labels = values[indices].astype(np.float32), labels[indices]
    if (air_value := estimate_air_value(all_labels, metadata)) is None:
        return Wood(density_kg_m3)
    slices = indices * metadata.strides[0]
    heartwood_diameter_mm = _measure_heartwood_diameter_mm(
        np.where(labels == Label.CLEAR, values - air_value, np.nan),
        encoded_labels.centre_mm[slices],
        encoded_labels.radii_mm[slices],
        np.multiply(spacing_mm, metadata.strides)[1:],
    )
    return Wood(density_kg_m3, heartwood_diameter_mm)


def estimate_air_value(labels: NDArray[np.uint8], metadata: SegmentationMetadata) -> float | None:
    """Return the value of air in `metadata.reduced`, whose voxels have the classes `labels`."""
    if metadata.density_transform:
        return -metadata.density_transform[1] / metadata.density_transform[0]
    if metadata.reduced is None:
        return None
    step = len(labels) // _SECTION_COUNT + 1
    values = metadata.reduced[::step][labels[::step] == Label.BACKGROUND.value]
    return float(np.median(values)) if len(values) else None


def _measure_heartwood_diameter_mm(
    clear_values: NDArray[np.floating],
    centre_mm: NDArray[np.float64],
    radii_mm: NDArray[np.float64],
    pixel_mm: NDArray[np.float64],
) -> float | None:
    """Return the diameter of the density step to wet sapwood, if most rays have such a step.

    `clear_values` contains the values of some sections relative to air; NaN outside clear wood.
    """
    distance_mm = radii_mm[..., None] * (np.arange(_SAMPLES_PER_RAY) + 0.5) / _SAMPLES_PER_RAY
    points_mm = centre_mm[:, None, None] + distance_mm[..., None] * RAY_DIRECTIONS[:, None]
    max_indices = np.subtract(clear_values.shape[1:], 1)
    pixels = np.clip(np.rint(points_mm / pixel_mm).astype(int), 0, max_indices)
    rays = clear_values[np.arange(len(clear_values))[:, None, None], pixels[..., 0], pixels[..., 1]]

    # Least-squares fit of a step function to each ray.
    inner_counts, sums = np.cumsum(np.isfinite(rays), axis=-1), np.nancumsum(rays, axis=-1)
    outer_counts = inner_counts[..., -1:] - inner_counts
    inner_mean = sums / np.maximum(inner_counts, 1)
    outer_mean = (sums[..., -1:] - sums) / np.maximum(outer_counts, 1)
    is_candidate = np.minimum(inner_counts, outer_counts) >= _MIN_ZONE_SAMPLE_COUNT
    is_candidate &= outer_mean > inner_mean
    scores = np.where(is_candidate, inner_counts * outer_counts * (outer_mean - inner_mean) ** 2, 0)
    step_index = scores.argmax(axis=-1)[..., None]
    is_step = is_candidate & (inner_mean < (1 - _MIN_HEARTWOOD_CONTRAST) * outer_mean)
    has_step = np.take_along_axis(is_step, step_index, -1)[..., 0]
    if has_step.mean() < _MIN_STEP_RAY_FRACTION:
        return None
    heartwood_radii_mm = radii_mm * (step_index[..., 0] + 1) / _SAMPLES_PER_RAY
    return float(2 * np.sqrt(np.mean(heartwood_radii_mm[has_step] ** 2)))
