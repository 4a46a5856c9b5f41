"""The 3 × 3 × 3 window net on the CPU. It runs only where the gate is undecided."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_inline_llvm, jit_kernel, jit_no_alloc
from ctlog.compute.simd import (
    BOTH_HALVES,
    LANES,
    add_pairs,
    broadcast,
    has_zero_lane,
    load,
    load_pairs,
    maximum,
    minimum,
    multiply_high_pairs,
    pack_pairs,
    permute,
    prefetch,
    split_rows,
    sqrt_sum,
    store,
    subtract_pairs,
)
from ctlog.inference.cpu.gemm import (
    GROUP_PAIRS,
    TILE_PIXELS,
    Int32Array,
    Program,
    ProgramBuilder,
    accumulate_tile,
    run_step,
)
from ctlog.inference.cpu.preprocessing import MARGIN_COLUMNS, MARGIN_ROWS, Plane
from ctlog.inference.packed_labels import (
    CERTAIN,
    LABEL_BITS,
    LABEL_MASK,
    MARGIN_SHIFT,
    MAX_MARGIN,
    UNDECIDED,
    PackedLabels,
)
from ctlog.model import (
    CLASS_COUNT,
    CONTEXT_CHANNELS,
    GATE_LOGIT,
    GATED_LABELS,
    GRID_CELLS,
    ONE,
    WINDOW_INPUTS,
    QuantizedLayer,
)

FRACTION_BITS = 15
GATE_THRESHOLD = int(GATE_LOGIT * ONE)
# The rows of the table that `map_pixels_to_cells` returns.
CELL, LOWER_CELL, FRACTION, SQUARED_OFFSET = range(4)

_BATCH_STRIPS = 16  # a strip is 16 pixels of one row; a batch's activations fit in the L1 cache
_BATCH_PIXELS = _BATCH_STRIPS * LANES
_PITCH = _BATCH_PIXELS + LANES  # padded, so that the planes map to different cache sets
_CONTEXT_PAIRS = CONTEXT_CHANNELS // 2
# The low bits of a logit carry its label, inverted so that the lowest label wins a tie.
_INVERTED_LABELS = LABEL_MASK - np.arange(CLASS_COUNT, dtype=np.int32)
_GATE_VALUES = tuple(CERTAIN | int(label) for label in GATED_LABELS)
# The order in which `classify_slice` gathers the (slice, row, column) window; 27 is the distance.
_INPUT_ORDER = (
    *(position + slice_offset for position in range(9) for slice_offset in (0, 18)),
    *(9, 11, 12, 14, 15, 17, 10, 16, 13, 27),
)


class WindowNet(NamedTuple):
    """A window net compiled for one orientation."""

    program: Program
    workspace_size: int


def compile_window_net(layers: Sequence[QuantizedLayer]) -> WindowNet:
    """Compile `layers` for one batch of pixels."""
    builder, input_offset = ProgramBuilder(), 0
    first = layers[0]
    order = [*_INPUT_ORDER, *range(WINDOW_INPUTS, first.weight.shape[1])]
    for layer in (replace(first, weight=first.weight[:, order]), *layers[1:]):
        pair_count = layer.weight.shape[1] // 2
        taps = input_offset + np.arange(pair_count) * _PITCH
        input_offset += pair_count * _PITCH
        builder.add_step(layer, taps, input_offset, _PITCH, _BATCH_PIXELS)
    return WindowNet(builder.build(), input_offset + _PITCH)


@jit_kernel
def map_pixels_to_cells(start: int, count: int, frame_start: int, frame_length: int) -> Int32Array:
    """Tabulate the grid position of `count` pixels along one axis of a frame.

    `CELL` contains the pixel. `LOWER_CELL` and `FRACTION` locate it between two cell centres.
    `SQUARED_OFFSET` is the square of its offset from the centre, which is `ONE` at the edge.
    """
    table = np.empty((4, -(-count // LANES) * LANES), np.int32)
    for i in range(table.shape[1]):
        coordinate = (min(i, count - 1) + start - frame_start + 0.5) / frame_length
        cell_position = min(max(coordinate * GRID_CELLS - 0.5, 0), GRID_CELLS - 1)
        position = int(cell_position * 2**FRACTION_BITS)
        table[CELL, i] = int(coordinate * GRID_CELLS)
        table[LOWER_CELL, i] = position >> FRACTION_BITS
        table[FRACTION, i] = position & 2**FRACTION_BITS - 1
        table[SQUARED_OFFSET, i] = int(abs(2 * coordinate - 1) * ONE) ** 2
    return table


@jit_no_alloc
def compute_gate(context: Int32Array, plane_size: int, gate: PackedLabels) -> None:
    """Label the cells in which a gate logit of the context net exceeds `GATE_THRESHOLD`."""
    for row in range(GRID_CELLS):
        offset = CONTEXT_CHANNELS // 2 * plane_size + row * (GRID_CELLS + 1)
        first, second, cells = context[offset:], context[offset + plane_size :], gate[row]
        for column in range(GRID_CELLS):
            value = _GATE_VALUES[2] if np.int16(second[column]) > GATE_THRESHOLD else UNDECIDED
            value = _GATE_VALUES[1] if first[column] >> 16 > GATE_THRESHOLD else value
            cells[column] = _GATE_VALUES[0] if np.int16(first[column]) > GATE_THRESHOLD else value


@jit_inline_llvm
def _lerp_pairs(start: object, end: object, fraction: object) -> object:
    difference = subtract_pairs(end, start)
    return add_pairs(start, multiply_high_pairs(add_pairs(difference, difference), fraction))


@jit_inline_llvm
def _interpolate_context(
    context: Int32Array,
    plane_size: int,
    cell_row: int,
    row_fraction: int,
    column_table: Int32Array,
    column: int,
) -> object:
    """Interpolate the context channels at a strip's pixels: between cell rows, then along them."""
    cell, width, pitch = column_table[LOWER_CELL, column], column_table.shape[1], GRID_CELLS + 1
    offset, row_fractions = cell_row * pitch + cell, row_fraction * BOTH_HALVES
    left = _lerp_pairs(
        load(context, offset, plane_size, _CONTEXT_PAIRS, 1),
        load(context, offset + pitch, plane_size, _CONTEXT_PAIRS, 1),
        row_fractions,
    )
    right = _lerp_pairs(
        load(context, offset + 1, plane_size, _CONTEXT_PAIRS, 1),
        load(context, offset + pitch + 1, plane_size, _CONTEXT_PAIRS, 1),
        row_fractions,
    )
    lanes = load(column_table, LOWER_CELL * width + column, 0, 1, 1) - cell
    fractions = load(column_table, FRACTION * width + column, 0, 1, 1)
    return _lerp_pairs(permute(left, lanes), permute(right, lanes), fractions | fractions << 16)


