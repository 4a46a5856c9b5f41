"""The default species method: linear heads on frozen backbone features of several views.

Colour and glare identify the camera and the lighting as much as the species, so there are two
heads. The colour head classifies in-distribution photos. The pattern head takes
illumination-normalised views and is trained under simulated camera shift. It classifies
out-of-distribution photos, in an ensemble with the cross-camera network.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import ClassVar

import numpy as np
import torch
from PIL import Image
from scipy import linalg
from torch import Tensor
from torch.nn import functional

from ctlog.surface.classification.method import ClassificationMethod
from ctlog.surface.common.array_types import Features, IndexArray, NamedArrays, Pixels
from ctlog.surface.common.backbone import DINO
from ctlog.surface.common.image_io import Photo
from ctlog.surface.common.image_ops import crop_central_square, resize_image
from ctlog.surface.species import cross_camera_net
from ctlog.surface.species.augmentation import (
    normalise_illumination,
    read_source_square,
    sample_rotated_crop,
    simulate_camera_shift,
)
from ctlog.utils.progress import Progress

_DEPTHS = (6 / 12, 8 / 12, 10 / 12)  # the last layers encode objects rather than textures
_COLOUR_CROP_PX = 140
_COLOUR_ZOOM_RANGE = (1.42, 1.5)  # √2 is the minimum zoom at which a rotated square fits
_PATTERN_CROP_PX = 112
_PATTERN_CROP_COUNT = 4
_SHRINKAGE = 0.3
_PATTERN_BETWEEN_CLASS_WEIGHT = 0.5


class LinearProbeMethod(ClassificationMethod):
    """Features are the colour views. Training appends one rotated view, then pattern views."""

    default_backbone = DINO
    max_depth = max(_DEPTHS)
    format_version = 2
    ood_distance_factor = 2.0
    colour_sizes_px: ClassVar[tuple[int, ...]] = (196, 140)
    pattern_sizes_px: ClassVar[tuple[int, ...]] = (140, 140, 112, 112, 84, 84)

    def __init__(self, backbone: str | None = None) -> None:
        super().__init__(backbone)
        self._cached_network: tuple[NamedArrays, cross_camera_net.CrossCameraNet] | None = None

    def extract_features(self, pixels: Pixels) -> Features:
        return self._pool_features(_create_views(pixels, self.colour_sizes_px))

    def extract_augmented_features(self, pixels: Pixels, rng: np.random.Generator) -> Features:
        square = read_source_square(pixels)
        rotated_crop = np.asarray(sample_rotated_crop(square, _COLOUR_ZOOM_RANGE, rng))
        return self._pool_features(
            [
                *_create_views(pixels, self.colour_sizes_px),
                resize_image(rotated_crop, _COLOUR_CROP_PX, _COLOUR_CROP_PX),
                normalise_illumination(crop_central_square(pixels, min(self.pattern_sizes_px))),
                *simulate_camera_shift(square, _PATTERN_CROP_COUNT, _PATTERN_CROP_PX, rng),
            ]
        )

    def fit_weights(
        self, features: Features, labels: IndexArray, class_count: int, seed: int
    ) -> NamedArrays:
        targets = np.eye(class_count, dtype=np.float32)[labels]
        colour, pattern = np.split(features, [len(self.colour_sizes_px) + 1], axis=1)
        return {
            "colour": _fit_head(colour, targets, between_class_weight=0),
            "pattern": _fit_head(pattern, targets, _PATTERN_BETWEEN_CLASS_WEIGHT),
        }

    def compute_logits(self, weights: NamedArrays, features: Features) -> Features:
        return _apply_head(weights["colour"], self.compute_embedding(features))

    def compute_domain_shift_logits(self, weights: NamedArrays, features: Features) -> Features:
        return _apply_head(weights["pattern"], features[:, -1])

    def compute_ood_logits(
        self, weights: NamedArrays, pixels: Pixels, features: Features, temperature: float
    ) -> Features:
        pattern_features = self._pool_features(self._create_pattern_views(pixels)).mean(axis=0)
        head_logits = _apply_head(weights["pattern"], pattern_features) / temperature
        if not cross_camera_net.has_network(weights):
            return head_logits
        network_logits = self._get_cross_camera_net(weights).compute_photo_logits(pixels)
        return np.mean([head_logits, network_logits], axis=0)

    def fit_ood_weights(
        self, photos: Sequence[Photo], labels: IndexArray, seed: int, progress: Progress
    ) -> NamedArrays:
        return cross_camera_net.train_network(photos, labels, seed, progress)

    def compute_embedding(self, features: Features) -> Features:
        return features[:, : len(self.colour_sizes_px)].mean(axis=1)

    def compute_attribution_map(
        self, weights: NamedArrays, pixels: Pixels, class_index: int, is_ood: bool
    ) -> Features:
        """Apply the head to each patch. The map's mean is exactly the first view's logit."""
        if is_ood:
            head, views = weights["pattern"], self._create_pattern_views(pixels)
        else:
            head, views = weights["colour"], _create_views(pixels, self.colour_sizes_px)
        feature_maps = [tensor.permute(0, 3, 1, 2) for tensor in self._compute_maps(views[:1])]
        size = feature_maps[0].shape[2:]
        patches = torch.cat([functional.interpolate(tensor, size) for tensor in feature_maps], 1)
        return _apply_head(head, patches[0].permute(1, 2, 0).numpy())[..., class_index]

    def _get_cross_camera_net(self, weights: NamedArrays) -> cross_camera_net.CrossCameraNet:
        """Build the network on first use, and reuse it while `weights` is the same object."""
        cached = self._cached_network
        if cached is None or cached[0] is not weights:
            cached = self._cached_network = weights, cross_camera_net.load_network(weights)
        return cached[1]

    def _create_pattern_views(self, pixels: Pixels) -> list[Pixels]:
        return list(map(normalise_illumination, _create_views(pixels, self.pattern_sizes_px)))

    def _compute_maps(self, views: list[Pixels]) -> list[Tensor]:
        """Return the feature maps, then maps whose spatial mean is each standard deviation."""
        feature_maps = self.backbone.compute_feature_maps(views, _DEPTHS)
        squared_deviations = [
            (tensor - tensor.mean(dim=(1, 2), keepdim=True)) ** 2 for tensor in feature_maps
        ]
        return feature_maps + [
            tensor / (tensor.mean(dim=(1, 2), keepdim=True).sqrt() + 1e-6)
            for tensor in squared_deviations
        ]

    def _pool_features(self, views: list[Pixels]) -> Features:
        """Average each view's maps. Consecutive views of one size form one batch, for speed."""
        batches = (self._compute_maps(list(batch)) for _, batch in groupby(views, len))
        return np.vstack(
            [torch.cat([tensor.mean(dim=(1, 2)) for tensor in maps], 1) for maps in batches]
        )


