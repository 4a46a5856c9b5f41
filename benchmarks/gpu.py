"""Check parity and measure speed on a GPU. Requires only NumPy, SciPy, Numba, CuPy and PyTorch."""

import cupy
import numpy as np
import torch
from peers import create_baseline_model, get_convolution_weights, measure_best_time_s
from reference import get_reference_scan
from torch.nn.functional import conv2d, conv3d

import ctlog
from ctlog.inference.cuda.backend import CudaInferenceBackend
from ctlog.inference.cuda.runtime import CudaRuntime
from ctlog.inference.cuda.slab_execution import SlabExecution
from ctlog.inference.packed_labels import UNDECIDED
from ctlog.model import GRID_CELLS
from ctlog.segment.pipeline import analyze_foreground
from ctlog.segment.slabs import Slab, prepare_slices
from ctlog.segmenter import get_scan_parameters


def measure_synchronized_time_s(function) -> float:
    return measure_best_time_s(lambda: (function(), cupy.cuda.runtime.deviceSynchronize()), 9)


def benchmark_pipeline(scan: ctlog.Scan) -> None:
    device_values = cupy.asarray(scan.values)
    inputs = {
        "host to host": scan.values,
        "from CuPy": device_values,
        "from PyTorch": torch.as_tensor(device_values, device="cuda"),
    }
    for model in ("default", "paper"):
        expected = ctlog.Segmenter(model, "cpu").segment(scan).labels
        segmenter = ctlog.Segmenter(model, "cuda")
        for name, values in inputs.items():
            input_scan, label_times_s = ctlog.Scan(values, scan.spacing_mm), []
            np.testing.assert_array_equal(segmenter.segment(input_scan).labels, expected)

            def segment_scan(segmenter=segmenter, scan=input_scan, times_s=label_times_s):
                times_s.append(segmenter.segment(scan).provenance.timings_s["segment"])

            total_time_s = measure_synchronized_time_s(segment_scan)
            print(
                f"{model}, {name}: equal to the CPU's labels; {1000 * min(label_times_s):.0f} ms "
                f"for the labels, {1000 * total_time_s:.0f} ms with measurements"
            )
    tensor_scan = ctlog.Scan(inputs["from PyTorch"], scan.spacing_mm)
    assert tensor_scan.values.data.ptr == device_values.data.ptr


class RecordingRuntime(CudaRuntime):
    """Records the launch of the window kernel, so that it can be timed in isolation."""

    def launch(self, source, name, *args):
        super().launch(source, name, *args)
        if name == "classify_slices":
            self.replay_launch = lambda: CudaRuntime.launch(self, source, name, *args)


def benchmark_window_kernel(scan: ctlog.Scan) -> None:
    runtime, model, slice_count = RecordingRuntime(), create_baseline_model(), scan.shape[0]
    backend = CudaInferenceBackend(model, runtime)
    slab = Slab(prepare_slices(scan.values, 0), 0, 0, slice_count).to_device(backend)
    slice_parameters = analyze_foreground(backend, get_scan_parameters(scan), slab).slice_parameters
    execution = SlabExecution(
        runtime,
        slab.device_slices,
        slice_parameters,
        runtime.upload(slice_parameters),
        np.arange(slice_count),
        runtime.zeros(scan.shape, np.uint8),
    )
    execution.classify_slices(np.full((slice_count, GRID_CELLS, GRID_CELLS), UNDECIDED, np.uint8))
    box_shapes = np.diff(slice_parameters["box"])[:, ::2]
    rate = np.prod(box_shapes, axis=1).sum() / measure_synchronized_time_s(runtime.replay_launch)

    torch.backends.cudnn.benchmark = True
    (height, width), peer_rates = box_shapes[slice_count // 2].tolist(), {}
    for dtype in (torch.float32, torch.float16):
        weights = get_convolution_weights(model)
        w1, b1, w2, b2 = (torch.from_numpy(array).to("cuda", dtype) for array in weights)
        volume = torch.rand((slice_count + 2, height + 2, width + 2), device="cuda", dtype=dtype)
        triples = volume.unfold(0, 3, 1).permute(0, 3, 1, 2)
        channels_last = triples.contiguous(memory_format=torch.channels_last)
        variants = {
            "conv2d": (conv2d, triples.contiguous(), w1, w2),
            "conv2d, channels last": (conv2d, channels_last, w1, w2),
            "conv3d": (conv3d, volume[None, None], w1[:, None], w2[..., None]),
        }
        for name, (conv, inputs, first, second) in variants.items():
            time_s = measure_synchronized_time_s(
                lambda: conv(conv(inputs, first, b1).relu_(), second, b2)  # noqa: B023
            )
            peer_rates[f"{name}, {dtype}"] = slice_count * height * width / time_s
    fastest = max(peer_rates, key=peer_rates.get)
    print(
        f"window kernel: {rate / 1e9:.1f} Gvoxel/s, {rate / peer_rates[fastest]:.1f}× PyTorch's "
        f"fastest ({fastest})"
    )


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    benchmark_pipeline(get_reference_scan())
    benchmark_window_kernel(get_reference_scan())
