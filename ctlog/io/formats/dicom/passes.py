"""Joining of a log that was scanned in several overlapping passes.

The table travel of a medical scanner is shorter than most logs. The passes are stored either as
separate series with one frame of reference, or as consecutive acquisitions of one series.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ctlog.errors import ScanError
from ctlog.io.formats.dicom.frames import DicomFrame
from ctlog.io.formats.dicom.modality_values import read_frame
from ctlog.io.formats.dicom.series import (
    MAX_POSITION_ERROR,
    FrameStack,
    SlicePositionError,
    find_grid_mismatch,
    get_series_path,
    sort_frames,
)
from ctlog.io.slice_comparison import compute_mismatch_fraction

# Overlap divided by total length, above which two stacks are reconstructions of one pass.
_MAX_OVERLAP_FRACTION = 0.8
_MAX_COMPARED_SLICE_COUNT = 9
_MAX_MISMATCH_FRACTION = 0.005
_MAX_NAMED_PASS_COUNT = 8
_OVERLAP_TOLERANCE_MM = 0.1


@dataclass(frozen=True)
class _Pass:
    stack: FrameStack
    start: int  # index of the first frame in the joined stack
    shift_mm: float  # from the first frame's true position to the position of `start`

    @property
    def stop(self) -> int:
        return self.start + len(self.stack.frames)

    def get_frame(self, index: int) -> DicomFrame:
        return self.stack.frames[index - self.start]


def sort_series(frames: list[DicomFrame]) -> FrameStack:
    """Sort the frames of one series, and join its passes if it has several."""
    try:
        return sort_frames(frames)
    except SlicePositionError:
        for groups in _iter_pass_groupings(frames):
            try:
                stacks = [sort_frames(group) for group in groups]
            except SlicePositionError:
                continue
            # Without an overlap, the groups are the rotations of one pass, not separate passes.
            if _has_overlap(stacks) and (joined := join_passes(stacks)):
                return joined
        raise


def are_consecutive_passes(groups: list[list[DicomFrame]]) -> bool:
    """Return whether the groups cover successive ranges of one frame of reference."""
    if len(groups) < 2 or len({group[0].frame_of_reference_uid for group in groups}) > 1:
        return False
    if not all(frame.position_xyz_mm for group in groups for frame in group):
        return False
    normal = groups[0][0].directions[0]
    if any(abs(group[0].directions[0] @ normal) < 0.99 for group in groups):
        return False
    heights_mm = [np.array([frame.position_xyz_mm for frame in group]) @ normal for group in groups]
    ranges_mm = sorted((heights.min(), heights.max()) for heights in heights_mm)
    return all(start < stop for start, stop in ranges_mm) and all(
        start < next_start
        and stop < next_stop
        and stop - next_start <= _MAX_OVERLAP_FRACTION * (next_stop - start)
        for (start, stop), (next_start, next_stop) in pairwise(ranges_mm)
    )


def join_passes(stacks: list[FrameStack]) -> FrameStack | None:
    """Join passes by position, switching from one to the next in the middle of their overlap.

    Values are never interpolated, since that would blur thin metal. A pass that is offset from
    the grid of the first is shifted to it by at most half a step.

    Returns
    -------
    FrameStack or None
        None if the stacks are not consecutive passes, such as two reconstructions of one pass.

    Raises
    ------
    ScanError
        If the passes have different grids, leave a gap, or disagree where they overlap.
    """
    if not are_consecutive_passes([stack.frames for stack in stacks]):
        return None
    passes, step_mm = _align_passes(stacks)
    for previous, current in pairwise(passes):
        _validate_overlap(previous, current, step_mm)
    midpoints = [(previous.stop + current.start) // 2 for previous, current in pairwise(passes)]
    boundaries = pairwise([0, *midpoints, passes[-1].stop])
    frames, pixel_offsets = [], []
    for scan_pass, (start, stop) in zip(passes, boundaries, strict=True):
        offset = _compute_pixel_offset(scan_pass.stack.frames[0], passes[0].stack.frames[0])
        own_offsets = scan_pass.stack.pixel_offsets or [(0, 0)] * len(scan_pass.stack.frames)
        for index in range(start, stop):
            frames.append(scan_pass.get_frame(index))
            row, column = own_offsets[index - scan_pass.start]
            pixel_offsets.append((offset[0] + row, offset[1] + column))
    warnings = [warning for stack in stacks for warning in stack.warnings] + [
        f"The slices of {_format_pass(scan_pass.stack)} are between those of the first pass, and "
        f"were shifted by {abs(scan_pass.shift_mm):.2g} mm along the log to join them."
        for scan_pass in passes
        if abs(scan_pass.shift_mm) > MAX_POSITION_ERROR * step_mm
    ]
    return FrameStack(frames, step_mm, tuple(warnings), pixel_offsets)


def _compute_pixel_offset(frame: DicomFrame, reference: DicomFrame) -> tuple[int, int]:
    """Return the row and column of `frame`'s first pixel on the grid of `reference`."""
    if not (frame.position_xyz_mm and reference.position_xyz_mm and frame.pixel_spacing_mm):
        return 0, 0
    offset_xyz_mm = np.subtract(frame.position_xyz_mm, reference.position_xyz_mm)
    row, column = reference.directions[1:] @ offset_xyz_mm / frame.pixel_spacing_mm
    return round(row), round(column)


