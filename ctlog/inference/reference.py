"""The reference implementation in NumPy, which every backend must match bit for bit.

Training builds the nets' inputs with these functions too.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ctlog.inference.cpu.context_inputs import CELL_RADII
from ctlog.inference.cpu.preprocessing import MEAN_PLANE, MIN_PLANE, SUBCELLS, WEIGHT_BITS
from ctlog.inference.cpu.window_net import FRACTION_BITS
from ctlog.inference.orientation import (
    apply_orientation,
    get_input_permutation,
    invert_orientation,
)
from ctlog.inference.protocols import ContextGrids, Slices
from ctlog.inference.slice_parameters import SliceParameters
from ctlog.model import (
    CONTEXT_CHANNELS,
    GATE_LOGIT,
    GATED_LABELS,
    GRID_CELLS,
    MAX_ACTIVATION,
    ONE,
    Model,
    QuantizedLayer,
)

IntArray = NDArray[np.int64]


def normalise_slice(values: NDArray[Any], parameters: np.void) -> NDArray[np.int16]:
    """Scale a slice to fixed point, with air at 0 and clear wood at `ONE`."""
    scaled: NDArray[np.float32] = (
        values.astype(np.float32) * parameters["gain"] + parameters["offset"]
    )
    return scaled.clip(-ONE / 4, MAX_ACTIVATION).astype(np.int16)


def compute_grid(values: NDArray[Any], parameters: np.void) -> IntArray:
    """Pool the frame into area means and minima. Pixels outside the slice count as air."""
    height, width = parameters["height"], parameters["width"]
    margin = max(height, width)
    padded = np.pad(normalise_slice(values, parameters), margin)
    frame = padded[margin + parameters["top"] :, margin + parameters["left"] :][:height, :width]
    means = minima = frame.astype(np.int64)
    for length in (height, width):
        edges = np.arange(length + 1) * SUBCELLS - np.arange(SUBCELLS)[:, None] * length
        edges = edges.clip(0, length)
        means = (np.diff((edges << WEIGHT_BITS) // length) @ means >> WEIGHT_BITS).T
        minima = np.stack([minima[overlap > 0].min(axis=0) for overlap in np.diff(edges)], axis=1)
    quadrants = (
        means.reshape(GRID_CELLS, 2, GRID_CELLS, 2).transpose(1, 3, 0, 2).reshape(4, GRID_CELLS, -1)
    )
    cell_minima = minima.reshape(GRID_CELLS, 2, GRID_CELLS, 2).min(axis=(1, 3))
    return np.stack([*quadrants, cell_minima, quadrants.sum(axis=0) >> 2])


def build_context_inputs(grids: ContextGrids, parameters: np.void) -> IntArray:
    """Return the context net's input planes, which are invariant to reversing the slice order.

    0 to 3: the means of each cell's quadrants. 4: its minimum. 5: the mean of the two nearest
    neighbours. 6 and 7: the minimum and the maximum of the two sides' means over all neighbours.
    8: the wood's density, or 0 if unknown. 9: the logarithm of a cell's area in pixels.

    Model format 2 adds these. 10 to 12: the median, the third lowest and the third highest of the
    cell's mean in 12 slices within 150 mm. 13: the length that those slices span. 14: half the
    absolute difference of the two nearest neighbours. 15: the distance from the frame's centre.
    """
    anchor_grid = grids.cells[grids.grid_indices[parameters["anchor"]]]
    neighbour_count = parameters["neighbour_count"]
    neighbour_grids = grids.grid_indices[parameters["neighbours"][:, :neighbour_count]]
    means = grids.cells[neighbour_grids, MEAN_PLANE].astype(np.int64)
    side_means = means.sum(axis=1) * ((1 << WEIGHT_BITS) // neighbour_count) >> WEIGHT_BITS
    global_planes = np.broadcast_to(
        parameters["global_features"][:, None, None], (2, GRID_CELLS, GRID_CELLS)
    )
    planes = [
        *anchor_grid[: MIN_PLANE + 1],
        means[:, 0].sum(axis=0) >> 1,
        side_means.min(axis=0),
        side_means.max(axis=0),
        *global_planes,
    ]
    if parameters["model_format"] >= 2:
        sample_grids = grids.grid_indices[parameters["long_range_samples"]]
        ordered = np.sort(grids.cells[sample_grids, MEAN_PLANE], axis=0)
        planes += [
            ordered[5] + ordered[6] >> 1,
            ordered[2],
            ordered[9],
            np.full_like(CELL_RADII, parameters["long_range_span"]),
            np.abs(means[0, 0] - means[1, 0]) >> 1,
            CELL_RADII,
        ]
    return np.stack(planes)


def compute_normalised_coordinates(
    parameters: np.void, rows: IntArray, columns: IntArray
) -> NDArray[np.float64]:
    """Return the (2, n) coordinates of pixel centres, from 0 to 1 across the frame."""
    return np.stack(
        [
            (rows - parameters["top"] + 0.5) / parameters["height"],
            (columns - parameters["left"] + 0.5) / parameters["width"],
        ]
    )


def build_window_inputs(
    slices: Slices, slice_parameters: SliceParameters, index: int, rows: IntArray, columns: IntArray
) -> IntArray:
    """Return (28, n): each pixel's (slice, row, column) window, and its distance to the centre."""
    before, after = slice_parameters["window"][index]
    planes = [normalise_slice(slices[i], slice_parameters[i]) for i in (before, index, after)]
    padded = np.pad(planes, ((0, 0), (1, 1), (1, 1)))
    windows = sliding_window_view(padded, (3, 3, 3))[0, rows, columns].reshape(-1, 27)
    coordinates = compute_normalised_coordinates(slice_parameters[index], rows, columns)
    offsets = (np.abs(2 * coordinates - 1) * ONE).astype(np.int64)
    distances = np.sqrt((offsets**2).sum(axis=0).astype(np.float32))
    return np.vstack([windows.T, distances.astype(np.int64)])


