"""The default method for defect crops: kernel ridge regression on pooled backbone features."""

import numpy as np
import torch
from scipy import linalg
from sklearn.metrics.pairwise import rbf_kernel

from ctlog.surface.classification.method import ClassificationMethod
from ctlog.surface.common.array_types import Features, IndexArray, NamedArrays, Pixels
from ctlog.surface.common.backbone import DINO
from ctlog.surface.common.image_ops import resize_image

_DEPTHS = (4 / 12, 8 / 12, 12 / 12)
_VIEW_SIZES_PX = (126, 182)
_CENTRE_RADIUS = 0.6  # as a fraction of half the crop size
_RBF_GAMMA = 0.4  # divided by the feature count
_RIDGE_ALPHA = 0.15
_MAX_LANDMARK_COUNT = 2500


class KernelRidgeMethod(ClassificationMethod):
    """The centre is pooled separately, as the border distinguishes dead knots from live knots."""

    default_backbone = DINO

    def extract_features(self, pixels: Pixels) -> Features:
        views = zip((pixels, pixels[:, ::-1]), _VIEW_SIZES_PX, strict=True)
        pooled = [self._pool_features(resize_image(view, size, size)) for view, size in views]
        return np.mean(pooled, axis=0)[None]

    def fit_weights(
        self, features: Features, labels: IndexArray, class_count: int, seed: int
    ) -> NamedArrays:
        """Use the Nyström approximation, so that the cost is linear in the number of crops."""
        samples = features[:, 0]
        mean, std = samples.mean(axis=0), samples.std(axis=0) + 1e-4
        indices = np.random.default_rng(seed).permutation(len(labels))[:_MAX_LANDMARK_COUNT]
        landmarks = ((samples[indices] - mean) / std).astype(np.float16)
        weights = {"mean": mean, "spread": std, "landmarks": landmarks}
        kernel = _compute_kernel(weights, features).astype(float)
        gram = kernel.T @ kernel + _RIDGE_ALPHA * kernel[indices] + 1e-5 * np.eye(len(indices))
        projected_targets = kernel.T @ np.eye(class_count)[labels]
        return weights | {"output": linalg.solve(gram, projected_targets).astype(np.float32)}

    def compute_logits(self, weights: NamedArrays, features: Features) -> Features:
        return _compute_kernel(weights, features) @ weights["output"]

    def _pool_features(self, square: Pixels) -> Features:
        statistics = []
        for (patches,) in self.backbone.compute_feature_maps([square], _DEPTHS):
            coordinates = (torch.arange(len(patches)) + 0.5) / len(patches) * 2 - 1
            radius = torch.hypot(coordinates[:, None], coordinates)
            centre = patches[radius <= radius.min().clamp(min=_CENTRE_RADIUS)]
            statistics += [patches.mean((0, 1)), patches.std((0, 1), correction=0), centre.mean(0)]
        return torch.cat(statistics).numpy()


def _compute_kernel(weights: NamedArrays, features: Features) -> Features:
    standardised = (features[:, 0] - weights["mean"]) / weights["spread"]
    # PyTorch converts float16 much faster than NumPy does.
    landmarks = torch.from_numpy(weights["landmarks"]).float().numpy()
    return rbf_kernel(standardised, landmarks, _RBF_GAMMA / standardised.shape[1])
