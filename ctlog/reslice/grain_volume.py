"""A log's labels, cropped and transposed for fast sampling along the grain."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctlog.compute.jit import jit_inline_llvm, jit_kernel, jit_no_alloc
from ctlog.compute.simd import LANES, load, prefetch, store, transpose
from ctlog.compute.thread_pool import get_thread_count, parallel_map
from ctlog.defects import Knot
from ctlog.labels import Label
from ctlog.measure.defects.extraction import KIND_LABELS
from ctlog.measure.defects.polar_segments import expand_to_voxels
from ctlog.measure.measurements import LogMeasurements

DEAD_KNOT = 8 + Label.KNOT.value  # the dead part of a knot; the low bits are the label

_LABEL_MASK = 7
_MIN_PIXELS_PER_THREAD = 1_000_000  # below this, thread start-up dominates
_MAX_POSITION_VOXELS = 2.0**24  # larger positions would overflow the fixed-point format
_FIXED_POINT_SCALE = 2.0**32


class GrainVolume:
    """A cropped copy of the labels with the slice axis innermost, oriented butt first.

    Local coordinates are (along the log, row, column) in mm from the outer corner of
    `labels[0, 0, 0]`. They do not depend on the direction in which the log was scanned.

    Attributes
    ----------
    labels
        (rows, columns, slices) labels as viewed from the small end. Dead knots are `DEAD_KNOT`,
        and candidates that were rejected from the list of defects are clear wood.
    spacing_mm
        Slice, row and column spacing.
    pith_mm
        (slices, 3) local coordinates of the pith.
    """

    def __init__(self, measurements: LogMeasurements) -> None:
        measurements = measurements.aligned
        sections, frame, pith_mm = measurements.sections, measurements.frame, measurements.pith_mm
        self.spacing_mm = np.array(frame.spacing_mm)
        slices = np.flatnonzero(measurements.encoded_labels.voxel_counts.any(axis=1))
        maxima = parallel_map(lambda half: half.max(axis=0, initial=0), np.array_split(sections, 2))
        rows, columns = (np.flatnonzero(np.maximum(*maxima).any(axis=axis)) for axis in (1, 0))
        start, stop = np.array(
            [(indices.min(), indices.max() + 1) for indices in (slices, rows, columns)]
        ).T
        self._frame = frame
        self._signs = np.array([frame.height_sign, 1, frame.azimuth_sign])
        self._origin_mm = np.where(self._signs > 0, start - 0.5, stop - 0.5) * self.spacing_mm

        self.labels = _crop_and_transpose(sections, start, stop, self._signs)
        valid = np.flatnonzero(np.isfinite(pith_mm[:, 0]))
        indices = np.arange(start[0], stop[0])[:: frame.height_sign]
        section_mm = [np.interp(indices, valid, pith_mm[valid, axis]) for axis in (0, 1)]
        self.pith_mm = self.from_sections(
            np.column_stack([indices * self.spacing_mm[0], *section_mm])
        )

        def relabel(segments: NDArray[np.void], old_label: int, new_label: int) -> None:
            voxels = np.array(expand_to_voxels(segments)) - start[:, None]
            slices, rows, columns = np.where(self._signs[:, None] > 0, voxels, -1 - voxels)
            is_match = self.labels[rows, columns, slices] == old_label
            self.labels[rows[is_match], columns[is_match], slices[is_match]] = new_label

        for defect, segments in zip(
            measurements.defects, measurements.defect_segments, strict=True
        ):
            if isinstance(defect, Knot) and defect.sound_radius_mm is not None:
                is_dead = segments["radius_mm"] > defect.sound_radius_mm
                relabel(segments.compress(is_dead), Label.KNOT.value, DEAD_KNOT)
        for defect, segments in measurements.rejected_candidates:
            relabel(segments, KIND_LABELS[defect.kind].value, Label.CLEAR.value)

    def from_sections(self, points_mm: ArrayLike) -> NDArray[np.float64]:
        """Convert (..., 3) positions in `measurements.aligned.sections` to local coordinates."""
        return (np.asarray(points_mm, float) - self._origin_mm) * self._signs

    def from_scan(self, points_mm: ArrayLike) -> NDArray[np.float64]:
        """Convert (..., 3) scan positions to local coordinates."""
        return self.from_sections(self._frame.from_scan(points_mm))

    def to_scan(self, points_mm: ArrayLike) -> NDArray[np.float64]:
        """Convert (..., 3) local coordinates to scan positions."""
        return self._frame.to_scan(np.asarray(points_mm, float) * self._signs + self._origin_mm)

    def sample(
        self,
        paths_mm: NDArray[np.float64],
        across_mm: NDArray[np.float64],
        shape: tuple[int, int],
        include_knot_state: bool = False,
    ) -> NDArray[np.uint8]:
        """Sample the labels at the pixel centres of ruled surfaces, in local coordinates.

        Parameters
        ----------
        paths_mm
            (faces, points, 3) evenly spaced points on one edge of each surface.
        across_mm
            (faces, 3) vectors from that edge to the opposite edge.
        shape
            Pixel counts along and across each surface.
        include_knot_state
            Whether the dead parts of knots are returned as `DEAD_KNOT`.

        Returns
        -------
        ndarray
            (faces, across, along) labels.
        """
        along_px, across_px = shape
        limits = -_MAX_POSITION_VOXELS, _MAX_POSITION_VOXELS
        # A point midway between two voxels rounds to the higher scan index, as in `Log.sample`.
        paths = np.clip(paths_mm / self.spacing_mm + 1e-5 * self._signs, *limits)
        paths = np.ascontiguousarray(paths * _FIXED_POINT_SCALE)
        steps = np.clip(across_mm / self.spacing_mm, *limits) * (_FIXED_POINT_SCALE / across_px)
        steps = np.ascontiguousarray(steps)
        output = np.empty((len(paths), across_px, along_px), np.uint8)
        mask = 255 if include_knot_state else _LABEL_MASK

        def sample_chunk(bounds: tuple[int, int]) -> None:
            chunk = slice(*bounds)
            _sample_surfaces(self.labels, paths[chunk], steps[chunk], mask, output[chunk])

        chunk_count = min(get_thread_count(), output.size // _MIN_PIXELS_PER_THREAD + 1)
        boundaries = (len(paths) * index // chunk_count for index in range(chunk_count + 1))
        parallel_map(sample_chunk, pairwise(boundaries))
        return output


def _crop_and_transpose(
    sections: NDArray[np.uint8], start: np.ndarray, stop: np.ndarray, signs: np.ndarray
) -> NDArray[np.uint8]:
    """Return the box from `start` to `stop` as (rows, columns, slices), flipped by `signs`."""
    cropped = sections[tuple(map(slice, start, stop))][:: signs[0], :, :: signs[2]]
    if min(len(cropped), cropped.shape[2]) < LANES:
        return np.moveaxis(cropped, 0, 2).copy()
    labels = np.empty((*cropped.shape[1:], len(cropped)), np.uint8)
    first_slice = stop[0] - 1 if signs[0] < 0 else start[0]

    def transpose_rows(rows: np.ndarray) -> None:
        _transpose_tiles(sections, first_slice, start[1], start[2], signs, rows, labels)

    parallel_map(transpose_rows, np.array_split(np.arange(len(labels)), 4 * get_thread_count()))
    return labels


@jit_no_alloc
def _transpose_tiles(
    sections: np.ndarray,
    first_slice: int,
    first_row: int,
    first_column: int,
    signs: np.ndarray,
    rows: np.ndarray,
    output: np.ndarray,
) -> None:
    """Transpose tiles of 16 slices by 16 columns. The last tile overlaps the previous one."""
    _, column_count, slice_count = output.shape
    row_stride, slice_stride = sections.shape[2], sections.shape[1] * sections.shape[2]
    for row in rows:
        for unclamped_slice in range(0, slice_count, LANES):
            slice_index = min(unclamped_slice, slice_count - LANES)
            source = (first_slice + signs[0] * slice_index) * slice_stride
            source += (first_row + row) * row_stride + first_column
            for unclamped_column in range(0, column_count, LANES):
                column = min(unclamped_column, column_count - LANES)
                tile = transpose(load(sections, source + column, signs[0] * slice_stride, 16, 1))
                target_column = column if signs[2] > 0 else column_count - 1 - column
                target = (row * column_count + target_column) * slice_count + slice_index
                store(output, target, signs[2] * slice_count, tile)


@jit_kernel
def _sample_surfaces(
    labels: np.ndarray, paths: np.ndarray, steps: np.ndarray, mask: int, output: np.ndarray
) -> None:
    """Sample at fixed-point positions, whose integer part is the voxel index."""
    row_count, column_count, slice_count = labels.shape
    # AVX2 has no vector multiplication of 64-bit factors.
    row_stride, column_stride = np.uint32(column_count * slice_count), np.uint32(slice_count)
    flat_labels = labels.ravel()
    _, across_px, along_px = output.shape
    edge = np.empty((3, along_px), np.int64)
    offsets = np.empty(along_px, np.int64)
    for face in range(len(output)):
        path = paths[face]
        for pixel in range(along_px):
            position = (pixel + 0.5) / along_px * (len(path) - 1)
            point = int(position)
            for axis in range(3):
                delta = path[point + 1, axis] - path[point, axis]
                edge[axis, pixel] = path[point, axis] + delta * (position - point)
        for line in range(across_px):
            dz = int(steps[face, 0] * (line + 0.5))
            dy, dx = int(steps[face, 1] * (line + 0.5)), int(steps[face, 2] * (line + 0.5))
            for pixel in range(along_px):  # separate from the loads, so that it is vectorised
                slice_index = _to_index(edge[0, pixel] + dz)
                row, column = _to_index(edge[1, pixel] + dy), _to_index(edge[2, pixel] + dx)
                offset = np.int64(row * row_stride + column * column_stride + slice_index)
                is_inside = (
                    (slice_index < slice_count) & (row < row_count) & (column < column_count)
                )
                offsets[pixel] = offset if is_inside else -1
            for pixel in range(0, along_px, 8):  # an oblique line crosses many cache lines
                prefetch(flat_labels, offsets[pixel])
            output_line = output[face, line]
            for pixel in range(along_px):
                offset = offsets[pixel]
                output_line[pixel] = flat_labels[np.uint64(offset)] & mask if offset >= 0 else 0


@jit_inline_llvm
def _to_index(position: int) -> np.uint32:
    """Return the integer part. A negative position wraps to an index that is out of bounds."""
    return np.uint32(position >> 32)
