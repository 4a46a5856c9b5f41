"""The model's confidence in runs and defects."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ctlog.defects import Defect, Split
from ctlog.labels import Label
from ctlog.measure.defects.connected_components import find_containing_runs, label_connected_runs
from ctlog.measure.defects.region_properties import replace_nan_with_none
from ctlog.measure.statistics import compute_nan_mean

# A short defect is more often a false positive, so it needs the higher confidence.
_MIN_SHORT_CONFIDENCE, _MIN_LONG_CONFIDENCE = 0.83, 0.73
_MIN_LONG_LENGTH_MM = {"knot": 45.0, "decay": 40.0, "bark_pocket": 40.0}
# Dark rings cause small false splits, whereas a true split has a large area along the grain.
SPLIT_CONFIDENCE_OFFSET, _MIN_SPLIT_SCORE_MM2 = 0.7, 150.0
PITH_RADIUS_MM = 6.0


def is_confident(defect: Defect) -> bool:
    """Return whether the model's confidence in `defect` is sufficient for its size.

    This is the filter for labels that were not refined. Metal and stone always pass it.
    """
    if defect.confidence is None or defect.kind == "foreign":
        return True
    if isinstance(defect, Split):
        weight = defect.confidence - SPLIT_CONFIDENCE_OFFSET
        score_mm2 = weight * defect.length_mm * defect.reach_mm
        return score_mm2 >= _MIN_SPLIT_SCORE_MM2 and defect.outer_radius_mm > PITH_RADIUS_MM
    is_long = defect.length_mm >= _MIN_LONG_LENGTH_MM[defect.kind]
    return defect.confidence >= (_MIN_LONG_CONFIDENCE if is_long else _MIN_SHORT_CONFIDENCE)


def compute_mean_probabilities(
    sections: NDArray[np.uint8],
    runs: NDArray[np.void],
    patches: NDArray[np.float32] | None,
    voxel_sets: Sequence[NDArray[np.intp]],
) -> list[float | None]:
    """Return the model's mean probability for each (n, 3) set of voxels; None if it is unknown."""
    probabilities = compute_run_probabilities(
        sections, runs, label_connected_runs(runs)[0], patches
    )
    probabilities = np.append(probabilities, np.nan)  # for the index -1 of a voxel without a run
    means = [
        compute_nan_mean(probabilities[find_containing_runs(runs, voxels)]) for voxels in voxel_sets
    ]
    return replace_nan_with_none(np.array(means))


def compute_run_probabilities(
    sections: NDArray[np.uint8],
    runs: NDArray[np.void],
    patch_ids: NDArray[np.int32],
    patches: NDArray[np.float32] | None,
) -> NDArray[np.float64]:
    """Return the model's probability for each run, which is that of the patch containing it."""
    if patches is None or not len(runs):
        return np.full(len(runs), np.nan)
    voxels = np.ascontiguousarray(patches[:, :3], np.int64)
    areas, weighted_probabilities = patches[:, 3], patches[:, 3] * patches[:, 4]

    def compute_means(
        keys: NDArray[np.integer], mask: NDArray[np.bool_], key_count: int
    ) -> NDArray[np.float64]:
        total_areas = np.bincount(keys[mask], areas[mask], key_count)
        sums = np.bincount(keys[mask], weighted_probabilities[mask], key_count)
        return sums / np.where(total_areas > 0, total_areas, np.nan)

    run_indices = find_containing_runs(runs, voxels)
    patch_means = compute_means(patch_ids[run_indices], run_indices >= 0, int(patch_ids.max()) + 1)
    probabilities = patch_means[patch_ids]
    # A bark seam belongs to the patch of the outer bark, which has no runs: use the slice's mean.
    if len(missing := np.flatnonzero(np.isnan(probabilities))):
        class_count = len(Label)
        keys = voxels[:, 0] * class_count + sections[tuple(voxels.T)]
        class_means = compute_means(keys, areas > 0, len(sections) * class_count)
        missing_keys = runs["slice"][missing] * class_count + runs["label"][missing]
        probabilities[missing] = class_means[missing_keys]
    return probabilities