def _has_overlap(stacks: list[FrameStack]) -> bool:
    normal = stacks[0].frames[0].directions[0]
    ends_mm = [[stack.frames[end].position_xyz_mm for end in (0, -1)] for stack in stacks]
    ranges_mm = sorted((np.array(ends_mm) @ normal).tolist())
    return any(
        start < stop + _OVERLAP_TOLERANCE_MM for (_, stop), (start, _) in pairwise(ranges_mm)
    )


def _iter_pass_groupings(frames: list[DicomFrame]) -> Iterator[list[list[DicomFrame]]]:
    """Yield the ways to split a series: where the table position jumps back, or by acquisition."""
    if not all(frame.position_xyz_mm for frame in frames):
        return
    ordered = sorted(frames, key=lambda frame: (frame.instance_number or 0, frame.index))
    heights_mm = np.array([frame.position_xyz_mm for frame in ordered]) @ frames[0].directions[0]
    steps_mm = np.diff(heights_mm)
    starts = np.flatnonzero(steps_mm * np.sign(np.median(steps_mm)) <= 0) + 1
    yield [ordered[start:stop] for start, stop in pairwise([0, *starts, len(ordered)])]
    by_acquisition = defaultdict(list)
    for frame in frames:
        by_acquisition[frame.acquisition_number].append(frame)
    yield list(by_acquisition.values())


def _align_passes(stacks: list[FrameStack]) -> tuple[list[_Pass], float]:
    """Sort the passes, and locate them on the slice grid of the first."""
    if mismatch := find_grid_mismatch([stack.frames[0] for stack in stacks]):
        raise _make_join_error(stacks, "one grid", mismatch)
    steps_mm = np.array([stack.step_mm for stack in stacks], float)
    step_counts = np.array([len(stack.frames) - 1 for stack in stacks])
    step_mm = round(float(np.average(steps_mm, weights=step_counts)), 6)
    if (np.abs(steps_mm - step_mm) * step_counts).max() > MAX_POSITION_ERROR * step_mm:
        actual = f"steps from {steps_mm.min():.4g} to {steps_mm.max():.4g} mm"
        raise _make_join_error(stacks, "one slice spacing", actual)
    normal = stacks[0].frames[0].directions[0]
    starts_mm = np.array([stack.frames[0].position_xyz_mm for stack in stacks]) @ normal
    starts_mm -= starts_mm.min()
    starts = np.rint(starts_mm / step_mm)
    return [
        _Pass(stacks[index], int(starts[index]), starts[index] * step_mm - starts_mm[index])
        for index in np.argsort(starts_mm)
    ], step_mm


def _validate_overlap(previous: _Pass, current: _Pass, step_mm: float) -> None:
    stacks = [previous.stack, current.stack]
    overlap_count = previous.stop - current.start
    if overlap_count < 0:
        actual = f"a gap of {-overlap_count * step_mm:.4g} mm with missing slices"
        raise _make_join_error(stacks, "an overlap", actual)
    if overlap_count:
        indices = np.linspace(current.start, previous.stop - 1, _MAX_COMPARED_SLICE_COUNT)
        index_pairs = [(index, index) for index in np.unique(indices.round().astype(int)).tolist()]
    else:
        index_pairs = [(previous.stop - 1, current.start)]
    mismatch = np.mean(
        [
            _compare_frames(previous.get_frame(previous_index), current.get_frame(current_index))
            for previous_index, current_index in index_pairs
        ]
    )
    tolerance = _MAX_MISMATCH_FRACTION
    if (
        not overlap_count
        or abs(current.shift_mm - previous.shift_mm) > MAX_POSITION_ERROR * step_mm
    ):
        # The compared slices are at different positions, so they may differ as adjacent ones do.
        neighbours = [previous.stack.frames[-2:], current.stack.frames[:2]] + [
            [previous.get_frame(index - 1), previous.get_frame(index)]
            for index, _ in index_pairs
            if index > previous.start
        ]
        tolerance += (1 if overlap_count else 2) * max(
            _compare_frames(*pair) for pair in neighbours
        )
    if mismatch > tolerance:
        raise _make_join_error(
            stacks,
            "the same cross-sections where they overlap",
            f"that they disagree in {min(mismatch, 1):.1%} of the log's area. The log moved "
            "between the passes, or these are different logs",
        )


def _compare_frames(first: DicomFrame, second: DicomFrame) -> float:
    """Compute the mismatch fraction in the intersection of the two fields of view."""
    offsets = _compute_pixel_offset(second, first)
    first_box, second_box = (
        tuple(
            slice(max(sign * offset, 0), max(length + min(sign * offset, 0), 0))
            for offset, length in zip(offsets, first.shape, strict=True)
        )
        for sign in (1, -1)
    )
    return compute_mismatch_fraction(
        read_frame(first, padding_value=np.nan)[first_box],
        read_frame(second, padding_value=np.nan)[second_box],
        first.pixel_spacing_mm or (1.0, 1.0),
    )


def _format_pass(stack: FrameStack) -> str:
    first, last = stack.frames[0], stack.frames[-1]
    return f"series {first.series_name or first.series_uid} ({first.name} to {last.name})"


def _make_join_error(stacks: list[FrameStack], expected: str, actual: str) -> ScanError:
    names = " and ".join(map(_format_pass, stacks[:_MAX_NAMED_PASS_COUNT]))
    is_one_series = len({stack.frames[0].series_uid for stack in stacks}) == 1
    remedy = "keep one pass per directory" if is_one_series else "select one with --series"
    return ScanError(
        f"{get_series_path(stacks[0].frames)}: found several passes that cannot be joined, "
        f"{names}: expected {expected}, found {actual}. Scan the log again, or {remedy}."
    )
