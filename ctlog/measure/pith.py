"""The pith line, smoothed from the model's estimates or inferred from the labels alone."""

import numpy as np
from numpy.typing import NDArray

from ctlog.geometry import Triple
from ctlog.labels import Label
from ctlog.measure.defects.polar_segments import (
    MAX_SEGMENT_LENGTH_MM,
    label_connected_segments,
    split_runs_to_polar_segments,
)
from ctlog.measure.run_length import RunLengthLabels
from ctlog.measure.smoothing import compute_window_sums, make_triangular_window, smooth_polyline

_SMOOTHING_HALF_WIDTH_MM = 50.0  # short enough to follow the kink at a whorl
_MAX_OFFSET_FRACTION = 0.85  # of the radius; an estimate farther from the centre is rejected
_LINE_WINDOW_HALF_WIDTH_MM = 600.0  # along the log, over which a radial line constrains the pith
_CHECK_INTERVAL_MM = 100.0  # a long check may twist, so it gives one line per interval
_CORE_FRACTION = 0.25  # of the radius; nearer to the pith, the knots of a whorl are merged
_PRIOR_OFFSET_FRACTION = 0.12  # of the radius; standard deviation of the pith from the centre
_MIN_ASPECT_RATIO = 2.0  # of a component that defines a radial line
_MIN_LINE_ERROR_MM = 1.5  # distance from the pith at which an ideal component's line passes


def estimate_pith(
    encoded_labels: RunLengthLabels, spacing_mm: Triple, estimates_mm: NDArray[np.floating] | None
) -> NDArray[np.float64]:
    """Estimate the position of the pith in every slice.

    Parameters
    ----------
    encoded_labels, spacing_mm
        The log, and the spacing of its stack of cross-sections.
    estimates_mm
        (slices, 2) unsmoothed estimates from the model. If it is None or has no estimate inside
        the wood, the pith is the point at which knots and checks converge.

    Returns
    -------
    ndarray
        (slices, 2) finite row and column. Slices without wood are interpolated.
    """
    step_mm = spacing_mm[0]
    if estimates_mm is not None:
        offset_mm = np.hypot(*(estimates_mm - encoded_labels.centre_mm).T)
        is_valid = offset_mm < _MAX_OFFSET_FRACTION * encoded_labels.radii_mm.mean(axis=1)
        if is_valid.any():
            valid_mm = np.where(is_valid[:, None], estimates_mm, np.nan).astype(float)
            return smooth_polyline(valid_mm, step_mm, _SMOOTHING_HALF_WIDTH_MM)
    centre_mm = smooth_polyline(encoded_labels.centre_mm, step_mm, _SMOOTHING_HALF_WIDTH_MM)
    pith_mm = centre_mm
    for _ in range(2):  # the second iteration splits the whorls about a better origin
        pith_mm = centre_mm + _fit_pith_offset_mm(encoded_labels, spacing_mm, centre_mm, pith_mm)
    return pith_mm


