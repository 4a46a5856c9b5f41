"""Generate the CUDA source for one model and one voxel type.

Constants and structs are generated from their Python definitions, so that each is defined once.
"""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from ctlog import model as model_module
from ctlog.compute.sorting_network import build_sorting_network
from ctlog.inference import orientation, packed_labels
from ctlog.inference.cpu import foreign_bodies, gemm, postprocessing, preprocessing, window_net
from ctlog.inference.slice_parameters import LONG_RANGE_SAMPLES, SLICE_PARAMETERS
from ctlog.labels import Label
from ctlog.model import GATED_LABELS, Model, QuantizedLayer

PIXELS_PER_THREAD = 4  # these share each load of the context net's weights

_SOURCE_FILES = ("common", "preprocessing", "nets", "foreign_bodies", "postprocessing")
_C_TYPES = {
    "bool": "bool",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "int64": "long long",
    "float32": "float",
}
_STRUCTS = {"SliceParameters": SLICE_PARAMETERS, "Step": gemm.STEP, "Patch": postprocessing.PATCH}
_CONSTANT_NAMES = {
    model_module: "ONE MAX_ACTIVATION GRID_CELLS CONTEXT_CHANNELS WINDOW_INPUTS CLASS_COUNT "
    "WIDTH_STEP",
    orientation: "FLIP_ROWS FLIP_COLUMNS TRANSPOSE FLIP_SLICES",
    packed_labels: "UNDECIDED CERTAIN LABEL_BITS LABEL_MASK MARGIN_SHIFT MAX_MARGIN",
    preprocessing: "SUBCELLS WEIGHT_BITS MIN_PLANE MEAN_PLANE GRID_PLANES",
    window_net: "FRACTION_BITS GATE_THRESHOLD CELL LOWER_CELL FRACTION SQUARED_OFFSET",
    foreign_bodies: "BARK_SUPPORT_RADIUS_PX SUPPORT_RADIUS_PX AIR_THRESHOLD",
}


def generate_cuda_source(model: Model, voxel_dtype: np.dtype[Any]) -> str:
    """Return one translation unit with all kernels, for slices of `voxel_dtype`."""
    macros: dict[str, object] = {
        name: getattr(module, name)
        for module, names in _CONSTANT_NAMES.items()
        for name in names.split()
    }
    macros |= {label.name: label.value for label in Label}
    macros["GATED_LABELS"] = f"{{{', '.join(label.name for label in GATED_LABELS)}}}"
    macros["PIXELS_PER_THREAD"] = PIXELS_PER_THREAD
    macros["HAS_CONTEXT"] = int(bool(model.context_layers))
    macros["LONG_RANGE_SAMPLES"] = LONG_RANGE_SAMPLES
    macros["SORT_LONG_RANGE_SAMPLES(values)"] = "; ".join(
        f"sort_pair(values[{lower}], values[{upper}])"
        for lower, upper in build_sorting_network(LONG_RANGE_SAMPLES)
    )
    macros["RUN_WINDOW_NET(activations0, logits)"] = _unroll_window_net(
        [layer.quantize() for layer in model.window_layers]
    )
    return "\n".join(
        [
            *(f"#define {name} {value}" for name, value in macros.items()),
            f"typedef {_C_TYPES[voxel_dtype.name]} Voxel;",
            *(_declare_struct(name, dtype) for name, dtype in _STRUCTS.items()),
            *((files(__package__) / f"{name}.cu").read_text("utf-8") for name in _SOURCE_FILES),
        ]
    )


def _declare_struct(name: str, dtype: np.dtype[Any]) -> str:
    members = "".join(
        f"{_C_TYPES[dtype[field].base.name]} "
        f"{field}{''.join(f'[{length}]' for length in dtype[field].shape)}; "
        for field in dtype.names or ()
    )
    return f'struct {name} {{ {members}}};\nstatic_assert(sizeof({name}) == {dtype.itemsize}, "");'


def _unroll_window_net(layers: Sequence[QuantizedLayer]) -> str:
    """Return straight-line code in which every weight is an immediate operand."""
    lines = []
    for depth, layer in enumerate(layers):
        output = "logits" if depth == len(layers) - 1 else f"activations{depth + 1}"
        if output != "logits":
            lines.append(f"int {output}[{len(layer.bias)}];")
        for unit, bias in enumerate(layer.bias):
            weights = enumerate(layer.weight[unit, :, 0, 0])
            terms = "".join(f" + activations{depth}[{i}] * {weight}" for i, weight in weights)
            lines.append(
                f"{output}[{unit}] = clip(({bias}{terms}) >> {layer.shift}, {layer.low}, "
                f"{layer.high});"
            )
    return " \\\n".join(lines)
