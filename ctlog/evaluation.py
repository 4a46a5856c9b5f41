"""Metrics of predicted labels and defects against the truth."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from ctlog.defects import KINDS, Defect
from ctlog.labels import Label
from ctlog.log import Log

MIN_DEFECT_MM = 10.0  # smaller true defects count as neither missed nor found


@dataclass
class SegmentationMetrics:
    """Counts that can be added over logs. The counters are by kind of defect."""

    confusion: NDArray[np.int64] = field(  # true × predicted
        default_factory=lambda: np.zeros((len(Label), len(Label)), np.int64)
    )
    true_counts: Counter[str] = field(default_factory=Counter)
    found_counts: Counter[str] = field(default_factory=Counter)
    false_counts: Counter[str] = field(default_factory=Counter)
    length_m: float = 0.0

    def __add__(self, other: "SegmentationMetrics") -> "SegmentationMetrics":
        return SegmentationMetrics(
            *(value + getattr(other, name) for name, value in vars(self).items())
        )

    @property
    def accuracy(self) -> float:
        """The fraction of correct voxels, among those that either side assigns to the log."""
        air_count = self.confusion[Label.BACKGROUND, Label.BACKGROUND]
        return float(
            (self.confusion.trace() - air_count) / max(self.confusion.sum() - air_count, 1)
        )

    @property
    def dice(self) -> dict[str, float | None]:
        """The Dice score by class name; None for a class that neither side has."""
        sizes = self.confusion.sum(axis=0) + self.confusion.sum(axis=1)
        overlaps = 2 * self.confusion.diagonal()
        return {
            label.name.lower(): float(overlaps[label] / sizes[label]) if sizes[label] else None
            for label in Label
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the metrics as `ctlog evaluate --json` prints them."""
        defects = {
            kind: {
                "true": self.true_counts[kind],
                "found": self.found_counts[kind],
                "false_per_m": self.false_counts[kind] / self.length_m if self.length_m else None,
            }
            for kind in KINDS
        }
        return {
            "accuracy": self.accuracy,
            "dice": self.dice,
            "confusion": self.confusion.tolist(),
            "defects": defects,
            "length_m": self.length_m,
        }


def compute_metrics(
    truth: Log, predicted: Log, annotations: Mapping[int, NDArray[np.uint8]] | None = None
) -> SegmentationMetrics:
    """Score `predicted` on the cross-sections in `annotations`, or on all of `truth`.

    `annotations` maps a cross-section's index to its true labels, in which a value that is no
    `Label` marks an unknown voxel. A defect counts if it is centred in a fully known cross-section.
    """
    metrics, known_indices = SegmentationMetrics(), set()
    sections, step_mm = np.moveaxis(predicted.labels, truth.axis, 0), truth.spacing_mm[truth.axis]
    for index, labels in enumerate(truth.sections) if annotations is None else annotations.items():
        is_known = labels < len(Label)
        pairs = labels[is_known] * np.uint8(len(Label)) + sections[index][is_known]
        metrics.confusion += np.bincount(pairs, minlength=len(Label) ** 2).reshape(len(Label), -1)
        if is_known.all():
            known_indices.add(index)
            metrics.length_m += step_mm / 1000 * bool(labels.any())

    def is_scored(defect: Defect) -> bool:
        return round(defect.centre_mm[truth.axis] / step_mm) in known_indices

    for kind in KINDS:
        expected, actual = (
            [defect for defect in log.defects if defect.kind == kind] for log in (truth, predicted)
        )
        overlaps = _compute_box_overlaps(expected, actual)
        required = {
            index
            for index, defect in enumerate(expected)
            if is_scored(defect) and _is_required(defect)
        }
        metrics.true_counts[kind] = len(required)
        metrics.found_counts[kind] = len(required & _match_defects(expected, actual, overlaps))
        metrics.false_counts[kind] = sum(
            is_scored(defect) and not overlaps[:, index].any()
            for index, defect in enumerate(actual)
        )
    return metrics


def _is_required(defect: Defect) -> bool:
    size_mm = (
        defect.diameter_mm if defect.kind == "knot" else max(defect.diameter_mm, defect.length_mm)
    )
    return size_mm >= MIN_DEFECT_MM or defect.kind == "foreign"


def _match_defects(
    expected: Sequence[Defect], actual: Sequence[Defect], overlaps: NDArray[np.bool_]
) -> set[int]:
    """Return the indices of `expected` that are paired one to one with an overlapping defect."""
    expected_mm, actual_mm = (
        np.reshape([defect.centre_mm for defect in defects], (-1, 3))
        for defects in (expected, actual)
    )
    distances_mm = np.linalg.norm(expected_mm[:, None] - actual_mm, axis=2)
    rows, columns = linear_sum_assignment(np.where(overlaps, distances_mm, 1e9))
    return set(rows[overlaps[rows, columns]].tolist())


def _compute_box_overlaps(
    expected: Sequence[Defect], actual: Sequence[Defect]
) -> NDArray[np.bool_]:
    first, second = (
        np.reshape([defect.box_mm for defect in defects], (-1, 2, 3))
        for defects in (expected, actual)
    )
    overlaps = (first[:, None, 0] <= second[:, 1]) & (second[:, 0] <= first[:, None, 1])
    return np.asarray(overlaps.all(axis=2))
