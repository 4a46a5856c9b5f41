"""Accuracy, uncertainty and latency of each species method on real end-grain photos.

PHOTOS contains `train` and directories named `test*`, each with one directory per species.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from ctlog.surface import SpeciesModel
from ctlog.surface.classification.dataset import list_labelled_images
from ctlog.surface.species.texture import HaralickMethod

METRIC_NAMES = ("accuracy", "top_three", "unsure", "wrong_and_sure", "calibration_error")


class HaralickLbpMethod(HaralickMethod):
    use_lbp = True


class FeatureCachingModel(SpeciesModel):
    """Retains the training features, so that further models need no backbone pass."""

    methods = SpeciesModel.methods | {"haralick-lbp": HaralickLbpMethod}

    @classmethod
    def from_features(cls, method_name, method, features, class_names, *args):
        cls.features, cls.class_names = features, np.array(class_names)
        return super().from_features(method_name, method, features, class_names, *args)


def train_model(model_type, directory: Path, method: str, seed: int = 0):
    start_s = time.perf_counter(), time.process_time()
    model = model_type.train(directory, method, seed=seed)
    wall_s, cpu_s = np.subtract((time.perf_counter(), time.process_time()), start_s)
    accuracy = model.validation["accuracy"]
    print(f"{method}: trained in {wall_s:.0f} s (CPU {cpu_s:.0f} s); validation {accuracy:.3f}")
    return model


def evaluate_model(model, directory: Path) -> dict:
    start_s = time.process_time()
    metrics = model.evaluate(directory)
    cpu_ms = 1000 * (time.process_time() - start_s) / metrics["photos"]
    cells = ", ".join(f"{name} {metrics[name]:.3f}" for name in METRIC_NAMES)
    print(f"  {directory.name}, {metrics['photos']} photos: {cells}; {cpu_ms:.0f} CPU ms per photo")
    return metrics


def print_confusions(confusions: list[dict]) -> None:
    def get_genus(species: str) -> str:
        return species.partition("_")[0]

    error_count = sum(row["photos"] for row in confusions)
    same_genus_count = sum(
        row["photos"] for row in confusions if get_genus(row["true"]) == get_genus(row["named"])
    )
    most_frequent = ", ".join("{photos} {true} as {named}".format(**row) for row in confusions[:3])
    print(f"    {same_genus_count} of {error_count} errors within a genus; {most_frequent}")


def print_unknown_species_rejection(model: FeatureCachingModel, directory: Path) -> None:
    """Hold out each third of the species in turn, and print the fraction reported as unsure."""
    class_by_path = list_labelled_images(directory)
    is_unsure = []
    for fold in range(3):
        held_out = model.classes[fold::3]
        keep_mask = ~np.isin(model.class_names, held_out)
        features, class_names = model.features[keep_mask], model.class_names[keep_mask]
        fold_model = SpeciesModel.from_features(
            model.method_name, model.method, features, class_names, [""] * len(features)
        )
        paths = (path for path, name in class_by_path.items() if name in held_out)
        is_unsure += [not fold_model.predict(path).sure for path in paths]
    print(f"  {directory.name}, held-out species: unsure {np.mean(is_unsure):.3f}")


def main() -> None:
    methods = FeatureCachingModel.methods
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, metavar="PHOTOS")
    parser.add_argument("--only", nargs="+", choices=methods, default=methods)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", type=Path, metavar="DIR", help="write the models there")
    args = parser.parse_args()
    for method in args.only:
        model = train_model(FeatureCachingModel, args.photos / "train", method, args.seed)
        if args.save:
            model.save(args.save / f"{method}.npz")
        for directory in sorted(args.photos.glob("test*")):
            print_confusions(evaluate_model(model, directory)["mistakes"])
        print_unknown_species_rejection(model, args.photos / "test")


if __name__ == "__main__":
    main()
