"""Sorting and validation of the frames of one DICOM series."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctlog.errors import ScanError
from ctlog.io.formats.dicom.frames import AXIAL_ORIENTATION, DicomFrame
from ctlog.io.formats.dicom.modality_values import read_frame

# As a fraction of the step. Rounding to 0.1 mm alone gives 0.16 for 0.625 mm slices.
MAX_POSITION_ERROR = 0.25

_DUPLICATE_TOLERANCE_MM = 0.001
_POSITION_ROUNDING_MM = 0.1
_MAX_DRIFT_PX = 0.5


class SlicePositionError(ScanError):
    """Frames whose positions do not form one evenly spaced stack."""


@dataclass(frozen=True)
class FrameStack:
    """Evenly spaced frames, in ascending order along their normal."""

    frames: list[DicomFrame]
    step_mm: float | None
    warnings: tuple[str, ...] = ()
    # For joined passes: the row and column of each frame on the grid of the first.
    pixel_offsets: list[tuple[int, int]] | None = None


def sort_frames(frames: list[DicomFrame]) -> FrameStack:
    """Sort the frames of one series, and remove duplicates.

    Raises
    ------
    ScanError
        If a file is truncated, or the frames differ in size, pixel spacing or orientation.
    SlicePositionError
        If the positions are uneven, or different frames share a position.
    """
    for frame in frames:
        if frame.index == 0:
            frame.pixel_data.validate()
    if mismatch := find_grid_mismatch(frames):
        raise ScanError(
            f"{get_series_path(frames)}: expected one grid per series, found {mismatch}. "
            "Keep one reconstruction per directory."
        )
    positions = {frame.position_xyz_mm for frame in frames}
    if None not in positions and len(positions) > 1:
        frames, step_mm = _sort_by_position(frames, frames[0].directions[0])
        return FrameStack(frames, step_mm, _check_image_count(frames))
    frames = _sort_by_instance_number(frames)
    first = frames[0]
    if len(frames) == 1:
        return FrameStack(frames, first.thickness_mm or first.declared_step_mm)
    if first.pixel_data.frame_count > 1:
        return FrameStack(frames, first.declared_step_mm)
    warning = "The slices have no positions, so they are sorted by instance number."
    return FrameStack(frames, None, (warning,))


def get_series_path(frames: list[DicomFrame]) -> Path:
    """Return the path for messages: the multi-frame file, or the directory of the first frame."""
    path = frames[0].pixel_data.path
    return path if path == frames[-1].pixel_data.path else path.parent


def find_grid_mismatch(frames: list[DicomFrame]) -> str | None:
    """Describe the first difference in size, pixel spacing or orientation, if there is one."""
    values_by_property: dict[str, list[tuple[float, ...]]] = {
        "sizes": [frame.shape for frame in frames],
        "pixel spacings": [frame.pixel_spacing_mm or (0, 0) for frame in frames],
        "orientations": [frame.orientation or AXIAL_ORIENTATION for frame in frames],
    }
    for name, values in values_by_property.items():
        is_different = (np.abs(np.subtract(values, values[0])) > 1e-3).any(axis=1)
        if is_different.any():
            index = int(is_different.argmax())
            return (
                f"several {name}: {values[0]} in {frames[0].name} and {values[index]} in "
                f"{frames[index].name}"
            )
    return None


def _check_image_count(frames: list[DicomFrame]) -> tuple[str, ...]:
    """Warn of slices that are missing from an end of the series, where they leave no gap."""
    expected_count = frames[0].declared_image_count or 0
    if len(frames) >= expected_count:
        return ()
    return (
        f"The headers declare {expected_count:.0f} images, but only {len(frames)} were found, so "
        "an end of the log may be missing. Check that all files were copied.",
    )


def _sort_by_position(
    frames: list[DicomFrame], normal: NDArray[np.float64]
) -> tuple[list[DicomFrame], float | None]:
    """Sort the frames along `normal`, and return them with the step in mm."""
    positions_mm = np.array([frame.position_xyz_mm for frame in frames])
    indices = _argsort_unique(frames, positions_mm @ normal, _DUPLICATE_TOLERANCE_MM)
    frames, positions_mm = [frames[index] for index in indices], positions_mm[indices]
    if len(frames) == 1:
        return frames, frames[0].thickness_mm
    heights_mm = positions_mm @ normal
    _validate_even_spacing(frames, heights_mm)

    offsets_mm = heights_mm - heights_mm[0]
    drift_mm = np.linalg.norm(positions_mm - positions_mm[0] - np.outer(offsets_mm, normal), axis=1)
    pixel_mm = min(frames[0].pixel_spacing_mm or (1.0,))
    if drift_mm.max() > max(_MAX_DRIFT_PX * pixel_mm, _POSITION_ROUNDING_MM):
        tilt_deg = np.degrees(np.arctan2(drift_mm.max(), offsets_mm[drift_mm.argmax()]))
        raise SlicePositionError(
            f"{get_series_path(frames)}: expected slice positions along the slice normal, found "
            f"them sheared by {tilt_deg:.1f}°, as with gantry tilt. Reconstruct or resample the "
            "scan without tilt."
        )
    return frames, round(float(offsets_mm[-1]) / (len(frames) - 1), 6)


def _validate_even_spacing(frames: list[DicomFrame], heights_mm: NDArray[np.float64]) -> None:
    steps_mm = np.diff(heights_mm)
    median_step_mm = np.quantile(steps_mm, 0.5, method="lower")
    expected_mm = np.linspace(heights_mm[0], heights_mm[-1], len(frames))
    if np.abs(heights_mm - expected_mm).max() <= MAX_POSITION_ERROR * median_step_mm:
        return
    index = int(np.abs(steps_mm - median_step_mm).argmax())
    expected = f"{get_series_path(frames)}: expected a slice every {median_step_mm:.4g} mm"
    actual = f"{steps_mm[index]:.4g} mm after {frames[index].name}"
    if steps_mm[index] > 1.75 * median_step_mm:
        raise SlicePositionError(
            f"{expected}, found a gap of {actual}. Copy the missing slices and run again."
        )
    raise SlicePositionError(
        f"{expected}, found uneven spacing, with a gap of {actual}. "
        "Reconstruct or resample the scan at one spacing."
    )


def _sort_by_instance_number(frames: list[DicomFrame]) -> list[DicomFrame]:
    """Sort frames that have no positions, or that all have the same position."""
    frames = sorted(frames, key=lambda frame: (frame.instance_number or 0, frame.index))
    frames_per_file = max(frame.pixel_data.frame_count for frame in frames)
    numbers = np.array(
        [(frame.instance_number or 0) * frames_per_file + frame.index for frame in frames]
    )
    indices = _argsort_unique(frames, numbers, 0.5)
    for previous, current in pairwise(indices):
        if numbers[current] - numbers[previous] > 1:
            raise SlicePositionError(
                f"{get_series_path(frames)}: the slices have no positions, and their instance "
                f"numbers have a gap after {frames[previous].name}. Copy the missing slices and "
                "run again."
            )
    return [frames[index] for index in indices]


def _argsort_unique(
    frames: list[DicomFrame], keys: NDArray[np.float64], tolerance: float
) -> list[int]:
    """Sort indices by `keys`. Frames whose keys are within `tolerance` must be identical."""
    first_index, *other_indices = np.argsort(keys, kind="stable").tolist()
    indices = [first_index]
    for index in other_indices:
        if keys[index] - keys[indices[-1]] > tolerance:
            indices.append(index)
        elif not np.array_equal(
            read_frame(frames[indices[-1]]), read_frame(frames[index]), equal_nan=True
        ):
            raise SlicePositionError(
                f"{get_series_path(frames)}: expected one slice per position, found several with "
                f"different values, such as {frames[indices[-1]].name} and {frames[index].name}. "
                "The series contains more than one scan. Keep one scan per directory."
            )
    return indices
