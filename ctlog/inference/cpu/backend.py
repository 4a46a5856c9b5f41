"""The CPU backend. Each thread processes a chunk of consecutive slices."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.simd import LANES, aligned_zeros
from ctlog.compute.thread_pool import parallel_map_chunks
from ctlog.inference.cpu.context_inputs import build_context_inputs
from ctlog.inference.cpu.context_net import compile_context_net, run_context_net
from ctlog.inference.cpu.foreign_bodies import mark_foreign_bodies
from ctlog.inference.cpu.pith import estimate_pith_from_heatmap, refine_pith_from_rings
from ctlog.inference.cpu.postprocessing import RUN, postprocess_slice
from ctlog.inference.cpu.preprocessing import (
    GRID_SHAPE,
    MEAN_PLANE,
    TRAILING_COLUMNS,
    Plane,
    compute_thumbnail,
    get_plane_shape,
    get_pool_scratch_size,
    normalise_slice,
    pool_frame,
    subsample_slice,
)
from ctlog.inference.cpu.window_net import classify_slice, compile_window_net, compute_gate
from ctlog.inference.orientation import (
    ALL_ORIENTATIONS,
    FLIP_SLICES,
    IN_PLANE_ORIENTATIONS,
    compute_moments,
    reorient_weights,
)
from ctlog.inference.packed_labels import PackedLabels
from ctlog.inference.postprocessing_thresholds import THRESHOLDS_BY_FORMAT
from ctlog.inference.protocols import (
    ContextGrids,
    ContextOrGates,
    Indices,
    SlabOutput,
    Slices,
    to_numpy,
)
from ctlog.inference.slice_parameters import SliceParameters
from ctlog.model import GRID_CELLS, Model


class CpuPreprocessingBackend:
    """Implements `PreprocessingBackend` on the CPU."""

    def to_device(self, slices: Slices) -> Slices:
        return slices if isinstance(slices[0], np.ndarray) else list(map(to_numpy, slices))

    def compute_thumbnails(
        self, device_slices: Slices, indices: Indices, steps: tuple[int, int]
    ) -> NDArray[np.float32]:
        out = np.empty((len(indices), *np.floor_divide(device_slices[0].shape, steps)), np.float32)
        _downsample_slices(compute_thumbnail, device_slices, indices, steps, out)
        return out

    def subsample_slices(
        self, device_slices: Slices, indices: Indices, steps: tuple[int, int], out: NDArray[Any]
    ) -> None:
        _downsample_slices(subsample_slice, device_slices, indices, steps, out)

    def allocate_grids(self, grid_count: int) -> NDArray[np.int16]:
        return np.empty((grid_count, *GRID_SHAPE), np.int16)

    def compute_grids(
        self,
        device_slices: Slices,
        slice_parameters: SliceParameters,
        indices: Indices,
        out: NDArray[np.int16],
    ) -> NDArray[np.float64]:
        moments, slice_shape = np.empty((len(indices), 3)), device_slices[0].shape

        def pool_chunk(grid_indices: Indices) -> None:
            plane = _allocate_plane(slice_shape)
            scratch = aligned_zeros(get_pool_scratch_size(*slice_shape), np.int32)
            for grid_index in grid_indices.tolist():
                index = indices[grid_index]
                parameters = slice_parameters[index]
                normalise_slice(device_slices[index], parameters, parameters["box"], plane)
                pool_frame(plane, parameters, scratch, out[grid_index])
                compute_moments(out[grid_index, MEAN_PLANE], moments[grid_index])

        parallel_map_chunks(pool_chunk, np.arange(len(indices)))
        return moments


def _downsample_slices(
    downsample: Callable[..., None],
    slices: Slices,
    indices: Indices,
    steps: tuple[int, int],
    out: NDArray[Any],
) -> None:
    def downsample_chunk(output_indices: Indices) -> None:
        for output_index in output_indices.tolist():
            downsample(slices[indices[output_index]], *steps, out[output_index])

    parallel_map_chunks(downsample_chunk, np.arange(len(indices)))


def _allocate_plane(slice_shape: tuple[int, ...]) -> Plane:
    shape = get_plane_shape(*slice_shape)
    return aligned_zeros(shape[0] * shape[1], np.int16).reshape(shape)


class CpuInferenceBackend(CpuPreprocessingBackend):
    """Implements `InferenceBackend` on the CPU, with both nets compiled for each orientation."""

    def __init__(self, model: Model) -> None:
        self.model = model
        context_layers = [layer.quantize() for layer in model.context_layers]
        window_layers = [layer.quantize() for layer in model.window_layers]
        self.context_nets = [
            compile_context_net(context_layers, orientation)
            for orientation in IN_PLANE_ORIENTATIONS
            if context_layers
        ]
        self.window_nets = [
            compile_window_net(reorient_weights(window_layers, orientation))
            for orientation in ALL_ORIENTATIONS
        ]

    def label_slices(
        self,
        device_slices: Slices,
        slice_parameters: SliceParameters,
        context_or_gates: ContextOrGates,
        start: int,
        pixel_mm: tuple[float, float],
        labels: NDArray[np.uint8],
    ) -> SlabOutput:
        pith_mm = np.full((len(labels), 2), np.nan)
        thresholds = THRESHOLDS_BY_FORMAT[self.model.format_version].to_record()

        def label_chunk(indices: Indices) -> list[NDArray[np.float32]]:
            classifier = ChunkClassifier(self, device_slices, slice_parameters, indices)
            runs = np.empty(labels[0].size, RUN)  # pages are committed only when written
            patch_tables = []
            for index in indices.tolist():
                packed_labels = classifier.classify_slice(index, context_or_gates)
                pith_mm[index - start] = classifier.locate_pith(index, pixel_mm)
                box, out = slice_parameters["box"][index], labels[index - start]
                table = postprocess_slice(packed_labels, box, thresholds, *pixel_mm, runs, out)
                patch_tables.append(table)
            return patch_tables

        log_indices = np.flatnonzero(slice_parameters["present"][start : start + len(labels)])
        chunks = parallel_map_chunks(label_chunk, start + log_indices)
        return SlabOutput.from_chunks(pith_mm, log_indices, chunks)


class ChunkClassifier:
    """One thread's buffers for the slices at `indices`. Each slice is normalised only once."""

    def __init__(
        self,
        backend: CpuInferenceBackend,
        slices: Slices,
        slice_parameters: SliceParameters,
        indices: Indices,
    ) -> None:
        self._backend, self._slices, self._slice_parameters = backend, slices, slice_parameters
        row_count, column_count = slice_shape = slices[0].shape
        self._read_boxes = _compute_read_boxes(slice_parameters, indices, slice_shape)
        self._planes = [_allocate_plane(slice_shape) for _ in range(3)]
        self._plane_indices, self._plane_maxima = [-1] * 3, [0] * 3
        padded_columns = (column_count + TRAILING_COLUMNS + LANES) // LANES * LANES
        self._packed_labels = np.empty((row_count, padded_columns), np.uint8)
        self._gate = np.zeros((GRID_CELLS, GRID_CELLS + LANES), np.uint8)
        self._window_workspace = aligned_zeros(backend.window_nets[0].workspace_size, np.int32)
        context_size = backend.context_nets[0].workspace_size if backend.context_nets else 0
        self._context_workspace = aligned_zeros(context_size, np.int32)
        self._anchor = -1
        self._pith_px = (np.nan, np.nan)

    def classify_slice(self, index: int, context_or_gates: ContextOrGates) -> PackedLabels:
        """Return the packed labels of the slice's box, in a buffer that the next call reuses."""
        parameters, orientation = self._slice_parameters[index], 0
        context, plane_size = self._context_workspace, 0
        if isinstance(context_or_gates, ContextGrids):
            grids, workspace = context_or_gates, self._context_workspace
            orientation = grids.orientations[index]
            net = self._backend.context_nets[orientation % FLIP_SLICES]
            context, plane_size = workspace[net.outputs.start :], net.outputs.size
            if parameters["anchor"] != self._anchor:
                self._anchor = parameters["anchor"]
                build_context_inputs(
                    grids.cells,
                    grids.grid_indices,
                    parameters,
                    workspace,
                    net.inputs.start,
                    net.inputs.size,
                )
                run_context_net(net.program, net.resampling, workspace)
                compute_gate(context, plane_size, self._gate)
                self._pith_px = estimate_pith_from_heatmap(context, plane_size, parameters)
        else:
            self._gate[:, :GRID_CELLS] = context_or_gates[index]
        before, after = parameters["window"].tolist()
        planes = self._get_plane(before), self._get_plane(index), self._get_plane(after)
        classify_slice(
            self._backend.window_nets[orientation].program,
            planes,
            parameters,
            self._gate,
            context,
            plane_size,
            self._window_workspace,
            self._packed_labels,
        )
        if self._plane_maxima[index % 3] > parameters["foreign_threshold"]:
            mark_foreign_bodies(planes[1], parameters, self._packed_labels)
        return self._packed_labels

    def locate_pith(self, index: int, pixel_mm: tuple[float, float]) -> tuple[float, float]:
        """Return the pith's position in mm. `index` must be the last slice classified."""
        row, column = self._pith_px
        if self._backend.context_nets:
            plane, box = self._get_plane(index), self._slice_parameters["box"][index]
            row, column = refine_pith_from_rings(plane, box, row, column, *pixel_mm)
        return row * pixel_mm[0], column * pixel_mm[1]

    def _get_plane(self, index: int) -> Plane:
        slot = index % 3
        if self._plane_indices[slot] != index:
            self._plane_indices[slot] = index
            self._plane_maxima[slot] = normalise_slice(
                self._slices[index],
                self._slice_parameters[index],
                self._read_boxes[index],
                self._planes[slot],
            )
        return self._planes[slot]


def _compute_read_boxes(
    slice_parameters: SliceParameters, indices: Indices, slice_shape: tuple[int, ...]
) -> Indices:
    """Return, for each slice, the box that the windows of the slices at `indices` read from it."""
    row_count, column_count = slice_shape
    windows = np.column_stack([indices, slice_parameters["window"][indices]])
    limits = row_count, row_count, column_count, column_count
    boxes = np.clip(slice_parameters["box"][indices] + (-1, 1, -1, 1), 0, limits)
    read_boxes = np.tile([row_count, 0, column_count, 0], (len(slice_parameters), 1))
    np.minimum.at(read_boxes[:, ::2], windows, boxes[:, None, ::2])
    np.maximum.at(read_boxes[:, 1::2], windows, boxes[:, None, 1::2])
    return read_boxes
