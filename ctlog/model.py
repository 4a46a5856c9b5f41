"""A model: a list of layers with their weights, stored in one `.npz` file without pickle.

Every backend (the CPU and CUDA kernels, PyTorch, the NumPy reference) is built from that list.
"""

import hashlib
import json
import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from io import BytesIO
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctlog.errors import ModelError
from ctlog.labels import Label

SHIPPED_MODELS = ("default", "paper")
MAX_BYTES = 64 * 2**20

# The context net reads a square frame around the log, resampled to a grid of cells.
GRID_CELLS = 96
# Its input count identifies the model format. Format 2 adds six long-range inputs.
CONTEXT_INPUT_COUNTS = {1: 10, 2: 16}
# Its output channels: inputs of the window net, one gate logit per gated label, the pith heatmap.
CONTEXT_CHANNELS = 8
GATED_LABELS = (Label.BACKGROUND, Label.CLEAR, Label.DECAY)
GATE_LOGIT = 2.0
PITH_CHANNEL = CONTEXT_CHANNELS + len(GATED_LABELS)
PITH_SHARPNESS = 4.0  # the pith's logit per unit of the pith channel

WINDOW_INPUTS = 28  # 3 × 3 × 3 values, and the distance to the frame's centre
CLASS_COUNT = 6  # foreign bodies are detected by rules, not by the nets

# The kernels compute in 16-bit fixed point, in which `ONE` represents 1.0.
ONE = 1024
MAX_ACTIVATION = 8 * ONE - 1
WIDTH_STEP = 6  # every layer's output channel count is a multiple of this

KERNEL_SIZES = {"conv": 3, "down": 3, "up": 2, "head": 1, "hidden": 1, "classes": 1}

_MIN_SHIFT, _MAX_SHIFT = 6, 20
_OUTPUT_RANGES = {
    "up": (-MAX_ACTIVATION, MAX_ACTIVATION),
    "head": (-MAX_ACTIVATION, MAX_ACTIVATION),
    "classes": (-(2**26), 2**26),
}


@dataclass(frozen=True)
class QuantizedLayer:
    """A fixed-point layer, which computes `clip((weight · x + bias) >> shift, low, high)`."""

    op: str
    weight: NDArray[np.int16]
    bias: NDArray[np.int32]
    shift: int
    low: int
    high: int


@dataclass(frozen=True)
class Layer:
    """One layer of a model.

    Attributes
    ----------
    op
        "conv" and "down" are 3 × 3 convolutions with stride 1 and 2, followed by a ReLU that is
        clipped at 8. "up" is a 2 × 2 transposed convolution, added to the input of the matching
        "down" before the ReLU. "head" is the context net's linear output. "hidden" and "classes"
        are the window net's fully connected layers.
    weight
        Of shape (outputs, inputs, rows, columns).
    bias
        Of shape (outputs,).
    """

    op: str
    weight: NDArray[np.float32]
    bias: NDArray[np.float32]

    def quantize(self) -> QuantizedLayer:
        """Convert to the finest fixed-point scale at which no input can overflow a 32-bit sum.

        Raises
        ------
        ModelError
            If the weights are too large for 16-bit fixed point.
        """
        weight, bias = self.weight.astype(float), self.bias.astype(float)
        max_weight = np.abs(weight).max()
        max_sum = (np.abs(weight).sum(axis=(1, 2, 3)) * MAX_ACTIVATION + np.abs(bias) * ONE).max()
        max_scale = min(0.97 * 2**31 / max(max_sum, 1), (2**15 - 1) / max(max_weight, 1e-9))
        shift = min(int(np.floor(np.log2(max_scale))), _MAX_SHIFT)
        if shift < _MIN_SHIFT:
            raise ModelError(
                f"Expected weights that fit 16-bit fixed point, got a magnitude of {max_weight:g}. "
                "Train the model again with `ctlog train`."
            )
        return QuantizedLayer(
            self.op,
            np.rint(weight * 2**shift).astype(np.int16),
            np.rint((bias * ONE + 0.5) * 2**shift).astype(np.int32),  # 0.5 makes the shift round
            shift,
            *_OUTPUT_RANGES.get(self.op, (0, MAX_ACTIVATION)),
        )


