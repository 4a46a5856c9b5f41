"""Selection of the slices whose correction is most informative."""

from collections.abc import Collection

import numpy as np

from ctlog.log import Log

_MAX_SEPARATION_MM = 100.0  # nearer slices mostly show the same errors


def suggest_slices(log: Log, excluded_slices: Collection[int], count: int = 10) -> list[int]:
    """Return up to `count` cross-section indices, the least certain first.

    The uncertainty of a slice is the number of wrong pixels that the model expects among its bark
    and defects: the sum of area × (1 − mean probability) over their connected patches. The
    neighbours of `excluded_slices` and of each suggestion are skipped.
    """
    if (patches := log.metadata.patches) is None:
        return []
    slice_count = len(log.sections)
    slice_indices, _, _, areas_px, probabilities = patches.T
    scores = np.bincount(slice_indices.astype(int), areas_px * (1 - probabilities), slice_count)
    radius = int(min(_MAX_SEPARATION_MM / log.frame.spacing_mm[0], slice_count / (2 * count)))

    def exclude_neighbours(index: int) -> None:
        scores[max(index - radius, 0) : index + radius + 1] = 0

    for index in excluded_slices:
        exclude_neighbours(index)
    suggestions: list[int] = []
    while len(suggestions) < count and scores.max() > 0:
        suggestions.append(int(scores.argmax()))
        exclude_neighbours(suggestions[-1])
    return suggestions
