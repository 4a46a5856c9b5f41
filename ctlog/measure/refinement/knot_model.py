"""A smooth model of each knot: a curved axis from the pith outwards, and a diameter along it."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ctlog.measure.defects.knot_profiles import BIN_WIDTH_MM, KnotProfiles, compute_knot_profiles
from ctlog.measure.defects.polar_segments import SegmentGroups
from ctlog.measure.defects.region_properties import MeasurementContext, measure_regions
from ctlog.measure.statistics import compute_nan_median
from ctlog.spatial.coordinates import FloatArray

# Standard deviations of the priors on the axis.
_SLOPE_STD = 0.6  # about the median slope of the log's knots
_CURVATURE_STD_PER_MM = 0.002
_LATERAL_SLOPE_STD = 0.08  # a knot is nearly radial, apart from the error of the pith
_MIN_BIN_ERROR_MM = 1.5
_TRUNCATED_BIN_WEIGHT = 0.1  # at a log's end, a bin contains only part of the cross-section
_REWEIGHTING_COUNT = 2
_MIN_SLOPE_BIN_COUNT = 5  # of a knot that contributes to the median slope
# The diameter grows with a power of the distance from the pith.
_GROWTH_EXPONENT, _GROWTH_EXPONENT_STD, _INNER_GROWTH_EXPONENT = 0.5, 0.25, 0.75
_GROWTH_BIN_COUNT = 6
_RELATIVE_WIDTH_ERROR = 0.1
_MAX_EXTRAPOLATED_SCALE = 1.3  # the radius at which a hidden knot stops widening is unknown
_MAX_WIDTH_RATIO = 1.5  # to the fitted square-root growth; wider bins contain other objects


@dataclass(frozen=True, eq=False)
class KnotModels:
    """Fitted models of groups of knot voxels. Arrays have the shape (knots, bins) unless noted.

    Attributes
    ----------
    groups, regions, profiles
        The voxels that were fitted, and their statistics.
    direction
        (knots, 2) unit vector from the pith to the centroid, as row and column.
    first_bin, last_bin
        (knots,) range of the bins that contain voxels. Outside it, the model is extrapolated.
    z_mm, z_std_mm
        Position of the axis as slice index × spacing, and its standard error.
    lateral_mm
        Offset of the axis from `direction`, along `normal`.
    width_mm
        Diameter.
    thickness_mm
        Extent along the log, which the knot's rise and the slice spacing enlarge.
    """

    groups: SegmentGroups
    regions: NDArray[np.void]
    profiles: KnotProfiles
    direction: FloatArray
    first_bin: NDArray[np.intp]
    last_bin: NDArray[np.intp]
    z_mm: FloatArray
    z_std_mm: FloatArray
    lateral_mm: FloatArray
    width_mm: FloatArray
    thickness_mm: FloatArray

    @property
    def normal(self) -> FloatArray:
        """(knots, 2) unit vector perpendicular to `direction`, within the cross-section."""
        return self.direction[:, ::-1] * (-1, 1)

    def interpolate(
        self, values: FloatArray, knot_ids: NDArray[np.intp], radius_mm: NDArray[np.floating]
    ) -> FloatArray:
        """Interpolate (knots, bins) `values` at pairs of knot index and distance from the pith."""
        position = np.clip(radius_mm / BIN_WIDTH_MM - 0.5, 0, values.shape[1] - 1.001)
        lower = position.astype(np.intp)
        before, after = values[knot_ids, lower], values[knot_ids, lower + 1]
        return np.asarray(before + (after - before) * (position - lower))


def fit_knot_models(groups: SegmentGroups, context: MeasurementContext) -> KnotModels:
    """Fit a model to each group of knot voxels, with bins that extend beyond the cambium."""
    regions = measure_regions(groups, context)
    encoded, step_mm = context.encoded_labels, context.frame.spacing_mm[0]
    pith_offset_mm = np.hypot(*(context.pith_mm - encoded.centre_mm).T)
    max_radius_mm = float(np.nanmax(encoded.radii_mm.max(axis=1) + pith_offset_mm)) + BIN_WIDTH_MM
    profiles = compute_knot_profiles(groups, regions, context.frame, max_radius_mm)
    radius_mm, is_present = profiles.radius_mm, profiles.is_present
    first_bin = is_present.argmax(axis=1)
    last_bin = len(radius_mm) - 1 - is_present[:, ::-1].argmax(axis=1)
    nearest_bins = np.clip(np.arange(len(radius_mm)), first_bin[:, None], last_bin[:, None])

    angle_rad = np.arctan2(regions["dx_mm"], regions["dy_mm"])
    direction = np.column_stack([np.cos(angle_rad), np.sin(angle_rad)])
    lateral_mm = profiles.dx_mm * direction[:, :1] - profiles.dy_mm * direction[:, 1:]
    width_mm = _smooth_widths(profiles, first_bin, last_bin)

    mean_radius_mm = (is_present @ radius_mm / is_present.sum(axis=1))[:, None]
    offset_mm = radius_mm - mean_radius_mm
    # The quadratic term continues as its tangent, so the axis is extrapolated as a straight line.
    clamped_mm = radius_mm[nearest_bins] - mean_radius_mm
    quadratic_mm2 = clamped_mm * (2 * offset_mm - clamped_mm)
    basis = np.stack([np.ones_like(offset_mm), offset_mm, quadratic_mm2], axis=-1)
    weights = is_present * np.where(profiles.is_at_end, _TRUNCATED_BIN_WEIGHT, 1.0)
    lateral_error_mm = np.hypot(_MIN_BIN_ERROR_MM, 0.1 * profiles.width_mm)
    z_error_mm = np.hypot(lateral_error_mm, step_mm / 3)

    # The branches of one tree rise at similar angles, which guides the fit of a short fragment.
    slopes = _fit_robustly(basis[..., :2], profiles.z_mm, z_error_mm, weights, [np.inf, 10])[0][
        :, 1
    ]
    is_long = weights.sum(axis=1) >= _MIN_SLOPE_BIN_COUNT
    trend_mm = offset_mm * (np.median(slopes[is_long]) if is_long.any() else 0.0)
    z_priors = [np.inf, _SLOPE_STD, _CURVATURE_STD_PER_MM]
    coefficients, covariance = _fit_robustly(
        basis, profiles.z_mm - trend_mm, z_error_mm, weights, z_priors
    )
    z_mm = trend_mm + np.einsum("kbi,ki->kb", basis, coefficients)
    z_std_mm = np.sqrt(((basis @ covariance) * basis).sum(axis=-1))
    coefficients, _ = _fit_robustly(
        basis[..., :2], lateral_mm, lateral_error_mm, weights, [np.inf, _LATERAL_SLOPE_STD]
    )
    lateral_mm = coefficients[:, :1] + coefficients[:, 1:] * offset_mm
    thickness_mm = np.maximum(
        width_mm * np.hypot(1, np.gradient(z_mm, BIN_WIDTH_MM, axis=1)), step_mm
    )
    return KnotModels(
        groups, regions, profiles, direction, first_bin, last_bin,
        z_mm, z_std_mm, lateral_mm, width_mm, thickness_mm,
    )  # fmt: skip


def _fit_robustly(
    basis: FloatArray,
    values: FloatArray,
    errors: FloatArray,
    weights: FloatArray | NDArray[np.bool_],
    prior_stds: list[float],
) -> tuple[FloatArray, FloatArray]:
    """Return the coefficients and covariance of each row's ridge regression with a Cauchy loss."""
    precision = np.diag(1 / np.square(prior_stds))
    residuals = np.zeros_like(values)
    for _ in range(_REWEIGHTING_COUNT + 1):
        weighted = basis * (weights / (errors**2 + residuals**2 / 4))[..., None]
        covariance = np.linalg.inv(weighted.mT @ basis + precision)
        coefficients = covariance @ (weighted.mT @ values[..., None])
        residuals = values - (basis @ coefficients)[..., 0]
    return coefficients[..., 0], covariance


