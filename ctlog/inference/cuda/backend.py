"""The CUDA backend. Each participating host thread has its own stream."""

from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.thread_pool import get_thread_count, parallel_map
from ctlog.inference.cpu.context_net import compile_context_net
from ctlog.inference.cpu.postprocessing import MARGIN_PROBABILITIES
from ctlog.inference.cpu.preprocessing import GRID_SHAPE, MEAN_PLANE, SUBCELLS
from ctlog.inference.cuda import host_steps
from ctlog.inference.cuda.codegen import generate_cuda_source
from ctlog.inference.cuda.runtime import CudaRuntime
from ctlog.inference.cuda.slab_execution import DeviceSlab, SlabExecution
from ctlog.inference.orientation import IN_PLANE_ORIENTATIONS
from ctlog.inference.postprocessing_thresholds import THRESHOLDS_BY_FORMAT
from ctlog.inference.protocols import ContextGrids, ContextOrGates, Indices, SlabOutput, Slices
from ctlog.inference.slice_parameters import SliceParameters
from ctlog.model import GRID_CELLS, Model

# Launching kernels needs the GIL, so few threads do it. Memory copies release the GIL.
_LAUNCH_THREADS, _COPY_THREADS = 3, 12


class CudaInferenceBackend:
    """Implements `InferenceBackend` on an NVIDIA GPU."""

    def __init__(self, model: Model, runtime: CudaRuntime) -> None:
        self.model, self._runtime = model, runtime
        self._get_source = cache(partial(generate_cuda_source, model))
        layers = [layer.quantize() for layer in model.context_layers]
        self._context_nets = [
            compile_context_net(layers, orientation)
            for orientation in IN_PLANE_ORIENTATIONS
            if layers
        ]
        program_fields = zip(*(net.program for net in self._context_nets), strict=True)
        self._device_program = [runtime.upload_stacked(field) for field in program_fields]
        self._margin_probabilities = runtime.upload(MARGIN_PROBABILITIES)

    def _map_chunks[Result](
        self, function: Callable[[slice], Result], item_count: int, max_threads: int
    ) -> list[Result]:
        def run_on_thread_stream(bounds: tuple[int, int]) -> Result:
            with self._runtime.use_thread_stream():
                return function(slice(*bounds))

        chunk_count = min(item_count, max_threads, get_thread_count())
        edges = (item_count * chunk // max(chunk_count, 1) for chunk in range(chunk_count + 1))
        return parallel_map(run_on_thread_stream, pairwise(edges))

    def _download_to(self, array: Any, out: NDArray[Any], indices: Indices) -> None:
        """Assign `out[indices] = array`, on several threads because page faults are slow."""

        def download_chunk(chunk: slice) -> None:
            out[indices[chunk]] = self._runtime.download(array[chunk])

        self._map_chunks(download_chunk, len(array), min(_COPY_THREADS, 1 + array.nbytes // 2**22))

    def to_device(self, slices: Slices) -> DeviceSlab:
        """Upload `slices`, unless they are already on the GPU."""
        first, runtime = slices[0], self._runtime
        if isinstance(first, np.ndarray):
            allocations = self._map_chunks(
                lambda chunk: runtime.upload_stacked(slices[chunk]), len(slices), _COPY_THREADS
            )
            addresses = [
                runtime.get_address(allocation) + index * first.nbytes
                for allocation in allocations
                for index in range(len(allocation))
            ]
        else:
            runtime.synchronize()
            allocations = list(slices)
            addresses = [runtime.get_address(values) for values in slices]
        launch = partial(runtime.launch, self._get_source(first.dtype))
        device_addresses = runtime.upload(np.array(addresses, np.uint64))
        return DeviceSlab(device_addresses, first.shape, launch, allocations)

    def _downsample_slices(
        self,
        kernel_name: str,
        slab: DeviceSlab,
        indices: Indices,
        steps: tuple[int, int],
        out: NDArray[Any],
    ) -> None:
        if out.size:
            device_out = self._runtime.empty(out.shape, out.dtype)
            slab.launch(
                kernel_name,
                out.size,
                *(slab.addresses, self._runtime.upload(indices), *slab.slice_shape),
                *(*steps, *out.shape[1:], device_out),
            )
            self._download_to(device_out, out, np.arange(len(out)))

    def compute_thumbnails(
        self, device_slices: DeviceSlab, indices: Indices, steps: tuple[int, int]
    ) -> NDArray[np.float32]:
        thumbnail_shape = np.floor_divide(device_slices.slice_shape, steps)
        out = np.empty((len(indices), *thumbnail_shape), np.float32)
        self._downsample_slices("compute_thumbnails", device_slices, indices, steps, out)
        return out

    def subsample_slices(
        self, device_slices: DeviceSlab, indices: Indices, steps: tuple[int, int], out: NDArray[Any]
    ) -> None:
        self._downsample_slices("subsample_slices", device_slices, indices, steps, out)

    def allocate_grids(self, grid_count: int) -> Any:
        return self._runtime.zeros((grid_count, *GRID_SHAPE), np.int16)

    def compute_grids(
        self,
        device_slices: DeviceSlab,
        slice_parameters: SliceParameters,
        indices: Indices,
        out: Any,
    ) -> NDArray[np.float64]:
        runtime, launch, slice_shape = (
            self._runtime,
            device_slices.launch,
            device_slices.slice_shape,
        )
        device_parameters, moments = runtime.upload(slice_parameters), np.empty((len(indices), 3))

        def pool_chunk(chunk: slice) -> None:
            selection, grids = (device_parameters, runtime.upload(indices[chunk])), out[chunk]
            bands = runtime.zeros(len(grids) * SUBCELLS * slice_shape[1], np.int32)
            launch(
                "pool_rows", bands.size, device_slices.addresses, *selection, *slice_shape, bands
            )
            cell_count = len(grids) * GRID_CELLS**2
            launch("pool_columns", cell_count, bands, *selection, slice_shape[1], grids)
            host_steps.compute_all_moments(runtime.download(grids[:, MEAN_PLANE]), moments[chunk])

        self._map_chunks(pool_chunk, len(indices), _LAUNCH_THREADS)
        return moments

    def label_slices(
        self,
        device_slices: DeviceSlab,
        slice_parameters: SliceParameters,
        context_or_gates: ContextOrGates,
        start: int,
        pixel_mm: tuple[float, float],
        labels: NDArray[np.uint8],
    ) -> SlabOutput:
        runtime, pith_mm = self._runtime, np.full((len(labels), 2), np.nan)
        thresholds = THRESHOLDS_BY_FORMAT[self.model.format_version].to_record()
        device_parameters = runtime.upload(slice_parameters)
        log_indices = np.flatnonzero(slice_parameters["present"][start : start + len(labels)])
        device_labels = runtime.zeros((len(log_indices), *device_slices.slice_shape), np.uint8)

        def label_chunk(chunk: slice) -> list[NDArray[np.float32]]:
            indices = start + log_indices[chunk]
            execution = SlabExecution(
                runtime,
                device_slices,
                slice_parameters[indices],
                device_parameters,
                indices,
                device_labels[chunk],
            )
            if isinstance(context_or_gates, ContextGrids):
                pith_mm[log_indices[chunk]] = execution.run_context_net(
                    self._context_nets[0], self._device_program, context_or_gates, pixel_mm
                )
                execution.classify_slices(None)
            else:
                execution.classify_slices(context_or_gates[indices])
            return execution.postprocess_slices(self._margin_probabilities, thresholds, pixel_mm)

        chunks = self._map_chunks(label_chunk, len(log_indices), _LAUNCH_THREADS)
        self._download_to(device_labels, labels, log_indices)
        return SlabOutput.from_chunks(pith_mm, log_indices, chunks)
