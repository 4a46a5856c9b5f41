"""The sizes and probabilities below which postprocessing removes a patch, by model format."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ctlog.labels import Label

_THRESHOLDS = np.dtype(
    [
        ("min_area_mm2", np.float64, len(Label)),
        ("min_probability", np.float64, len(Label)),
        ("min_split_length_mm", np.float64),
        ("large_area_mm2", np.float64),
    ]
)


@dataclass(frozen=True)
class PostprocessingThresholds:
    """The conditions for keeping a patch. A label that is absent from a mapping has no minimum."""

    min_area_mm2: Mapping[Label, float]  # splits are filtered by their length instead
    min_probability: Mapping[Label, float]  # the patch's mean; for bark, only inside the wood
    min_split_length_mm: float
    large_area_mm2: float  # from this area on, `min_probability` does not apply

    def to_record(self) -> np.void:
        """Return the thresholds as a structured scalar, which the kernels take as an argument."""
        areas_mm2 = [self.min_area_mm2.get(label, 0) for label in Label]
        probabilities = [self.min_probability.get(label, 0) for label in Label]
        fields = areas_mm2, probabilities, self.min_split_length_mm, self.large_area_mm2
        record: np.void = np.array([fields], _THRESHOLDS)[0]
        return record


# The backends read this for every slab, so a parameter sweep may replace an entry at run time.
THRESHOLDS_BY_FORMAT = {
    1: PostprocessingThresholds(
        min_area_mm2={Label.CLEAR: 12, Label.BARK: 3, Label.KNOT: 6, Label.DECAY: 12},
        min_probability={Label.BARK: 0.72, Label.KNOT: 0.72, Label.DECAY: 0.72, Label.SPLIT: 0.72},
        min_split_length_mm=5,
        large_area_mm2=600,
    ),
    2: PostprocessingThresholds(
        min_area_mm2={Label.CLEAR: 12, Label.BARK: 3, Label.KNOT: 5, Label.DECAY: 5},
        min_probability={Label.BARK: 0.72, Label.KNOT: 0.62, Label.DECAY: 0.72, Label.SPLIT: 0.62},
        min_split_length_mm=5,
        large_area_mm2=600,
    ),
}
