"""Temperature scaling of classifier logits."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from ctlog.surface.common.array_types import Features, IndexArray


def fit_temperature(logits: Features, labels: IndexArray) -> float:
    """Return the divisor of `logits` that maximises the softmax likelihood of `labels`.

    The targets are smoothed by one pseudo-sample. Otherwise a validation without errors would
    give probabilities of exactly 1.
    """
    sample_count, class_count = logits.shape
    targets = (np.eye(class_count)[labels] * sample_count + 1 / class_count) / (sample_count + 1)
    scale = float(logits.std()) + 1e-9

    def compute_loss(log_factor: float) -> float:
        return -float(np.sum(targets * log_softmax(logits / (scale * np.exp(log_factor)), axis=1)))

    return scale * float(np.exp(minimize_scalar(compute_loss, bounds=(-5, 5), method="bounded").x))