def _requantize(layer: QuantizedLayer, sums: NDArray[np.float64]) -> IntArray:
    """Add the bias, shift and clip. `sums` is float64, which is exact here and fast in NumPy."""
    return ((sums.astype(np.int64).T + layer.bias) >> layer.shift).clip(layer.low, layer.high).T


def run_context_net(layers: Sequence[QuantizedLayer], planes: IntArray) -> IntArray:
    """Return the context net's output planes for its input `planes`."""
    skip_connections: list[IntArray] = []
    for layer in layers:
        weight = layer.weight.astype(float)
        if layer.op == "up":
            sums = np.einsum("oiab,iyx->oyaxb", weight, planes, optimize=True)
            upsampled = _requantize(layer, sums.reshape(len(weight), 2 * planes.shape[1], -1))
            planes = (skip_connections.pop() + upsampled).clip(0, MAX_ACTIVATION)
            continue
        size, stride = weight.shape[-1], 2 if layer.op == "down" else 1
        if layer.op == "down":
            skip_connections.append(planes)
        padded = np.pad(planes.astype(float), ((0, 0), (size // 2,) * 2, (size // 2,) * 2))
        windows = sliding_window_view(padded, (size, size), axis=(1, 2))[:, ::stride, ::stride]
        planes = _requantize(layer, np.einsum("oiab,iyxab->oyx", weight, windows, optimize=True))
    return planes


def _lerp(start: IntArray, end: IntArray, fraction: IntArray) -> IntArray:
    return start + ((end - start) * fraction >> FRACTION_BITS)


def _interpolate_context(context: IntArray, coordinates: NDArray[np.float64]) -> IntArray:
    positions = (coordinates * GRID_CELLS - 0.5).clip(0, GRID_CELLS - 1) * 2**FRACTION_BITS
    (row, column), (row_fraction, column_fraction) = np.divmod(
        positions.astype(np.int64), 2**FRACTION_BITS
    )
    padded = np.pad(context, ((0, 0), (0, 1), (0, 1)))
    left, right = (
        _lerp(padded[:, row, x], padded[:, row + 1, x], row_fraction) for x in (column, column + 1)
    )
    return _lerp(left, right, column_fraction)


class SliceOutputs(NamedTuple):
    """The outputs of both nets for one slice."""

    context: NDArray[np.float64] | None  # (channels, GRID_CELLS, GRID_CELLS) over the frame
    logits: NDArray[np.float64]  # (classes, rows, columns) over the box
    gate_labels: IntArray  # (rows, columns) over the box; -1 where the gate is undecided


def compute_slice_outputs(
    model: Model,
    slices: Slices,
    slice_parameters: SliceParameters,
    grids: ContextGrids | None,
    index: int,
) -> SliceOutputs:
    """Run both nets on slice `index`, and convert their outputs exactly from fixed point."""
    parameters = slice_parameters[index]
    top, bottom, left, right = parameters["box"]
    rows, columns = np.mgrid[top:bottom, left:right].reshape(2, -1)
    activations = build_window_inputs(slices, slice_parameters, index, rows, columns)
    coordinates = compute_normalised_coordinates(parameters, rows, columns)
    if grids:
        orientation, inputs = grids.orientations[index], build_context_inputs(grids, parameters)
        inputs = inputs[get_input_permutation(len(inputs), orientation)]
        layers = [layer.quantize() for layer in model.context_layers]
        context = run_context_net(layers, apply_orientation(inputs, orientation))
        context = invert_orientation(context, orientation)
        activations = np.vstack(
            [
                activations[get_input_permutation(len(activations), orientation)],
                _interpolate_context(context[:CONTEXT_CHANNELS], coordinates),
            ]
        )
    for layer in model.window_layers:
        quantized = layer.quantize()
        sums = quantized.weight[:, :, 0, 0].astype(float) @ activations
        activations = _requantize(quantized, sums)
    box_shape = bottom - top, right - left
    logits = activations.reshape(-1, *box_shape) / ONE
    if not grids:
        return SliceOutputs(None, logits, np.full(box_shape, -1))
    cell_rows, cell_columns = (coordinates * GRID_CELLS).astype(int)
    gate_logits = context[CONTEXT_CHANNELS:][: len(GATED_LABELS), cell_rows, cell_columns]
    gate_labels = np.select(list(gate_logits > GATE_LOGIT * ONE), GATED_LABELS, -1)
    return SliceOutputs(context / ONE, logits, gate_labels.reshape(box_shape))


def classify_slice(
    model: Model,
    slices: Slices,
    slice_parameters: SliceParameters,
    grids: ContextGrids | None,
    index: int,
) -> IntArray:
    """Return the labels in the box of slice `index`, without foreign bodies or postprocessing."""
    _, logits, gate_labels = compute_slice_outputs(model, slices, slice_parameters, grids, index)
    return np.where(gate_labels >= 0, gate_labels, logits.argmax(axis=0))