def _fit_pith_offset_mm(
    encoded_labels: RunLengthLabels,
    spacing_mm: Triple,
    centre_mm: NDArray[np.float64],
    pith_mm: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Return each slice's offset from the centre at which nearby knots and checks converge."""
    radius_mm = float(np.nanmean(encoded_labels.radii_mm))
    core_radius_mm = _CORE_FRACTION * radius_mm
    lines = np.concatenate(
        [
            _fit_radial_lines(encoded_labels, label, spacing_mm, centre_mm, pith_mm, core_radius_mm)
            for label in (Label.KNOT, Label.SPLIT)
        ]
    )
    slices, normal = lines[:, 0].round().astype(int), lines[:, 1:3]
    distance_mm, error_mm = lines[:, 3], lines[:, 4]
    prior_mm = _PRIOR_OFFSET_FRACTION * radius_mm
    window = make_triangular_window(round(_LINE_WINDOW_HALF_WIDTH_MM / spacing_mm[0]))
    products = np.column_stack(
        [normal[:, :1] * normal, normal[:, 1:] * normal, distance_mm[:, None] * normal]
    )
    offset_mm = np.zeros_like(centre_mm)
    # Iteratively reweighted least squares on the distances to the lines, regularised towards the
    # centre. The decreasing tolerance rejects non-radial lines, such as parts of a ring shake.
    for tolerance_mm in (3 * prior_mm, 1.5 * prior_mm, prior_mm, prior_mm / 2):
        residual_mm = distance_mm - (normal * offset_mm[slices]).sum(axis=1)
        weight = np.clip(1 - (residual_mm / (tolerance_mm + 2 * error_mm)) ** 2, 0, 1) ** 2
        terms = np.zeros((len(centre_mm), 6))
        np.add.at(terms, slices, products * (weight / error_mm**2)[:, None])
        sums = compute_window_sums(terms, window)
        matrices = sums[:, :4].reshape(-1, 2, 2) + np.eye(2) / prior_mm**2
        offset_mm[:] = np.linalg.solve(matrices, sums[:, 4:, None])[..., 0]
    return offset_mm


def _fit_radial_lines(
    encoded_labels: RunLengthLabels,
    label: Label,
    spacing_mm: Triple,
    centre_mm: NDArray[np.float64],
    pith_mm: NDArray[np.float64],
    core_radius_mm: float,
) -> NDArray[np.float64]:
    """Fit a line in the cross-section to each elongated component of class `label`.

    Each row of the result contains the mean slice index, the line's unit normal, its signed
    distance from the centre, and the standard error of that distance.
    """
    runs = encoded_labels.runs
    segments = split_runs_to_polar_segments(
        runs, np.flatnonzero(runs["label"] == label), pith_mm, spacing_mm, MAX_SEGMENT_LENGTH_MM
    )
    segments = segments.compress(segments["radius_mm"] >= core_radius_mm)
    keys = label_connected_segments(segments, spacing_mm).astype(np.int64)
    if label == Label.SPLIT:
        intervals = (segments["slice"] * spacing_mm[0] // _CHECK_INTERVAL_MM).astype(int)
        keys = keys * len(pith_mm) + intervals
    component_ids = np.unique(keys, return_inverse=True)[1]
    weights = segments["voxel_count"]
    voxel_counts = np.bincount(component_ids, weights)

    def compute_mean(values: NDArray[np.floating]) -> NDArray[np.float64]:
        return np.bincount(component_ids, values * weights) / voxel_counts

    shift_mm = (pith_mm - centre_mm)[segments["slice"]]
    dy, dx = segments["dy_mm"] + shift_mm[:, 0], segments["dx_mm"] + shift_mm[:, 1]
    mean_dy, mean_dx = compute_mean(dy), compute_mean(dx)
    variance_y = compute_mean(dy**2) - mean_dy**2 + spacing_mm[1] ** 2 / 12
    variance_x = compute_mean(dx**2 + (weights * spacing_mm[2]) ** 2 / 12) - mean_dx**2
    covariance = compute_mean(dy * dx) - mean_dy * mean_dx
    anisotropy = np.hypot((variance_y - variance_x) / 2, covariance)
    major_variance = (variance_y + variance_x) / 2 + anisotropy
    minor_variance = np.abs((variance_y + variance_x) / 2 - anisotropy)
    angle_rad = np.arctan2(2 * covariance, variance_y - variance_x) / 2
    normal_y, normal_x = -np.sin(angle_rad), np.cos(angle_rad)
    # A wide or short component has an uncertain direction, whose effect grows with distance.
    angle_error_rad = 0.3 * minor_variance / major_variance
    angle_error_rad += max(spacing_mm[1:]) / np.sqrt(12 * major_variance)
    error_mm = np.hypot(_MIN_LINE_ERROR_MM, angle_error_rad * np.hypot(mean_dy, mean_dx))
    distance_mm = normal_y * mean_dy + normal_x * mean_dx
    mean_slice = compute_mean(segments["slice"].astype(float))
    lines = np.column_stack([mean_slice, normal_y, normal_x, distance_mm, error_mm])
    return lines[major_variance > _MIN_ASPECT_RATIO**2 * minor_variance]
