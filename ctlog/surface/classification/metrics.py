"""Accuracy and calibration metrics of a photo classifier."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ctlog.surface.classification.prediction import Prediction


def compute_classification_metrics(
    predictions: Sequence[Prediction], true_names: Sequence[str], model_classes: Sequence[str]
) -> dict[str, Any]:
    """Return the result of `PhotoClassifier.evaluate`. The calibration error uses ten bins."""
    pairs = list(zip(predictions, true_names, strict=True))
    is_correct = np.array([prediction.label == name for prediction, name in pairs])
    is_sure = np.array([prediction.sure for prediction in predictions])
    confidences = np.array([prediction.confidence for prediction in predictions])
    recall = {
        name: float(is_correct[np.array(true_names) == name].mean())
        for name in sorted(set(true_names))
    }
    bin_indices = (confidences * 10).astype(int).clip(max=9)
    bin_errors = np.bincount(bin_indices, weights=is_correct - confidences)
    confusions = Counter(
        (name, prediction.label) for prediction, name in pairs if prediction.label != name
    )
    return {
        "photos": len(pairs),
        "accuracy": float(is_correct.mean()),
        "balanced_accuracy": float(np.mean(list(recall.values()))),
        "top_three": float(np.mean([name in dict(prediction.top) for prediction, name in pairs])),
        "unsure": float(np.mean(~is_sure)),
        "wrong_and_sure": float(np.mean(is_sure & ~is_correct)),
        "calibration_error": float(np.abs(bin_errors).sum() / len(pairs)),
        "recall": recall,
        "unknown_classes": sorted(set(true_names) - set(model_classes)),
        "mistakes": [
            {"true": true_name, "named": predicted_name, "photos": count}
            for (true_name, predicted_name), count in confusions.most_common()
        ],
    }