@jit_no_alloc
def _classify_batch(
    program: Program,
    workspace: Int32Array,
    strip_offsets: NDArray[np.int64],
    strip_count: int,
    out: PackedLabels,
) -> None:
    """Run the net on the batch in `workspace`, and write each strip to its offset in `out`."""
    steps, taps, weights = program
    for index in range(len(steps) - 1):
        run_step(steps[index], taps, weights, workspace)
    last_step = steps[len(steps) - 1]
    shift, output_offset = last_step["shift"] - LABEL_BITS, last_step["output_offset"]
    for pixel in range(0, _BATCH_PIXELS, TILE_PIXELS):
        even, odd = accumulate_tile(last_step, taps, weights, workspace, 0, pixel)
        even = even >> shift & ~LABEL_MASK | broadcast(_INVERTED_LABELS, 0, 2, GROUP_PAIRS)
        odd = odd >> shift & ~LABEL_MASK | broadcast(_INVERTED_LABELS, 1, 2, GROUP_PAIRS)
        (a, b, c), (d, e, f) = split_rows(maximum(even, odd)), split_rows(minimum(even, odd))
        best = maximum(maximum(a, b), c)
        median = maximum(minimum(a, b), minimum(maximum(a, b), c))
        second = maximum(maximum(d, e), maximum(f, median))
        margin = minimum((best >> LABEL_BITS) - (second >> LABEL_BITS) >> MARGIN_SHIFT, MAX_MARGIN)
        packed = margin << LABEL_BITS | (best ^ LABEL_MASK) & LABEL_MASK
        store(workspace, output_offset + pixel, 0, packed)
    for strip in range(strip_count):
        packed = load(workspace, output_offset + strip * LANES, 0, 1, 1)
        offset = strip_offsets[strip]
        store(out, offset, 0, maximum(packed, load(out, offset, 0, 1, 1)))