class LinearProbeMethodV1(LinearProbeMethod):
    """The features of model format 1: no rotations, greyscale patterns and mean pooling only."""

    format_version = 1
    colour_sizes_px = (224,)
    pattern_sizes_px = (182, 126, 84)

    def _create_pattern_views(self, pixels: Pixels) -> list[Pixels]:
        square = crop_central_square(pixels, *self.colour_sizes_px)
        grey_views = (
            np.asarray(Image.fromarray(resize_image(square, size_px, size_px)).convert("L"))
            for size_px in self.pattern_sizes_px
        )
        return [normalise_illumination(grey[..., None]).repeat(3, axis=2) for grey in grey_views]

    def _compute_maps(self, views: list[Pixels]) -> list[Tensor]:
        return self.backbone.compute_feature_maps(views, _DEPTHS)


def _create_views(pixels: Pixels, sizes_px: Sequence[int]) -> list[Pixels]:
    """Rotate successive views by 90°, because the specimen's orientation is arbitrary."""
    return [
        np.rot90(crop_central_square(pixels, size_px), index)
        for index, size_px in enumerate(sizes_px)
    ]


def _fit_head(features: Features, targets: Features, between_class_weight: float) -> Features:
    """Fit a shrinkage linear discriminant with unit-norm directions. The last row is the bias.

    `between_class_weight` adds that multiple of the between-class covariance to the whitening.
    If species were photographed on different days, its main directions encode the lighting.
    """
    samples = features.reshape(-1, features.shape[2])
    targets = targets.repeat(features.shape[1], axis=0)
    std = samples.std(axis=0) + 1e-6
    class_means = targets.T @ samples / targets.sum(axis=0)[:, None]
    residuals = (samples - targets @ class_means) / std
    centred_means = (class_means - class_means.mean(axis=0)) / std
    covariance = residuals.T @ residuals / len(residuals)
    covariance[np.diag_indices_from(covariance)] += _SHRINKAGE * covariance.diagonal().mean() + 1e-3
    covariance += between_class_weight / len(centred_means) * centred_means.T @ centred_means
    directions = linalg.solve(covariance, centred_means.T, assume_a="pos")
    norms = np.sqrt((centred_means.T * directions).sum(axis=0) + 1e-9)
    weights = directions / norms / std[:, None]
    return np.vstack([weights, -class_means.mean(axis=0) @ weights]).astype(np.float32)


def _apply_head(head: Features, features: Features) -> Features:
    return features @ head[:-1] + head[-1]
