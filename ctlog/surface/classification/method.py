"""The interface between `PhotoClassifier` and a feature extractor with its classifier head."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ctlog.surface.common.array_types import Features, IndexArray, NamedArrays, Pixels
from ctlog.surface.common.backbone import Backbone, get_cached_backbone, resolve_backbone_name
from ctlog.surface.common.image_io import Photo
from ctlog.utils.progress import Progress


class ClassificationMethod(ABC):
    """A classification algorithm. Fitted weights are passed in, so one instance serves all folds.

    One photo's features have the shape (views, channels), and a batch has a leading photo axis.
    "OOD" means out of distribution: unlike the training photos, usually from another camera.
    """

    default_backbone: ClassVar[str | None] = None
    max_depth: ClassVar[float] = 1.0  # the fraction of the backbone's layers that is used
    format_version: ClassVar[int] = 1  # incremented when old weights do not match the features
    # The Euclidean OOD threshold, as a multiple of the in-distribution distance.
    ood_distance_factor: ClassVar[float | None] = None

    def __init__(self, backbone: str | None = None) -> None:
        name = self.default_backbone and (backbone or self.default_backbone)
        self.backbone_name = resolve_backbone_name(name) if name else None

    @property
    def backbone(self) -> Backbone:
        assert self.backbone_name
        return get_cached_backbone(self.backbone_name, self.max_depth)

    @abstractmethod
    def extract_features(self, pixels: Pixels) -> Features: ...

    def extract_augmented_features(self, pixels: Pixels, rng: np.random.Generator) -> Features:
        """Return the views of `extract_features`, followed by any augmented training views."""
        return self.extract_features(pixels)

    @abstractmethod
    def fit_weights(
        self, features: Features, labels: IndexArray, class_count: int, seed: int
    ) -> NamedArrays: ...

    @abstractmethod
    def compute_logits(self, weights: NamedArrays, features: Features) -> Features:
        """Return uncalibrated logits of shape (photos, classes)."""

    def compute_embedding(self, features: Features) -> Features:
        """Return the (photos, channels) vectors that OOD detection compares."""
        return features.mean(axis=1)

    def compute_domain_shift_logits(self, weights: NamedArrays, features: Features) -> Features:
        """Return logits for training photos under a simulated change of camera."""
        return self.compute_logits(weights, features)

    def compute_ood_logits(
        self, weights: NamedArrays, pixels: Pixels, features: Features, temperature: float
    ) -> Features:
        """Return calibrated logits for one OOD photo. `temperature` is the domain-shift one."""
        return self.compute_logits(weights, features[None])[0] / temperature

    def fit_ood_weights(
        self, photos: Sequence[Photo], labels: IndexArray, seed: int, progress: Progress
    ) -> NamedArrays:
        """Return additional weights for OOD photos, which are too costly to fit per fold."""
        return {}

    def compute_attribution_map(
        self, weights: NamedArrays, pixels: Pixels, class_index: int, is_ood: bool
    ) -> Features:
        """Return a coarse map of each region's contribution to a class, over the central square."""
        raise NotImplementedError
