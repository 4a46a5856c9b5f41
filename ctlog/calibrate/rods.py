"""Detection of reference rods: homogeneous circular regions with a closed edge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctlog.calibrate.fit import validate_densities
from ctlog.calibrate.profile import Reference
from ctlog.errors import CalibrationError
from ctlog.geometry import Triple

_SECTION_COUNT = 9
_SECTION_THICKNESS_MM = 10  # averaged to reduce noise; thin enough for a tilted rod
_SMOOTHING_SIGMA_PX = 1.5
# Maximum gradient of a homogeneous region, as a fraction of the value range per pixel. The best
# threshold depends on the noise, so all are evaluated.
_GRADIENT_THRESHOLDS = (0.002, 0.004, 0.008, 0.016, 0.032)
_MIN_AREA_PX = 12
_MIN_CIRCULARITY = 0.7  # area divided by that of the enclosing circle; 0.64 for a square
_MAX_HOLE_FRACTION = 0.02
_EDGE_WIDTH_PX = 7  # after smoothing
_MIN_EDGE_FRACTION = 0.75  # the remainder may touch the table or another rod
_MIN_CONTRAST = 0.02  # as a fraction of the value range
_MAX_DIAMETER_RATIO = 1.35
_SLAB_VOXEL_COUNT = 2**24


class SlabSource(Protocol):
    """A volume that is read one slab at a time, such as a `ctlog.Scan`."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """Number of slices, rows and columns."""

    def slab(self, start: int, stop: int) -> NDArray[Any]:
        """Return the slices from `start` to `stop`."""


@dataclass(frozen=True)
class _Rod:
    value: float
    diameter_px: float


def measure_rods(
    values: NDArray[Any] | SlabSource, spacing_mm: Triple, densities_kg_m3: Sequence[float]
) -> list[Reference]:
    """Detect one rod per density, and pair mean values with densities in ascending order.

    Parameters
    ----------
    values
        A (slice, row, column) array, or a `Scan`, which is then not loaded completely. The rods
        may be in air, in a holder or next to a log, and parallel to any axis.
    spacing_mm
        Voxel size along the slice, row and column axes.
    densities_kg_m3
        The density of every rod in the scan, in any order.

    Returns
    -------
    list of Reference
        One reference per rod, in ascending order of density.

    Raises
    ------
    CalibrationError
        If the densities are invalid, or the number of detected rods differs from their number.
    """
    validate_densities(densities_kg_m3)
    expected_count = len(densities_kg_m3)
    rod_counts = []
    for axis in range(3):
        step_mm, *pixel_mm = np.roll(spacing_mm, -axis).tolist()
        sections = _average_sections(values, axis, step_mm)
        detections = [_detect_rods(section, pixel_mm, expected_count) for section in sections]
        rod_counts += [len(rods) for rods in detections if rods]
        rod_values = [
            sorted(rod.value for rod in rods) for rods in detections if len(rods) == expected_count
        ]
        if rod_values:
            pairs = zip(
                np.median(rod_values, axis=0).tolist(), sorted(densities_kg_m3), strict=True
            )
            return [Reference(f"rod {number}", *pair) for number, pair in enumerate(pairs, 1)]
    actual_count = np.bincount(rod_counts or [0]).argmax()
    raise CalibrationError(
        f"Expected {expected_count} rods, one per density, found {actual_count}. Rods must be "
        "circular, homogeneous, at least 12 pixels in diameter, and differ in density from their "
        "surroundings. List exactly the densities of the rods in the scan."
    )


def _average_sections(
    values: NDArray[Any] | SlabSource, axis: int, step_mm: float
) -> list[NDArray[np.float32]]:
    """Average evenly spaced thick sections across `axis`. The other axes follow it cyclically."""

    def read_slab(start: int, stop: int) -> NDArray[Any]:
        return values[start:stop] if isinstance(values, np.ndarray) else values.slab(start, stop)

    length = values.shape[axis]
    depth = max(1, min(round(_SECTION_THICKNESS_MM / step_mm), length // _SECTION_COUNT))
    starts = np.unique(np.linspace(0, length - depth, _SECTION_COUNT).round().astype(int)).tolist()
    if axis == 0:
        return [read_slab(start, start + depth).mean(axis=0, dtype=np.float32) for start in starts]
    slab_depth = max(1, _SLAB_VOXEL_COUNT // (values.shape[1] * values.shape[2]))
    strips = []
    for first_slice in range(0, values.shape[0], slab_depth):
        slab = np.moveaxis(read_slab(first_slice, first_slice + slab_depth), axis, 0)
        strips.append(
            [slab[start : start + depth].mean(axis=0, dtype=np.float32) for start in starts]
        )
    sections = np.concatenate(strips, axis=1)
    return list(sections.swapaxes(1, 2) if axis == 1 else sections)


def _detect_rods(
    section: NDArray[np.float32], pixel_mm: list[float], expected_count: int
) -> list[_Rod]:
    """Return the largest set of rods that any gradient threshold gives."""
    if not np.isfinite(section).all():
        raise CalibrationError("Expected finite values in the scan of rods, found NaN or infinity.")
    gradient = ndimage.gaussian_gradient_magnitude(section, _SMOOTHING_SIGMA_PX)
    smoothed = ndimage.gaussian_filter(section, _SMOOTHING_SIGMA_PX)
    value_range = np.ptp(smoothed)
    detections = []
    for threshold in _GRADIENT_THRESHOLDS:
        rods = [
            rod
            for box, mask in _iter_circular_regions(gradient < threshold * value_range, pixel_mm)
            if (rod := _measure_rod(section[box], smoothed[box], mask, value_range))
        ]
        detections.append(rods if len(rods) <= expected_count else _select_similar_diameters(rods))
    return max(reversed(detections), key=len)  # on a tie, higher thresholds give larger regions


def _iter_circular_regions(
    is_homogeneous: NDArray[np.bool_], pixel_mm: list[float]
) -> Iterator[tuple[tuple[slice, ...], NDArray[np.bool_]]]:
    """Yield the padded bounding box and the mask of each circular region without holes."""
    labels, _ = ndimage.label(is_homogeneous)
    areas = np.bincount(labels.ravel())
    border_labels = {*labels[[0, -1]].ravel().tolist(), *labels[:, [0, -1]].ravel().tolist()}
    for label, bounds in enumerate(ndimage.find_objects(labels), 1):
        if areas[label] < _MIN_AREA_PX or label in border_labels:
            continue
        box = tuple(
            slice(max(bound.start - _EDGE_WIDTH_PX, 0), bound.stop + _EDGE_WIDTH_PX)
            for bound in bounds
        )
        mask = labels[box] == label
        if ndimage.binary_fill_holes(mask).sum() > (1 + _MAX_HOLE_FRACTION) * areas[label]:
            continue  # a holder, or the air in a circular field of view
        points_mm = np.argwhere(mask) * pixel_mm
        radius_mm = np.linalg.norm(points_mm - points_mm.mean(axis=0), axis=1).max()
        if areas[label] * np.prod(pixel_mm) >= _MIN_CIRCULARITY * np.pi * radius_mm**2:
            yield box, mask


def _measure_rod(
    section: NDArray[np.float32],
    smoothed: NDArray[np.float32],
    mask: NDArray[np.bool_],
    value_range: float,
) -> _Rod | None:
    """Measure a region, or return None if it has no closed edge, as with homogeneous wood."""
    inner_distance = ndimage.distance_transform_edt(mask)
    # The outer 20% of the radius is excluded, because it contains the blurred edge.
    value = float(section[inner_distance >= 0.2 * inner_distance.max()].mean())
    outer_distance = ndimage.distance_transform_edt(~mask)
    ring = smoothed[(outer_distance > _EDGE_WIDTH_PX - 2) & (outer_distance <= _EDGE_WIDTH_PX)]
    contrast = np.quantile(np.abs(ring - value), 1 - _MIN_EDGE_FRACTION) if ring.size else 0
    if contrast < max(_MIN_CONTRAST * value_range, 4 * float(smoothed[mask].std())):
        return None
    return _Rod(value, 2 * np.sqrt(mask.sum() / np.pi) + _EDGE_WIDTH_PX)


def _select_similar_diameters(rods: list[_Rod]) -> list[_Rod]:
    """Select the largest group of similar diameters, which excludes heartwood and knots."""
    groups = (
        [rod for rod in rods if 1 <= rod.diameter_px / smallest.diameter_px <= _MAX_DIAMETER_RATIO]
        for smallest in rods
    )
    return max(groups, key=len)
