"""Outer shape of a log, under bark."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ctlog.measure.run_length import RunLengthLabels
from ctlog.measure.smoothing import smooth_polyline
from ctlog.spatial.log_frame import LogEnd
from ctlog.spatial.polar import RAY_COUNT

_DIAMETER_WINDOW_MM = 100.0  # a median over this length ignores oblique end cuts and whorls
_MIN_TAPER_LENGTH_MM = 500.0  # in a shorter piece, the swelling of one whorl exceeds the taper
_MIN_END_DIFFERENCE_MM = 3.0  # a smaller difference in diameter does not identify the butt
_MIN_TRUNCATED_RAY_COUNT = 8  # 40° of outline on the field's border hides 6% of the radius


@dataclass(frozen=True)
class Shape:
    """Outer shape of a log. A value that could not be measured is None.

    Diameters are under bark, and are those of the circle with the area of the cross-section.

    Attributes
    ----------
    length_mm
        Distance between the end faces.
    butt
        The end of the stack of cross-sections at which the butt is located.
    butt_known_by
        Whether the user specified the butt, or the taper identified it.
    top_diameter_mm, mid_diameter_mm, butt_diameter_mm
        Medians over 100 mm at the top, the middle and the butt.
    taper_mm_per_m
        Decrease in diameter per metre from the butt to the top.
    sweep_mm
        Largest distance of the centre line from the straight line between its ends.
    ovality
        Median along the log of 1 − minor axis / major axis.
    bark_thickness_mm
        Mean thickness where bark is present.
    bark_cover
        Fraction of the surface that has bark.
    """

    length_mm: float
    butt: LogEnd | None = None
    butt_known_by: Literal["user", "taper"] | None = None
    top_diameter_mm: float | None = None
    mid_diameter_mm: float | None = None
    butt_diameter_mm: float | None = None
    taper_mm_per_m: float | None = None
    sweep_mm: float | None = None
    ovality: float | None = None
    bark_thickness_mm: float | None = None
    bark_cover: float | None = None


def find_truncated_slices(encoded_labels: RunLengthLabels) -> NDArray[np.bool_]:
    """Return a mask of the slices in which wood extends beyond the scanner's field."""
    is_truncated = encoded_labels.is_truncated
    if is_truncated.any():
        shifts = range(_MIN_TRUNCATED_RAY_COUNT)
        is_truncated = np.all([np.roll(is_truncated, shift, axis=1) for shift in shifts], axis=0)
    return np.asarray(is_truncated.any(axis=1))


def compute_diameters_mm(encoded_labels: RunLengthLabels) -> NDArray[np.float64]:
    """Return the equal-area diameter under bark of each slice; NaN where it is truncated."""
    diameters_mm = 2 * np.sqrt(np.mean(encoded_labels.radii_mm**2, axis=1))
    return np.where(find_truncated_slices(encoded_labels), np.nan, diameters_mm)


def measure_shape(
    encoded_labels: RunLengthLabels, wood_slices: slice, step_mm: float, butt: LogEnd | None
) -> Shape:
    """Measure the log in `wood_slices`. If `butt` is None, it is inferred from the taper."""
    diameters_mm = compute_diameters_mm(encoded_labels)[wood_slices]
    slice_count = len(diameters_mm)
    length_mm = slice_count * step_mm
    butt_known_by: Literal["user", "taper"] | None = "user" if butt else None
    is_measured = np.isfinite(diameters_mm)
    if not is_measured.any():
        return Shape(length_mm, butt, butt_known_by)

    window_size = min(max(round(_DIAMETER_WINDOW_MM / step_mm), 1), slice_count)
    last_start = slice_count - window_size
    first_mm, mid_mm, last_mm = (
        _compute_finite_median(diameters_mm[start : start + window_size])
        for start in (0, last_start // 2, last_start)
    )
    taper_mm_per_m = sweep_mm = None
    if first_mm and last_mm and length_mm >= _MIN_TAPER_LENGTH_MM and last_start > 0:
        if not butt and abs(first_mm - last_mm) >= _MIN_END_DIFFERENCE_MM:
            butt, butt_known_by = "first" if first_mm > last_mm else "last", "taper"
        taper_mm_per_m = (first_mm - last_mm) / (last_start * step_mm / 1000)
        taper_mm_per_m *= -1 if butt == "last" else 1
        # An oblique end cut produces partial sections, whose centroids are off the log's axis.
        is_complete = diameters_mm >= 0.95 * min(first_mm, last_mm)
        centre_mm = np.where(is_complete[:, None], encoded_labels.centre_mm[wood_slices], np.nan)
        sweep_mm = _compute_sweep_mm(centre_mm, step_mm)

    butt_mm, top_mm = (last_mm, first_mm) if butt == "last" else (first_mm, last_mm)
    radii_mm = encoded_labels.radii_mm[wood_slices][is_measured]
    bark_mm = encoded_labels.bark_mm[wood_slices][is_measured]
    # The second harmonic of an ellipse's radius is half the difference of its semi-axes.
    amplitude = np.abs(np.fft.rfft(radii_mm)[:, 2]) / (RAY_COUNT / 2) / radii_mm.mean(axis=1)
    has_bark = bark_mm > 0
    return Shape(
        length_mm,
        butt,
        butt_known_by,
        top_diameter_mm=top_mm,
        mid_diameter_mm=mid_mm,
        butt_diameter_mm=butt_mm,
        taper_mm_per_m=taper_mm_per_m,
        sweep_mm=sweep_mm,
        ovality=_compute_finite_median(2 * amplitude / (1 + amplitude)),
        bark_thickness_mm=float(bark_mm[has_bark].mean()) if has_bark.any() else None,
        bark_cover=float(has_bark.mean()),
    )


def _compute_finite_median(values: NDArray[np.float64]) -> float | None:
    finite_values = values[np.isfinite(values)]
    return float(np.median(finite_values)) if len(finite_values) else None


def _compute_sweep_mm(centre_mm: NDArray[np.float64], step_mm: float) -> float:
    """Return the largest distance of the centre line from its chord."""
    indices = np.flatnonzero(np.isfinite(centre_mm[:, 0]))
    line_mm = smooth_polyline(centre_mm[indices[0] : indices[-1] + 1], step_mm, _DIAMETER_WINDOW_MM)
    chord_mm = np.linspace(line_mm[0], line_mm[-1], len(line_mm))
    return float(np.hypot(*(line_mm - chord_mm).T).max())
