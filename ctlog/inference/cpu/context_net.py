"""The context net, a small U-Net, on the CPU.

Each plane is a flat array with one zero between rows and zeros before the first row. A shifted
plane is therefore zero-padded, and a vector may continue from one row into the next.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_no_alloc
from ctlog.compute.simd import (
    BOTH_HALVES,
    LANES,
    add_pairs,
    interleave_high,
    interleave_low,
    load,
    maximum_pairs,
    minimum_pairs,
    select_even_lanes,
    select_odd_lanes,
    store,
)
from ctlog.inference.cpu.gemm import MAX_TILE_PIXELS, Int32Array, Program, ProgramBuilder, run_step
from ctlog.inference.orientation import FLIP_COLUMNS, FLIP_ROWS, reorient_weights
from ctlog.model import GRID_CELLS, MAX_ACTIVATION, QuantizedLayer

_DIRECTIONS = {"down": -1, "up": 1}
_TAIL_MASKS = np.repeat(np.array([-1, 0], np.int32), 2 * LANES)  # the offset selects the length


class PlaneLayout(NamedTuple):
    """The location of a layer's planes in the workspace."""

    start: int
    plane_count: int
    side: int  # in cells
    size: int  # the distance between consecutive planes

    @property
    def pitch(self) -> int:
        """The distance between consecutive rows."""
        return self.side + 1


class ContextNet(NamedTuple):
    """A context net compiled for one orientation."""

    program: Program
    # One row per step: the side of its planes; its direction (-1 for "down", 1 for "up", else 0);
    # the start, count and size of the fine planes; and the start of their four polyphase planes.
    resampling: NDArray[np.int64]
    inputs: PlaneLayout
    outputs: PlaneLayout
    workspace_size: int


