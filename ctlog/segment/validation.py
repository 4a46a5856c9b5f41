"""Reasons to reject a scan, and warnings about the reliability of its labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.inference.protocols import Indices
from ctlog.labels import Label
from ctlog.segment.flat_faces import count_flat_faces
from ctlog.segment.foreground import MIN_RADIUS_MM
from ctlog.segment.joints import find_first_joint
from ctlog.segment.pipeline import SlabMetadata
from ctlog.segment.slice_parameters import ScanParameters
from ctlog.segment.stream_splitting import MIN_GAP_MM

NO_LOG_MESSAGE = (
    f"Expected a log of at least {2 * MIN_RADIUS_MM:g} mm in diameter surrounded by air, found "
    "none. Check the scan, its spacing and its unit with `ctlog info`."
)

NOT_A_LOG_MESSAGE = (
    f"Expected a round log of at least {2 * MIN_RADIUS_MM:g} mm in diameter, found a flat or "
    "thinner object."
)

# The ranges of the shipped models' training data.
_PIXEL_RANGE_MM, _STEP_RANGE_MM, _DIAMETER_RANGE_MM = (0.3, 3.0), (0.5, 20.0), (120.0, 900.0)
_RANGE_TOLERANCE = 1.15

_TYPICAL_RANGE_KG_M3, _VALID_RANGE_KG_M3 = (280.0, 1300.0), (150.0, 1700.0)
_MAX_DIAMETER_MM = 2500.0
_MIN_DIAMETER_PX = 20
_MIN_FIELD_MM = 10.0
_MIN_PIECE_MM = 5.0
_MAX_BORDER_FRACTION = 0.6  # a log that is 10% wider than the field covers half of its border
_MIN_ROUNDNESS = 0.8
_END_FACE_LENGTH_FRACTION = 0.45  # of the diameter, at a tilt of up to 24°
_MIN_CLIPPED_PIXELS = 5  # in one slice


def find_rejection_reason(scan: ScanParameters, metadata: SlabMetadata) -> str | None:
    """Return why the scan does not contain exactly one valid log, or None if it does."""
    outlines = metadata.outlines[metadata.outlines["present"]]
    field_mm = np.multiply(scan.slice_shape, scan.spacing_mm[1:]).max()
    if field_mm < _MIN_FIELD_MM and min(scan.slice_shape) >= _MIN_DIAMETER_PX:
        return (
            f"Expected a spacing in mm, got pixels of {scan.spacing_mm[1]:g} mm and a field of "
            f"{field_mm:.3g} mm. The spacing may be in metres: pass it in mm with --spacing."
        )
    if not len(outlines) or np.median(outlines["border_fraction"]) > _MAX_BORDER_FRACTION:
        return NO_LOG_MESSAGE
    diameter_mm = _compute_diameter_mm(outlines)
    diameter_px = diameter_mm / max(scan.spacing_mm[1:])
    if diameter_mm > _MAX_DIAMETER_MM or diameter_px < _MIN_DIAMETER_PX:
        return (
            f"Expected a log under {_MAX_DIAMETER_MM:g} mm and over {_MIN_DIAMETER_PX} pixels in "
            f"diameter, found an object of {diameter_mm:.0f} mm and {diameter_px:.0f} pixels. "
            "Check the spacing."
        )
    wood_kg_m3 = _compute_wood_density(scan, outlines)
    if wood_kg_m3 and not _VALID_RANGE_KG_M3[0] <= wood_kg_m3 <= _VALID_RANGE_KG_M3[1]:
        return (
            f"Expected wood of {_TYPICAL_RANGE_KG_M3[0]:g} to {_TYPICAL_RANGE_KG_M3[1]:g} kg/m³, "
            f"found an object of {wood_kg_m3:.0f} kg/m³. Check the unit or calibration, or pass "
            "--unit grey."
        )
    if _find_forked_slices(scan, outlines).mean() > 0.5:
        return (
            "Expected one log, found several pieces side by side. Crop the scan to one piece at "
            "a time."
        )
    if reason := _describe_gap(scan, metadata.outlines):
        return reason
    if (joint := find_first_joint(metadata.outlines, scan.spacing_mm[0])) is not None:
        return (
            "Expected one log, found two that touch end to end: the size, position or density "
            f"changes abruptly at cross-section {joint}. Crop the scan there, or use "
            "Segmenter.stream_logs."
        )
    if np.median(outlines["roundness"]) < _MIN_ROUNDNESS:
        return (
            "Expected a log, found an object whose cross-section is far from round or oval. "
            "Check that this is the right scan."
        )
    return None


def _describe_gap(scan: ScanParameters, outlines: NDArray[np.void]) -> str | None:
    """Return the rejection reason for the first gap between two pieces of wood, if there is one."""
    step_mm = scan.spacing_mm[0]
    pieces = np.flatnonzero(np.diff(outlines["present"], prepend=False, append=False)).reshape(
        -1, 2
    )
    pieces = pieces[np.diff(pieces)[:, 0] * step_mm >= _MIN_PIECE_MM]
    if len(pieces) < 2:
        return None
    start, stop = pieces[0, 1], pieces[1, 0]
    before, after = outlines[start - 1], outlines[stop]
    shift_mm = np.hypot(*(after["centre_mm"] - before["centre_mm"]))
    is_aligned = shift_mm + abs(after["major_mm"] - before["major_mm"]) < 0.1 * before["major_mm"]
    is_blank = outlines["is_constant"][start:stop].all() or (stop - start) * step_mm < MIN_GAP_MM
    if is_aligned and is_blank:
        slices = f"cross-sections {start} to {stop - 1} are"
        return (
            "Expected wood in every cross-section of the log, but "
            f"{slices if stop - start > 1 else f'cross-section {start} is'} blank. Export the scan "
            "again. If it contains several pieces, crop it to one, or use Segmenter.stream_logs."
        )
    return (
        f"Expected one log, found several pieces: the first of {len(pieces)} starts at "
        f"cross-section {pieces[0, 0]}, and the next, after a gap, at {stop}. Crop the scan to one "
        "piece, or use Segmenter.stream_logs."
    )


def _describe_flat_faces(
    scan: ScanParameters, labels: NDArray[np.uint8], indices: Indices
) -> str | None:
    """Return a warning if all sampled slices among `indices` have a flat face."""
    face_counts = []
    for index in np.unique(indices[np.arange(1, 4) * len(indices) // 4]):
        face_counts.append(count_flat_faces(labels[index] != Label.BACKGROUND, scan.spacing_mm[1:]))
        if not face_counts[-1]:
            return None
    is_cant = np.median(face_counts) > 1
    description = "several flat faces, like a cant" if is_cant else "a flat face, like a half log"
    return (
        f"The cross-section is far from round or oval: it has {description}. Its diameter, pith "
        "and sawing plan assume a round log."
    )


def collect_warnings(
    scan: ScanParameters, metadata: SlabMetadata, labels: NDArray[np.uint8]
) -> list[str]:
    """Return the reasons why the labels of an accepted scan may be unreliable."""
    indices = np.flatnonzero(metadata.outlines["present"])
    outlines, warnings = metadata.outlines[indices], []
    step_mm, *pixel_mm = scan.spacing_mm
    sizes = [("pixel size", size_mm, _PIXEL_RANGE_MM) for size_mm in sorted(set(pixel_mm))]
    if len(metadata.outlines) > 1:
        sizes.append(("slice spacing", step_mm, _STEP_RANGE_MM))
    sizes.append(("diameter", _compute_diameter_mm(outlines), _DIAMETER_RANGE_MM))
    for name, size_mm, (low, high) in sizes:
        if not low / _RANGE_TOLERANCE <= size_mm <= high * _RANGE_TOLERANCE:
            warnings.append(
                f"The {name}, {size_mm:.4g} mm, is outside the range of {low:g} to {high:g} mm "
                "that ctlog's models were trained on."
            )
    wood_kg_m3 = _compute_wood_density(scan, outlines)
    if wood_kg_m3 and not _TYPICAL_RANGE_KG_M3[0] <= wood_kg_m3 <= _TYPICAL_RANGE_KG_M3[1]:
        warnings.append(
            f"The wood's density, {wood_kg_m3:.0f} kg/m³, is implausible. Check the unit or "
            "calibration."
        )
    if fork_count := int(_find_forked_slices(scan, outlines).sum()):
        warnings.append(
            f"The log forks or has a second piece beside it in {fork_count} of {len(outlines)} "
            "cross-sections."
        )
    if outlines["has_excluded_object"].mean() > 0.1:
        warnings.append(
            "A smaller solid object is next to the log. It was classified as a support and "
            "excluded."
        )
    if warning := _describe_flat_faces(scan, labels, indices):
        warnings.append(warning)
    elif np.median(outlines["major_mm"] / outlines["minor_mm"]) > 1.6:
        warnings.append("The cross-section is much flatter than a log's. Check the spacing.")
    return warnings


def can_detect_foreign_bodies(
    scan: ScanParameters, metadata: SlabMetadata, dtype: np.dtype[Any]
) -> bool:
    """Test whether the scan's value range includes metal and stone."""
    if dtype.itemsize == 1 and not scan.density_transform:
        return False
    is_present = metadata.slice_parameters["present"]
    peaks, parameters = metadata.peaks[is_present], metadata.slice_parameters[is_present]
    normalised_peaks = peaks["value"] * parameters["gain"] + parameters["offset"]
    if (normalised_peaks > parameters["foreign_threshold"]).any():
        return True
    # Many voxels of a clipped scan have its maximum value, even if only a nail reaches it.
    pixel_counts = peaks["pixel_count"][peaks["value"] == peaks["value"].max()]
    return bool(pixel_counts.max() < _MIN_CLIPPED_PIXELS) and dtype.itemsize > 1


def _find_forked_slices(scan: ScanParameters, outlines: NDArray[np.void]) -> NDArray[np.bool_]:
    """Return which `outlines` have a second log, except on the end faces of a tilted log."""
    is_forked, areas = (
        outlines["has_second_log"].copy(),
        outlines["major_mm"] * outlines["minor_mm"],
    )
    end_mm = _END_FACE_LENGTH_FRACTION * _compute_diameter_mm(outlines)
    count = min(int(np.ceil(end_mm / scan.spacing_mm[0])), len(outlines) - 1)
    for order in (slice(None), slice(None, None, -1)):
        is_forked[order][:count] &= areas[order][:count] > 0.85 * areas[order][count]
    return np.asarray(is_forked)


def _compute_diameter_mm(outlines: NDArray[np.void]) -> float:
    return float(np.median(outlines["major_mm"] + outlines["minor_mm"]))


def _compute_wood_density(scan: ScanParameters, outlines: NDArray[np.void]) -> float | None:
    """Return the median density of clear wood in kg/m³, or None for an uncalibrated scan."""
    if not scan.density_transform:
        return None
    gain, offset = scan.density_transform
    return gain * float(np.median(outlines["wood"])) + offset
