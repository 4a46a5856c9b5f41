"""Convert a slice's raw values to thumbnails, the normalised plane and the pooled grid."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_no_alloc
from ctlog.compute.simd import LANES, load, minimum, prefetch, store, transpose, zeros
from ctlog.inference.cpu.gemm import Int32Array
from ctlog.model import GRID_CELLS, MAX_ACTIVATION, ONE

# A plane is a normalised slice with a margin of air, so that a vector load may start anywhere.
Plane = NDArray[np.int16]
MARGIN_ROWS, MARGIN_COLUMNS = 1, 32
TRAILING_COLUMNS = 4 * LANES

# For each cell, a grid contains the means of its four quadrants, its minimum and its mean.
GRID_PLANES = 6
GRID_SHAPE = (GRID_PLANES, GRID_CELLS, GRID_CELLS)
MIN_PLANE, MEAN_PLANE = 4, 5
SUBCELLS = 2 * GRID_CELLS  # quadrants along each side of the frame
WEIGHT_BITS = 12

_PREFETCH_ROWS = 5


def get_plane_shape(row_count: int, column_count: int) -> tuple[int, int]:
    """Return the shape of the plane for a slice of the given size."""
    padded_columns = (column_count + TRAILING_COLUMNS + 31) // 32 * 32
    return row_count + 2 * MARGIN_ROWS, MARGIN_COLUMNS + padded_columns


@jit_no_alloc
def _prefetch_row(values: NDArray[Any], row: int, left: int, right: int) -> None:
    """Prefetch a row; rows are too short and too far apart for the hardware prefetcher."""
    for column in range(left, right, 64 // values.itemsize):
        prefetch(values, row * values.shape[1] + column)


@jit_no_alloc
def subsample_slice(
    values: NDArray[Any], row_step: int, column_step: int, out: NDArray[Any]
) -> None:
    """Write `values[::row_step, ::column_step]` to `out`, without the GIL."""
    for row in range(out.shape[0]):
        _prefetch_row(values, (row + _PREFETCH_ROWS) * row_step, 0, values.shape[1])
        source, target = values[row * row_step], out[row]
        for column in range(len(target)):
            target[column] = source[np.uint64(column * column_step)]


@jit_no_alloc
def _get_sample_offsets(size: int, step: int) -> tuple[int, int]:
    """Return the first sample's two offsets along an axis; they are symmetric under flips."""
    remainder = size % step
    return remainder // 2 + step // 4, (remainder + 1) // 2 + step - 1 - step // 4


