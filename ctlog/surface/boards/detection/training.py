"""Training of the detection network on augmented crops."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ctlog.errors import ModelError
from ctlog.surface.boards.detection.box_ops import compute_areas
from ctlog.surface.boards.detection.network import (
    CELL_SIZE_PX,
    DetectionNet,
    decode_cell_boxes,
    is_elongated,
    normalise_by_wood_colour,
    standardise_input,
)
from ctlog.surface.common.array_types import FloatArray, IndexArray, Pixels
from ctlog.surface.common.backbone import RESNET, load_pretrained
from ctlog.surface.common.torch_utils import enable_autocast, seed_torch
from ctlog.utils.progress import Progress

DEFAULT_STEP_COUNT = 1200
_BATCH_SIZE = 16
_CROP_SIZE_PX = 128
_SEGMENT_HALF_LENGTH_PX = 32
_HEAD_LEARNING_RATE = 1.5e-3
_TRUNK_LEARNING_RATE = 4e-4
_WARMUP_STEP_COUNT = 40


@dataclass(frozen=True)
class TrainingImage:
    """A photo at the detector's scale, with its ground-truth boxes."""

    pixels: Pixels
    boxes: FloatArray
    labels: IndexArray


def train_network(
    images: Sequence[TrainingImage],
    class_count: int,
    backbone: str,
    step_count: int,
    seed: int,
    progress: Progress,
) -> DetectionNet:
    rng = np.random.default_rng(seed)
    with seed_torch(seed):
        network = _initialise_from_pretrained(backbone, class_count)
        network.to(memory_format=torch.channels_last)
    network.stem.requires_grad_(False)  # its gradient costs a fifth of each step
    head_modules = (network.taps, network.mixes, network.head)
    groups: list[dict[str, Any]] = [
        {"params": network.stages.parameters(), "lr": _TRUNK_LEARNING_RATE},
        {"params": [parameter for module in head_modules for parameter in module.parameters()]},
    ]
    optimiser = torch.optim.AdamW(groups, _HEAD_LEARNING_RATE, weight_decay=0.05, fused=True)
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimiser,
        lambda step: min(
            (step + 1) / _WARMUP_STEP_COUNT, 0.5 + 0.5 * math.cos(math.pi * step / step_count)
        ),
    )
    box_indices = _oversample_rare_classes(images)
    advance_progress = progress("training", step_count)
    for _ in range(step_count):
        crops = [_sample_crop(images, box_indices, rng) for _ in range(_BATCH_SIZE)]
        with enable_autocast():
            output = network(standardise_input(torch.stack([ratios for ratios, _, _ in crops])))
        targets = zip(*(_build_targets(boxes, labels) for _, boxes, labels in crops), strict=True)
        loss = _compute_loss(output, *(torch.from_numpy(np.stack(batch)) for batch in targets))
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimiser.step()
        scheduler.step()
        advance_progress()
    return network.fuse_batch_norm()


def _initialise_from_pretrained(backbone: str, class_count: int) -> DetectionNet:
    pretrained = load_pretrained(backbone)
    config = pretrained.config
    if getattr(config, "layer_type", None) != "basic" or config.downsample_in_first_stage:
        raise ModelError(
            f"{backbone}: expected a ResNet with basic blocks, such as {RESNET}, got another "
            f"architecture of model type {config.model_type}. Specify another backbone."
        )
    widths = [config.embedding_size, *config.hidden_sizes[:3]]
    network = DetectionNet(class_count, widths, config.depths[:3])
    keys = [key for key in network.state_dict() if key.startswith(("stem", "stages"))]
    state = dict(zip(keys, pretrained.state_dict().values(), strict=False))
    network.load_state_dict(state, strict=False)
    return network


def _oversample_rare_classes(images: Sequence[TrainingImage]) -> IndexArray:
    """Return (image index, box index) rows, with boxes of rare classes up to three times."""
    rows = [
        (image_index, box_index)
        for image_index, image in enumerate(images)
        for box_index in range(len(image.boxes))
    ]
    labels = np.concatenate([image.labels for image in images])
    class_sizes = np.bincount(labels)
    repeats = np.sqrt(class_sizes.max() / class_sizes[labels]).clip(max=3).astype(int)
    return np.array(rows).repeat(repeats, axis=0)


def _sample_crop(
    images: Sequence[TrainingImage], box_indices: IndexArray, rng: np.random.Generator
) -> tuple[Tensor, FloatArray, IndexArray]:
    """Return a scaled, flipped and colour-jittered crop, usually near a box, with its boxes."""
    if rng.random() < 0.75:
        image_index, box_index = box_indices[rng.choice(len(box_indices))]
        image = images[image_index]
        centre = rng.uniform(*image.boxes[box_index].reshape(2, 2)) + rng.uniform(-40, 40, 2)
    else:
        image = images[int(rng.integers(len(images)))]
        centre = rng.random(2) * image.pixels.shape[1::-1]
    size = np.array(image.pixels.shape[1::-1])
    half_extent = _CROP_SIZE_PX / 2 * np.exp(rng.uniform(-0.3, 0.3) + rng.uniform(-0.15, 0.15, 2))
    # The crop is clamped to the image, so that image borders appear as they do at inference.
    centre = centre.clip(
        np.minimum(half_extent, size / 2), np.maximum(size - half_extent, size / 2)
    )
    half_extent *= rng.choice([-1, 1], 2)

    offsets = (np.arange(_CROP_SIZE_PX) + 0.5) / _CROP_SIZE_PX * 2 - 1
    coordinates = (centre + offsets[:, None] * half_extent) / size * 2 - 1
    colour_ratios = functional.grid_sample(
        torch.from_numpy(normalise_by_wood_colour(image.pixels)).permute(2, 0, 1)[None],
        torch.from_numpy(np.stack(np.meshgrid(*coordinates.T), axis=-1)).float()[None],
        padding_mode="border",
        align_corners=False,
    )[0]

    corners = ((image.boxes.reshape(-1, 2, 2) - centre) / half_extent + 1) * _CROP_SIZE_PX / 2
    unclipped_boxes = np.sort(corners, axis=1).reshape(-1, 4)
    boxes = unclipped_boxes.clip(0, _CROP_SIZE_PX)
    areas = compute_areas(boxes)
    is_visible = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= 3
    is_visible &= (areas > 0.25 * compute_areas(unclipped_boxes)) | (areas > 200)
    return _jitter_colour(colour_ratios, rng), boxes[is_visible], image.labels[is_visible]


