"""The labels of a result that a user has verified, from corrections.npz and approved.txt."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctlog.errors import CtlogError, ResultError
from ctlog.labels import UNKNOWN_LABEL
from ctlog.results.editing.corrections import Corrections, read_corrections
from ctlog.results.file_names import APPROVED_FILE, CORRECTIONS_FILE
from ctlog.results.metadata_npz import are_labels_unmodified
from ctlog.results.result_data import MeasuredLog, compute_section_checksums, find_edited_slices
from ctlog.utils.text_decoding import read_text_file

_MAX_APPROVED_BYTES = 2**20


def read_ground_truth(directory: Path, log: MeasuredLog) -> dict[int, NDArray[np.uint8]]:
    """Return the verified labels of a result, by cross-section index in ascending order.

    A cross-section is verified completely if it is approved, if another program such as 3D Slicer
    changed it, or if no model made the labels. Otherwise only the voxels painted in the viewer
    are verified, and all others are `UNKNOWN_LABEL`.

    Raises
    ------
    ResultError
        If corrections.npz or approved.txt is invalid.
    """
    sections = log.measurements.sections
    if log.provenance.model is None:
        return dict(enumerate(sections))
    corrections = read_corrections(directory, sections.shape)
    complete_slices = find_complete_slices(directory, sections, log.original_checksums, corrections)
    ground_truth = {index: sections[index] for index in complete_slices}
    for index in set(corrections.list_painted_slices(sections)) - complete_slices:
        painted_labels, _ = corrections.expand_slice(sections, index)
        if (painted_labels != UNKNOWN_LABEL).any():
            ground_truth[index] = painted_labels
    return dict(sorted(ground_truth.items()))


def has_user_input(directory: Path) -> bool:
    """Return whether a result may contain verified labels, without decompressing its labels."""
    has_records = any((directory / name).exists() for name in (CORRECTIONS_FILE, APPROVED_FILE))
    try:
        return has_records or not are_labels_unmodified(directory)
    except (CtlogError, OSError):
        return False  # one damaged result must not prevent training on the others


def find_complete_slices(
    directory: Path,
    sections: NDArray[np.uint8],
    original_checksums: Sequence[int],
    corrections: Corrections,
) -> set[int]:
    """Return the cross-sections that are approved, or that were edited outside the viewer."""
    complete_slices = read_approved_slices(directory, len(sections)) | corrections.approved_slices
    for index in find_edited_slices(sections, original_checksums):
        _, model_labels = corrections.expand_slice(sections, index)
        if compute_section_checksums(model_labels[np.newaxis]) != [original_checksums[index]]:
            complete_slices.add(index)
    return complete_slices


def read_approved_slices(directory: Path, slice_count: int) -> set[int]:
    """Parse approved.txt: indices from 0, ranges such as `12-20`, or `all`; `#` starts a comment.

    Raises
    ------
    ResultError
        If the file has any other content, or an index is out of range.
    """
    path = directory / APPROVED_FILE
    if not path.exists():
        return set()
    if path.stat().st_size > _MAX_APPROVED_BYTES:
        raise ResultError(
            f"{path}: expected a list of slices, found over 1 MB. Use ranges such as 12-20."
        )
    text = re.sub(r"#.*", "", read_text_file(path)).lower()
    approved_slices: set[int] = set()
    for token in set(re.findall(r"[^\s,;]+", re.sub(r"[^\S\n]*[-–][^\S\n]*", "-", text))):
        range_text = f"0-{slice_count - 1}" if token == "all" else token
        match = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", range_text)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, -1)
        if not first <= last < slice_count:
            raise ResultError(
                f"{path}: expected slice numbers from 0 to {slice_count - 1}, ranges such as "
                f"12-20, or all; found {token[:40]!r}. Correct it, and start comments with #."
            )
        approved_slices.update(range(first, last + 1))
    return approved_slices
