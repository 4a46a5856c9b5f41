"""The fixed-point matrix kernel that computes every layer of both nets.

Channels are packed two per int32, and each pair is a plane of pixels. A layer reads its input
through `taps`: the offsets of the planes, or shifted planes, that contribute to a pixel. A
convolution and a fully connected layer therefore differ only in their taps.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctlog.compute.jit import jit_inline_llvm, jit_no_alloc
from ctlog.compute.simd import (
    BOTH_HALVES,
    HAS_AVX512,
    LANES,
    broadcast,
    dot,
    load,
    maximum_pairs,
    minimum_pairs,
    pack_pairs,
    store,
    zeros,
)
from ctlog.model import WIDTH_STEP, QuantizedLayer

Int32Array = NDArray[np.int32]

# A tile is a group of 6 outputs × this many vectors; its accumulators fill most of the registers.
_TILE_VECTORS = 4 if HAS_AVX512 else 1
GROUP_PAIRS, TILE_PIXELS = WIDTH_STEP // 2, _TILE_VECTORS * LANES
MAX_TILE_PIXELS = 4 * LANES  # memory layouts are padded to this on every processor

STEP = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("first_tap", "tap_count", "first_weight", "output_count", "shift", "low", "high"),
            *("output_offset", "plane_size", "pixel_count"),
        )
    ]
)


class Program(NamedTuple):
    """Layers compiled for `run_step`, which reads and writes one flat workspace."""

    steps: NDArray[np.void]
    taps: NDArray[np.int64]
    weights: Int32Array  # for each group of 6 outputs: 6 biases, then 6 weight pairs per tap


class ProgramBuilder:
    """Accumulates the steps of a `Program`."""

    def __init__(self) -> None:
        self._steps: list[tuple[int, ...]] = []
        self._taps: list[int] = []
        self._weights = [np.zeros(0, np.int32)]

    def add_step(
        self,
        layer: QuantizedLayer,
        taps: ArrayLike,
        output_offset: int,
        plane_size: int,
        pixel_count: int,
    ) -> None:
        """Append `layer`. `taps` has shape (input pairs, rows, columns), matching its weights."""
        output_count, input_count = layer.weight.shape[:2]
        grouped = layer.weight.reshape(-1, WIDTH_STEP, input_count // 2, 2, layer.weight[0, 0].size)
        pairs = np.ascontiguousarray(grouped.transpose(0, 2, 4, 1, 3)).view(np.int32)
        packed = np.hstack([layer.bias.reshape(-1, WIDTH_STEP), pairs.reshape(len(pairs), -1)])
        first_weight, offsets = sum(map(len, self._weights)), np.ravel(taps).tolist()
        self._steps.append(
            (
                *(len(self._taps), len(offsets), first_weight, output_count),
                *(layer.shift, layer.low, layer.high, output_offset, plane_size, pixel_count),
            )
        )
        self._taps += offsets
        self._weights.append(packed.ravel())

    def build(self) -> Program:
        """Return the program of all steps added so far."""
        return Program(
            np.array(self._steps, STEP),
            np.array(self._taps, np.int64),
            np.concatenate(self._weights),
        )


@jit_inline_llvm
def accumulate_tile(
    step: np.void,
    taps: NDArray[np.int64],
    weights: Int32Array,
    workspace: Int32Array,
    group: int,
    pixel: int,
) -> tuple[Any, Any]:
    """Return the sums of the even and of the odd outputs of `group`, for `TILE_PIXELS` pixels."""
    weight_offset = step["first_weight"] + group * (step["tap_count"] + 1) * WIDTH_STEP
    even = zeros(GROUP_PAIRS, _TILE_VECTORS) + broadcast(weights, weight_offset, 2, GROUP_PAIRS)
    odd = zeros(GROUP_PAIRS, _TILE_VECTORS) + broadcast(weights, weight_offset + 1, 2, GROUP_PAIRS)
    for tap in range(step["first_tap"], step["first_tap"] + step["tap_count"]):
        weight_offset += WIDTH_STEP
        inputs = load(workspace, taps[np.uint64(tap)] + pixel, 0, 1, _TILE_VECTORS)
        even = even + dot(broadcast(weights, weight_offset, 2, GROUP_PAIRS), inputs)
        odd = odd + dot(broadcast(weights, weight_offset + 1, 2, GROUP_PAIRS), inputs)
    return even, odd


@jit_no_alloc
def run_step(
    step: np.void, taps: NDArray[np.int64], weights: Int32Array, workspace: Int32Array
) -> None:
    """Compute one layer, from and to `workspace`."""
    shift, output_offset, plane_size = step["shift"], step["output_offset"], step["plane_size"]
    low, high = (step["low"] & 0xFFFF) * BOTH_HALVES, step["high"] * BOTH_HALVES
    group_count = step["output_count"] // WIDTH_STEP
    for pixel in range(0, step["pixel_count"], TILE_PIXELS):
        for group in range(group_count):
            even, odd = accumulate_tile(step, taps, weights, workspace, group, pixel)
            pairs = minimum_pairs(maximum_pairs(pack_pairs(even >> shift, odd >> shift), low), high)
            offset = output_offset + group * GROUP_PAIRS * plane_size + pixel
            store(workspace, offset, plane_size, pairs)