def _jitter_colour(ratios: Tensor, rng: np.random.Generator) -> Tensor:
    grey = ratios.mean(dim=0, keepdim=True)
    saturation = 0.0 if rng.random() < 0.12 else rng.uniform(0.6, 1.4)
    ratios = (grey + (ratios - grey) * saturation).clamp(min=1e-3) ** rng.lognormal(0, 0.2)
    gain = rng.lognormal(0, 0.1) * rng.lognormal(0, 0.02, (3, 1, 1))
    noise = rng.standard_normal(ratios.shape[1:], np.float32) * rng.uniform(0, 0.02)
    return ratios * torch.from_numpy(gain).float() + torch.from_numpy(noise)


def _build_targets(boxes: FloatArray, labels: IndexArray) -> tuple[NDArray[np.generic], ...]:
    """Return, per cell, the centreness, the loss weight, the target box and the target label."""
    grid_size = _CROP_SIZE_PX // CELL_SIZE_PX
    centreness, weights = np.zeros((2, grid_size, grid_size), np.float32)
    target_boxes = np.zeros((grid_size, grid_size, 4), np.float32)
    target_labels = np.zeros((grid_size, grid_size), np.int64)
    positions = (np.arange(grid_size) + 0.5) * CELL_SIZE_PX
    for index in np.argsort(-compute_areas(boxes)):
        box_min, box_max = boxes[index].reshape(2, 2)
        sigma = np.maximum((box_max - box_min) / 5, 0.6 * CELL_SIZE_PX)
        x, y = np.exp(-0.5 * ((positions[:, None] - (box_min + box_max) / 2) / sigma) ** 2).T
        cell_boxes = np.tile(boxes[index], (grid_size, grid_size, 1))
        if is_elongated(boxes[index]):  # no visible centre, so each cell predicts a local segment
            nearest_y = positions.clip(box_min[1] + 12, box_max[1] - 12)
            y = np.exp(-0.5 * ((nearest_y - positions) / 6) ** 2)
            cell_boxes[..., 1] = np.maximum(positions - _SEGMENT_HALF_LENGTH_PX, box_min[1])[
                :, None
            ]
            cell_boxes[..., 3] = np.minimum(positions + _SEGMENT_HALF_LENGTH_PX, box_max[1])[
                :, None
            ]
        gaussian = np.outer(y / y.max(), x / x.max())
        is_assigned = (gaussian > 0.1) & (gaussian >= centreness)
        centreness[is_assigned] = gaussian[is_assigned]
        weights[is_assigned] = gaussian[is_assigned] ** 2 / (gaussian**2).sum()
        target_boxes[is_assigned] = cell_boxes[is_assigned]
        target_labels[is_assigned] = labels[index]
    return centreness, weights, target_boxes, target_labels


def _compute_loss(
    output: Tensor, centreness: Tensor, weights: Tensor, target_boxes: Tensor, target_labels: Tensor
) -> Tensor:
    """Sum the quality focal loss, the generalised IoU loss and the class cross-entropy."""
    is_positive = centreness > 0
    predicted, target = decode_cell_boxes(output)[is_positive], target_boxes[is_positive]
    weights = weights[is_positive]
    maxima, minima = torch.maximum(predicted, target), torch.minimum(predicted, target)
    intersection = (minima[:, 2:] - maxima[:, :2]).clamp(min=0).prod(dim=1)
    union = sum((box[:, 2:] - box[:, :2]).prod(dim=1) for box in (predicted, target)) - intersection
    enclosing_area = (maxima[:, 2:] - minima[:, :2]).prod(dim=1)
    box_loss = 2 - intersection / union - union / enclosing_area
    class_loss = functional.cross_entropy(
        output[:, 5:].permute(0, 2, 3, 1)[is_positive], target_labels[is_positive], reduction="none"
    )

    # The target score is scaled by the IoU, so that the scores rank the boxes by quality.
    target_scores, score_weights = centreness.clone(), torch.ones_like(centreness)
    target_scores[is_positive] *= (intersection / union).detach().sqrt()
    # Normalised per box, so that large defects do not dominate.
    score_weights[is_positive] = (4 * weights / centreness[is_positive] ** 2).clamp(max=1)
    logits = output[:, 0]
    entropy = functional.binary_cross_entropy_with_logits(logits, target_scores, reduction="none")
    score_loss = entropy * (logits.sigmoid() - target_scores) ** 2 * score_weights
    total: Tensor = score_loss.sum() + (weights * (2.5 * box_loss + 0.4 * class_loss)).sum()
    return total / weights.sum().clamp(min=4)