@jit_no_alloc
def compute_thumbnail(
    values: NDArray[Any], row_step: int, column_step: int, out: NDArray[np.float32]
) -> None:
    """Downsample `values`. Each sample averages four pixels, to suppress rings and noise."""
    row_count, column_count = values.shape
    top, bottom = _get_sample_offsets(row_count, row_step)
    left, right = _get_sample_offsets(column_count, column_step)
    for row in range(out.shape[0]):
        for offset in (top, bottom):
            _prefetch_row(values, (row + _PREFETCH_ROWS // 2) * row_step + offset, 0, column_count)
        upper, lower = values[row * row_step + top], values[row * row_step + bottom]
        for column in range(out.shape[1]):
            x0, x1 = np.uint64(column * column_step + left), np.uint64(column * column_step + right)
            diagonal = np.float32(upper[x0]) + np.float32(lower[x1])
            antidiagonal = np.float32(upper[x1]) + np.float32(lower[x0])
            out[row, column] = (diagonal + antidiagonal) * np.float32(0.25)


@jit_no_alloc
def normalise_slice(
    values: NDArray[Any], parameters: np.void, box: NDArray[np.int64], plane: Plane
) -> int:
    """Write the normalised values within `box` to `plane`, and return their maximum."""
    gain, offset, max_value = parameters["gain"], parameters["offset"], np.int32(0)
    low, high = np.float32(-ONE / 4), np.float32(MAX_ACTIVATION)
    for row in range(box[0], box[1]):
        _prefetch_row(values, row + _PREFETCH_ROWS, box[2], box[3])
        source = values[row, box[2] : box[3]]
        target = plane[row + MARGIN_ROWS, box[2] + MARGIN_COLUMNS :]
        for column in range(len(source)):
            scaled = np.float32(source[column]) * gain + offset
            scaled = scaled if scaled > low else low
            value = np.int32(scaled if scaled < high else high)
            target[column] = value
            max_value = max(max_value, value)
    return int(max_value)


@jit_no_alloc
def _pool_rows(
    source: NDArray[Any],
    start: int,
    pitch: int,
    column_count: int,
    row_range: tuple[int, int, int, int],
    band: Int32Array,
    out: Int32Array,
) -> None:
    """Area-resample a frame's rows to `SUBCELLS`, and write them as the columns of `out`.

    `row_range` is the frame's first row and its height, then the start and stop of the rows that
    `source` contains; other rows are air. A result packs the mean (low half) and the minimum.
    """
    first_row, height, source_start, source_stop = row_range
    band_pitch, is_packed = -(-column_count // (4 * LANES)) * 4 * LANES, source.itemsize == 4
    for group in range(0, SUBCELLS, LANES):
        for lane in range(LANES):
            begin, end = (group + lane) * height, (group + lane + 1) * height  # in 1/SUBCELLS rows
            begin_row = first_row + begin // SUBCELLS
            end_row = first_row + (end - 1) // SUBCELLS + 1
            rows = range(max(begin_row, source_start), min(end_row, source_stop))
            weights = band[LANES * band_pitch :]
            for i, row in enumerate(rows):
                upper = min((row + 1 - first_row) * SUBCELLS, end) - begin
                lower = max((row - first_row) * SUBCELLS, begin) - begin
                weights[i] = (upper << WEIGHT_BITS) // height - (lower << WEIGHT_BITS) // height
            for column in range(0, column_count, 4 * LANES):
                total = zeros(1, 4)
                minima = total + (MAX_ACTIVATION if len(rows) == end_row - begin_row else 0)
                for i, row in enumerate(rows):
                    values = load(source, start + (row - source_start) * pitch + column, 0, 1, 4)
                    means = values << 16 >> 16 if is_packed else values
                    total = total + means * weights[np.uint64(i)]
                    minima = minimum(minima, values >> 16 if is_packed else values)
                packed = total >> WEIGHT_BITS & 0xFFFF | minima << 16
                store(band, lane * band_pitch + column, 0, packed)
        for column in range(0, column_count, LANES):
            transposed = transpose(load(band, column, band_pitch, LANES, 1))
            store(out, column * SUBCELLS + group, SUBCELLS, transposed)


def get_pool_scratch_size(row_count: int, column_count: int) -> int:
    """Return the length of the `scratch` array that `pool_frame` needs."""
    padded_columns = max(column_count, SUBCELLS) + TRAILING_COLUMNS
    return SUBCELLS**2 + padded_columns * (SUBCELLS + LANES) + row_count + column_count


@jit_no_alloc
def pool_frame(
    plane: Plane, parameters: np.void, scratch: Int32Array, grid: NDArray[np.int16]
) -> None:
    """Fill `grid` from the frame of `plane`."""
    top, bottom, left, right = parameters["box"]
    subcells, transposed = scratch, scratch[SUBCELLS * SUBCELLS :]
    band = transposed[(right - left + LANES) // LANES * LANES * SUBCELLS :]
    start = (top + MARGIN_ROWS) * plane.shape[1] + left + MARGIN_COLUMNS
    row_range = parameters["top"], parameters["height"], top, bottom
    column_range = parameters["left"], parameters["width"], left, right
    _pool_rows(plane, start, plane.shape[1], right - left, row_range, band, transposed)
    _pool_rows(transposed, 0, SUBCELLS, SUBCELLS, column_range, band, subcells)
    for row in range(GRID_CELLS):
        upper, lower = subcells[2 * row * SUBCELLS :], subcells[(2 * row + 1) * SUBCELLS :]
        for column in range(GRID_CELLS):
            a, b = upper[2 * column], upper[2 * column + 1]
            c, d = lower[2 * column], lower[2 * column + 1]
            grid[0, row, column], grid[1, row, column] = a, b
            grid[2, row, column], grid[3, row, column] = c, d
            grid[MIN_PLANE, row, column] = min(a, b, c, d) >> 16
            total = np.int16(a) + np.int16(b) + np.int16(c) + np.int16(d)
            grid[MEAN_PLANE, row, column] = total >> 2
