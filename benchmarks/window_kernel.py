"""Compare the window kernel with PyTorch, ONNX Runtime and OpenVINO, on the same net and voxels.

ctlog's time includes normalising the int16 values and the argmax. Its gate is disabled, so that
it classifies every voxel.
"""

import numpy as np
from peers import (
    create_baseline_model,
    iter_onnxruntime_variants,
    iter_openvino_variants,
    iter_pytorch_variants,
    measure_best_time_s,
)
from reference import simulate_scan

from ctlog.compute.thread_pool import parallel_map_chunks
from ctlog.inference.cpu.backend import ChunkClassifier, CpuInferenceBackend
from ctlog.inference.packed_labels import UNDECIDED
from ctlog.inference.reference import normalise_slice
from ctlog.model import GRID_CELLS, ONE
from ctlog.segment.pipeline import analyze_foreground
from ctlog.segment.slabs import Slab, prepare_slices
from ctlog.segmenter import get_scan_parameters

SLICE_COUNT = 100


def main() -> None:
    scan, model = simulate_scan(length_mm=10 * (SLICE_COUNT + 2)), create_baseline_model()
    backend, slices = CpuInferenceBackend(model), prepare_slices(scan.values, 0)
    slab = Slab(slices, 0, 0, len(slices))
    slice_parameters = analyze_foreground(backend, get_scan_parameters(scan), slab).slice_parameters
    for name in ("top", "left", "height", "width", "box"):
        slice_parameters[name] = slice_parameters[name][SLICE_COUNT // 2]
    top, bottom, left, right = slice_parameters["box"][0]
    planes = np.float32(list(map(normalise_slice, slices, slice_parameters)))
    volume = planes[:, top - 1 : bottom + 1, left - 1 : right + 1] / ONE
    gates = np.full((len(slices), GRID_CELLS, GRID_CELLS), UNDECIDED, np.uint8)

    def classify_chunk(indices: np.ndarray) -> None:
        classifier = ChunkClassifier(backend, slices, slice_parameters, indices)
        for index in indices.tolist():
            classifier.classify_slice(index, gates)

    voxel_count, indices = SLICE_COUNT * (bottom - top) * (right - left), np.arange(SLICE_COUNT) + 1
    print(f"Window net 27-12-5 on {SLICE_COUNT} × {bottom - top} × {right - left} simulated voxels")
    rate = voxel_count / measure_best_time_s(
        lambda: parallel_map_chunks(classify_chunk, indices), 9
    )
    print(f"{'ctlog':18}{rate / 1e6:6.0f} Mvoxel/s")
    peers = {
        "OpenVINO f32": iter_openvino_variants(model, volume),
        "ONNX Runtime f32": iter_onnxruntime_variants(model, volume),
        "PyTorch f32": iter_pytorch_variants(model, volume, "float32"),
        "OpenVINO bf16": iter_openvino_variants(model, volume, "bf16"),
        "PyTorch bf16": iter_pytorch_variants(model, volume, "bfloat16"),
    }
    for peer, variants in peers.items():
        if rates := [(voxel_count / measure_best_time_s(run, 3), name) for name, run in variants]:
            peer_rate, name = max(rates)
            ratio = rate / peer_rate
            print(f"{peer:18}{peer_rate / 1e6:6.0f} Mvoxel/s  ctlog is {ratio:.1f}× ({name})")


if __name__ == "__main__":
    main()
