"""Inference of a scan's unit and padding value from the histogram of a few slices."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ctlog.io.lazy_volume import LazyVolume, clip_to_dtype
from ctlog.io.padding import (
    MAX_NOISE_KG_M3,
    estimate_air_value,
    find_constant_border,
    is_outside_circular_field,
)
from ctlog.units import AIR_BY_UNIT

_SAMPLE_SLICE_COUNT = 7
_MAX_SAMPLE_SIDE_PX = 192
_BIN_WIDTH_KG_M3 = 25
_AIR_TOLERANCE_KG_M3 = 100
_WOOD_RANGE_KG_M3 = (250, 1300)


@dataclass(frozen=True)
class IntensitySample:
    """A subsample of evenly spaced slices.

    Attributes
    ----------
    values
        The finite values of the sample.
    border_value
        The constant in all four corners, which is padding or noiseless air. None if they differ.
    border_mask
        The pixels that `border_value` fills from the left and right edges, in every slice.
    interior_planes
        The subsampled slices, with NaN in `border_mask` and in place of infinity.
    """

    values: NDArray[np.float64]
    border_value: float | None
    border_mask: NDArray[np.bool_]
    interior_planes: NDArray[np.float64]

    @classmethod
    def from_volume(cls, volume: LazyVolume) -> Self:
        """Read and subsample the slices."""
        slice_count, row_count, column_count = volume.shape
        positions = np.arange(0.5, _SAMPLE_SLICE_COUNT) * slice_count / _SAMPLE_SLICE_COUNT
        subsample = np.s_[
            :: -(-row_count // _MAX_SAMPLE_SIDE_PX), :: -(-column_count // _MAX_SAMPLE_SIDE_PX)
        ]
        planes = [volume.read_slice(index) for index in np.unique(positions.astype(int)).tolist()]
        border_value, border_mask = find_constant_border(planes)
        values = np.array([plane[subsample] for plane in planes], float)
        is_finite = np.isfinite(values)
        interior_planes = np.where(is_finite & ~border_mask[subsample], values, np.nan)
        return cls(values[is_finite], border_value, border_mask, interior_planes)

    @property
    def interior_values(self) -> NDArray[np.float64]:
        """The finite values outside `border_mask`."""
        return self.interior_planes[~np.isnan(self.interior_planes)]

    def infer_unit(self) -> str:
        """Return "HU" or "kg/m3" if the air and wood peaks match that unit, otherwise "grey"."""
        for values in (self.interior_values, self.values):
            for unit, air_value in AIR_BY_UNIT.items():
                if _has_air_and_wood_peaks(values - air_value):
                    return unit
        return "grey"

    def has_air_peak(self, air_value: float, tolerance: float = _AIR_TOLERANCE_KG_M3) -> bool:
        """Return whether the lowest histogram peak is within `tolerance` of `air_value`."""
        return any(
            _has_air_peak(values - air_value, tolerance)
            for values in (self.interior_values, self.values)
        )


def resolve_unit(
    stated_unit: str | None, sample: IntensitySample, dtype: np.dtype[Any]
) -> tuple[str, list[str]]:
    """Check `stated_unit` against the sample, or infer the unit. Return it with any warnings."""
    if stated_unit is not None:
        air_value = AIR_BY_UNIT.get(stated_unit)
        if air_value is None or sample.has_air_peak(air_value):
            return stated_unit, []
        return stated_unit, [
            f"The stated unit is {stated_unit}, but the scan contains no air near {air_value:g}. "
            "If the unit is wrong, the densities are wrong: pass --unit or --calibration."
        ]
    if dtype.itemsize == 1:
        return "grey", []
    unit = sample.infer_unit()
    if unit == "HU":  # no other unit has air at -1000
        return unit, []
    if unit == "kg/m3":
        return unit, [
            "The file states no unit. An air peak near 0 and a wood peak above it suggest kg/m³; "
            "pass --unit to confirm or correct this."
        ]
    return unit, [
        "The file states no unit, and its histogram matches neither HU nor kg/m³, so the unit "
        "is grey. For densities, pass --calibration or --unit."
    ]


def replace_padding_with_air(
    volume: LazyVolume, sample: IntensitySample, air_value: float | None
) -> LazyVolume:
    """Replace undeclared padding outside the scanner's field of view with air.

    `air_value` is None for uncalibrated values, where it is estimated from the sample.
    """
    padding_value = sample.border_value
    if padding_value is None:
        return volume
    if air_value is None:
        is_below_air = False
        air_value = estimate_air_value(sample.interior_planes)
        if air_value is None or not is_outside_circular_field(sample.border_mask):
            return volume
    else:
        # A value that wood can also have, such as 0 HU, is padding only if it surrounds air.
        is_below_air = padding_value < air_value - MAX_NOISE_KG_M3
        surrounds_air = sample.border_mask.mean() < 0.5 and _has_air_peak(
            sample.interior_values - air_value
        )
        if abs(padding_value - air_value) <= _AIR_TOLERANCE_KG_M3 or not (
            is_below_air or surrounds_air
        ):
            return volume
    fill_value = clip_to_dtype(air_value, volume.dtype)

    def read_slab(start: int, stop: int) -> NDArray[Any]:
        slab = volume.read_slab(start, stop)
        for plane in slab:
            is_padding = plane == padding_value
            plane[is_padding if is_below_air else is_padding & sample.border_mask] = fill_value
        return slab

    return replace(volume, read_slab=read_slab)


def _has_air_peak(densities: NDArray[np.float64], tolerance: float = _AIR_TOLERANCE_KG_M3) -> bool:
    air_count = np.count_nonzero(np.abs(densities) <= tolerance)
    below_air_count = np.count_nonzero(densities < -3 * tolerance)
    return bool(air_count > 0.02 * densities.size and below_air_count < 0.1 * air_count)


def _has_air_and_wood_peaks(densities: NDArray[np.float64]) -> bool:
    min_wood, max_wood = _WOOD_RANGE_KG_M3
    if not _has_air_peak(densities):
        return False
    if (densities > 2 * max_wood).sum() > 0.25 * (densities > min_wood).sum():
        return False  # too many dense voxels to be metal or stone
    bins = np.rint(densities[(densities >= 0) & (densities < 2 * max_wood)] / _BIN_WIDTH_KG_M3)
    counts = np.convolve(np.bincount(bins.astype(int), minlength=3), np.ones(3), "same")
    first_bin = _AIR_TOLERANCE_KG_M3 // _BIN_WIDTH_KG_M3
    # Subtracting the running minimum prevents the tail of the air peak from counting as a peak.
    prominence = np.append(counts[first_bin:] - 2 * np.minimum.accumulate(counts[first_bin:]), 0)
    peak = (first_bin + int(prominence.argmax())) * _BIN_WIDTH_KG_M3
    is_prominent = prominence.max() > 0.0005 * densities.size
    return bool(is_prominent and min_wood - _BIN_WIDTH_KG_M3 <= peak <= max_wood)