def _smooth_widths(
    profiles: KnotProfiles, first_bin: NDArray[np.intp], last_bin: NDArray[np.intp]
) -> FloatArray:
    """Return a running median of the widths, extrapolated in both directions by power laws."""
    radius_mm, bins = profiles.radius_mm, np.arange(len(profiles.radius_mm))
    width_mm = np.where(profiles.is_present, profiles.width_mm, np.nan)
    growth_mm = compute_nan_median(width_mm / np.sqrt(radius_mm))[:, None] * np.sqrt(radius_mm)
    padded_mm = np.pad(width_mm, [(0, 0), (2, 2)], constant_values=np.nan)
    median_mm = compute_nan_median(sliding_window_view(padded_mm, 5, axis=1))
    median_mm = np.where(np.isnan(median_mm), growth_mm, median_mm)
    median_mm = np.minimum(median_mm, _MAX_WIDTH_RATIO * growth_mm)

    # A live knot keeps widening, and a dead one does not. Its outermost bins show which it is.
    is_outer = profiles.is_present & (bins > last_bin[:, None] - _GROWTH_BIN_COUNT)
    log_radius = np.broadcast_to(np.log(radius_mm), is_outer.shape)
    coefficients, _ = _fit_robustly(
        np.stack([np.ones_like(log_radius), log_radius], axis=-1),
        np.log(np.where(is_outer, width_mm, 1.0)) - _GROWTH_EXPONENT * log_radius,
        np.full(is_outer.shape, _RELATIVE_WIDTH_ERROR),
        is_outer * np.where(bins == last_bin[:, None], _TRUNCATED_BIN_WEIGHT, 1.0),
        [np.inf, _GROWTH_EXPONENT_STD],
    )
    exponent = np.clip(_GROWTH_EXPONENT + coefficients[:, 1:], 0, 1)
    last_radius_mm = radius_mm[last_bin, None]
    last_mm = np.exp(coefficients[:, :1]) * last_radius_mm ** (
        _GROWTH_EXPONENT + coefficients[:, 1:]
    )
    outer_mm = last_mm * np.minimum(
        (radius_mm / last_radius_mm) ** exponent, _MAX_EXTRAPOLATED_SCALE
    )
    first_mm = np.take_along_axis(median_mm, first_bin[:, None], axis=1)
    inner_mm = first_mm * (radius_mm / radius_mm[first_bin, None]) ** _INNER_GROWTH_EXPONENT
    return np.select(
        [bins >= last_bin[:, None], bins < first_bin[:, None]], [outer_mm, inner_mm], median_mm
    )
