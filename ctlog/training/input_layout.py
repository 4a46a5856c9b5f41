"""The meaning of the nets' inputs, by index. `reference.build_context_inputs` defines them."""

from collections.abc import Iterable

import torch
from torch import Tensor

QUADRANT_COUNT = 4
# Normalised densities: the cell's quadrants and minimum, then statistics of other slices.
LEVEL_INPUTS = (0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12)
DENSITY_INPUT, SPAN_INPUT, NEIGHBOUR_DIFFERENCE_INPUT = 8, 13, 14
WINDOW_VOXELS = 27


def create_input_mask(input_count: int, indices: Iterable[int]) -> Tensor:
    """Return a mask of `indices`, ignoring those that a model of format 1 does not have."""
    # Computed from a scalar, since a CUDA graph cannot copy a list from the host.
    return (
        torch.ones(input_count, dtype=torch.int64).bitwise_left_shift(torch.arange(input_count))
        & sum(1 << index for index in indices)
        > 0
    )
