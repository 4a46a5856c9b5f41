"""Select the CPU or the CUDA backend. A GPU is used only after it passes a parity check."""

import logging

import numpy as np

from ctlog.errors import CtlogError
from ctlog.inference.cpu.backend import CpuInferenceBackend
from ctlog.inference.cuda.backend import CudaInferenceBackend
from ctlog.inference.cuda.runtime import CudaRuntime
from ctlog.inference.protocols import InferenceBackend
from ctlog.model import Model
from ctlog.segment.pipeline import label_slab
from ctlog.segment.slabs import Slab, prepare_slices
from ctlog.segment.slice_parameters import ScanParameters

DEVICES = ("auto", "cpu", "cuda")


def create_backend(model: Model, device: str) -> tuple[str, InferenceBackend]:
    """Compile `model` for `device`, and return the resolved device name with the backend.

    Raises
    ------
    CtlogError
        If `device` is unknown, or if it is "cuda" and no GPU passes the parity check.
    """
    if device not in DEVICES:
        raise CtlogError(f"Expected a device among {', '.join(DEVICES)}, got {device!r}.")
    cpu_backend, runtime = CpuInferenceBackend(model), None
    if device == "cpu":
        return "cpu", cpu_backend
    try:
        runtime = CudaRuntime()
        return "cuda", _create_verified_cuda_backend(runtime, cpu_backend)
    except CtlogError as error:
        if device == "cuda":
            raise
        if runtime:  # a missing GPU is normal, but a failing one is reported
            logging.getLogger("ctlog").warning("ctlog: running on the CPU. %s", error)
        return "cpu", cpu_backend


def _create_verified_cuda_backend(
    runtime: CudaRuntime, cpu_backend: InferenceBackend
) -> InferenceBackend:
    rows, columns = np.ogrid[-60:60, -70:70]
    radius = np.hypot(rows, columns)
    is_knot, is_split = np.hypot(rows - 15, columns - 20) < 8, (rows == 0) & (columns < 0)
    density = np.select([radius > 52, radius > 47, is_knot, is_split], [0, 400, 1150, 150], 750)
    values = np.random.default_rng(0).normal(density, 25, (3, *density.shape)).astype(np.int16)
    slab = Slab(prepare_slices(values, 0), 0, 0, len(values))
    scan = ScanParameters(density.shape, (10, 2, 2), (1, 0), cpu_backend.model.format_version)
    expected, actual = np.zeros((2, *values.shape), np.uint8)
    label_slab(cpu_backend, scan, slab, expected)
    try:
        backend = CudaInferenceBackend(cpu_backend.model, runtime)
        label_slab(backend, scan, slab, actual)
    except Exception as error:  # CuPy's compiler, driver and memory errors have no common base
        raise CtlogError(
            f"Expected the GPU to run a test scan, got {error!r}. Check the CUDA installation, or "
            'use the device "cpu".'
        ) from error
    if mismatch_count := np.count_nonzero(actual != expected):
        raise CtlogError(
            f"Expected the GPU to label a test scan as the CPU does, but {mismatch_count} voxels "
            'differ. Use the device "cpu".'
        )
    return backend
