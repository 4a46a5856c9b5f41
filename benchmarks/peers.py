"""The 27-12-5 window net in PyTorch, ONNX Runtime and OpenVINO, in several variants each.

The comparison favours these peers: their input is already float32, and they stop at the logits.
"""

import os
import time
from collections.abc import Callable, Iterator

import numpy as np

from ctlog.compute.thread_pool import get_thread_count, parallel_map
from ctlog.model import Layer, Model

os.environ.setdefault("CI", "true")  # disables OpenVINO's telemetry

Variant = tuple[str, Callable[[], object]]  # a description, and the function to time


def measure_best_time_s(function: Callable[[], object], repeat_count: int = 5) -> float:
    """Return the minimum wall-clock time of `function`, after one warm-up call."""
    function()
    times_s = []
    for _ in range(repeat_count):
        start_s = time.perf_counter()
        function()
        times_s.append(time.perf_counter() - start_s)
    return min(times_s)


def create_baseline_model() -> Model:
    """Return `paper` with zero weights for its distance input and its background output."""
    hidden, output = Model.load("paper").layers
    hidden_weight, output_weight, bias = (
        hidden.weight.copy(),
        output.weight.copy(),
        output.bias.copy(),
    )
    hidden_weight[:, 27], output_weight[0], bias[0] = 0, 0, -30
    layers = Layer("hidden", hidden_weight, hidden.bias), Layer("classes", output_weight, bias)
    return Model("baseline", layers)


def get_convolution_weights(model: Model) -> list[np.ndarray]:
    """Return the weights and biases of a 3 × 3 convolution over three slices, and a 1 × 1 one."""
    hidden, output = model.layers
    hidden_weight = hidden.weight[:, :27].reshape(-1, 3, 3, 3)
    arrays = hidden_weight, hidden.bias, output.weight[1:], output.bias[1:]
    return [np.array(array) for array in arrays]


def build_onnx_graph(model: Model, input_shape: tuple[int, ...]) -> bytes:
    from onnx import TensorProto, helper, numpy_helper

    names = ("w1", "b1", "w2", "b2")
    graph = helper.make_graph(
        [
            helper.make_node("Conv", ["x", "w1", "b1"], ["sums"]),
            helper.make_node("Relu", ["sums"], ["hidden"]),
            helper.make_node("Conv", ["hidden", "w2", "b2"], ["logits"]),
        ],
        "window",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, input_shape)],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)],
        list(map(numpy_helper.from_array, get_convolution_weights(model), names)),
    )
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


def split_into_tiles(volume: np.ndarray, band_count: int) -> list[np.ndarray]:
    """Return each inner slice with its two neighbours, in bands of rows that fit in the cache."""
    inner_rows = volume.shape[1] - 2
    band_rows = -(-inner_rows // band_count)
    tops = [min(top, inner_rows - band_rows) for top in range(0, inner_rows, band_rows)]
    bands = [np.ascontiguousarray(volume[:, top : top + band_rows + 2]) for top in tops]
    return [band[None, index : index + 3] for band in bands for index in range(len(volume) - 2)]


def _parallelize(run_tile: Callable[[np.ndarray], object], tiles: list) -> Callable[[], object]:
    def run_thread(thread_index: int) -> None:
        for tile in tiles[thread_index :: get_thread_count()]:
            run_tile(tile)

    return lambda: parallel_map(run_thread, range(get_thread_count()))


def iter_openvino_variants(
    model: Model, volume: np.ndarray, precision: str = "f32"
) -> Iterator[Variant]:
    import openvino

    core = openvino.Core()
    if precision == "bf16" and "BF16" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        return
    for hint, band_count in (("LATENCY", 1), ("THROUGHPUT", 1), ("THROUGHPUT", 4)):
        tiles = split_into_tiles(volume, band_count)
        config = {"INFERENCE_PRECISION_HINT": precision, "PERFORMANCE_HINT": hint}
        graph = core.read_model(build_onnx_graph(model, tiles[0].shape))
        queue = openvino.AsyncInferQueue(core.compile_model(graph, "CPU", config))

        def run_tiles(queue=queue, tiles=tiles) -> None:
            for tile in tiles:
                queue.start_async(tile, share_inputs=True)
            queue.wait_all()

        yield f"{precision}, {hint.lower()}, {band_count} band(s)", run_tiles


def iter_onnxruntime_variants(model: Model, volume: np.ndarray) -> Iterator[Variant]:
    import onnxruntime

    for thread_count, band_count in ((get_thread_count(), 1), (1, 1), (1, 8), (1, 16)):
        tiles, options = split_into_tiles(volume, band_count), onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count
        session = onnxruntime.InferenceSession(build_onnx_graph(model, tiles[0].shape), options)

        def run_tile(tile: np.ndarray, session=session) -> object:
            return session.run(None, {"x": tile})

        def run_tiles(run_tile=run_tile, tiles=tiles) -> None:
            for tile in tiles:
                run_tile(tile)

        if thread_count == 1:
            yield f"f32, one run per core, {band_count} band(s)", _parallelize(run_tile, tiles)
        else:
            yield "f32, intra-op threads", run_tiles


def iter_pytorch_variants(model: Model, volume: np.ndarray, precision: str) -> Iterator[Variant]:
    import torch
    from torch.nn.functional import conv2d

    torch.set_num_threads(1)  # one run per core is faster than PyTorch's intra-op threads
    dtype = getattr(torch, precision)
    w1, b1, w2, b2 = (torch.from_numpy(array).to(dtype) for array in get_convolution_weights(model))

    def run_tile(tile):
        return conv2d(conv2d(tile, w1, b1).relu_(), w2, b2)

    for layout in (torch.contiguous_format, torch.channels_last):
        tiles = [
            torch.from_numpy(tile).to(dtype, memory_format=layout)
            for tile in split_into_tiles(volume, 6)
        ]
        yield str(layout), _parallelize(run_tile, tiles)
