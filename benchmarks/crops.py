"""Accuracy of the default crop classifier, and an ablation of the published ELM's stages.

PHOTOS contains `train` and `test`, each with one directory per class.
"""

import argparse
import time
from functools import cache
from pathlib import Path

import numpy as np
from species import evaluate_model, train_model

from ctlog.surface import DefectClassifier
from ctlog.surface.classification.dataset import list_labelled_images
from ctlog.surface.common.image_io import read_photo
from ctlog.surface.defects.elm import DeepElmMethod

STAGES = ("shearlets", "superpixels", "genetic_search")
SEEDS = range(3)


def create_elm(stage_count: int) -> DeepElmMethod:
    """Return the ELM method with only the first `stage_count` optional stages enabled."""
    method = DeepElmMethod()
    for stage in STAGES[stage_count:]:
        setattr(method, f"use_{stage}", False)
    return method


@cache
def extract_features(stage_count: int, directory: Path) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the features, the class names, and the CPU time of the extraction in seconds."""
    class_by_path, method = list_labelled_images(directory), create_elm(stage_count)
    start_s = time.process_time()
    features = np.stack([method.extract_features(read_photo(path)) for path in class_by_path])
    return features, np.array([*class_by_path.values()]), time.process_time() - start_s


def print_ablation(stage_count: int, photos: Path) -> None:
    """Print the accuracy per seed, because the hidden weights are random."""
    method = create_elm(stage_count)
    # The genetic search changes the fit only, so it reuses the previous stage's features.
    feature_stage_count = min(stage_count, STAGES.index("genetic_search"))
    features, class_names, _ = extract_features(feature_stage_count, photos / "train")
    test_features, test_names, cpu_s = extract_features(feature_stage_count, photos / "test")
    classes, labels = np.unique(class_names, return_inverse=True)
    accuracies = []
    for seed in SEEDS:
        weights = method.fit_weights(features, labels, len(classes), seed)
        predicted_names = classes[method.compute_logits(weights, test_features).argmax(axis=1)]
        accuracies.append(f"{np.mean(predicted_names == test_names):.3f}")
    print(
        " + ".join(["CNN and ELM", *STAGES[:stage_count]]) + ": accuracy",
        *accuracies,
        f"by seed; {1000 * cpu_s / len(test_features):.0f} CPU ms per crop",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, metavar="PHOTOS")
    parser.add_argument("--only", choices=("default", "elm"))
    args = parser.parse_args()
    if args.only != "elm":
        model = train_model(DefectClassifier, args.photos / "train", "default")
        evaluate_model(model, args.photos / "test")
    if args.only != "default":
        for stage_count in range(len(STAGES) + 1):
            print_ablation(stage_count, args.photos)


if __name__ == "__main__":
    main()
