"""The published species method: Haralick texture features and a multilayer perceptron.

From "Identification of wood from the Amazon by characteristics of Haralick and Neural Network",
iForest 15:234 (2022), doi:10.3832/ifor3906-015. `TextureMethod` adds local binary patterns (LBP),
and averages the predictions of several patches.
"""

import warnings

import numpy as np
from PIL import Image
from scipy.special import softmax
from skimage.feature import graycomatrix, graycoprops, local_binary_pattern
from skimage.util import view_as_windows
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from ctlog.surface.classification.method import ClassificationMethod
from ctlog.surface.common.array_types import Features, IndexArray, NamedArrays, Pixels
from ctlog.surface.common.image_ops import crop_central_square

_IMAGE_SIZE_PX = 300
_GREY_LEVEL_COUNT = 32
_DISTANCES_PX = (1, 2, 4)
_ANGLES_RAD = np.deg2rad([0, 45, 90, 135])
_PROPERTIES = (
    *("contrast", "dissimilarity", "homogeneity", "ASM"),
    *("correlation", "mean", "variance", "entropy"),
)
_LBP_NEIGHBOURHOODS = ((8, 1), (16, 2), (24, 3))  # (point count, radius in pixels)
_HIDDEN_UNIT_COUNT = 48


class HaralickMethod(ClassificationMethod):
    use_lbp = False
    patch_grid_size = 1  # patches per side, which overlap by 50%

    def extract_features(self, pixels: Pixels) -> Features:
        grey = np.asarray(Image.fromarray(crop_central_square(pixels, _IMAGE_SIZE_PX)).convert("L"))
        blocks = [[_compute_haralick_features(patch) for patch in self._extract_patches(grey)]]
        for point_count, radius_px in _LBP_NEIGHBOURHOODS if self.use_lbp else ():
            codes = local_binary_pattern(grey, point_count, radius_px, "uniform").astype(np.uint8)
            patches = self._extract_patches(codes)
            blocks.append([_compute_root_histogram(patch, point_count + 2) for patch in patches])
        return np.hstack(blocks).astype(np.float32)

    def fit_weights(
        self, features: Features, labels: IndexArray, class_count: int, seed: int
    ) -> NamedArrays:
        samples = features.reshape(-1, features.shape[2])
        mean, std = samples.mean(axis=0), samples.std(axis=0) + 1e-6
        mlp = MLPClassifier(
            _HIDDEN_UNIT_COUNT, "tanh", solver="lbfgs", alpha=0.5, random_state=seed
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mlp.fit((samples - mean) / std, labels.repeat(features.shape[1]))
        output = np.zeros((_HIDDEN_UNIT_COUNT + 1, class_count), np.float32)
        # With two classes, scikit-learn has an output for the second class only.
        output[:, mlp.classes_[-mlp.n_outputs_ :]] = np.vstack([mlp.coefs_[1], mlp.intercepts_[1]])
        hidden = np.vstack([mlp.coefs_[0], mlp.intercepts_[0]])
        return {"mean": mean, "spread": std, "hidden": hidden, "output": output}

    def compute_logits(self, weights: NamedArrays, features: Features) -> Features:
        return np.log(_predict_patch_probabilities(weights, features).mean(axis=1) + 1e-6)

    def compute_attribution_map(
        self, weights: NamedArrays, pixels: Pixels, class_index: int, is_ood: bool
    ) -> Features:
        probabilities = _predict_patch_probabilities(weights, self.extract_features(pixels))
        return probabilities[:, class_index].reshape(self.patch_grid_size, -1)

    def _extract_patches(self, image: Pixels) -> list[Pixels]:
        stride = _IMAGE_SIZE_PX // (self.patch_grid_size + 1)
        return [patch for row in view_as_windows(image, 2 * stride, stride) for patch in row]


class TextureMethod(HaralickMethod):
    use_lbp = True
    patch_grid_size = 3


def _compute_haralick_features(grey: Pixels) -> Features:
    """Return each property's mean and range over four angles, for rotation invariance."""
    quantised = grey // (256 // _GREY_LEVEL_COUNT)
    cooccurrence = graycomatrix(
        quantised, _DISTANCES_PX, _ANGLES_RAD, _GREY_LEVEL_COUNT, symmetric=True, normed=True
    )
    values = np.array([graycoprops(cooccurrence, name) for name in _PROPERTIES])
    return np.concatenate([values.mean(axis=2), np.ptp(values, axis=2)], axis=None)


def _compute_root_histogram(codes: Pixels, bin_count: int) -> Features:
    return np.sqrt(np.bincount(codes.ravel(), minlength=bin_count) / codes.size, dtype=np.float32)


def _predict_patch_probabilities(weights: NamedArrays, features: Features) -> Features:
    hidden, output = weights["hidden"], weights["output"]
    standardised = (features - weights["mean"]) / weights["spread"]
    activations = np.tanh(standardised @ hidden[:-1] + hidden[-1])
    return softmax(activations @ output[:-1] + output[-1], axis=-1)