def _round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def compile_context_net(layers: list[QuantizedLayer], orientation: int) -> ContextNet:
    """Compile `layers`. The results for all orientations differ only in their taps and weights."""
    builder, resampling, workspace_size = ProgramBuilder(), [], 0

    def allocate_planes(plane_count: int, side: int) -> PlaneLayout:
        nonlocal workspace_size
        padding = _round_up(side + 2, LANES)
        size = padding + _round_up(side * (side + 1), MAX_TILE_PIXELS)
        workspace_size += plane_count * size
        return PlaneLayout(workspace_size - plane_count * size + padding, plane_count, side, size)

    inputs = source = allocate_planes(layers[0].weight.shape[1] // 2, GRID_CELLS)
    workspace_size += 2 * GRID_CELLS
    skip_connections: list[tuple[PlaneLayout, PlaneLayout]] = []
    for layer in reorient_weights(layers, orientation):
        radius = 1 if layer.op in ("conv", "down") else 0
        pair, dy, dx = np.ogrid[: source.plane_count, -radius : radius + 1, -radius : radius + 1]
        fine = phases = source
        if layer.op == "down":
            phases = allocate_planes(4 * source.plane_count, source.side // 2)
            skip_connections.append((fine, phases))
            # Along a flipped axis, the stride selects the odd rows or columns.
            dy, dx = dy + bool(orientation & FLIP_ROWS), dx + bool(orientation & FLIP_COLUMNS)
            # A stride of 2 is a stride of 1 on the polyphase planes.
            plane = 4 * pair + 2 * (dy % 2) + dx % 2
            taps = phases.start + plane * phases.size + dy // 2 * phases.pitch + dx // 2
        else:
            taps = source.start + pair * source.size + dy * source.pitch + dx
        if layer.op == "up":
            fine, phases = skip_connections.pop()
            target, layer = phases, _to_polyphase_layer(layer)
        else:
            target = allocate_planes(len(layer.bias) // 2, phases.side)
        builder.add_step(layer, taps, target.start, target.size, target.side * target.pitch)
        direction = _DIRECTIONS.get(layer.op, 0)
        resampling.append(
            (target.side, direction, fine.start, fine.plane_count, fine.size, phases.start)
        )
        source = fine if layer.op == "up" else target
        workspace_size += 2 * GRID_CELLS  # zero padding after the last plane
    return ContextNet(
        builder.build(), np.array(resampling, np.int64), inputs, source, workspace_size
    )


def _to_polyphase_layer(layer: QuantizedLayer) -> QuantizedLayer:
    """Express a 2 × 2 transposed convolution as a 1 × 1 one with four planes per output pair."""
    input_count = layer.weight.shape[1]
    weight = layer.weight.reshape(-1, 2, input_count, 4).transpose(0, 3, 1, 2)
    bias = np.tile(layer.bias.reshape(-1, 2), 4).ravel()
    return replace(layer, weight=weight.reshape(-1, input_count, 1, 1), bias=bias)


@jit_no_alloc
def _deinterleave_row(workspace: Int32Array, fine: int, even: int, odd: int, count: int) -> None:
    """Split the row at `fine` in two. Writes past `count` are overwritten or cleared later."""
    for column in range(0, count, LANES):
        first = load(workspace, fine + 2 * column, 0, 1, 1)
        second = load(workspace, fine + 2 * column + LANES, 0, 1, 1)
        store(workspace, even + column, 0, select_even_lanes(first, second))
        store(workspace, odd + column, 0, select_odd_lanes(first, second))


@jit_no_alloc
def _add_interleaved_row(workspace: Int32Array, fine: int, even: int, odd: int, count: int) -> None:
    """Interleave two rows, add them to the row at `fine`, and apply the clipped ReLU."""
    for column in range(0, count, LANES):
        first = load(workspace, even + column, 0, 1, 1)
        second = load(workspace, odd + column, 0, 1, 1)
        addends = interleave_low(first, second), interleave_high(first, second)
        for half, addend in enumerate(addends):
            offset = 2 * column + half * LANES
            mask = load(_TAIL_MASKS, max(2 * LANES - (2 * count - offset), 0), 0, 1, 1)
            total = add_pairs(load(workspace, fine + offset, 0, 1, 1), addend & mask)
            clipped = minimum_pairs(maximum_pairs(total, 0), MAX_ACTIVATION * BOTH_HALVES)
            store(workspace, fine + offset, 0, clipped)


@jit_no_alloc
def _clear_padding(workspace: Int32Array, start: int, count: int, size: int, side: int) -> None:
    pixel_count = side * (side + 1)
    for plane in range(start, start + count * size, size):
        for offset in range(plane + side, plane + pixel_count, side + 1):
            workspace[offset] = 0
        for offset in range(pixel_count, -(-pixel_count // MAX_TILE_PIXELS) * MAX_TILE_PIXELS):
            workspace[plane + offset] = 0


@jit_no_alloc
def run_context_net(program: Program, resampling: NDArray[np.int64], workspace: Int32Array) -> None:
    """Run all layers on the input planes in `workspace`."""
    for index in range(len(resampling)):
        step = program.steps[index]
        side, direction, fine_start, fine_count, fine_size, phase_start = resampling[index]
        size = step["plane_size"]
        if direction > 0:
            run_step(step, program.taps, program.weights, workspace)
        for plane in range(fine_count if direction else 0):
            for row in range(2 * side):
                fine = fine_start + plane * fine_size + row * (2 * side + 1)
                even = phase_start + (4 * plane + 2 * (row % 2)) * size + row // 2 * (side + 1)
                if direction > 0:
                    _add_interleaved_row(workspace, fine, even, even + size, side)
                else:
                    _deinterleave_row(workspace, fine, even, even + size, side)
        if direction < 0:
            _clear_padding(workspace, phase_start, 4 * fine_count, size, side)
        if direction <= 0:
            run_step(step, program.taps, program.weights, workspace)
            _clear_padding(workspace, step["output_offset"], step["output_count"] // 2, size, side)
