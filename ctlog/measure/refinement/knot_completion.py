"""Completion of tracked knots where the model left clear wood: in gaps, and in wet sapwood."""

import math

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_kernel
from ctlog.geometry import Triple
from ctlog.labels import Label
from ctlog.measure.defects.knot_profiles import BIN_WIDTH_MM
from ctlog.measure.refinement.axial_contrast import MIN_WET_RATIO, DensitySampler
from ctlog.measure.refinement.knot_model import KnotModels
from ctlog.measure.statistics import compute_nan_mean, compute_nan_median, compute_nan_quantile
from ctlog.spatial.coordinates import FloatArray

_MIN_FILL_FRACTION = 0.4  # of the model's volume; a bin with less is a gap
_MIN_EXTENSION_BIN_COUNT = 3  # a shorter track does not define an axis
_MAX_AXIS_STD_FRACTION = 1.2  # of the thickness; a less certain extrapolation is not followed
# Log-odds that a knot continues for another bin, before its contrast is considered.
_HIDDEN_LOG_ODDS, _WET_LOG_ODDS, _DRY_LOG_ODDS = 0.7, -0.3, -1.0
_MAX_HIDDEN_WET_BIN_COUNT = 2  # a knot that the model follows further into sapwood is visible there
_MAX_BIN_LOG_ODDS = 2.0
_CONTRAST_FRACTION = 0.7  # the parts that the model missed have less contrast than those it found
_SAMPLE_OFFSETS = np.array([(-0.375, -0.2), (-0.125, 0.2), (0.125, 0.0), (0.375, 0.0)])
_MIN_SEMI_AXIS_SLICES = 0.6  # so that a thin knot is drawn in its nearest slice
_CLEAR, _KNOT = int(Label.CLEAR), int(Label.KNOT)


def find_missing_bins(
    models: KnotModels, is_knot: NDArray[np.bool_], sampler: DensitySampler, spacing_mm: Triple
) -> NDArray[np.bool_]:
    """Return a (knots, bins) mask of the unlabelled parts of the tracks in `is_knot`."""
    profiles = models.profiles
    bins = np.arange(len(profiles.radius_mm))
    first_bin, last_bin = models.first_bin[:, None], models.last_bin[:, None]
    log_odds = _compute_presence_log_odds(models, is_knot, sampler)
    is_reliable = models.z_std_mm < _MAX_AXIS_STD_FRACTION * models.thickness_mm
    is_reliable &= profiles.is_present.sum(axis=1, keepdims=True) >= _MIN_EXTENSION_BIN_COUNT
    log_odds = np.where(is_reliable, log_odds, np.minimum(log_odds, -1e-3))

    # The last bin is often labelled only in part, so it can count against an extension.
    log_odds = np.where(bins == last_bin, np.minimum(log_odds, 0), log_odds)

    # Each end moves to the maximum of the cumulative log-odds.
    outward = np.cumsum(np.where(bins >= last_bin, log_odds, 0), axis=1)
    inward = np.cumsum(np.where(bins < first_bin, log_odds, 0)[:, ::-1], axis=1)
    stop = np.maximum(outward.argmax(axis=1)[:, None], last_bin)
    start = np.minimum(bins[-1] - inward.argmax(axis=1)[:, None], first_bin)

    model_mm3 = math.pi / 4 * models.width_mm * models.thickness_mm * BIN_WIDTH_MM
    is_gap = profiles.voxel_counts * math.prod(spacing_mm) < _MIN_FILL_FRACTION * model_mm3
    is_extension = (bins >= last_bin) & (bins <= stop) & (stop > last_bin)
    is_extension |= (bins <= first_bin) & (bins >= start) & (start < first_bin)
    is_gap &= (bins > first_bin) & (bins < last_bin)
    return np.asarray((is_extension | is_gap) & is_knot[:, None])


def draw_knots(
    sections: NDArray[np.uint8],
    models: KnotModels,
    is_drawn: NDArray[np.bool_],
    pith_mm: FloatArray,
    spacing_mm: Triple,
) -> None:
    """Relabel the clear wood inside the models as knot, in the bins where `is_drawn` is true."""
    knot_ids, bins = np.nonzero(is_drawn)
    edges_mm = (bins[:, None] + (0, 1)) * BIN_WIDTH_MM
    z_mm, lateral_mm, width_mm, thickness_mm = (
        models.interpolate(values, knot_ids[:, None], edges_mm)
        for values in (models.z_mm, models.lateral_mm, models.width_mm, models.thickness_mm)
    )
    lateral_axis_mm = np.maximum(width_mm / 2, max(spacing_mm[1:]))
    z_axis_mm = np.maximum(thickness_mm / 2, _MIN_SEMI_AXIS_SLICES * spacing_mm[0])
    frusta = np.stack([edges_mm, z_mm, lateral_mm, z_axis_mm, lateral_axis_mm], axis=1)
    _rasterize_frusta(sections, frusta, models.direction[knot_ids], pith_mm, spacing_mm)


