"""The single pass over the labels, which produces the runs and outlines that are measured."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_inline_ir, jit_kernel
from ctlog.compute.simd import find_byte_transitions, trailing_zeros
from ctlog.compute.thread_pool import get_thread_count, parallel_map
from ctlog.errors import ScanError
from ctlog.geometry import Triple
from ctlog.labels import Label
from ctlog.spatial.polar import RAY_COUNT, RAY_DIRECTIONS, compute_depth_mm

# Consecutive voxels of one class in one row.
RUN_DTYPE = np.dtype(
    [
        ("slice", "i4"),
        ("row", "i2"),
        ("start", "i2"),
        ("stop", "i2"),
        ("label", "u1"),
        ("knot_contact_count", "u1"),  # ends of the run that are adjacent to a knot voxel
    ],
    align=True,
)
MAX_SECTION_SIDE_PX = np.iinfo(np.int16).max

_MIN_INGROWN_DEPTH_MM = 8.0  # shallower bark is only roughness of the cambium
_MIN_VOXELS_PER_THREAD = 2_000_000  # below this, thread start-up dominates
_LANE_COUNT = 64
_BACKGROUND, _CLEAR, _BARK, _KNOT, _, _, _FOREIGN = map(int, Label)


@dataclass(frozen=True, eq=False)
class RunLengthLabels:
    """Run-length encoding of the defect labels, and the outline radii of each slice.

    Per-slice lengths are NaN where a slice contains no wood.

    Attributes
    ----------
    runs
        `RUN_DTYPE` records of all defect voxels, including ingrown bark, in storage order.
    voxel_counts
        (slices, classes). Background is not counted.
    centre_mm
        (slices, 2) centroid of the wood.
    radii_mm
        (slices, RAY_COUNT) distance from the centroid to the cambium.
    bark_mm
        (slices, RAY_COUNT) thickness of the bark outside the cambium.
    is_truncated
        (slices, RAY_COUNT) whether the wood extends to the border of the field.
    """

    runs: NDArray[np.void]
    voxel_counts: NDArray[np.int64]
    centre_mm: NDArray[np.float64]
    radii_mm: NDArray[np.float64]
    bark_mm: NDArray[np.float64]
    is_truncated: NDArray[np.bool_]


def encode_labels(
    labels: NDArray[np.uint8], spacing_mm: Triple, boxes: NDArray[Any] | None
) -> RunLengthLabels:
    """Compute the runs and outlines of a label volume.

    Parameters
    ----------
    labels, spacing_mm
        C-contiguous labels whose first axis is parallel to the log, and their spacing.
    boxes
        (slices, 4) row start, row stop, column start and column stop of the region to read in
        each slice. None reads the entire volume.

    Returns
    -------
    RunLengthLabels

    Raises
    ------
    ScanError
        If a slice exceeds `MAX_SECTION_SIDE_PX` rows or columns.
    """
    slice_count, row_count, column_count = labels.shape
    if max(row_count, column_count) > MAX_SECTION_SIDE_PX:
        raise ScanError(
            f"Expected cross-sections of at most {MAX_SECTION_SIDE_PX} pixels a side, got "
            f"{labels.shape[1:]}. Crop or downsample the scan."
        )
    limits = np.array([row_count, row_count, column_count, column_count])
    if boxes is None:
        boxes = np.tile([0, row_count, 0, column_count], (slice_count, 1))
    boxes = np.ascontiguousarray(np.clip(boxes, 0, limits), np.int64)
    labels = labels.view()
    labels.flags.writeable = False  # Numba compiles separately for read-only arrays

    voxel_counts = np.zeros((slice_count, len(Label)), np.int64)
    centre_mm = np.full((slice_count, 2), np.nan)
    radii_mm, bark_mm = np.full((2, slice_count, RAY_COUNT), np.nan)
    is_truncated = np.zeros((slice_count, RAY_COUNT), bool)
    pixel_mm = spacing_mm[1:]

    def encode_chunk(bounds: tuple[int, int]) -> NDArray[np.uint8]:
        # Pages are committed only when they are written.
        scratch = np.empty(row_count * column_count, RUN_DTYPE)
        output = np.empty(2 * row_count * column_count, RUN_DTYPE)
        batches = []
        start, stop = bounds
        while start < stop:
            start, run_count = _encode_slices(
                labels, boxes, start, stop, pixel_mm, scratch, output,
                voxel_counts, centre_mm, radii_mm, bark_mm, is_truncated,
            )  # fmt: skip
            batches.append(output[:run_count].view(np.uint8).copy())
        return np.concatenate(batches)

    chunk_count = min(get_thread_count(), slice_count, labels.size // _MIN_VOXELS_PER_THREAD + 1)
    chunks = pairwise(slice_count * index // chunk_count for index in range(chunk_count + 1))
    # NumPy copies records field by field, which is ten times slower than copying bytes.
    runs = np.concatenate(parallel_map(encode_chunk, chunks)).view(RUN_DTYPE)
    return RunLengthLabels(runs, voxel_counts, centre_mm, radii_mm, bark_mm, is_truncated)


def find_wood_slices(encoded_labels: RunLengthLabels) -> slice:
    """Return the range from the first slice with wood to the last, or raise a `ScanError`."""
    indices = np.flatnonzero(np.isfinite(encoded_labels.centre_mm[:, 0])).tolist()
    if not indices:
        raise ScanError("Expected a log, found no wood in the labels. Check the input.")
    return slice(indices[0], indices[-1] + 1)


@jit_kernel
def _encode_slices(
    labels: np.ndarray,
    boxes: np.ndarray,
    start: int,
    stop: int,
    pixel_mm: tuple[float, float],
    scratch: np.ndarray,
    output: np.ndarray,
    voxel_counts: np.ndarray,
    centre_mm: np.ndarray,
    radii_mm: np.ndarray,
    bark_mm: np.ndarray,
    is_truncated: np.ndarray,
) -> tuple[int, int]:
    """Process each slice while it is in the CPU cache, stopping before `output` can overflow.

    Returns the index of the next slice to process, and the number of runs written to `output`.
    """
    run_count = 0
    for index in range(start, stop):
        if len(output) - run_count < len(scratch):
            return index, run_count
        runs = scratch[: _find_runs(labels[index], boxes[index], index, scratch)]
        wood_count = row_sum = column_sum = 0
        top, bottom, left, right = MAX_SECTION_SIDE_PX, 0, MAX_SECTION_SIDE_PX, 0
        for run in runs:
            row, first, last = run.row, run.start, run.stop - 1
            length = last - first + 1
            voxel_counts[index, min(run.label, _FOREIGN)] += length
            top, bottom = min(top, row), row
            left, right = min(left, first), max(right, last)
            weight = length * _is_wood(run.label)
            wood_count += weight
            row_sum += weight * row
            column_sum += weight * (first + last)
        if wood_count:
            centre_mm[index, 0] = row_sum / wood_count * pixel_mm[0]
            centre_mm[index, 1] = column_sum / (2 * wood_count) * pixel_mm[1]
            _cast_rays(
                labels[index], (top, bottom, left, right), centre_mm[index], pixel_mm,
                radii_mm[index], bark_mm[index], is_truncated[index],
            )  # fmt: skip
        run_count += _copy_defect_runs(
            runs, centre_mm[index], radii_mm[index], pixel_mm, output[run_count:]
        )
    return stop, run_count


@jit_kernel
def _is_wood(label: int) -> bool:
    return (label != _BACKGROUND) & (label != _BARK) & (label != _FOREIGN)


@jit_kernel
def _find_runs(image: np.ndarray, box: np.ndarray, slice_index: int, runs: np.ndarray) -> int:
    """Write every non-background run to `runs`, and return their number."""
    run_count = 0
    start, stop = box[2], box[3]
    if start >= stop:
        return run_count
    for row in range(box[0], box[1]):
        run_start, label, previous_label = start, image[row, start], np.uint8(_BACKGROUND)
        for block in range(start + 1, stop + 1, _LANE_COUNT):
            offset = row * image.shape[1] + block
            if offset + _LANE_COUNT <= image.size:
                edge_bits = find_byte_transitions(image, offset, 0xFF)
            else:  # a full vector load would read past the end of the image
                edge_bits = 0
                for lane in range(min(_LANE_COUNT, stop - block)):
                    if image[row, block + lane] != image[row, block + lane - 1]:
                        edge_bits |= 1 << lane
            if stop - block < _LANE_COUNT:  # the end of the row terminates its last run
                end_bit = 1 << (stop - block)
                edge_bits = edge_bits & (end_bit - 1) | end_bit
            while edge_bits:
                column = block + trailing_zeros(edge_bits)
                edge_bits &= edge_bits - 1
                next_label = image[row, column] if column < stop else np.uint8(_BACKGROUND)
                if label != _BACKGROUND:
                    run = runs[run_count]
                    run.slice, run.row, run.start, run.stop = slice_index, row, run_start, column
                    run.label = label
                    run.knot_contact_count = (previous_label == _KNOT) + (next_label == _KNOT)
                    run_count += 1
                run_start, label, previous_label = column, next_label, label
    return run_count


@jit_inline_ir
def _cast_rays(
    image: np.ndarray,
    bounds: tuple[int, int, int, int],
    centre_mm: np.ndarray,
    pixel_mm: tuple[float, float],
    radii_mm: np.ndarray,
    bark_mm: np.ndarray,
    is_truncated: np.ndarray,
) -> None:
    """March each ray inward to the first wood pixel, which skips cavities and ingrown bark."""
    top, bottom, left, right = bounds
    centre_row, centre_column = centre_mm[0] / pixel_mm[0], centre_mm[1] / pixel_mm[1]
    step_mm = min(pixel_mm[0], pixel_mm[1])
    padded_mm = np.empty(RAY_COUNT + 4)
    for ray in range(RAY_COUNT):
        dy, dx = RAY_DIRECTIONS[ray, 0] / pixel_mm[0], RAY_DIRECTIONS[ray, 1] / pixel_mm[1]
        row_distance = (bottom - centre_row if dy > 0 else centre_row - top) + 0.5
        column_distance = (right - centre_column if dx > 0 else centre_column - left) + 0.5
        radius_mm = min(row_distance / abs(dy), column_distance / abs(dx)) - step_mm / 2
        bark_count = 0
        while radius_mm > 0:
            row = int(centre_row + radius_mm * dy + 0.5)
            column = int(centre_column + radius_mm * dx + 0.5)
            label = image[np.uint64(row), np.uint64(column)]
            if _is_wood(label):
                is_truncated[ray] = not (
                    0 < row < image.shape[0] - 1 and 0 < column < image.shape[1] - 1
                )
                break
            bark_count += label == _BARK
            radius_mm -= step_mm
        padded_mm[ray + 2] = max(radius_mm, 0.0) + step_mm / 2
        bark_mm[ray] = bark_count * step_mm
    for index in range(2):  # circular padding
        padded_mm[index] = padded_mm[RAY_COUNT + index]
        padded_mm[RAY_COUNT + 2 + index] = padded_mm[2 + index]
    # A median filter over five rays removes bark seams, branch stubs and isolated labels.
    for ray in range(RAY_COUNT):
        a, b, c, d = padded_mm[ray], padded_mm[ray + 1], padded_mm[ray + 3], padded_mm[ray + 4]
        e, f = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
        radii_mm[ray] = max(min(e, f), min(max(e, f), padded_mm[ray + 2]))


@jit_kernel
def _copy_defect_runs(
    runs: np.ndarray,
    centre_mm: np.ndarray,
    radii_mm: np.ndarray,
    pixel_mm: tuple[float, float],
    output: np.ndarray,
) -> int:
    """Copy the defect runs and the ingrown parts of bark runs, and return their number."""
    margin_mm = _MIN_INGROWN_DEPTH_MM + max(pixel_mm[0], pixel_mm[1])
    max_radius_mm = 0.0
    for radius_mm in radii_mm:
        if radius_mm - margin_mm > max_radius_mm:
            max_radius_mm = radius_mm - margin_mm
    run_count = 0
    for run in runs:
        if run.label > _BARK:
            output[run_count] = run
            run_count += 1
        elif run.label == _BARK and max_radius_mm > 0:
            dy_mm = run.row * pixel_mm[0] - centre_mm[0]
            start, stop = run.start, run.stop
            nearest_dx_mm = min(
                max(start * pixel_mm[1] - centre_mm[1], 0.0),
                (stop - 1) * pixel_mm[1] - centre_mm[1],
            )
            if dy_mm**2 + nearest_dx_mm**2 > max_radius_mm**2:
                continue
            if compute_depth_mm(radii_mm, dy_mm, nearest_dx_mm) < margin_mm:
                continue
            is_inside = False
            for column in range(start, stop):
                dx_mm = column * pixel_mm[1] - centre_mm[1]
                was_inside = is_inside
                is_inside = compute_depth_mm(radii_mm, dy_mm, dx_mm) >= margin_mm
                if is_inside:
                    if not was_inside:
                        output[run_count] = run
                        output[run_count].start = column
                        run_count += 1
                    output[run_count - 1].stop = column + 1
    return run_count
