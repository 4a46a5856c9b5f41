"""Out-of-distribution (OOD) detection, by the distance from an embedding to the class means.

The dictionary keys are stored in model files: `spread` is the standard deviation, `strange_from`
the cosine threshold and `far_from` the Euclidean threshold.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import randomized_svd

from ctlog.surface.common.array_types import Features, FloatArray, IndexArray, NamedArrays

FAR_OOD_REASON = "far from all training photos: another camera, light or class"
NEAR_OOD_REASON = "not quite like any class: perhaps another class, camera or light"

_SHRINKAGE = 3.0
_COMPONENT_COUNT = 128
_IN_DISTRIBUTION_QUANTILE = 0.97
_FAR_COSINE_MARGIN = 0.2  # as a fraction of the interval from the cosine threshold to 1
_NEAR_EUCLIDEAN_FRACTION = 0.75  # of the Euclidean threshold


def fit_ood_detector(embeddings: Features, labels: IndexArray) -> NamedArrays:
    """Return the class means, and a low-rank whitening of the within-class covariance."""
    mean, std = embeddings.mean(axis=0), embeddings.std(axis=0) + 1e-6
    standardised = (embeddings - mean) / std
    classes, class_indices = np.unique(labels, return_inverse=True)
    class_means = np.stack([standardised[labels == label].mean(axis=0) for label in classes])
    residuals = standardised - class_means[class_indices]
    _, singular_values, components = randomized_svd(
        residuals, _COMPONENT_COUNT, n_iter=2, random_state=0
    )
    regulariser = _SHRINKAGE * np.sum(residuals**2) / standardised.shape[1] + 1e-6
    return {
        "mean": mean,
        "spread": std,
        "centres": class_means,
        "directions": components,
        "damping": 1 - np.sqrt(regulariser / (singular_values**2 + regulariser)),
    }


def fit_thresholds(
    cosine_distances: FloatArray, euclidean_distances: FloatArray, euclidean_factor: float | None
) -> NamedArrays:
    """Return the OOD thresholds, given the distances of held-out training photos."""
    cosine, euclidean = (
        float(np.quantile(distances, _IN_DISTRIBUTION_QUANTILE, method="higher"))
        for distances in (cosine_distances, euclidean_distances)
    )
    thresholds = {"strange_from": np.array(cosine)}
    if euclidean_factor:
        thresholds["far_from"] = np.array(euclidean_factor * euclidean)
    return thresholds


def _whiten_points(detector: NamedArrays, embeddings: Features) -> list[NDArray[np.floating]]:
    """Return the whitened embeddings and the whitened class means."""
    components = detector["directions"]
    return [
        points - (points @ components.T * detector["damping"]) @ components
        for points in ((embeddings - detector["mean"]) / detector["spread"], detector["centres"])
    ]


def compute_euclidean_distance(detector: NamedArrays, embeddings: Features) -> FloatArray:
    """Return the distance to the nearest class mean.

    With few classes, a distant outlier can have a small cosine distance, so both are tested.
    """
    return cdist(*_whiten_points(detector, embeddings)).min(axis=1)


def compute_cosine_distance(detector: NamedArrays, embeddings: Features) -> FloatArray:
    """Return the cosine distance to the nearest class mean."""
    points, class_means = _whiten_points(detector, embeddings)
    norms = np.linalg.norm(points, axis=1)[:, None] * np.linalg.norm(class_means, axis=1)
    return 1 - (points @ class_means.T / (norms + 1e-9)).max(axis=1).astype(float)


def get_ood_reason(detector: NamedArrays, embedding: Features) -> str | None:
    """Return the reason why one embedding is out of distribution, or None if it is not."""
    cosine = compute_cosine_distance(detector, embedding[None])[0]
    cosine_threshold = float(detector["strange_from"])
    far_cosine_threshold = cosine_threshold + _FAR_COSINE_MARGIN * max(1 - cosine_threshold, 0)
    euclidean = compute_euclidean_distance(detector, embedding[None])[0]
    euclidean_ratio = euclidean / detector.get("far_from", np.inf)
    if euclidean_ratio > 1 or cosine > far_cosine_threshold:
        return FAR_OOD_REASON
    if cosine > cosine_threshold or euclidean_ratio > _NEAR_EUCLIDEAN_FRACTION:
        return NEAR_OOD_REASON
    return None