def _compute_presence_log_odds(
    models: KnotModels, is_knot: NDArray[np.bool_], sampler: DensitySampler
) -> FloatArray:
    """Return the log-odds that each knot is present in each bin, from the density on its axis.

    In dry wood a knot must show its own contrast. In wet sapwood it is expected to show only the
    contrast that the log's labelled knots have there, which may be zero or negative.
    """
    profiles = models.profiles
    radial_mm = profiles.radius_mm[:, None] + _SAMPLE_OFFSETS[:, 0] * BIN_WIDTH_MM
    knot_ids = np.arange(len(models.direction))[:, None, None]
    z_mm = models.interpolate(models.z_mm, knot_ids, radial_mm)
    lateral_mm = models.lateral_mm[..., None] + _SAMPLE_OFFSETS[:, 1] * models.width_mm[..., None]
    dy_mm, dx_mm = (
        radial_mm * models.direction[knot_ids, axis] + lateral_mm * models.normal[knot_ids, axis]
        for axis in (0, 1)
    )
    reference, noise = sampler.sample_reference(z_mm, dy_mm, dx_mm, models.thickness_mm[..., None])
    contrast = compute_nan_mean(sampler.sample(z_mm, dy_mm, dx_mm) - reference)
    reference, noise = compute_nan_mean(reference), compute_nan_mean(noise)

    is_wet = reference > MIN_WET_RATIO * compute_nan_quantile(reference, 0.15)[:, None]
    labelled_contrast = np.where(profiles.is_present, contrast, np.nan)
    dry_contrast = compute_nan_median(np.where(is_wet, np.nan, labelled_contrast))[:, None]
    # The first wet bin may contain heartwood, against which a knot has much more contrast.
    is_labelled_wet = is_wet & profiles.is_present & is_knot[:, None]
    wet_bin_counts = np.cumsum(is_labelled_wet, axis=1)
    wet_contrast = compute_nan_median(
        np.append(contrast[is_labelled_wet & (wet_bin_counts > 1)], np.nan)
    )
    expected = _CONTRAST_FRACTION * np.nan_to_num(
        np.where(is_wet, wet_contrast, dry_contrast.clip(0))
    )
    variance = noise**2 / len(_SAMPLE_OFFSETS) + (expected / 3) ** 2
    log_likelihood_ratio = expected * (contrast - expected / 2) / np.maximum(variance, 1e-12)
    log_odds = log_likelihood_ratio.clip(-_MAX_BIN_LOG_ODDS, _MAX_BIN_LOG_ODDS)
    is_hidden = is_wet & (wet_bin_counts <= _MAX_HIDDEN_WET_BIN_COUNT)
    log_odds += np.select([is_hidden, is_wet], [_HIDDEN_LOG_ODDS, _WET_LOG_ODDS], _DRY_LOG_ODDS)
    return np.where(np.isnan(log_odds), -_MAX_BIN_LOG_ODDS, log_odds)  # NaN outside the wood


@jit_kernel
def _rasterize_frusta(
    sections: np.ndarray,
    frusta: np.ndarray,
    directions: np.ndarray,
    pith_mm: np.ndarray,
    spacing_mm: Triple,
) -> None:
    """Draw sheared elliptical frusta over clear wood.

    `frusta[n, :, end]` contains the radius, z, lateral offset, and the semi-axes along the log and
    across the knot, at each of the two ends.
    """
    step_mm, row_mm, column_mm = spacing_mm
    slice_count, row_count, column_count = sections.shape
    for index in range(len(frusta)):
        frustum = frusta[index]
        unit_y, unit_x = directions[index, 0], directions[index, 1]
        radius_mm, lateral_mm = (
            (frustum[0, 0] + frustum[0, 1]) / 2,
            (frustum[2, 0] + frustum[2, 1]) / 2,
        )
        extent_mm = max(frustum[4, 0], frustum[4, 1]) + BIN_WIDTH_MM
        low_mm = min(frustum[1, 0] - frustum[3, 0], frustum[1, 1] - frustum[3, 1])
        high_mm = max(frustum[1, 0] + frustum[3, 0], frustum[1, 1] + frustum[3, 1])
        for slice_index in range(
            max(int(low_mm / step_mm), 0), min(int(high_mm / step_mm) + 1, slice_count)
        ):
            pith_y, pith_x = pith_mm[slice_index, 0], pith_mm[slice_index, 1]
            centre_y = pith_y + radius_mm * unit_y - lateral_mm * unit_x
            centre_x = pith_x + radius_mm * unit_x + lateral_mm * unit_y
            top, bottom = int((centre_y - extent_mm) / row_mm), int((centre_y + extent_mm) / row_mm)
            left, right = (
                int((centre_x - extent_mm) / column_mm),
                int((centre_x + extent_mm) / column_mm),
            )
            for row in range(max(top, 0), min(bottom + 1, row_count)):
                for column in range(max(left, 0), min(right + 1, column_count)):
                    dy, dx = row * row_mm - pith_y, column * column_mm - pith_x
                    outer = (dy * unit_y + dx * unit_x - frustum[0, 0]) / BIN_WIDTH_MM
                    if not 0 <= outer <= 1 or sections[slice_index, row, column] != _CLEAR:
                        continue
                    inner = 1 - outer
                    axial = slice_index * step_mm - inner * frustum[1, 0] - outer * frustum[1, 1]
                    axial /= inner * frustum[3, 0] + outer * frustum[3, 1]
                    lateral = (
                        dx * unit_y - dy * unit_x - inner * frustum[2, 0] - outer * frustum[2, 1]
                    )
                    lateral /= inner * frustum[4, 0] + outer * frustum[4, 1]
                    if axial**2 + lateral**2 < 1:
                        sections[slice_index, row, column] = _KNOT
