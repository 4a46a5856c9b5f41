"""Comparison of a result's reduced scan with a scan whose files have another hash."""

from enum import Enum, auto
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.results.directory import read_reduced_scan, to_scan_order
from ctlog.results.metadata_npz import MetadataFile
from ctlog.results.summary_json import load_summary
from ctlog.utils.hashing import hash_bytes


class ScanRelation(Enum):
    """How a scan relates to the one from which a result was made."""

    SAME_OR_SUPERSET = auto()  # it was exported again, or the result is of an incomplete copy
    SUBSET = auto()  # it is an incomplete copy
    UNRELATED = auto()


def compare_scan(directory: Path, values: NDArray[Any]) -> ScanRelation:
    """Compare the voxels `values` with the result in `directory`, slice by slice.

    Slices are matched by content, because the files of a series may be copied in any order.
    """
    summary = load_summary(directory)
    metadata_file = MetadataFile(directory, summary)
    if not metadata_file.has_reduced_scan or values.shape[1:] != summary.grid_shape[1:]:
        return ScanRelation.UNRELATED
    strides = metadata_file.metadata.strides
    slice_stride, row_stride, column_stride = to_scan_order(strides, summary.axis)
    stored_hashes = _hash_slices(read_reduced_scan(directory, summary, strides))
    scan_hashes = _hash_slices(values[:, ::row_stride, ::column_stride])
    if len(values) < summary.grid_shape[0]:
        shared_count = len(set(stored_hashes) & set(scan_hashes))
        # The reduced scan omits slices, so only about one in `slice_stride` can match.
        min_count = len(values) if slice_stride == 1 else len(values) / slice_stride / 2
        return ScanRelation.SUBSET if shared_count >= min_count else ScanRelation.UNRELATED
    if len(values) == summary.grid_shape[0]:
        is_same_log = stored_hashes == scan_hashes[::slice_stride]
    else:
        is_same_log = set(stored_hashes) <= set(scan_hashes)
    return ScanRelation.SAME_OR_SUPERSET if is_same_log else ScanRelation.UNRELATED


def _hash_slices(values: NDArray[Any]) -> list[str]:
    return [hash_bytes(np.ascontiguousarray(image, np.float32).data) for image in values]
