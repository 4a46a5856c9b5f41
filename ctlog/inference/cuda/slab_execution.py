"""The sequence of kernel launches for one chunk of a slab.

Steps that process few values per slice (the pith, and each patch's final label) run on the host,
with the CPU backend's code.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.inference.cpu.context_net import ContextNet
from ctlog.inference.cpu.pith import SEARCH_RADIUS_MM
from ctlog.inference.cpu.postprocessing import PATCH
from ctlog.inference.cpu.preprocessing import MARGIN_COLUMNS, MARGIN_ROWS, get_plane_shape
from ctlog.inference.cuda import host_steps
from ctlog.inference.cuda.codegen import PIXELS_PER_THREAD
from ctlog.inference.cuda.runtime import CudaRuntime
from ctlog.inference.protocols import ContextGrids, Indices
from ctlog.inference.slice_parameters import SliceParameters
from ctlog.model import GRID_CELLS, PITH_CHANNEL, WIDTH_STEP


@dataclass(frozen=True)
class DeviceSlab:
    """A slab in GPU memory."""

    addresses: Any  # a device array with the address of each slice
    slice_shape: tuple[int, int]
    launch: Callable[..., None]  # launches a kernel that was compiled for the slab's voxel type
    allocations: object  # keeps the memory at `addresses` alive


class SlabExecution:
    """Labels the slices of `slab` at `indices`.

    Parameters
    ----------
    slice_parameters
        Of the slices at `indices`, on the host.
    device_parameters
        Of all slices of the slab, on the device.
    labels
        A zero-initialised device array. It receives the packed labels, and then the labels.
    """

    def __init__(
        self,
        runtime: CudaRuntime,
        slab: DeviceSlab,
        slice_parameters: SliceParameters,
        device_parameters: Any,
        indices: Indices,
        labels: Any,
    ) -> None:
        self._runtime, self._slab, self._labels = runtime, slab, labels
        self._slice_parameters, self._indices = slice_parameters, indices
        self._device_parameters = device_parameters
        self._selection_args = device_parameters, runtime.upload(indices)
        # The workspaces, each slice's offset and orientation, and the plane size. A model without
        # a context net does not read them, so any valid pointer serves as a placeholder.
        self._context_args = (device_parameters, device_parameters, device_parameters, 0)

    def run_context_net(
        self,
        net: ContextNet,
        device_program: list[Any],
        grids: ContextGrids,
        pixel_mm: tuple[float, float],
    ) -> NDArray[np.float64]:
        """Run the context net once per anchor, and return each slice's pith in mm."""
        launch, upload = self._slab.launch, self._runtime.upload
        _, first_indices, anchor_indices = np.unique(
            self._slice_parameters["anchor"], return_index=True, return_inverse=True
        )
        anchor_count, orientations = len(first_indices), grids.orientations[self._indices]
        workspaces = self._runtime.zeros((anchor_count, net.workspace_size), np.int32)
        workspace_args = workspaces, net.workspace_size
        program_args = (
            *(*device_program, len(net.program.taps), len(net.program.weights)),
            upload(orientations[first_indices]),
        )
        launch(
            "build_context_inputs",
            anchor_count * GRID_CELLS**2,
            *(grids.cells, upload(grids.grid_indices)),
            *(self._device_parameters, upload(self._indices[first_indices])),
            *(*workspace_args, net.inputs.start, net.inputs.size),
        )
        for index, resampling in enumerate(net.resampling.tolist()):
            step = net.program.steps[index]
            side, direction, _, fine_count, _, _ = resampling
            resample_args = (
                *("resample_planes", anchor_count * fine_count * 4 * side**2),
                *(*resampling, step["plane_size"], *workspace_args),
            )
            if direction < 0:
                launch(*resample_args)
            group_count = int(step["output_count"]) // WIDTH_STEP
            thread_count = anchor_count * group_count * -(-(side**2) // PIXELS_PER_THREAD)
            launch("run_step", thread_count, *program_args, index, side, *workspace_args)
            if direction > 0:
                launch(*resample_args)
        output_offsets = upload(anchor_indices * net.workspace_size + net.outputs.start)
        self._context_args = workspaces, output_offsets, upload(orientations), net.outputs.size

        start = net.outputs.start + PITH_CHANNEL // 2 * net.outputs.size
        stop = start + GRID_CELLS * net.outputs.pitch
        heatmaps = self._runtime.download(workspaces[:, start:stop])
        estimates_px = np.empty((anchor_count, 2))
        host_steps.estimate_piths(heatmaps, self._slice_parameters[first_indices], estimates_px)
        return self._refine_piths(estimates_px[anchor_indices], pixel_mm) * pixel_mm

    def _refine_piths(
        self, estimates_px: NDArray[np.float64], pixel_mm: tuple[float, float]
    ) -> NDArray[np.float64]:
        radii_px = np.ceil(np.divide(SEARCH_RADIUS_MM, pixel_mm)).astype(np.int64) + 2
        corners = np.maximum(estimates_px.astype(np.int64) - radii_px, 0)
        crop_shape = get_plane_shape(*(2 * radii_px).tolist())
        crops = self._runtime.zeros((len(estimates_px), *crop_shape), np.int16)
        padded_corners = self._runtime.upload(corners - (MARGIN_ROWS, MARGIN_COLUMNS))
        self._slab.launch(
            "crop_planes",
            crops.size,
            *(self._slab.addresses, *self._selection_args, padded_corners),
            *(*self._slab.slice_shape, *crop_shape, crops),
        )
        boxes = self._slice_parameters["box"] - corners.repeat(2, axis=1)
        piths_px = estimates_px - corners
        host_steps.refine_piths(self._runtime.download(crops), boxes, *pixel_mm, piths_px)
        return piths_px + corners

    def classify_slices(self, gates: NDArray[np.uint8] | None) -> None:
        """Write the packed labels. `gates` is None after `run_context_net`."""
        slab, slice_count = self._slab, len(self._slice_parameters)
        height, width = np.diff(self._slice_parameters["box"])[:, ::2].max(axis=0).tolist()
        cell_tables = np.zeros((slice_count, 4, height + width), np.int32)
        host_steps.build_cell_tables(self._slice_parameters, height, cell_tables)
        thread_count = slice_count * height * width
        slice_args = slab.addresses, *self._selection_args, *slab.slice_shape, height, width
        device_gates = self._device_parameters if gates is None else self._runtime.upload(gates)
        slab.launch(
            "classify_slices",
            thread_count,
            *(*slice_args, self._runtime.upload(cell_tables), device_gates),
            *(*self._context_args, self._labels),
        )
        slab.launch("mark_foreign_bodies", thread_count, *slice_args, self._labels)

    def postprocess_slices(
        self, margin_probabilities: Any, thresholds: np.void, pixel_mm: tuple[float, float]
    ) -> list[NDArray[np.float32]]:
        """Convert the packed labels to labels, and return each slice's table of patches."""
        runtime, slice_shape = self._runtime, self._slab.slice_shape
        parents, patch_count = (
            runtime.empty(self._labels.shape, np.int32),
            runtime.zeros(1, np.int32),
        )
        row_args = *self._selection_args, *slice_shape, self._labels, parents

        def launch_per_row(name: str, *args: Any) -> None:
            self._slab.launch(name, prod(self._labels.shape[:2]), *row_args, *args)

        launch_per_row("encode_runs")
        launch_per_row("union_runs")
        launch_per_row("label_patches", patch_count)
        initial_patches = np.zeros(runtime.download(patch_count)[0], PATCH)
        initial_patches["left"] = slice_shape[1]
        device_patches = runtime.upload(initial_patches)
        device_slice_indices = runtime.zeros(len(initial_patches), np.int32)
        launch_per_row(
            "measure_patches", margin_probabilities, device_patches, device_slice_indices
        )
        patches = runtime.download(device_patches).reshape(-1).view(PATCH)
        slice_indices = runtime.download(device_slice_indices)

        order = np.lexsort((patches["seed_column"], patches["top"], slice_indices))
        sorted_patches = patches.take(order)
        starts = np.searchsorted(slice_indices[order], np.arange(len(self._slice_parameters) + 1))
        patch_tables: list[NDArray[np.float32]] = host_steps.resolve_all_patch_labels(
            sorted_patches, starts, self._slice_parameters["box"].copy(), thresholds, *pixel_mm
        )
        launch_per_row("write_labels", runtime.upload(sorted_patches["label"][np.argsort(order)]))
        return patch_tables
