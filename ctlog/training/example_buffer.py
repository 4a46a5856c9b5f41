"""A ring buffer of examples on the training device, from which random batches are sampled."""

import torch
from torch import Tensor

from ctlog.model import GRID_CELLS, ONE
from ctlog.training.augmentation import Batch, RandomOrientation, perturb_inputs
from ctlog.training.example_extraction import VOXELS_PER_SLICE, Examples

_BATCH_VOXELS_PER_SLICE = 1536


class ExampleBuffer:
    """The latest `capacity` examples. Sampling reads no host memory, as a CUDA graph requires."""

    def __init__(self, capacity: int, device: str = "cpu") -> None:
        self._capacity, self._added_count, self.device = capacity, 0, torch.device(device)
        self._tensors: list[Tensor] = []
        self._size = torch.zeros((), dtype=torch.int64, device=device)
        self._orientation = RandomOrientation(self.device)

    @classmethod
    def from_examples(cls, examples: Examples, device: str = "cpu") -> "ExampleBuffer":
        buffer = cls(len(examples), device)
        buffer.add(examples)
        return buffer

    def add(self, examples: Examples) -> None:
        tensors = [torch.from_numpy(array).to(self.device) for array in examples.get_arrays()]
        self._tensors = self._tensors or [
            tensor.new_empty((self._capacity, *tensor.shape[1:])) for tensor in tensors
        ]
        rows = (
            self._added_count + torch.arange(len(examples), device=self.device)
        ) % self._capacity
        for storage, tensor in zip(self._tensors, tensors, strict=True):
            storage[rows] = tensor
        self._added_count += len(examples)
        self._size.fill_(min(self._added_count, self._capacity))

    def sample_batch(self, batch_size: int) -> Batch:
        grids, class_fractions, pith_cells, windows, coordinates, labels, odds = self._tensors
        with self.device:
            rows = torch.randint(2**40, (batch_size,)) % self._size
            first = torch.randint(VOXELS_PER_SLICE - _BATCH_VOXELS_PER_SLICE + 1, (batch_size, 1))
            voxels = rows[:, None], first + torch.arange(_BATCH_VOXELS_PER_SLICE)
            batch = self._orientation.apply(
                Batch(
                    grids[rows],
                    class_fractions[rows],
                    pith_cells[rows],
                    windows[voxels],
                    coordinates[voxels],
                    labels[voxels].long(),
                    odds[voxels].float(),
                )
            )
            batch_grids, batch_windows = perturb_inputs(batch.grids / ONE, batch.windows / ONE)
        return batch._replace(
            grids=batch_grids.unflatten(1, (GRID_CELLS, GRID_CELLS)), windows=batch_windows
        )
