"""A model's layer list as a PyTorch module, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ctlog.model import (
    CLASS_COUNT,
    CONTEXT_CHANNELS,
    CONTEXT_INPUT_COUNTS,
    KERNEL_SIZES,
    MAX_ACTIVATION,
    ONE,
    PITH_CHANNEL,
    WINDOW_INPUTS,
    Layer,
    Model,
)
from ctlog.training.input_layout import (
    LEVEL_INPUTS,
    NEIGHBOUR_DIFFERENCE_INPUT,
    QUADRANT_COUNT,
    WINDOW_VOXELS,
    create_input_mask,
)

Design = Sequence[tuple[str, int]]

DESIGNS: dict[str, Design] = {
    "paper": [("hidden", 12), ("classes", CLASS_COUNT)],
    "default": [
        ("conv", 18),
        ("down", 24), ("conv", 24),
        ("down", 36), ("conv", 36),
        ("down", 48), ("conv", 48),
        ("down", 60), ("conv", 60),
        ("up", 48), ("conv", 48),
        ("up", 36), ("conv", 36),
        ("up", 24), ("conv", 24),
        ("up", 18), ("head", PITH_CHANNEL + 1),
        ("hidden", 18), ("classes", CLASS_COUNT),
    ],
    "large": [
        ("conv", 48), ("conv", 48),
        ("down", 72), ("conv", 72),
        ("down", 96), ("conv", 96),
        ("down", 120), ("conv", 120),
        ("down", 144), ("conv", 144),
        ("up", 120), ("conv", 120),
        ("up", 96), ("conv", 96),
        ("up", 72), ("conv", 72),
        ("up", 48), ("conv", 48), ("head", PITH_CHANNEL + 1),
        ("hidden", 48), ("classes", CLASS_COUNT),
    ],
}  # fmt: skip

_MAX_ACTIVATION = MAX_ACTIVATION / ONE
_GPU_CHANNEL_STEP = 8  # tensor cores need multiples of this, and cuDNN's own padding is slow
_MEAN_LEVEL = 0.65


def initialise_model(design: str, seed: int) -> Model:
    """Return a model of `design` with random weights."""
    rng, input_count = np.random.default_rng(seed), max(CONTEXT_INPUT_COUNTS.values())
    layers: list[Layer] = []
    for op, output_count in DESIGNS[design]:
        if op == "hidden" and (not layers or layers[-1].op == "head"):
            input_count = WINDOW_INPUTS + (CONTEXT_CHANNELS if layers else 0)
        size = KERNEL_SIZES[op]
        fan_in = input_count * (1 if op == "up" else size**2)
        gain = {"up": 0.7, "head": 0.5, "classes": 0.5}.get(op, 1.3)
        weight = rng.normal(0, gain / fan_in**0.5, (output_count, input_count, size, size))
        layers.append(Layer(op, weight.astype(np.float32), np.full(output_count, 0.02, np.float32)))
        input_count = output_count
    return Network(Model(design, tuple(layers)), is_whitened=True).to_model(design, "")


def _compute_whitening(input_count: int) -> tuple[Tensor, Tensor]:
    """Return a matrix and a centre for a first layer's inputs.

    Neighbouring values are nearly equal, and the nets train much faster on their differences. The
    transform is folded into the weights when the model is saved.
    """
    matrix = torch.eye(input_count)
    if input_count >= WINDOW_INPUTS:
        is_level = torch.arange(input_count) < WINDOW_VOXELS
        matrix[is_level] = 4 * matrix[is_level] - 3 * is_level / WINDOW_VOXELS
        matrix[WINDOW_VOXELS // 2, WINDOW_VOXELS // 2] += 2
    else:
        is_level = create_input_mask(input_count, LEVEL_INPUTS)
        cell_mean = (torch.arange(input_count) < QUADRANT_COUNT) / QUADRANT_COUNT
        matrix[is_level] = 5 * matrix[is_level] - 5 * cell_mean
        matrix[:QUADRANT_COUNT] += cell_mean
        matrix[create_input_mask(input_count, (NEIGHBOUR_DIFFERENCE_INPUT,))] *= 5
    return matrix, _MEAN_LEVEL * is_level


class Network(nn.Module):
    """Both nets of a model.

    With `use_batch_norm`, convolutions get batch normalisation, which an untrained net needs to
    keep its activations under their limit. In eval mode, and when the model is saved, it is folded
    into the weights. `is_whitened` means that `model` has weights for whitened inputs.
    """

    def __init__(
        self, model: Model, *, is_whitened: bool = False, use_batch_norm: bool = False
    ) -> None:
        super().__init__()
        self.ops = [layer.op for layer in model.layers]
        self.context_layer_count = len(model.context_layers)
        self._shapes = [layer.weight.shape for layer in model.layers]
        self._whitening = {
            index: _compute_whitening(self._shapes[index][1])
            for index in {0, self.context_layer_count}
        }
        self._channel_step = _GPU_CHANNEL_STEP if torch.empty(0).is_cuda else 1
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        self.norms = nn.ModuleDict(
            {
                str(index): nn.BatchNorm2d(
                    len(layer.bias) + self._count_padding(len(layer.bias)), momentum=0.02
                )
                for index, layer in enumerate(model.layers)
                if use_batch_norm and layer.op in ("conv", "down")
            }
        )
        for index, layer in enumerate(model.layers):
            weight, bias = torch.tensor(layer.weight), torch.tensor(layer.bias)
            if index in self._whitening and not is_whitened:
                matrix, centre = self._whitening[index]
                bias = bias + torch.einsum("oiyx,i->o", weight, centre)
                weight = torch.einsum("oiyx,ij->ojyx", weight, matrix.inverse())
            self.weights.append(nn.Parameter(weight.flatten(1).clone()))  # Muon takes matrices
            self.biases.append(nn.Parameter(bias))

    def to_model(self, name: str, trained_on: str) -> Model:
        layers = (
            Layer(
                op,
                *(
                    np.array(tensor.numpy(force=True), order="C")
                    for tensor in self._compute_layer(index)
                ),
            )
            for index, op in enumerate(self.ops)
        )
        return Model(name, tuple(layers), trained_on)

    def compute_context(self, grids: Tensor) -> Tensor:
        """Map (n, cells, cells, inputs) to (n, outputs, cells, cells), not yet clamped."""
        planes = grids.permute(0, 3, 1, 2)
        skips: list[Tensor] = []
        for index, op in enumerate(self.ops[: self.context_layer_count]):
            weight, bias = self._compute_layer(index, fold_norm=not self.training)
            output_padding, input_padding = (
                self._count_padding(len(bias)),
                planes.shape[1] - weight.shape[1],
            )
            if output_padding or input_padding:
                weight = functional.pad(weight, (0, 0, 0, 0, 0, input_padding, 0, output_padding))
                bias = functional.pad(bias, (0, output_padding))
            is_normalised = self.training and str(index) in self.norms
            if op == "up":
                planes = _upsample(planes, weight, bias, skips.pop())
            elif op == "head":
                planes = _convolve_pointwise(planes, weight.flatten(1), bias).permute(0, 3, 1, 2)
            else:
                skips += [planes] if op == "down" else []
                stride, padding = 2 if op == "down" else 1, KERNEL_SIZES[op] // 2
                # Batch normalisation cancels the bias; `_compute_layer` omits it too.
                planes = functional.conv2d(
                    planes, weight, None if is_normalised else bias, stride, padding
                )
            if is_normalised:
                planes = self.norms[str(index)](planes)
            if op != "head":
                planes = functional.hardtanh(planes, 0, _MAX_ACTIVATION)
        return planes[:, : PITH_CHANNEL + 1] if output_padding else planes

    def compute_logits(
        self, windows: Tensor, coordinates: Tensor, context: Tensor | None
    ) -> Tensor:
        """Classify (n, voxels, 28) windows at (n, voxels, 2) coordinates from 0 to 1."""
        features = windows
        if context is not None:
            sampled = functional.grid_sample(
                functional.hardtanh(context, -_MAX_ACTIVATION, _MAX_ACTIVATION),
                2 * coordinates.flip(-1)[:, None] - 1,
                padding_mode="border",
                align_corners=False,
            )
            features = torch.cat([windows, sampled[:, :, 0].transpose(1, 2)], dim=2)
        for index in range(self.context_layer_count, len(self.ops)):
            weight, bias = self._compute_layer(index)
            features = functional.linear(features, weight.flatten(1), bias)
            if self.ops[index] == "hidden":
                features = functional.hardtanh(features, 0, _MAX_ACTIVATION)
        return features

    def _count_padding(self, channel_count: int) -> int:
        return -channel_count % self._channel_step

    def _compute_layer(self, index: int, *, fold_norm: bool = True) -> tuple[Tensor, Tensor]:
        """Return the weight and bias for raw inputs."""
        weight, bias = self.weights[index].view(self._shapes[index]), self.biases[index]
        if index in self._whitening:
            matrix, centre = self._whitening[index]
            with torch.autocast(weight.device.type, enabled=False):
                weight = torch.einsum("ojyx,ji->oiyx", weight, matrix)
                bias = bias - torch.einsum("oiyx,i->o", weight, centre)
        if fold_norm and str(index) in self.norms:
            norm: Any = self.norms[str(index)]
            gain = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
            offset = norm.bias - norm.running_mean * gain
            return weight * gain[: len(bias), None, None, None], offset[: len(bias)]
        return weight, bias


def _convolve_pointwise(planes: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Return a 1 × 1 convolution with its channels last. `conv2d` is slow at that size on a CPU."""
    return functional.linear(planes.permute(0, 2, 3, 1), weight, bias)


def _upsample(planes: Tensor, weight: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
    """Add a 2 × 2 transposed convolution to `skip`, as a 1 × 1 one, which PyTorch runs faster."""
    blocks = _convolve_pointwise(planes, weight.permute(2, 3, 0, 1).flatten(0, 2), bias.repeat(4))
    count, side = blocks.shape[:2]
    total = skip.permute(0, 2, 3, 1).reshape(count, side, 2, side, -1)
    total = total + blocks.reshape(count, side, side, 2, -1).transpose(2, 3)
    return total.reshape(count, 2 * side, 2 * side, -1).permute(0, 3, 1, 2)
