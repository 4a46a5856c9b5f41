"""Training, prediction and serialisation of a photo classifier, for any method."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax

from ctlog.errors import ModelError
from ctlog.surface.classification import ood
from ctlog.surface.classification.calibration import fit_temperature
from ctlog.surface.classification.dataset import (
    assign_group_folds,
    list_labelled_images,
    read_specimen_ids,
)
from ctlog.surface.classification.method import ClassificationMethod
from ctlog.surface.classification.metrics import compute_classification_metrics
from ctlog.surface.classification.prediction import Prediction
from ctlog.surface.common.array_types import Features, NamedArrays
from ctlog.surface.common.checkpoint import open_checkpoint, write_checkpoint
from ctlog.surface.common.image_io import (
    ErrorCallback,
    Photo,
    emit_warning,
    map_skipping_errors,
    read_photo,
)
from ctlog.utils.progress import Progress, ignore_progress

MIN_CONFIDENCE = 0.7
LOW_CONFIDENCE_REASON = "no class stands out"


@dataclass(frozen=True, eq=False, repr=False)
class PhotoClassifier:
    """A trained classifier with calibrated confidence and out-of-distribution detection."""

    kind: ClassVar[str]
    methods: ClassVar[Mapping[str, type[ClassificationMethod]]]
    # Methods of older model files, by (method name, format version).
    legacy_methods: ClassVar[Mapping[tuple[str, int], type[ClassificationMethod]]] = {}
    decode_size_px: ClassVar[int | None] = None

    classes: tuple[str, ...]
    method_name: str
    method: ClassificationMethod
    weights: NamedArrays
    calibration: NamedArrays  # the OOD detector and the softmax temperatures
    validation: dict[str, Any]

    @classmethod
    def train(
        cls,
        folder: str | PathLike[str],
        method: str = "default",
        backbone: str | None = None,
        seed: int = 0,
        on_error: ErrorCallback = emit_warning,
        progress: Progress = ignore_progress,
    ) -> Self:
        """Train a classifier on photos that are sorted into one directory per class.

        Parameters
        ----------
        folder
            A directory that contains `CLASS/*.jpg`, and optionally `specimens.csv`.
        method
            The name of the classification method.
        backbone
            A Hugging Face model name or directory that replaces the method's default backbone.
        seed
            Seed for augmentation and weight initialisation.
        on_error
            Called with a message for each photo that cannot be read, which is then skipped.
        progress
            Called with each stage's name and step count. It returns a per-step callback.

        Returns
        -------
        Self
            The trained model.

        Raises
        ------
        ModelError
            If `method` is unknown, the backbone does not load, or there are fewer than two
            classes or two readable photos per class.
        PhotoError
            If `folder` contains no class directories, or `specimens.csv` is invalid.
        """
        if method not in cls.methods:
            raise ModelError(f"Expected a method among {', '.join(cls.methods)}, got {method!r}.")
        directory = Path(folder)
        class_by_path = list_labelled_images(directory)
        _validate_class_counts(directory, list(class_by_path.values()))
        specimen_by_path = read_specimen_ids(directory, list(class_by_path))
        algorithm = cls.methods[method](backbone and str(backbone))
        rng = np.random.default_rng(seed)
        advance_progress = progress("photos", len(class_by_path))

        def extract_features(path: Path) -> Features:
            advance_progress()
            return algorithm.extract_augmented_features(read_photo(path, cls.decode_size_px), rng)

        features_by_path = dict(map_skipping_errors(class_by_path, extract_features, on_error))
        class_names = [class_by_path[path] for path in features_by_path]
        _validate_class_counts(directory, class_names)
        specimen_ids = [specimen_by_path.get(path, "") for path in features_by_path]
        features = np.stack(list(features_by_path.values()))
        model = cls.from_features(method, algorithm, features, class_names, specimen_ids, seed)
        labels = np.searchsorted(model.classes, class_names)
        ood_weights = algorithm.fit_ood_weights(list(features_by_path), labels, seed, progress)
        return replace(model, weights=model.weights | ood_weights)

    @classmethod
    def from_features(
        cls,
        method_name: str,
        method: ClassificationMethod,
        features: Features,
        class_names: Sequence[str],
        specimen_ids: Sequence[str],
        seed: int = 0,
    ) -> Self:
        """Fit on all photos, and calibrate on the out-of-fold predictions of a cross-validation."""
        classes, labels = np.unique(class_names, return_inverse=True)
        folds = assign_group_folds(labels, specimen_ids)
        embeddings = method.compute_embedding(features)
        logits, shifted_logits = np.zeros((2, len(labels), len(classes)), np.float32)
        cosine_distances, euclidean_distances = np.zeros((2, len(labels)))
        for fold in np.unique(folds):
            test, train = folds == fold, folds != fold
            weights = method.fit_weights(features[train], labels[train], len(classes), seed)
            logits[test] = method.compute_logits(weights, features[test])
            shifted_logits[test] = method.compute_domain_shift_logits(weights, features[test])
            detector = ood.fit_ood_detector(embeddings[train], labels[train])
            cosine_distances[test] = ood.compute_cosine_distance(detector, embeddings[test])
            euclidean_distances[test] = ood.compute_euclidean_distance(detector, embeddings[test])
        temperatures = [fit_temperature(logits, labels), fit_temperature(shifted_logits, labels)]
        calibration = (
            ood.fit_ood_detector(embeddings, labels)
            | ood.fit_thresholds(cosine_distances, euclidean_distances, method.ood_distance_factor)
            | {"temperatures": np.array(temperatures)}
        )
        specimen_counts = Counter(
            name for name, _ in set(zip(class_names, specimen_ids, strict=True))
        )
        validation = {
            "photos": len(labels),
            "accuracy": float(np.mean(logits.argmax(axis=1) == labels)),
            "not_split_by_specimen": sorted(
                str(name) for name, count in specimen_counts.items() if count < 2
            ),
        }
        weights = method.fit_weights(features, labels, len(classes), seed)
        return cls(tuple(classes.tolist()), method_name, method, weights, calibration, validation)

    def predict(self, image: Photo) -> Prediction:
        """Classify one photo.

        Parameters
        ----------
        image
            The path of a photo, or an RGB uint8 array.

        Returns
        -------
        Prediction
            The three most probable classes, and the reason for any uncertainty.

        Raises
        ------
        PhotoError
            If the photo cannot be read.
        """
        pixels = read_photo(image, self.decode_size_px)
        features = self.method.extract_features(pixels)
        embedding = self.method.compute_embedding(features[None])[0]
        reason = ood.get_ood_reason(self.calibration, embedding)
        temperature, ood_temperature = self.calibration["temperatures"].tolist()
        if reason == ood.FAR_OOD_REASON:
            logits = self.method.compute_ood_logits(self.weights, pixels, features, ood_temperature)
        else:
            logits = self.method.compute_logits(self.weights, features[None])[0] / temperature
        probabilities = softmax(logits.astype(float))
        top_indices = np.argsort(-probabilities, kind="stable")[:3]
        top = tuple((self.classes[index], float(probabilities[index])) for index in top_indices)
        if reason is None and probabilities.max() < MIN_CONFIDENCE:
            reason = LOW_CONFIDENCE_REASON
        return Prediction(top, reason)

    def evaluate(
        self,
        folder: str | PathLike[str],
        on_error: ErrorCallback = emit_warning,
        progress: Progress = ignore_progress,
    ) -> dict[str, Any]:
        """Compute the model's metrics on labelled photos.

        Parameters
        ----------
        folder
            A directory that contains `CLASS/*.jpg`.
        on_error
            Called with a message for each photo that cannot be read, which is then skipped.
        progress
            Called with each stage's name and step count. It returns a per-step callback.

        Returns
        -------
        dict
            The keys `photos`, `accuracy`, `balanced_accuracy`, `top_three`, `unsure`,
            `wrong_and_sure`, `calibration_error`, `recall` (per class), `unknown_classes` and
            `mistakes`.

        Raises
        ------
        ModelError
            If no photo can be read.
        PhotoError
            If `folder` contains no class directories.
        """
        class_by_path = list_labelled_images(Path(folder))
        advance_progress = progress("photos", len(class_by_path))

        def predict_path(path: Path) -> Prediction:
            advance_progress()
            return self.predict(path)

        predictions = dict(map_skipping_errors(class_by_path, predict_path, on_error))
        if not predictions:
            raise ModelError(f"{folder}: expected photos to evaluate, but none could be read.")
        true_names = [class_by_path[path] for path in predictions]
        return compute_classification_metrics(list(predictions.values()), true_names, self.classes)

    def to_state_dict(self) -> tuple[dict[str, Any], NamedArrays]:
        """Return the header and the arrays of the model file."""
        header = {
            "version": self.method.format_version,
            "classes": self.classes,
            "method": self.method_name,
            "backbone": self.method.backbone_name,
            "fingerprint": self.method.backbone_name and self.method.backbone.fingerprint,
            "validation": self.validation,
        }
        arrays = {f"weights.{key}": array for key, array in self.weights.items()}
        return header, arrays | {f"limits.{key}": array for key, array in self.calibration.items()}

    @classmethod
    def from_state_dict(cls, header: Any, arrays: NamedArrays, backbone: str | None = None) -> Self:
        """Build a model from the result of `to_state_dict`."""
        method_name, version = header["method"], header.get("version", 1)
        method_type = cls.legacy_methods.get((method_name, version)) or cls.methods[method_name]
        method = method_type(str(backbone or header["backbone"] or ""))
        if method.backbone_name and not np.isclose(
            method.backbone.fingerprint, header["fingerprint"], rtol=1e-7
        ):
            raise ModelError(
                f"{method.backbone_name}: expected the weights that the model was trained with, "
                f"from {header['backbone']}, got different weights. Pass the original backbone "
                "with --backbone, or train again."
            )
        weights, calibration = (
            {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
            for prefix in ("weights.", "limits.")
        )
        classes = tuple(map(str, header["classes"]))
        model = cls(classes, method_name, method, weights, calibration, header["validation"])
        model.predict(np.zeros((8, 8, 3), np.uint8))  # raises if the array shapes are inconsistent
        return model

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model atomically. The file records the backbone's name, not its weights.

        Parameters
        ----------
        path
            The `.npz` file to write.
        """
        write_checkpoint(path, self.kind, *self.to_state_dict())

    @classmethod
    def load(cls, path: str | PathLike[str], backbone: str | None = None) -> Self:
        """Read a model that `save` wrote.

        Parameters
        ----------
        path
            The `.npz` file.
        backbone
            The current location of the model's backbone, if it has moved since training.

        Returns
        -------
        Self
            The model.

        Raises
        ------
        ModelError
            If the file is missing, corrupt, of another kind or of a later version, or if the
            backbone's weights differ from those used in training.
        """
        with open_checkpoint(path, cls.kind) as (header, arrays):
            return cls.from_state_dict(header, arrays, backbone)


def _validate_class_counts(directory: Path, class_names: Sequence[str]) -> None:
    counts = Counter(class_names)
    if len(counts) < 2 or min(counts.values()) < 2:
        smallest = ", ".join(f"{count} of {name}" for name, count in counts.most_common()[-3:])
        raise ModelError(
            f"{directory}: expected at least two classes with at least two readable photos each, "
            f"found {smallest or 'none'}. Add photos, or remove that class."
        )