@dataclass(frozen=True)
class Model:
    """The weights of a segmentation model.

    Attributes
    ----------
    name
        Recorded in each result's provenance.
    layers
        The context net's layers, if any, followed by the window net's.
    trained_on
        A description of the training data.

    Raises
    ------
    ModelError
        If the layers' kinds or shapes are inconsistent.
    """

    name: str
    layers: tuple[Layer, ...]
    trained_on: str = ""

    def __post_init__(self) -> None:
        if error := _find_layer_error(self.layers):
            raise ModelError(f"Model {self.name}: {error}. Train it again with `ctlog train`.")

    @property
    def context_layers(self) -> tuple[Layer, ...]:
        """The layers of the context net; empty for a model without one."""
        return tuple(layer for layer in self.layers if layer.op not in ("hidden", "classes"))

    @property
    def window_layers(self) -> tuple[Layer, ...]:
        """The layers of the window net."""
        return self.layers[len(self.context_layers) :]

    @property
    def format_version(self) -> int:
        """The model format, which determines the context net's frames and inputs."""
        return _detect_format_version(self.context_layers)

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the layers, independent of the file name."""
        serialized_layers = (
            layer.op.encode() + layer.weight.tobytes() + layer.bias.tobytes()
            for layer in self.layers
        )
        return hashlib.sha256(b"".join(serialized_layers)).hexdigest()

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model atomically.

        Parameters
        ----------
        path
            The `.npz` file to write.
        """
        header = {
            "version": self.format_version,
            "trained_on": self.trained_on,
            "layers": [layer.op for layer in self.layers],
        }
        arrays: dict[str, NDArray[np.generic]] = {"header": np.array(json.dumps(header))}
        for index, layer in enumerate(self.layers):
            arrays |= {f"weight{index}": layer.weight, f"bias{index}": layer.bias}
        target_path = Path(path)
        temporary_path = target_path.with_name(f".{target_path.name}.part")
        with temporary_path.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)
        temporary_path.replace(target_path)

    @classmethod
    def load(cls, source: str | PathLike[str]) -> "Model":
        """Read a model.

        Parameters
        ----------
        source
            "default", "paper", or the path of a file from `ctlog train`.

        Returns
        -------
        Model

        Raises
        ------
        ModelError
            If the file is missing, damaged, not a model, or of a newer format.
        """
        is_shipped = source in SHIPPED_MODELS
        file = files("ctlog.models") / f"{source}.npz" if is_shipped else Path(source)
        if not file.is_file():
            raise ModelError(
                f"Expected a model: {', '.join(SHIPPED_MODELS)} or a file from `ctlog train`; "
                f"got {str(source)!r}, which is not a file."
            )
        try:
            with file.open("rb") as stream:
                data = BytesIO(stream.read(MAX_BYTES))
            if sum(entry.file_size for entry in zipfile.ZipFile(data).infolist()) > MAX_BYTES:
                raise ValueError(f"its uncompressed size exceeds {MAX_BYTES // 2**20} MB")
            data.seek(0)
            arrays = np.load(data, allow_pickle=False)
            header = json.loads(str(arrays["header"]))
            if header["version"] not in CONTEXT_INPUT_COUNTS:
                raise ModelError(
                    f"{source}: expected a model format of at most {max(CONTEXT_INPUT_COUNTS)}, "
                    f"got {header['version']}. Upgrade ctlog."
                )
            layers = tuple(
                Layer(
                    str(op),
                    arrays[f"weight{index}"].astype(np.float32),
                    arrays[f"bias{index}"].astype(np.float32),
                )
                for index, op in enumerate(header["layers"])
            )
            model = cls(file.name.removesuffix(".npz"), layers, str(header["trained_on"]))
            if model.format_version != header["version"]:
                raise ValueError(
                    f"its header has format {header['version']}, and its layers have format "
                    f"{model.format_version}"
                )
            return model
        except (
            OSError,
            EOFError,
            ValueError,
            LookupError,
            TypeError,
            MemoryError,
            RuntimeError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise ModelError(
                f"{source}: expected a model from `ctlog train`, got a damaged or other file "
                f"({error}). Copy it again."
            ) from error


def _detect_format_version(context_layers: tuple[Layer, ...]) -> int:
    input_shape = context_layers[0].weight.shape[1:2] if context_layers else ()
    return 2 if input_shape == (CONTEXT_INPUT_COUNTS[2],) else 1


def _find_layer_error(layers: tuple[Layer, ...]) -> str | None:
    """Describe the first inconsistency in `layers`. The kernels perform no bounds checks."""
    ops = [layer.op for layer in layers]
    context_count = ops.index("head") + 1 if "head" in ops else 0
    if ops[context_count:] != ["hidden"] * max(len(ops) - context_count - 1, 1) + ["classes"]:
        return f"expected hidden layers followed by classes, got {ops[context_count:]}"
    input_count = CONTEXT_INPUT_COUNTS[_detect_format_version(layers[:context_count])]
    skip_widths = []
    for index, layer in enumerate(layers):
        if index == context_count:
            input_count = WINDOW_INPUTS + (CONTEXT_CHANNELS if context_count else 0)
        if index < context_count - 1 and layer.op not in ("conv", "down", "up"):
            return f"expected conv, down or up as layer {index}, got {layer.op!r}"
        required_widths = {"head": PITH_CHANNEL + 1, "classes": CLASS_COUNT}
        output_count = required_widths.get(layer.op, layer.bias.size)
        if layer.op == "down":
            skip_widths.append(input_count)
        elif layer.op == "up":
            output_count = skip_widths.pop() if skip_widths else 0
        shape = (output_count, input_count, KERNEL_SIZES[layer.op], KERNEL_SIZES[layer.op])
        if layer.weight.shape != shape or layer.bias.shape != (output_count,):
            return f"expected weights of shape {shape} in layer {index}, got {layer.weight.shape}"
        if not output_count or output_count % WIDTH_STEP:
            return f"expected a multiple of {WIDTH_STEP} outputs in layer {index}"
        if GRID_CELLS % 2 ** len(skip_widths):
            return f"layer {index} downsamples the {GRID_CELLS}-cell grid too many times"
        if not (np.isfinite(layer.weight).all() and np.isfinite(layer.bias).all()):
            return f"layer {index} contains NaN or infinite weights"
        input_count = output_count
    return "expected an `up` for every `down`" if skip_widths else None
