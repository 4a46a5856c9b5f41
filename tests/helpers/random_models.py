"""Models with random weights, whose output includes every class."""

from dataclasses import replace

import numpy as np

from ctlog.model import CONTEXT_INPUT_COUNTS, KERNEL_SIZES, Layer, Model

CONTEXT_LAYERS = [
    ("conv", 12),
    *[("down", 18)] * 4,
    ("conv", 6),
    *[("up", 18)] * 3,
    ("up", 12),
    ("head", 12),
]


def create_random_model(context_layers, hidden_widths, model_format=1, seed=0):
    rng, layers = np.random.default_rng(seed), []
    window_layers = [*(("hidden", width) for width in hidden_widths), ("classes", 6)]
    window_input_count = 36 if context_layers else 28
    nets = (CONTEXT_INPUT_COUNTS[model_format], context_layers), (window_input_count, window_layers)
    for input_count, layer_specs in nets:
        for op, output_count in layer_specs:
            size = KERNEL_SIZES[op]
            weight = rng.normal(size=(output_count, input_count, size, size))
            weight *= 1.7 / (size * input_count**0.5) * (1.5 if op == "head" else 1)
            weight -= weight.mean(axis=(1, 2, 3), keepdims=True)
            layers.append(
                Layer(op, np.float32(weight), np.float32(rng.normal(0, 0.1, output_count)))
            )
            input_count = output_count
    return Model("random", tuple(layers))


def create_long_range_model():
    """Return a format 2 model that is the format 1 `paper` net, perturbed by a random context.

    Its labels are plausible enough to be measured, and depend on all 16 context inputs.
    """
    context_layers = create_random_model(CONTEXT_LAYERS, [12], model_format=2).context_layers
    *body, head = context_layers
    gate_bias = np.float32([0] * 8 + [-30] * 3 + [0])
    hidden, output = Model.load("paper").layers
    context_weight = np.random.default_rng(0).normal(0, 0.05, (len(hidden.bias), 8, 1, 1))
    weight = np.concatenate([hidden.weight, np.float32(context_weight)], axis=1)
    head, hidden = replace(head, bias=head.bias + gate_bias), replace(hidden, weight=weight)
    return Model("long range", (*body, head, hidden, output))
