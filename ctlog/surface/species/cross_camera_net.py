"""A small ResNet that classifies end grain from other cameras, fine-tuned under camera shift.

It is initialised from the shipped board detector, so training needs no second download.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ctlog.surface.common.array_types import Features, IndexArray, NamedArrays, Pixels
from ctlog.surface.common.checkpoint import locate_default_board_model, open_checkpoint
from ctlog.surface.common.image_io import Photo
from ctlog.surface.common.image_ops import crop_central_square
from ctlog.surface.common.resnet import ResNetTrunk
from ctlog.surface.common.torch_utils import enable_autocast, seed_torch
from ctlog.surface.species.augmentation import (
    normalise_illumination,
    read_source_square,
    simulate_camera_shift,
)
from ctlog.utils.progress import Progress

_MAX_STEP_COUNT = 450  # below this limit, one step per photo
_BATCH_SIZE = 32
_CROP_SIZE_PX = 80
_VIEW_SIZES_PX = (112, 96, 80, 64)  # the other camera's magnification is unknown
_EPOCH_COUNT = 2  # generating a crop costs as much as training on it
_LEARNING_RATES = [3e-4, 1e-2]  # of the trunk and of the head
_KEY_PREFIX = "net."


class CrossCameraNet(ResNetTrunk):
    def __init__(self, class_count: int, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__(widths, depths)
        self.head = nn.Sequential(nn.BatchNorm1d(widths[-1]), nn.Linear(widths[-1], class_count))

    def forward(self, crops: NDArray[np.uint8]) -> Tensor:
        with enable_autocast():
            inputs = (torch.tensor(crops).permute(0, 3, 1, 2) - 120.0) / 58
            *_, feature_map = self.iter_stage_outputs(inputs)
        logits: Tensor = self.head(feature_map.float().mean(dim=(2, 3)))
        return logits

    @torch.inference_mode()
    def compute_photo_logits(self, pixels: Pixels) -> Features:
        """Return the mean logits over several view sizes, with four rotations of each."""
        views = (
            normalise_illumination(crop_central_square(pixels, size_px))
            for size_px in _VIEW_SIZES_PX
        )
        batches = (np.stack([np.rot90(view, count) for count in range(4)]) for view in views)
        return torch.cat([self(batch) for batch in batches]).mean(dim=0).numpy()


def has_network(weights: NamedArrays) -> bool:
    return "widths" in weights


def load_network(weights: NamedArrays) -> CrossCameraNet:
    """Build the network, in evaluation mode, from the result of `train_network`."""
    state = {
        key.removeprefix(_KEY_PREFIX): torch.from_numpy(array).float()
        for key, array in weights.items()
        if key.startswith(_KEY_PREFIX)
    }
    with torch.device("meta"):  # skips the random initialisation
        network = CrossCameraNet(
            len(state["head.1.bias"]), weights["widths"].tolist(), weights["depths"].tolist()
        )
    network.load_state_dict(state, assign=True)
    return network.eval()


def train_network(
    photos: Sequence[Photo], labels: IndexArray, seed: int, progress: Progress
) -> NamedArrays:
    rng = np.random.default_rng(seed)
    step_count = min(len(photos), _MAX_STEP_COUNT)
    crop_count = step_count * _BATCH_SIZE // _EPOCH_COUNT
    crops, targets = _sample_balanced_crops(photos, labels, crop_count, rng, progress)
    order = np.concatenate([rng.permutation(len(crops)) for _ in range(_EPOCH_COUNT)])
    with (
        locate_default_board_model() as path,
        open_checkpoint(path, "boards") as (header, detector_weights),
        seed_torch(seed),
    ):
        widths, depths = header["detector"]["widths"], header["detector"]["depths"]
        network = CrossCameraNet(int(labels.max()) + 1, widths, depths)
    _initialise_from_fused(network, detector_weights, crops[order[: 4 * _BATCH_SIZE]])
    network.to(memory_format=torch.channels_last)
    for module in (network.stem, network.stages[0]):  # their gradients cost a third of each step
        module.requires_grad_(False)
    groups = [{"params": module.parameters()} for module in (network.stages[1:], network.head)]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATES, step_count)
    advance_progress = progress("training", step_count)
    for step, batch in enumerate(order.reshape(step_count, _BATCH_SIZE)):
        logits = network(np.rot90(crops[batch], step, axes=(1, 2)).copy())
        loss = functional.cross_entropy(logits, torch.tensor(targets[batch]), label_smoothing=0.1)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        scheduler.step()
        advance_progress()
    weights = {
        _KEY_PREFIX + key: tensor.half().contiguous().numpy()
        for key, tensor in network.state_dict().items()
    }
    return weights | {"widths": np.array(widths), "depths": np.array(depths)}


def _sample_balanced_crops(
    photos: Sequence[Photo],
    labels: IndexArray,
    crop_count: int,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[NDArray[np.uint8], IndexArray]:
    """Return augmented crops and their labels, with equal expected counts per class."""
    photo_weights = 1 / np.bincount(labels)[labels]
    counts = rng.multinomial(crop_count, photo_weights / photo_weights.sum())

    def sample_crops(photo: Photo, count: int, photo_rng: np.random.Generator) -> list[Pixels]:
        return simulate_camera_shift(read_source_square(photo), count, _CROP_SIZE_PX, photo_rng)

    advance_progress = progress("augmentation", len(photos))
    crops = []
    with ThreadPoolExecutor(torch.get_num_threads()) as executor:
        for photo_crops in executor.map(sample_crops, photos, counts, rng.spawn(len(photos))):
            crops += photo_crops
            advance_progress()
    return np.stack(crops), labels.repeat(counts)


@torch.no_grad()
def _initialise_from_fused(
    network: CrossCameraNet, fused_weights: NamedArrays, crops: NDArray[np.uint8]
) -> None:
    """Load fused weights, and set each batch normalisation to add only the bias on `crops`."""

    def cancel_normalisation(bias: Tensor, layer: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0].float(), dim=(0, 2, 3))
        layer.weight.copy_((variance + layer.eps).sqrt())
        layer.bias.copy_(mean + bias)

    hooks = []
    for name, pair in network.get_conv_bn_pairs().items():
        pair.get_parameter("0.weight").copy_(torch.from_numpy(fused_weights[f"{name}.0.weight"]))
        bias = torch.from_numpy(fused_weights[f"{name}.0.bias"])
        hooks.append(pair[1].register_forward_pre_hook(partial(cancel_normalisation, bias)))
    network(crops)
    for hook in hooks:
        hook.remove()
