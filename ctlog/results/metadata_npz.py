"""evidence.npz: the model's side outputs, and the checksums that detect edits.

========================= ==========================================================================
Key                       Content
========================= ==========================================================================
pith_mm, patches, strides The fields of `SegmentationMetadata`, where present
is_refined                Likewise, if it is true
input_warnings            The warnings from reading and segmenting the scan
original_checksums        The CRC-32 of each cross-section before any edit
labels_file_digest        The hash of the labels file that was first saved
measured_labels_digest    The hash of the labels file that the derived files describe
file_hashes               The hash of each derived file, as a JSON object
previous_labels_file      The bytes of the last labels file that was measured and had one layer
========================= ==========================================================================

ctlog 0.2.0 wrote neither `is_refined` nor the last three.
"""

import io
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.io.source_files import compute_file_digest
from ctlog.results.error_translation import translate_read_errors
from ctlog.results.file_names import LABELS_FILE, METADATA_FILE, PathLike
from ctlog.results.result_data import MeasuredLog
from ctlog.results.slicer_segmentation import is_compressed_single_layer
from ctlog.results.summary_json import FORMAT_VERSION, ResultSummary
from ctlog.segmentation_metadata import SegmentationMetadata
from ctlog.utils.generated_files import hash_files


def encode_metadata(directory: Path, log: MeasuredLog, derived_files: Mapping[str, bytes]) -> bytes:
    """Return the evidence.npz of a new result, whose labels file is already in `directory`."""
    metadata, labels_digest = log.measurements.metadata, compute_labels_digest(directory)
    arrays = {
        "format_version": FORMAT_VERSION,
        "labels_file_digest": labels_digest,
        "original_checksums": np.array(log.original_checksums, np.uint32),
        "input_warnings": np.array(log.provenance.warnings, str),
        "strides": None if metadata.reduced is None else metadata.strides,
        "pith_mm": metadata.pith_mm,
        "patches": metadata.patches,
        "is_refined": metadata.is_refined or None,
    }
    return _encode_arrays(arrays | _describe_derived_files(directory, labels_digest, derived_files))


class MetadataFile:
    """The validated content of a result's evidence.npz.

    Attributes
    ----------
    metadata
        Everything but the reduced scan, which is a separate file.
    has_reduced_scan
        Whether the result includes scan.nrrd.
    original_checksums, input_warnings, file_hashes, previous_labels_file
        See the module's docstring.
    """

    def __init__(self, directory: Path, summary: ResultSummary) -> None:
        self._directory, path = directory, directory / METADATA_FILE
        sections_shape = np.moveaxis(np.broadcast_to(0, summary.grid_shape), summary.axis, 0).shape
        with translate_read_errors(path, "the arrays that belong to these labels"):
            with path.open("rb") as file:
                self._arrays = arrays = dict(np.load(file))
            checksums = arrays["original_checksums"].reshape(sections_shape[0])
            self.original_checksums: list[int] = checksums.tolist()
            self.input_warnings: tuple[str, ...] = tuple(arrays["input_warnings"].tolist())
            self.file_hashes: dict[str, str] = json.loads(str(arrays.get("file_hashes", {})))
            self.previous_labels_file = bytes(arrays.get("previous_labels_file", b""))
            self.has_reduced_scan = "strides" in arrays
            self.metadata = _add_arrays(summary.metadata, arrays, sections_shape)

    def encode_update(self, labels_digest: str, derived_files: Mapping[str, bytes]) -> bytes:
        """Return this file, updated for `derived_files` that describe the current labels."""
        update = _describe_derived_files(self._directory, labels_digest, derived_files)
        return _encode_arrays(self._arrays | update)


def compute_labels_digest(directory: Path) -> str:
    """Return the hash of a result's labels file."""
    return compute_file_digest(directory / LABELS_FILE).hex()


def are_labels_unmodified(directory: Path) -> bool:
    """Return whether the labels file has the bytes with which the result was first saved."""
    return _read_digest(directory, "labels_file_digest") == compute_labels_digest(directory)


def are_derived_files_current(directory: PathLike) -> bool:
    """Return whether log.json, the defect table, the mesh and the preview match the labels.

    Raises
    ------
    CtlogError
        If the labels or evidence.npz cannot be read.
    """
    directory = Path(directory)
    return _read_digest(directory, "measured_labels_digest") == compute_labels_digest(directory)


def _read_digest(directory: Path, key: str) -> str:
    path = directory / METADATA_FILE
    with translate_read_errors(path, "the labels' hash"), path.open("rb") as file:
        arrays = np.load(file)
        return str(arrays[key if key in arrays else "labels_file_digest"])


def _describe_derived_files(
    directory: Path, labels_digest: str, derived_files: Mapping[str, bytes]
) -> dict[str, Any]:
    arrays: dict[str, Any] = {
        "measured_labels_digest": labels_digest,
        "file_hashes": json.dumps(hash_files(derived_files)),
    }
    with (directory / LABELS_FILE).open("rb") as file:
        if is_compressed_single_layer(file):
            file.seek(0)
            arrays["previous_labels_file"] = np.frombuffer(file.read(), np.uint8)
    return arrays


def _encode_arrays(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **{key: array for key, array in arrays.items() if array is not None})
    return buffer.getvalue()


def _add_arrays(
    metadata: SegmentationMetadata, arrays: dict[str, NDArray[Any]], sections_shape: tuple[int, ...]
) -> SegmentationMetadata:
    metadata = replace(metadata, is_refined=bool(arrays.get("is_refined", False)))
    if "pith_mm" in arrays:
        metadata = replace(metadata, pith_mm=arrays["pith_mm"].reshape(sections_shape[0], 2))
    if "patches" in arrays:
        patches = arrays["patches"].reshape(-1, 5)
        if not ((patches[:, :3] >= 0) & (patches[:, :3] < sections_shape)).all():
            raise ValueError("patches outside the grid")
        metadata = replace(metadata, patches=patches)
    if "strides" in arrays:
        slice_stride, row_stride, column_stride = map(int, np.maximum(arrays["strides"], 1))
        metadata = replace(metadata, strides=(slice_stride, row_stride, column_stride))
    return metadata