@jit_kernel
def classify_slice(
    program: Program,
    planes: tuple[Plane, Plane, Plane],
    parameters: np.void,
    gate: PackedLabels,
    context: Int32Array,
    plane_size: int,
    workspace: Int32Array,
    out: PackedLabels,
) -> None:
    """Write the packed labels of the slice's box to `out`. `plane_size` is 0 without context."""
    top, bottom, left, right = parameters["box"]
    row_table = map_pixels_to_cells(top, bottom - top, parameters["top"], parameters["height"])
    column_table = map_pixels_to_cells(left, right - left, parameters["left"], parameters["width"])
    width, pitch = column_table.shape[1], planes[1].shape[1]
    before, centre, after = planes
    gate_row, undecided_columns = np.empty(width, np.uint8), np.empty(width // LANES, np.int64)
    strip_offsets, strip_count, undecided_count = np.empty(_BATCH_STRIPS, np.int64), np.int64(0), 0
    for row in range(bottom - top):
        if row == 0 or row_table[CELL, row] != row_table[CELL, row - 1]:
            undecided_count = 0
            for column in range(0, width, LANES):
                cell = column_table[CELL, column]
                cells = load(gate, row_table[CELL, row] * gate.shape[1] + cell, 0, 1, 1)
                strip = permute(cells, load(column_table, CELL * width + column, 0, 1, 1) - cell)
                store(gate_row, column, 0, strip)
                undecided_columns[undecided_count] = column
                undecided_count += has_zero_lane(strip)
        for column in range(0, width, LANES):
            store(out, row * out.shape[1] + column, 0, load(gate_row, column, 0, 1, 1))
        for i in range(undecided_count):
            column, target = undecided_columns[i], strip_count * LANES
            corner = (top + row + MARGIN_ROWS - 1) * pitch + left + column + MARGIN_COLUMNS - 1
            prefetch_offset = corner + 4 * pitch + LANES  # later rows are probably undecided too
            prefetch(before, prefetch_offset)
            prefetch(centre, prefetch_offset)
            prefetch(after, prefetch_offset)
            for dy in range(3):
                offset = corner + dy * pitch
                pairs = load_pairs(before, offset, after, offset, 1, 3)
                store(workspace, target + 3 * dy * _PITCH, _PITCH, pairs)
            side_pairs = load_pairs(centre, corner, centre, corner + 2, pitch, 3)
            store(workspace, target + 9 * _PITCH, _PITCH, side_pairs)
            above, middle, below = corner + 1, corner + pitch + 1, corner + 2 * pitch + 1
            vertical_pair = load_pairs(centre, above, centre, below, 0, 1)
            store(workspace, target + 12 * _PITCH, 0, vertical_pair)
            squared_offsets = load(column_table, SQUARED_OFFSET * width + column, 0, 1, 1)
            distances = sqrt_sum(squared_offsets, row_table[SQUARED_OFFSET, row])
            centre_pair = pack_pairs(load(centre, middle, 0, 1, 1), distances)
            store(workspace, target + 13 * _PITCH, 0, centre_pair)
            if plane_size:
                cell_row, row_fraction = row_table[LOWER_CELL, row], row_table[FRACTION, row]
                channels = _interpolate_context(
                    context, plane_size, cell_row, row_fraction, column_table, column
                )
                store(workspace, target + WINDOW_INPUTS // 2 * _PITCH, _PITCH, channels)
            strip_offsets[strip_count] = row * out.shape[1] + column
            strip_count += 1
            if strip_count == _BATCH_STRIPS:
                _classify_batch(program, workspace, strip_offsets, strip_count, out)
                strip_count = np.int64(0)
    _classify_batch(program, workspace, strip_offsets, strip_count, out)
