"""Resolution of voxels that several segments of a 3D Slicer segmentation cover.

With "Allow overlap", Slicer adds a painted voxel to the new segment and leaves it in the old one.
The file does not record which is newer, so the correction is identified as the class that the
voxel did not have before.
"""

import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctlog.errors import ResultError
from ctlog.labels import Label

# Lookup tables from a set of class bits to one label. The empty set is background.
HIGHEST_LABELS = np.array([max(bits.bit_length() - 1, 0) for bits in range(256)], np.uint8)
_LOWEST_LABELS = HIGHEST_LABELS[[bits & -bits for bits in range(256)]]
_NON_DEFECT_BITS = 1 << Label.BACKGROUND | 1 << Label.CLEAR
_REMEDY = (
    "In 3D Slicer, subtract the correct segment from the other with Logical operators, and save "
    "again."
)


def has_overlaps(class_bits: NDArray[np.uint8]) -> bool:
    """Return whether any voxel belongs to more than one class."""
    return any(_find_overlaps(bits).any() for bits in class_bits)


def resolve_overlaps(
    path: Path,
    sections: NDArray[np.uint8],
    class_bits: NDArray[np.uint8],
    previous_sections: NDArray[np.uint8] | None,
    original_checksums: Sequence[int],
) -> str:
    """Set each overlapping voxel of `sections` to the class with which a user corrected it.

    Parameters
    ----------
    path
        The labels file, for error messages.
    sections, class_bits
        The arrays of a `Segmentation`, with the log's axis first.
    previous_sections
        The labels before the edit. Results of ctlog 0.2.0 lack them.
    original_checksums
        The checksum of each cross-section before any edit, used if `previous_sections` is None.

    Returns
    -------
    str
        A warning that states the outcome.

    Raises
    ------
    ResultError
        If the intended class cannot be determined.
    """
    voxel_counts: Counter[tuple[int, int]] = Counter()  # by the selected and the discarded label
    remaining_bits = 0
    for index, (section, bits) in enumerate(zip(sections, class_bits, strict=True)):
        is_overlap = _find_overlaps(bits)
        remaining_bits |= int(np.bitwise_or.reduce(bits[~is_overlap]))
        if not is_overlap.any():
            continue
        if previous_sections is None:
            previous_section = _reconstruct_section(bits, original_checksums[index])
        else:
            previous_section = previous_sections[index]
        new_bits = bits[is_overlap]
        if previous_section is not None:
            new_bits &= ~(np.uint8(1) << previous_section[is_overlap])
        # Between two new defect classes, the higher label takes precedence, as decay in a knot.
        is_ambiguous = _find_overlaps(new_bits) & (new_bits & _NON_DEFECT_BITS != 0)
        if is_ambiguous.any():
            ambiguous_bits = new_bits[is_ambiguous][0]
            raise ResultError(
                f"{path}: expected one class per voxel, found "
                f"{_get_name(_LOWEST_LABELS[ambiguous_bits])} and "
                f"{_get_name(HIGHEST_LABELS[ambiguous_bits])} overlapping in slice {index}, and "
                f"cannot determine which is the correction. {_REMEDY}"
            )
        section[is_overlap] = selected = HIGHEST_LABELS[new_bits]
        discarded = HIGHEST_LABELS[bits[is_overlap] & ~(np.uint8(1) << selected)]
        voxel_counts.update(zip(selected.tolist(), discarded.tolist(), strict=True))

    for (selected_label, discarded_label), _ in voxel_counts.most_common():
        # This also occurs if "clear" was filled in under all defects, which is not a correction.
        if selected_label == Label.CLEAR and not remaining_bits >> discarded_label & 1:
            raise ResultError(
                f"{path}: expected one class per voxel, found clear overlapping all of "
                f"{_get_name(discarded_label)}, and cannot determine which is intended. {_REMEDY}"
            )
    outcomes = ", ".join(
        f"{_get_name(selected_label)} replaces {_get_name(discarded_label)} in {count:,} voxels"
        for (selected_label, discarded_label), count in voxel_counts.most_common()
    )
    return f"Segments of the corrected labels overlap: {outcomes}."


def _find_overlaps(class_bits: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return np.asarray(class_bits & (class_bits - np.uint8(1)) != 0)


def _reconstruct_section(class_bits: NDArray[np.uint8], checksum: int) -> NDArray[np.uint8] | None:
    """Return the original cross-section, if all of its edits are overlaps in one direction."""
    candidates = (table.take(class_bits) for table in (HIGHEST_LABELS, _LOWEST_LABELS))
    return next((labels for labels in candidates if zlib.crc32(labels.data) == checksum), None)


def _get_name(label: int | np.integer) -> str:
    return Label(int(label)).name.lower()
